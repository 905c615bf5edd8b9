"""Tensors on the host, for programs from before `stream`, which do not manage memory themselves.

A tensor is a `View`, and is a value: an op that updates one gets a copy, unless nothing else can see
the original. The host waits for each command, so they run in the order of their ops.
"""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from hal_explore.abi.encoding import ViewType, bytes_for, linear_index
from hal_explore.dialects import util
from hal_explore.dialects.encoding_attributes import layout_of
from hal_explore.dialects.flow import dispatch as flow_dispatch
from hal_explore.dialects.flow import tensor as flow_tensor
from hal_explore.dialects.hal import tensor as hal_tensor
from hal_explore.dialects.host_tensors import STATIC_RESHAPES
from hal_explore.dialects.shapes import shape_of, stored_type
from hal_explore.dialects.slices import merge
from hal_explore.dialects.upstream import tensor
from hal_explore.errors import Error
from hal_explore.interpreter import imports, scalars
from hal_explore.interpreter.commands import Copy, QueuedCommand, Span
from hal_explore.interpreter.core import Frame
from hal_explore.interpreter.values import Scalar
from hal_explore.runtime.buffer import View

_UNDEFINED = (flow_tensor.UndefinedOp, tensor.EmptyOp)
_OWN_THEIR_RESULTS = (
    *_UNDEFINED,
    *(flow_dispatch.DispatchOp, flow_tensor.SplatOp, flow_tensor.SliceOp, flow_tensor.UpdateOp),
)
_SHARE_THEIR_OPERAND = (
    *(flow_tensor.IdentityOp, flow_tensor.RetypeOp),
    *(stock_tensor.CastOp, tensor.ReshapeOp, *STATIC_RESHAPES),
)


def typed(type: Attribute, shape: Sequence[int]) -> ViewType:
    if (element := stored_type(type)) is None:
        raise Error(f"the HAL has no element type for {type}")
    return ViewType(tuple(shape), element)


def declared_type(frame: Frame, type: Attribute, dims: Sequence[SSAValue]) -> ViewType:
    extents = merge(shape_of(type), dims)
    return typed(type, [size if isinstance(size, int) else frame.integer(size) for size in extents])


def laid_out(frame: Frame, type: Attribute, dims: Sequence[SSAValue]) -> ViewType | None:
    """How a tensor lies in memory, or None if its encoding or its element type hides that."""
    if (element := stored_type(type)) is None:
        return None
    try:
        layout = layout_of(type)
    except Error:
        return None
    given = iter(frame.integers(dims))
    shape = (next(given, -1) if extent == DYNAMIC_INDEX else extent for extent in shape_of(type))
    return ViewType.of_tensor(shape, element, layout)


def check_import(frame: Frame, size: int, given: ViewType, op: Operation) -> None:
    """Flags that narrow a program's types can leave the caller's type on an import of the narrow size."""
    if size < given.byte_length:
        message = (
            f"this imports {size:,} bytes, but a tensor of {given} has {given.byte_length:,}, "
            "so the kernels would read it as another type"
        )
        frame.program.queue.fault("short-import", message, op)


def reshaped(view: View, type: ViewType) -> View:
    if type.count * type.element_type.bits != view.type.count * view.type.element_type.bits:
        raise Error(f"cannot make {view.type} into {type}, which has another size")
    return View(view.buffer, type)


def whole(view: View) -> Span:
    return Span(view.buffer, 0, view.byte_length)


def submit(frame: Frame, command: QueuedCommand, op: Operation) -> None:
    program = frame.program
    program.finished |= program.queue.submit(command, op, program.finished)


def copy(frame: Frame, source: Span, target: Span, op: Operation) -> None:
    if source.length:
        submit(frame, Copy(source, target), op)


def allocate(frame: Frame, type: ViewType, result: SSAValue) -> View:
    return View(frame.program.queue.allocate(type.byte_length, _lifetime_of(result)), type)


def to_update(frame: Frame, value: SSAValue, result: OpResult) -> View:
    """A tensor with the contents of `value`, that the op of `result` may write to."""
    view = frame.view(value)
    if _is_last_use(value, result.op):
        return view
    own = allocate(frame, view.type, result)
    if not isinstance(value.owner, _UNDEFINED):
        copy(frame, whole(view), whole(own), result.op)
    return own


def _is_last_use(value: SSAValue, user: Operation) -> bool:
    """Whether `user` alone can see the memory of `value`, and runs once each time that is made."""
    while isinstance(value, OpResult) and value.op.parent is user.parent:
        if sum(not isinstance(use.operation, stock_tensor.DimOp) for use in value.uses) > 1:
            return False
        if not isinstance(value.op, _SHARE_THEIR_OPERAND):
            return isinstance(value.op, _OWN_THEIR_RESULTS)
        value = value.op.operands[0]
    return False


def _lifetime_of(value: SSAValue) -> str:
    """What `stream` would call memory that holds this value, judged by where the value goes."""
    pending = [value]
    while pending:
        for use in pending.pop().uses:
            op = use.operation
            if isinstance(op, hal_tensor.ExportOp | func.ReturnOp | util.ReturnOp):
                return "external"
            if isinstance(op, util.GlobalStoreOp):
                return "variable"
            if isinstance(op, (*_SHARE_THEIR_OPERAND, hal_tensor.BarrierOp, flow_tensor.UpdateOp)):
                pending += op.results[use.index : use.index + 1]
    return "transient"


def element(view: View, indices: Sequence[int], type: Attribute) -> Scalar:
    """One element, which the host reads."""
    shape, bits = view.type.shape, view.type.element_type.bits
    if not all(0 <= index < extent for index, extent in zip(indices, shape, strict=True)):
        raise Error(f"{list(indices)} is out of bounds for {view.type}")
    byte, bit = divmod(linear_index(indices, shape) * bits, 8)
    data = imports.read(view.buffer, byte, bytes_for(1, bits))
    if bits < 8:
        data = bytes([data[0] >> bit & (1 << bits) - 1])
    return scalars.from_bytes(data, type)
