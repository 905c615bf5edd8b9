"""Buffer views in `.npy` files and in files of raw bytes."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import ViewType
from hal_explore.abi.packing import Bytes, pack, unpack
from hal_explore.errors import Error, counted
from hal_explore.limits import require_memory
from hal_explore.paths import writing


def read(path: Path, wanted: ViewType | None) -> tuple[Bytes, ViewType]:
    """A file's dense bytes and their type. Its first bytes, not its name, say if it is `.npy`."""
    try:
        if not path.is_file():
            raise Error(f"there is no file {path}")
        size = path.stat().st_size
        require_memory(size, f"reading {path}")
        with path.open("rb") as file:
            is_npy = file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
        if is_npy:
            return _read_npy(path, wanted)
        if wanted is None:
            raise Error(
                f"{path} is not a .npy file", hint=f"for raw bytes, give the type: 2x3xf32=@{path}"
            )
        if wanted.is_dense and size != wanted.byte_length:
            raise Error(
                f"{wanted} is {counted(wanted.byte_length, 'byte')}, but {path} has {size:,}"
            )
        return np.fromfile(path, np.uint8), wanted
    except (OSError, ValueError, EOFError, SyntaxError, OverflowError) as error:
        raise Error(f"cannot read {path}: {error}") from None


def _read_npy(path: Path, wanted: ViewType | None) -> tuple[Bytes, ViewType]:
    # Mapping it first checks the header against the file's size before anything is allocated.
    mapped = np.load(path, mmap_mode="r")
    values: Any = np.array(mapped, order="C")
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
    values = unpack(data, type) if path.suffix == ".npy" else None
    if values is not None and values.dtype.isbuiltin != 1:
        values = values.view(f"V{values.itemsize}")
    with writing(path) as file:
        if values is None:
            file.write(data.data)
        else:
            np.save(file, values)
