"""The indices of `.irpa`, `.safetensors` and `.gguf` files. No tensor's bytes are read here."""

import json
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import ViewType, round_up
from hal_explore.abi.packing import Bytes
from hal_explore.errors import Error, listed
from hal_explore.limits import require_memory
from hal_explore.runtime.parameters import MappedFile, Parameter

_Entries = Iterator[tuple[str, Parameter]]

_IRPA_HEADER = struct.Struct("<4sHH10Q")
_IRPA_ENTRY = struct.Struct("<QI6Q")
_IRPA_SPLAT, _IRPA_DATA = struct.Struct("<Q16sB"), struct.Struct("<QQ")
_SKIP, _SPLAT, _DATA = range(3)
_SAFETENSORS_LENGTH = struct.Struct("<Q")


def read_index(path: Path) -> tuple[MappedFile, dict[str, Parameter]]:
    """As in IREE, the name's ending says the format."""
    readers = {".irpa": _irpa, ".safetensors": _safetensors, ".gguf": _gguf}
    if (suffix := path.suffix.lower()) not in readers:
        raise Error(f"{path} is not a file of parameters", hint=f"those end in {listed(readers)}")
    if not path.is_file():
        raise Error(f"there is no file {path}")
    try:
        file = MappedFile(path)
        return file, dict(readers[suffix](file))
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
        struct.error,
    ) as error:
        raise Error(f"cannot read {path} as a {suffix} file: {error}") from None


def _stored(
    file: MappedFile, key: str, offset: int, size: int, type: ViewType | None = None
) -> tuple[str, Parameter]:
    if not 0 <= offset <= offset + size <= len(file.memory):
        raise ValueError(f"the bytes of {key} are not inside it")
    return key, Parameter(size, partial(file.read, offset, size), type, file)


def _irpa(file: MappedFile) -> _Entries:
    """IREE's own reader is in its runtime package, which running a model must not need."""
    base = 0
    while True:
        magic, major, _, _, following, _, count, *segments = _IRPA_HEADER.unpack_from(
            file.memory, base
        )
        if (magic, major) != (b"IRPA", 0):
            raise ValueError("it is not a parameter archive of version 0")
        position, names, storage = (base + offset for offset in segments[::2])
        for _ in range(count):
            size, kind, _, name, name_length, *_ = _IRPA_ENTRY.unpack_from(file.memory, position)
            if size < _IRPA_ENTRY.size:
                raise ValueError("an entry is too short")
            key = file.memory[names + name : names + name + name_length].decode()
            body = position + _IRPA_ENTRY.size
            if kind == _DATA:
                offset, length = _IRPA_DATA.unpack_from(file.memory, body)
                yield _stored(file, key, storage + offset, length)
            elif kind == _SPLAT:
                length, pattern, used = _IRPA_SPLAT.unpack_from(file.memory, body)
                yield key, Parameter(length, partial(_splat, pattern[:used], length), file=file)
            elif kind != _SKIP:
                raise ValueError(f"{key} is an entry of type {kind}, not data or a splat")
            position += round_up(size, 16)
        if not following:
            return
        base += following


def _splat(pattern: bytes, length: int) -> Bytes:
    require_memory(length, "a splat parameter")
    if not pattern or length % len(pattern):
        raise Error(f"{length:,} bytes cannot be filled with a pattern of {len(pattern)}")
    return np.tile(np.frombuffer(pattern, np.uint8), length // len(pattern))


def _safetensors(file: MappedFile) -> _Entries:
    """The `safetensors` package gives NumPy a copy of each tensor, and does not say where it lies."""
    (length,) = _SAFETENSORS_LENGTH.unpack_from(file.memory)
    start = _SAFETENSORS_LENGTH.size + length
    if start > len(file.memory):
        raise ValueError("its header is longer than it is")
    for key, entry in json.loads(file.memory[_SAFETENSORS_LENGTH.size : start]).items():
        if key != "__metadata__":
            first, end = map(int, entry["data_offsets"])
            type = _type_of(entry["shape"], entry["dtype"])
            yield _stored(file, key, start + first, end - first, type)


def _gguf(file: MappedFile) -> _Entries:
    from gguf import GGUFReader

    reader = GGUFReader(file.path)
    if reader.byte_order != "I":
        raise ValueError("its byte order is not this machine's")
    for tensor in reader.tensors:
        type = _type_of(tensor.shape[::-1].tolist(), tensor.tensor_type.name)
        yield _stored(file, tensor.name, int(tensor.data_offset), int(tensor.n_bytes), type)


def _type_of(shape: list[int], element: str) -> ViewType | None:
    """Both formats spell the common types as MLIR does. The others, such as Q4_0, are just bytes."""
    with suppress(Error):
        return ViewType(tuple(shape), ElementType.parse(element.lower()))
    return None


def write_safetensors(parameters: Mapping[str, Parameter], file: IO[bytes]) -> None:
    """Each as plain bytes, since the format lacks some of our element types."""
    header, end = dict[str, object](), 0
    for key, parameter in parameters.items():
        offsets = [end, end := end + parameter.size]
        header[key] = {"dtype": "U8", "shape": [parameter.size], "data_offsets": offsets}
    text = json.dumps(header).encode()
    text = text.ljust(round_up(len(text), 8))
    file.write(_SAFETENSORS_LENGTH.pack(len(text)) + text)
    for parameter in parameters.values():
        file.write(parameter.read().data)
