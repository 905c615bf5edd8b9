"""Buffers in a back end's memory."""

from hal_explore.abi.memory import MemoryType
from hal_explore.abi.packing import Bytes
from hal_explore.backends.base import Backend
from hal_explore.errors import Error
from hal_explore.runtime.buffer import HOST_MEMORY, Allocator, Buffer


def memory_type_of(*, is_on_host: bool) -> MemoryType:
    return HOST_MEMORY if is_on_host else MemoryType.DEVICE_LOCAL


def new_buffer(backend: Backend, size: int, *, zeroed: bool) -> Buffer:
    if size < 0:
        raise Error(f"a buffer cannot have {size} bytes")
    memory_type = memory_type_of(is_on_host=not backend.has_own_memory)
    return Buffer(backend.allocate(size, zeroed=zeroed), 0, size, memory_type)


def uploaded(backend: Backend, data: Bytes) -> Buffer:
    """A copy that stays in the back end's memory."""
    if not backend.has_own_memory:
        return Allocator().clone(data)
    buffer = new_buffer(backend, data.size, zeroed=False)
    buffer.write(data)
    return buffer
