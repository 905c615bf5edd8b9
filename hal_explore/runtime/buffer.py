"""Buffers, and the allocator that makes them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hal_explore.abi.encoding import ViewType, integers
from hal_explore.abi.memory import BufferUsage, MemoryAccess, MemoryType, flag_names
from hal_explore.abi.packing import Bytes, is_array, unpack
from hal_explore.errors import Error, counted
from hal_explore.limits import require_memory
from hal_explore.runtime.memory import Located, Memory, Resident, address_of, on_host, zeroed

HOST_MEMORY = MemoryType.HOST_LOCAL | MemoryType.DEVICE_VISIBLE
ANY_USAGE = BufferUsage.TRANSFER | BufferUsage.DISPATCH_STORAGE | BufferUsage.MAPPING
_Flags = TypeVar("_Flags", MemoryType, BufferUsage, MemoryAccess)


@dataclass(frozen=True, eq=False, repr=False)
class Buffer:
    """A range of bytes in an allocation, with rules for its use. An `Allocator` makes one.

    Example:
        >>> hx.Allocator().allocate(16).subspan(4, 8).byte_offset
        4
    """

    allocation: Memory
    byte_offset: int
    byte_length: int
    memory_type: MemoryType = HOST_MEMORY
    usage: BufferUsage = ANY_USAGE
    access: MemoryAccess = MemoryAccess.ALL

    @property
    def memory(self) -> Memory:
        """The bytes as a device sees them, whatever the rules say."""
        return self.allocation[self.byte_offset : self.byte_offset + self.byte_length]

    @cached_property
    def located(self) -> Located:
        """`memory`, and the address of its first byte."""
        return self.memory, address_of(self.allocation) + self.byte_offset

    @property
    def data(self) -> Bytes:
        """`memory`, copied to the host if it is on a device."""
        return on_host(self.memory)

    def write(self, data: object) -> None:
        """Replace all the bytes with those of an array or bytes-like object, whatever the rules say."""
        data = Allocator().wrap_or_clone(data).data
        if data.size != self.byte_length:
            raise Error(
                f"a buffer of {self.byte_length:,} bytes cannot be filled with {data.size:,}"
            )
        if isinstance(memory := self.memory, Resident):
            memory.upload(data)
        elif not memory.flags.writeable:
            raise Error("this buffer's memory is read-only", hint="clone it")
        else:
            memory[:] = data

    def subspan(self, offset: int, length: int | None = None) -> "Buffer":
        """A buffer for part of this one, which shares its memory. By default, all the rest."""
        offset, given = integers((offset, length or 0), "byte ranges")
        length = self.byte_length - offset if length is None else given
        if offset < 0 or length < 0 or offset + length > self.byte_length:
            raise Error(
                f"{length:,} bytes at offset {offset:,} do not fit in a buffer of {self.byte_length:,}"
            )
        return replace(self, byte_offset=self.byte_offset + offset, byte_length=length)

    def require(
        self,
        purpose: str,
        memory_type: MemoryType = MemoryType(0),  # noqa: B008
        usage: BufferUsage = BufferUsage(0),  # noqa: B008
        access: MemoryAccess = MemoryAccess(0),  # noqa: B008
    ) -> None:
        """Raise unless the buffer's rules include all of these."""
        rules = (
            ("memory type", self.memory_type, memory_type),
            ("usage", self.usage, usage),
            ("access", self.access, access),
        )
        for rule, held, wanted in rules:
            if int(held) & int(wanted) != wanted:
                raise Error(
                    f"{purpose} needs {rule} {flag_names(wanted)}, but the buffer has {flag_names(held)}"
                )

    def map(self) -> Bytes:
        """The bytes, for the host to read and, if the access allows, to write."""
        self.require(
            "reading a buffer from the host", MemoryType.HOST_VISIBLE, access=MemoryAccess.READ
        )
        data = self.data
        if not self.access & MemoryAccess.WRITE:
            data.flags.writeable = False
        return data

    def read(self) -> Bytes:
        """The bytes: mapped if the host can see them, and otherwise transferred to a copy."""
        if self.memory_type & MemoryType.HOST_VISIBLE:
            return self.map()
        self.require(
            "reading device memory", usage=BufferUsage.TRANSFER_SOURCE, access=MemoryAccess.READ
        )
        data = self.data if isinstance(self.allocation, Resident) else self.data.copy()
        data.flags.writeable = False
        return data

    def __repr__(self) -> str:
        where = f" at offset {self.byte_offset:,}" if self.byte_offset else ""
        rules = ", ".join(map(flag_names, (self.memory_type, self.usage, self.access)))
        return f"Buffer({self.byte_length:,} bytes{where}; {rules})"


def moved(buffer: Buffer, allocation: Memory) -> Buffer:
    """The same range and rules in another allocation. The buffer's address must not have been asked for."""
    copy = object.__new__(Buffer)  # This is on the path of every call, and `replace` is slow.
    copy.__dict__.update(buffer.__dict__, allocation=allocation)
    return copy


