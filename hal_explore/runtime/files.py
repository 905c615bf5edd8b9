"""Buffer views in `.npy` files and in files of raw bytes."""

from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import ViewType
from hal_explore.abi.packing import Bytes, pack, unpack
from hal_explore.errors import Error, counted
from hal_explore.limits import require_memory
from hal_explore.paths import Writer, has_suffix, write_files


class Stored(NamedTuple):
    """A view's dense bytes and their type, and the position after them in their file."""

    data: Bytes
    type: ViewType
    end: int


def read(path: Path, wanted: ViewType | None) -> tuple[Bytes, ViewType]:
    """A file's dense bytes and their type. Raw bytes must be as many as the type has."""
    data, type, _ = read_at(path, wanted, 0, is_alone=True)
    return data, type


def read_at(path: Path, wanted: ViewType | None, start: int, *, is_alone: bool = False) -> Stored:
    """One of the views that a file holds in a row. Its first bytes, not the name, say if it is `.npy`."""
    try:
        if not path.is_file():
            raise Error(f"there is no file {path}")
        left = path.stat().st_size - start
        require_memory(left, f"reading {path}")
        with path.open("rb") as file:
            file.seek(start)
            is_npy = file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
            file.seek(start)
            if is_npy:
                return Stored(*_read_npy(path, file, wanted), file.tell())
            if wanted is None and start and not left:
                raise Error(f"{path} has no more arrays")
            if wanted is None:
                hint = f"for raw bytes, give the type: 2x3xf32=@{path}"
                raise Error(f"{path} is not a .npy file", hint=hint)
            length = wanted.byte_length if wanted.is_dense else left
            if length > left or (is_alone and length < left):
                has = f"{left:,} left" if start else f"{left:,}"
                raise Error(f"{wanted} is {counted(length, 'byte')}, but {path} has {has}")
            return Stored(np.fromfile(file, np.uint8, length), wanted, start + length)
    except (OSError, ValueError, EOFError, SyntaxError, OverflowError, MemoryError) as error:
        raise Error(f"cannot read {path}: {error}") from None


def _read_npy(path: Path, file: IO[bytes], wanted: ViewType | None) -> tuple[Bytes, ViewType]:
    values: Any = np.asarray(npy.read_array(file), order="C")
    element = ElementType.from_dtype(values.dtype)
    if wanted is None:
        return pack(values, element), ViewType(values.shape, element)
    # `.npy` has no names for bf16 and the like, and stores them as plain bytes.
    is_bytes = values.dtype.kind == "V" and values.itemsize == wanted.element_type.dtype.itemsize
    is_same = ElementType.from_dtype(wanted.element_type.dtype).signless == element.signless
    if values.shape != wanted.shape or not (is_bytes or is_same):
        raise Error(f"{path} holds {ViewType(values.shape, element)}, not {wanted}")
    return pack(values, wanted.element_type), wanted


def write(path: Path, type: ViewType, data: Bytes) -> None:
    write_files({path: writer(path, type, data)})


def writer(path: Path, type: ViewType, data: Bytes) -> Writer:
    """Writes a `.npy` array if the name ends so, and the raw bytes otherwise."""
    if not has_suffix(path, ".npy"):
        return lambda file: file.write(data.data)
    values = unpack(data, type)
    if values.dtype.isbuiltin != 1:
        values = values.view(f"V{values.itemsize}")
    return lambda file: np.save(file, values)
