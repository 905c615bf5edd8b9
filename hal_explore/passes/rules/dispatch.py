"""Rules for subspans, and for the loads and stores of dispatch tensors."""

from xdsl.dialects.builtin import MemRefType
from xdsl.rewriter import Rewriter

from hal_explore.dialects import dispatch
from hal_explore.dialects.builder import Builder, Extent
from hal_explore.dialects.encoding_attributes import layout_of
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.passes.bounds import GUARDS, guard_new_memory, guard_slice
from hal_explore.passes.buffers import BUFFERIZATIONS, Buffers, bufferize_slice
from hal_explore.passes.destinations import Writer
from hal_explore.passes.extents import SHAPES, slice_shape
from hal_explore.passes.generalization import GENERALIZATIONS
from hal_explore.passes.structured import copy, empty_like

GUARDS.register(SubspanOp)(guard_new_memory)
SHAPES.register(dispatch.LoadOp)(slice_shape)
GUARDS.register(dispatch.LoadOp, dispatch.StoreOp)(guard_slice)
BUFFERIZATIONS.register(dispatch.LoadOp)(bufferize_slice)


@SHAPES.register(SubspanOp)
def _subspan_shape(b: Builder, op: SubspanOp) -> list[Extent]:
    return b.extents(op.extents)


@BUFFERIZATIONS.register(SubspanOp)
def _bufferize_subspan(buffers: Buffers, op: SubspanOp) -> bool:
    if not isinstance(op.result.type, dispatch.DispatchTensorType):
        return False
    whole = op.result.type.tensor
    if layout_of(whole):
        raise cannot_run(
            op, "with an encoding", "run kernel-generalize and kernel-distribute first"
        )
    buffers.memrefs[op.result] = Rewriter.replace_value_with_new_type(
        buffers.b.insert(op.clone()).result, MemRefType(whole.element_type, whole.get_shape())
    )
    buffers.replaced.append(op)
    return True


@GENERALIZATIONS.register(dispatch.StoreOp)
def _generalize_store(b: Builder, op: dispatch.StoreOp) -> None:
    """Distribution tiles only generics, so every stored value comes from one, or from a loop."""
    if not isinstance(op.value.owner, Writer):
        op.operands[0] = copy(b, op.value, empty_like(b, op.value)).results[0]


@BUFFERIZATIONS.register(dispatch.StoreOp)
def _bufferize_store(buffers: Buffers, op: dispatch.StoreOp) -> bool:
    if buffers.analysis.direct.get(op.value) is not op:
        copy(buffers.b, buffers.memrefs[op.value], buffers.view(op))
    buffers.replaced.append(op)
    return True