class View:
    """A buffer that is large enough for a type. Users hold the subclass `BufferView`."""

    buffer: Buffer
    type: ViewType

    def __init__(self, buffer: Buffer, type: ViewType) -> None:
        if type.is_located and type.byte_length > buffer.byte_length:
            needed = counted(type.byte_length, "byte")
            raise Error(f"{type} needs {needed}, but its buffer has {buffer.byte_length:,}")
        self.buffer, self.type = buffer, type

    @property
    def byte_length(self) -> int:
        """The bytes of the elements. An opaque encoding has no computed size, so it has all its buffer's."""
        return self.type.byte_length if self.type.is_located else self.buffer.byte_length

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[np.generic]:
        element = self.type.element_type
        if copy is False and not self.buffer.memory_type & MemoryType.HOST_VISIBLE:
            raise ValueError("the host cannot see this view's memory, so this needs a copy")
        if self.type.layout and copy is False:
            raise ValueError(f"the elements lie {self.type.layout}, so this needs a copy")
        if element.is_packed:
            if copy is False:
                raise ValueError(f"NumPy gives each {element} a whole byte, so this needs a copy")
            require_memory(2 * self.type.count, "unpacking this view")
        return np.array(unpack(self.buffer.read(), self.type), dtype, copy=copy)

    def __bytes__(self) -> bytes:
        return self.buffer.read()[: self.byte_length].tobytes()


_View = TypeVar("_View", bound=View)


def unchecked_view(kind: type[_View], buffer: Buffer, type: ViewType) -> _View:
    """A view of a buffer that is known to be large enough."""
    view = object.__new__(kind)
    view.buffer, view.type = buffer, type
    return view


def _bytes_of(data: object) -> Bytes | None:
    """The memory of an array or bytes-like object, if it is all in one piece."""
    try:
        array = np.asarray(data if is_array(data) else memoryview(data))  # pyright: ignore[reportArgumentType]
    except TypeError:
        raise Error(f"expected an array or bytes, not {type(data).__name__}") from None
    if array.dtype.hasobject:
        raise Error("an array of Python objects has no bytes to share")
    return array.reshape(-1).view(np.uint8) if array.flags.c_contiguous else None


def _flags(kind: type[_Flags], given: object) -> _Flags:
    if not isinstance(given, int):
        raise Error(f"expected flags of hx.{kind.__name__}, not {given!r:.40}")
    return kind(given)


class Allocator:
    """Makes buffers in host memory. `data` is an array or any bytes-like object.

    Example:
        >>> hx.Allocator().clone(b"abc").read().tobytes()
        b'abc'
    """

    def allocate(
        self,
        byte_length: int,
        memory_type: MemoryType = HOST_MEMORY,
        usage: BufferUsage = ANY_USAGE,
    ) -> Buffer:
        """A new buffer of zeros."""
        (size,) = integers([byte_length], "byte lengths")
        return Buffer(
            zeroed(size), 0, size, _flags(MemoryType, memory_type), _flags(BufferUsage, usage)
        )

    def clone(
        self, data: object, memory_type: MemoryType = HOST_MEMORY, usage: BufferUsage = ANY_USAGE
    ) -> Buffer:
        """A new buffer with a copy of `data`."""
        if (shared := _bytes_of(data)) is None:
            require_memory(np.asarray(data).nbytes, "a buffer")
            return self.wrap_or_clone(np.ascontiguousarray(data), memory_type, usage)
        buffer = self.allocate(shared.size, memory_type, usage)
        buffer.data[:] = shared
        return buffer

    def wrap(
        self,
        data: object,
        memory_type: MemoryType = HOST_MEMORY,
        usage: BufferUsage = ANY_USAGE,
        access: MemoryAccess | None = None,
    ) -> Buffer:
        """A buffer that shares the memory of `data`. By default it allows what `data` does."""
        if reason := _cannot_wrap(shared := _bytes_of(data), memory_type, access):
            raise Error(f"cannot wrap this memory: {reason}", hint="use clone or wrap_or_clone")
        assert shared is not None
        if access is None:
            access = MemoryAccess.ALL if shared.flags.writeable else MemoryAccess.READ
        return Buffer(
            shared,
            0,
            shared.size,
            _flags(MemoryType, memory_type),
            _flags(BufferUsage, usage),
            _flags(MemoryAccess, access),
        )

    def wrap_or_clone(
        self,
        data: object,
        memory_type: MemoryType = HOST_MEMORY,
        usage: BufferUsage = ANY_USAGE,
        access: MemoryAccess | None = None,
    ) -> Buffer:
        """`wrap` where that works, and `clone` otherwise."""
        if not _cannot_wrap(_bytes_of(data), memory_type, access):
            return self.wrap(data, memory_type, usage, access)
        return replace(
            self.clone(data, memory_type, usage),
            access=_flags(MemoryAccess, access or MemoryAccess.ALL),
        )


def _cannot_wrap(
    shared: Bytes | None, memory_type: MemoryType, access: MemoryAccess | None
) -> str | None:
    if shared is None:
        return "it is not contiguous"
    if access and _flags(MemoryAccess, access) & MemoryAccess.WRITE and not shared.flags.writeable:
        return "it is read-only"
    return (
        None
        if _flags(MemoryType, memory_type) & MemoryType.HOST_VISIBLE
        else "the host can see it, but the memory type says otherwise"
    )
