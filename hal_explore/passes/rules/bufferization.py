"""Rules for the `bufferization` dialect. A tensor is a value wherever it lies, so its ops are
replaced by the plain ones that have the same values."""

from hal_explore.dialects.builder import Builder, Extent
from hal_explore.dialects.codegen import LoadFromBufferOp, StoreToBufferOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import shape_of
from hal_explore.dialects.slices import merge
from hal_explore.dialects.upstream import bufferization
from hal_explore.passes.bounds import GUARDS, check_same_shape, guard_new_memory, guard_same_shape
from hal_explore.passes.buffers import BUFFERIZATIONS, Buffers
from hal_explore.passes.editing import replace
from hal_explore.passes.extents import SHAPES, extents_of
from hal_explore.passes.structured import copy, empty_of_type

_Conversion = bufferization.ToTensorOp | bufferization.ToBufferOp | bufferization.MaterializeOp


@SHAPES.register(bufferization.AllocTensorOp)
def _allocated_shape(b: Builder, op: bufferization.AllocTensorOp) -> list[Extent]:
    if op.copy:
        return extents_of(b, op.copy)
    return b.extents(merge(shape_of(op.result.type), op.dynamic_sizes))


@GUARDS.register(bufferization.AllocTensorOp)
def _lower_alloc_tensor(b: Builder, op: bufferization.AllocTensorOp) -> None:
    guard_new_memory(b, op)
    replace(op, [op.copy or empty_of_type(b, op.result.type, extents_of(b, op.result))])


@SHAPES.register(bufferization.ToTensorOp, bufferization.ToBufferOp, bufferization.MaterializeOp)
def _converted_shape(b: Builder, op: _Conversion) -> list[Extent]:
    return extents_of(b, op.operands[0])


@GUARDS.register(bufferization.ToTensorOp)
def _lower_to_tensor(b: Builder, op: bufferization.ToTensorOp) -> None:
    guard_same_shape(b, op)
    load = LoadFromBufferOp.create(operands=[op.buffer], result_types=op.result_types)
    replace(op, b.insert(load).results)


@GUARDS.register(bufferization.ToBufferOp)
def _guard_to_buffer(b: Builder, op: bufferization.ToBufferOp) -> None:
    if op.read_only is None:
        # A write to the memref could change the tensor, or not, as bufferization decides.
        raise cannot_run(op, "unless it is read_only")
    guard_same_shape(b, op)


@BUFFERIZATIONS.register(bufferization.ToBufferOp)
def _bufferize_to_buffer(buffers: Buffers, op: bufferization.ToBufferOp) -> bool:
    memory = buffers.alloc_like(op.tensor)
    copy(buffers.b, buffers.memrefs[op.tensor], memory)
    replace(op, [memory])
    return True


@GUARDS.register(bufferization.MaterializeOp)
def _lower_materialize(b: Builder, op: bufferization.MaterializeOp) -> None:
    check_same_shape(b, extents_of(b, op.source), extents_of(b, op.dest))
    if op.result is None:
        b.insert(StoreToBufferOp.create(operands=[op.source, op.dest]))
    replace(op, [op.source] if op.result else [])
