"""The HAL's runtime: one function for each import, with the parameter names that IREE gives it.

A `hal` op and the `vm.call` that it becomes both end here.
"""

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.ir import Attribute

from hal_explore.abi.element_type import ElementType, Kind
from hal_explore.abi.encoding import Encoding, ViewType
from hal_explore.abi.memory import BufferUsage, MemoryAccess, MemoryType
from hal_explore.abi.view_text import format_view
from hal_explore.dialects.hal.flags import usage_from_2021
from hal_explore.dialects.hal_folding import WHOLE_BUFFER
from hal_explore.dialects.semantics import signed
from hal_explore.errors import Error
from hal_explore.interpreter import scalars
from hal_explore.interpreter.values import HOST_DEVICE, HostValue, Scalar
from hal_explore.runtime.buffer import Allocator, Buffer, View

_HOST_LOCAL_2021 = 0x06


def view_type(shape: Sequence[int], element_type: int, encoding_type: int) -> ViewType:
    return ViewType(
        tuple(shape), ElementType.from_code(element_type), Encoding.parse(encoding_type)
    )


def _flags(
    memory_types: int, buffer_usage: int, queue_affinity: int | None
) -> tuple[MemoryType, BufferUsage]:
    if queue_affinity is not None:
        return MemoryType(memory_types), BufferUsage(buffer_usage)
    # With no queue affinity, the call is one of 2021, when the bits meant something else.
    memory = MemoryType(memory_types)
    if memory_types & _HOST_LOCAL_2021 == _HOST_LOCAL_2021:
        memory |= MemoryType.HOST_LOCAL
    return memory, usage_from_2021(buffer_usage)


def _allocate(
    allocator: Allocator,
    memory_types: int,
    buffer_usage: int,
    allocation_size: int,
    queue_affinity: int | None = None,
) -> Buffer:
    return allocator.allocate(allocation_size, *_flags(memory_types, buffer_usage, queue_affinity))


def _subspan(source_buffer: Buffer, source_offset: int, length: int) -> Buffer:
    return source_buffer.subspan(source_offset, None if length == WHOLE_BUFFER else length)


def wrap_bytes(
    allocator: Allocator,
    memory_types: int,
    buffer_usage: int,
    source: Buffer,
    offset: int,
    length: int,
    queue_affinity: int | None = None,
    **_: int,
) -> Buffer:
    data = _subspan(source, offset, length).map()
    return allocator.wrap_or_clone(data, *_flags(memory_types, buffer_usage, queue_affinity))


def read(buffer: Buffer, offset: int, length: int) -> bytes:
    return buffer.subspan(offset, length).read().tobytes()


def load_scalar(buffer: Buffer, offset: int, type: Attribute) -> Scalar:
    return scalars.from_bytes(read(buffer, offset, scalars.size_of(type)), type)


def write(buffer: Buffer, offset: int, data: bytes) -> None:
    buffer.require("a store", access=MemoryAccess.WRITE)
    if not buffer.memory_type & MemoryType.HOST_VISIBLE:
        buffer.require("a store to device memory", usage=BufferUsage.TRANSFER_TARGET)
    buffer.subspan(offset, len(data)).write(np.frombuffer(data, np.uint8))


def _load(source_buffer: Buffer, source_offset: int, length: int) -> int:
    return signed(int.from_bytes(read(source_buffer, source_offset, length), "little"), 32)


def _store(value: int, target_buffer: Buffer, target_offset: int, length: int) -> None:
    write(target_buffer, target_offset, (value % 2**32).to_bytes(4, "little")[:length])


def _text(message: str | Buffer) -> str:
    return message if isinstance(message, str) else message.map().tobytes().decode(errors="replace")


def _assert_buffer(
    buffer: Buffer,
    message: str | Buffer,
    allocator: Allocator,
    minimum_length: int,
    memory_types: int,
    buffer_usage: int,
) -> None:
    if buffer.byte_length < minimum_length:
        raise Error(
            f"{_text(message)} needs {minimum_length:,} bytes, but the buffer has {buffer.byte_length:,}"
        )
    buffer.require(_text(message), MemoryType(memory_types), BufferUsage(buffer_usage))


class CodedView(View):
    """A view that answers with the very code that it was made with, in either numbering."""

    code: int

    def __init__(self, buffer: Buffer, type: ViewType, code: int) -> None:
        super().__init__(buffer, type)
        self.code = code


def create_view(
    buffer: Buffer,
    element_type: int,
    encoding_type: int,
    shape: Sequence[int],
    source_offset: int = 0,
    source_length: int = WHOLE_BUFFER,
) -> View:
    type = view_type(shape, element_type, encoding_type)
    return CodedView(_subspan(buffer, source_offset, source_length), type, element_type)


def dim(buffer_view: View, index: int) -> int:
    if not 0 <= index < len(buffer_view.type.shape):
        raise Error(f"{buffer_view.type} has no dimension {index}")
    return buffer_view.type.shape[index]


def _assert_view(
    buffer_view: View,
    message: str | Buffer,
    element_type: int,
    encoding_type: int,
    shape: Sequence[int],
) -> None:
    """As in IREE, an opaque type stands for any of its width, and an opaque encoding for any."""
    wanted, given = view_type(shape, element_type, encoding_type), buffer_view.type
    a, b = wanted.element_type, given.element_type
    if wanted.is_dense and not given.is_dense:
        raise Error(f"{_text(message)} has {given.encoding} encoding, not {wanted.encoding}")
    is_alike = a.bits == b.bits if Kind.OPAQUE in (a.kind, b.kind) else a.signless == b.signless
    if not is_alike or wanted.shape != given.shape:
        raise Error(f"{_text(message)} is {given}, not {wanted}")


def trace(key: str | Buffer, operands: Sequence[View]) -> None:
    print(
        f"=== {_text(key)} ===",
        *(format_view(view.type, view.buffer.read()) for view in operands),
        sep="\n",
    )


def _device(index: int = 0) -> str:
    if index:
        raise Error(f"there is no device {index}")
    return HOST_DEVICE


def _of_view(ask: Callable[[View], HostValue]) -> Callable[..., HostValue]:
    def query(buffer_view: View) -> HostValue:
        return ask(buffer_view)

    return query


def _length(buffer: Buffer) -> int:
    return buffer.byte_length


def _allocator(**_: HostValue) -> Allocator:
    return Allocator()


IMPORTS: dict[str, Callable[..., HostValue]] = {
    "hal.allocator.allocate": _allocate,
    "hal.allocator.import": wrap_bytes,
    "hal.allocator.wrap.byte_buffer": wrap_bytes,
    "hal.buffer.allocator": _allocator,
    "hal.buffer.assert": _assert_buffer,
    "hal.buffer.length": _length,
    "hal.buffer.load": _load,
    "hal.buffer.store": _store,
    "hal.buffer.subspan": _subspan,
    "hal.buffer_view.assert": _assert_view,
    "hal.buffer_view.buffer": _of_view(lambda view: view.buffer),
    "hal.buffer_view.byte_length": _of_view(lambda view: view.byte_length),
    "hal.buffer_view.create": create_view,
    "hal.buffer_view.dim": dim,
    "hal.buffer_view.element_type": _of_view(
        lambda view: getattr(view, "code", view.type.element_type.code)
    ),
    "hal.buffer_view.encoding_type": _of_view(lambda view: view.type.encoding.value),
    "hal.buffer_view.rank": _of_view(lambda view: len(view.type.shape)),
    "hal.buffer_view.trace": trace,
    "hal.device.allocator": _allocator,
    "hal.devices.get": _device,
    "hal.ex.shared_device": _device,
}
