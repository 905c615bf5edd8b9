"""The `hal.tensor` ops, with which a program takes tensors from its caller and gives them back."""

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, SSAValue

from hal_explore.abi.encoding import Encoding, ViewType
from hal_explore.dialects.hal import tensor
from hal_explore.dialects.hal.host_op import BUFFER
from hal_explore.dialects.shapes import shape_of
from hal_explore.interpreter import imports, tensors
from hal_explore.interpreter.commands import Fence
from hal_explore.interpreter.core import Frame, Results, runs
from hal_explore.runtime.buffer import Buffer, View


def _memory(frame: Frame, value: SSAValue) -> Buffer:
    return found.buffer if isinstance(found := frame[value], View) else frame.buffer(value)


def _callers_type(encoding: Attribute, inner: ViewType) -> ViewType:
    shape = shape_of(encoding)
    return tensors.typed(encoding, inner.shape if DYNAMIC_INDEX in shape else shape)


@runs(tensor.ImportOp, shapes_only=True)
def run_import(frame: Frame, op: tensor.ImportOp) -> Results:
    type = tensors.declared_type(frame, op.result.type, op.dims)
    outer = _callers_type(op.encoding, type)
    if isinstance(source := frame[op.source], View):
        name = op.label.data if op.label is not None else "tensor"
        imports.IMPORTS["hal.buffer_view.assert"](
            source, name, outer.element_type.code, Encoding.DENSE_ROW_MAJOR, outer.shape
        )
    tensors.check_import(frame, type.byte_length, outer, op)
    offset = frame.integer(op.byte_offset) if op.byte_offset else 0
    view = View(_memory(frame, op.source).subspan(offset, type.byte_length), type)
    if any(isinstance(use.operation, tensor.AliasOp) for use in op.source.uses):
        # A result will overwrite this memory, and the tensor must keep its values past that.
        own = tensors.allocate(frame, type, op.result)
        tensors.copy(frame, tensors.whole(view), tensors.whole(own), op)
        return [own]
    return [view]


@runs(tensor.ExportOp, shapes_only=True)
def run_export(frame: Frame, op: tensor.ExportOp) -> Results:
    view = frame.view(op.source)
    if op.result.type == BUFFER:
        return [view.buffer]
    return [View(view.buffer, _callers_type(op.encoding, view.type))]


@runs(tensor.AliasOp)
def run_alias(frame: Frame, op: tensor.AliasOp) -> Results:
    source = frame.view(op.source)
    stored = View(_memory(frame, op.storage).subspan(0, source.byte_length), source.type)
    tensors.copy(frame, tensors.whole(source), tensors.whole(stored), op)
    return [stored]


@runs(tensor.TransientsOp, shapes_only=True)
def run_transients(frame: Frame, op: tensor.TransientsOp) -> Results:
    """The storage is only an offer, and each intermediate tensor has its own."""
    return [frame[op.source]]


@runs(tensor.BarrierOp, shapes_only=True)
def run_barrier(frame: Frame, op: tensor.BarrierOp) -> Results:
    if isinstance(fence := frame[op.signal_fence], Fence):
        fence.reached = frame.awaited(op)
    return frame.values(op.sources)
