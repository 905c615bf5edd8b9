"""Rules for the `memref` dialect, and for `vector.load` and `vector.store`."""

import math
from collections.abc import Sequence

from xdsl.dialects import memref as stock_memref
from xdsl.ir import SSAValue

from hal_explore.dialects import threads
from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.shapes import element_of, is_vector, shape_of
from hal_explore.dialects.slices import merge
from hal_explore.dialects.upstream import memref
from hal_explore.passes.bounds import (
    ELEMENT_BOUNDS,
    GUARDS,
    check_indices,
    check_range,
    check_same_shape,
    fold_dim,
    guard_new_memory,
    guard_reshape,
    guard_result_sizes,
    guard_same_shape,
    guard_slice,
)
from hal_explore.passes.buffers import BUFFERIZATIONS, Buffers
from hal_explore.passes.extents import (
    SHAPES,
    SameShapeAs,
    carried_over,
    collapsed_shape,
    expanded_shape,
    extents_of,
    slice_shape,
    unravelled,
)
from hal_explore.passes.generalization import GENERALIZATIONS
from hal_explore.passes.structured import copy, fill, store

GUARDS.register(memref.AllocOp)(guard_new_memory)
GUARDS.register(memref.CastOp)(guard_same_shape)
GUARDS.register(memref.DimOp)(fold_dim)
SHAPES.register(stock_memref.SubviewOp)(slice_shape)
GUARDS.register(stock_memref.SubviewOp)(guard_slice)
SHAPES.register(stock_memref.ExpandShapeOp)(expanded_shape)
SHAPES.register(stock_memref.CollapseShapeOp)(collapsed_shape)
GUARDS.register(stock_memref.ExpandShapeOp, stock_memref.CollapseShapeOp)(guard_reshape)
GUARDS.register(stock_memref.DeallocOp, stock_memref.GetGlobalOp, memref.AssumeAlignmentOp)(
    guard_result_sizes
)


@SHAPES.register(memref.AllocOp)
def _alloc_shape(b: Builder, op: memref.AllocOp) -> list[Extent]:
    return b.extents(merge(shape_of(op.memref.type), op.dynamic_sizes))


@BUFFERIZATIONS.register(memref.AllocOp)
def _zero_alloc(buffers: Buffers, op: memref.AllocOp) -> bool:
    """Memory that is read before it is written must read as zero."""
    if not buffers.is_bufferized and threads.SHARED_BY not in op.attributes:
        assert op.next_op is not None
        buffers.b.before(op.next_op).location = op.location
        if is_vector(element_of(op.memref.type)):
            _zero_vectors(buffers.b, op.memref)
        else:
            fill(buffers.b, op.memref, 0)
    return True


def _zero_vectors(b: Builder, memory: SSAValue) -> None:
    extents = extents_of(b, memory)

    def zero(position: Extent, _: Sequence[Term]) -> Sequence[Term]:
        store(b, b.term(0, element_of(memory.type)), memory, unravelled(b, position, extents))
        return ()

    b.loop((0, math.prod(extents), 1), zero)


@SHAPES.register(memref.CastOp)
def _cast_shape(b: Builder, op: memref.CastOp) -> list[Extent]:
    return extents_of(b, op.operands[0])


@SHAPES.register(memref.AssumeAlignmentOp)
def _aligned_shape(b: Builder, op: memref.AssumeAlignmentOp) -> SameShapeAs:
    return SameShapeAs(op.operands)


@GUARDS.register(memref.LoadOp, memref.StoreOp)
def _guard_access(b: Builder, op: memref.LoadOp | memref.StoreOp) -> None:
    if op.name.startswith("vector."):
        if op.results and shape_of(op.value.type) == (1,) and op.indices:
            # MLIR lowers a gather to such loads, whose last index runs on from row to row.
            at = carried_over(b, b.extents(op.indices), extents_of(b, op.memref))
            op.operands = [op.memref, *map(b.value, at)]
        _check_vector(b, op.memref, op.indices, shape_of(op.value.type))
    else:
        check_indices(b, op.memref, op.indices, ELEMENT_BOUNDS)


def _check_vector(
    b: Builder, source: SSAValue, indices: Sequence[SSAValue], shape: Sequence[int]
) -> None:
    """The vector covers the memref's last dimensions, and one element of each other."""
    sizes = [*[1] * len(indices), *shape][len(shape) :]
    for axis, (index, extent) in enumerate(
        zip(b.extents(indices), extents_of(b, source), strict=True)
    ):
        check_range(b, axis, index, sizes[axis], 1, extent, ELEMENT_BOUNDS)


@GUARDS.register(memref.CopyOp)
def _guard_copy(b: Builder, op: memref.CopyOp) -> None:
    check_same_shape(b, extents_of(b, op.source), extents_of(b, op.target))


@GENERALIZATIONS.register(memref.CopyOp)
def _generalize_copy(b: Builder, op: memref.CopyOp) -> Sequence[SSAValue]:
    return copy(b, op.source, op.target).results
