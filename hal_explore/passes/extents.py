"""Shapes of tensors, memrefs, slices and loop nests.

An extent is an `int` if it is static. Otherwise these functions insert the ops that compute it.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects import memref as stock_memref
from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
)
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from hal_explore.dialects import dispatch
from hal_explore.dialects.builder import Builder, Condition, Extent, Term
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.linalg_ext.attention import AnyAttentionOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, is_tensor, shape_of
from hal_explore.dialects.slices import (
    Slice,
    integers_in,
    merge,
)
from hal_explore.dialects.upstream import linalg, memref, tensor
from hal_explore.dialects.upstream.forall import ParallelInsertSliceOp
from hal_explore.passes.destinations import shaped_like
from hal_explore.passes.op_table import OpTable

StructuredOp = linalg.GenericOp | linalg.NamedOp | linalg.AxesOp | AnyAttentionOp
SliceOp = stock_tensor.ExtractSliceOp | stock_memref.SubviewOp
InsertSlice = stock_tensor.InsertSliceOp | ParallelInsertSliceOp
ExpandOp = stock_tensor.ExpandShapeOp | stock_memref.ExpandShapeOp
CollapseOp = stock_tensor.CollapseShapeOp | stock_memref.CollapseShapeOp


class SameShapeAs(NamedTuple):
    """For each result, an operand of the same shape. Long chains of these need no recursion."""

    operands: Sequence[SSAValue]


class ShapeByResult(NamedTuple):
    """Builds the shape of the result with a given number."""

    shape: Callable[[int], list[Extent]]


SHAPES = OpTable[Builder, list[Extent] | SameShapeAs | ShapeByResult]()
"""A rule gives the shape of its op's result. It is used only where that shape is dynamic."""


def rank_of(value: SSAValue) -> int:
    return len(shape_of(value.type))


def row_major_strides(extents: Sequence[Extent]) -> list[Extent]:
    return [math.prod(extents[axis + 1 :]) for axis in range(len(extents))]


def unravelled(b: Builder, position: Extent, extents: Sequence[Extent]) -> list[Extent]:
    """The indices of the element at a position in row-major order."""
    indices: list[Extent] = []
    for extent in reversed(extents):
        divisor = b.maximum(extent, 1)
        indices.insert(0, position % divisor)
        position = position // divisor
    return indices


def carried_over(b: Builder, at: Sequence[Extent], extents: Sequence[Extent]) -> list[Extent]:
    """The indices that `at` reaches if its last runs on from row to row. Only the first may be outside."""
    *outer, last = at
    if not outer or b.compare("ult", last, extents[-1]) is True:
        return list(at)
    length = b.maximum(extents[-1], 1)
    outer[-1] += last // length
    return [*carried_over(b, outer, extents[:-1]), last % length]


def groups_of(op: ExpandOp | CollapseOp) -> list[list[int]]:
    """For each dimension of the collapsed shape, the dimensions of the expanded shape in it."""
    return [[axis.value.data for axis in group] for group in op.reassociation]


def slice_of(op: Operation) -> tuple[Slice, SSAValue, SSAValue]:
    """An op's slice, the value that it is a slice of, and the value that holds the slice."""
    if isinstance(op, dispatch.LoadOp | dispatch.StoreOp):
        return op.slice, op.subspan, op.result if isinstance(op, dispatch.LoadOp) else op.value
    if isinstance(op, InsertSlice):
        return Slice.of(op), op.dest, op.source
    return Slice.of(op), op.operands[0], op.results[0]


def kept_axes(op: Operation) -> list[int]:
    slice, _, part = slice_of(op)
    return slice.kept(op, len(slice.sizes), shape_of(part.type))


def indices_in_whole(b: Builder, op: Operation, at: Sequence[Extent]) -> list[Extent]:
    """Convert indices in an op's slice to indices in the whole tensor."""
    offsets, _, strides = map(b.extents, slice_of(op)[0])
    for axis, index in zip(kept_axes(op), at, strict=True):
        offsets[axis] = offsets[axis] + index * strides[axis]
    return offsets


