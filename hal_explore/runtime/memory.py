"""Bytes on the host, or in a device's memory."""

import ctypes
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from hal_explore.abi.packing import Bytes
from hal_explore.errors import Error
from hal_explore.limits import require_memory

ALIGNMENT = 64
_HEADER_BYTES, _word_at = object.__basicsize__, ctypes.c_size_t.from_address


def zeroed(size: int, purpose: str = "a buffer") -> Bytes:
    """Zeros that start on a cache line."""
    if size < 0:
        raise Error(f"{purpose} cannot have {size} bytes")
    require_memory(size, purpose)
    try:
        raw = np.zeros(size + ALIGNMENT, np.uint8)
    except MemoryError:
        raise Error(f"{purpose} needs {size:,} bytes, which the system refused") from None
    start = -address_of(raw) % ALIGNMENT
    return raw[start : start + size]


class DeviceAllocation(Protocol):
    address: int
    """A number that no other allocation's bytes come near, on the host or on any device."""

    @property
    def device(self) -> object: ...
    def read(self, offset: int, size: int) -> Bytes: ...
    def write(self, offset: int, data: Bytes) -> None: ...


@dataclass(frozen=True)
class Resident:
    """Bytes that stay in a device's memory. They slice as an array does."""

    owner: DeviceAllocation
    offset: int
    size: int

    def __getitem__(self, part: slice) -> "Resident":
        start, stop, _ = part.indices(self.size)
        return Resident(self.owner, self.offset + start, max(stop - start, 0))

    def download(self) -> Bytes:
        return self.owner.read(self.offset, self.size)

    def upload(self, data: Bytes) -> None:
        assert data.size == self.size
        self.owner.write(self.offset, data)


Memory = Bytes | Resident
Located = tuple[NDArray[np.generic] | Resident, int]
"""Memory and its address. A contiguous array of any shape and type stands for its bytes."""


def address_of(data: NDArray[np.generic] | Resident) -> int:
    if isinstance(data, Resident):
        return data.owner.address + data.offset
    # NumPy's C interface keeps it just after the object's header. Its Python one takes a microsecond.
    return _word_at(id(data) + _HEADER_BYTES).value


def overlap(first: Memory, second: Memory) -> bool:
    start, other = address_of(first), address_of(second)
    return max(start, other) < min(start + first.size, other + second.size)


def is_on(data: Memory, device: object) -> bool:
    return isinstance(data, Resident) and data.owner.device is device


def on_host(data: Memory) -> Bytes:
    """The bytes themselves or, from a device, a copy."""
    return data.download() if isinstance(data, Resident) else data