def indices_in_slice(
    b: Builder, op: Operation, at: Sequence[Extent]
) -> tuple[Condition, list[Extent]]:
    """Whether the whole tensor's element `at` is in the op's slice, and its indices in the slice."""
    inner: list[Extent] = []
    tests: list[Condition] = []
    for index, offset, size, stride in zip(at, *map(b.extents, slice_of(op)[0]), strict=True):
        inner.append((index - offset) // stride)
        tests.append(b.compare("ult", inner[-1], size))
        if stride != 1:
            tests.append(b.compare("eq", (index - offset) % stride, 0))
    return b.all(tests), [inner[axis] for axis in kept_axes(op)]


def extents_of(b: Builder, value: SSAValue) -> list[Extent]:
    """The shape of a tensor, memref or subspan. Dynamic extents come from the op that made it."""
    while True:
        op = value.owner
        shape = shape_of(op.shaped if isinstance(op, SubspanOp) and op.shaped else value.type)
        if DYNAMIC_INDEX not in shape:
            return list(shape)
        if isinstance(value, BlockArgument) and (like := shaped_like(value)) is not None:
            value = like
            continue
        if not isinstance(value, OpResult):
            parent = op.parent_op()
            assert parent is not None
            raise cannot_run(parent, "with a tensor or memref among its arguments")
        if (rule := SHAPES.rule_for(value.op)) is None:
            raise cannot_run(value.op)
        found = rule(b, value.op)
        if isinstance(found, ShapeByResult):
            found = found.shape(value.index)
        if not isinstance(found, SameShapeAs):
            return [
                new if old == DYNAMIC_INDEX else old for old, new in zip(shape, found, strict=True)
            ]
        value = found.operands[value.index]


def slice_shape(b: Builder, op: Operation) -> list[Extent]:
    return b.extents(slice_of(op)[0].sizes[axis] for axis in kept_axes(op))


def expanded_shape(b: Builder, op: ExpandOp) -> list[Extent]:
    return b.extents(merge(integers_in(op.static_output_shape), op.operands[1:]))


def collapsed_shape(b: Builder, op: CollapseOp) -> list[Extent]:
    source = extents_of(b, op.operands[0])
    return [math.prod(source[axis] for axis in group) for group in groups_of(op)]


def padding_of(b: Builder, op: tensor.PadOp) -> tuple[list[Extent], list[Extent]]:
    low = merge(integers_in(op.static_low), op.low)
    high = merge(integers_in(op.static_high), op.high)
    return b.extents(low), b.extents(high)


def loop_extents(b: Builder, op: StructuredOp) -> list[Extent]:
    """The trip count of each loop, from an operand that it indexes directly. Static ones win."""
    maps = op.maps
    found: dict[int, Extent] = {}
    for operand, map in zip(op.operands, maps, strict=True):
        for expr, extent in zip(map.results, extents_of(b, operand), strict=True):
            if isinstance(expr, AffineDimExpr) and (
                expr.position not in found or isinstance(extent, int)
            ):
                found[expr.position] = extent
    if missing := [loop for loop in range(maps[0].num_dims if maps else 0) if loop not in found]:
        raise error_at(op, f"no operand gives the extent of loop d{missing[0]}")
    return [found[loop] for loop in sorted(found)]


def loops_of(map: AffineMap) -> list[int] | None:
    """The loop that is each of the map's results, or None unless they are distinct plain loops."""
    loops = [expr.position for expr in map.results if isinstance(expr, AffineDimExpr)]
    return loops if len(set(loops)) == len(map.results) else None


def loops_in(map: AffineMap) -> set[int]:
    """The loops that the map's results depend on."""
    return {loop for expr in map.results for loop in expr.used_dims()}


def keeps_outputs_in_registers(op: linalg.GenericOp) -> bool:
    """Whether each output element belongs to one point of the parallel loops."""
    parallel = sorted(set(range(len(op.iterator_types))) - set(op.reductions))
    return all(
        sorted(loops_of(map) or [-1] * len(map.results)) == parallel
        for map in op.maps[len(op.inputs) :]
    )


def map_of(rank: int, loops: Sequence[int]) -> AffineMap:
    return AffineMap(rank, 0, tuple(map(AffineDimExpr, loops)))


def load(b: Builder, source: SSAValue, indices: Sequence[Extent]) -> Term:
    """One element of a tensor or memref."""
    kind = stock_tensor.ExtractOp if is_tensor(source.type) else memref.ElementLoadOp
    operands = [source, *map(b.value, indices)]
    op = kind.create(operands=operands, result_types=[element_of(source.type)])
    return b.term(b.insert(op).results[0])
