"""Rules for the `tensor` ops that cut and join tensors: slices, `pad` and `concat`."""

from collections.abc import Sequence
from itertools import accumulate

from xdsl.dialects import tensor as stock_tensor

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.upstream import tensor
from hal_explore.passes.bounds import GUARDS, check_same_shape, check_size, guard_slice, is_inside
from hal_explore.passes.buffers import BUFFERIZATIONS, Buffers, bufferize_slice
from hal_explore.passes.extents import (
    SHAPES,
    SameShapeAs,
    extents_of,
    indices_in_slice,
    indices_in_whole,
    load,
    padding_of,
    slice_shape,
)
from hal_explore.passes.generalization import by_element, inline_body, load_or

SHAPES.register(stock_tensor.ExtractSliceOp)(slice_shape)
GUARDS.register(stock_tensor.ExtractSliceOp, stock_tensor.InsertSliceOp)(guard_slice)
BUFFERIZATIONS.register(stock_tensor.ExtractSliceOp)(bufferize_slice)


@by_element(stock_tensor.ExtractSliceOp)
def _extract_slice_element(b: Builder, op: stock_tensor.ExtractSliceOp, at: list[Term]) -> Term:
    return load(b, op.source, indices_in_whole(b, op, at))


@SHAPES.register(stock_tensor.InsertSliceOp)
def _insert_slice_shape(b: Builder, op: stock_tensor.InsertSliceOp) -> SameShapeAs:
    return SameShapeAs([op.dest])


@by_element(stock_tensor.InsertSliceOp)
def _insert_slice_element(b: Builder, op: stock_tensor.InsertSliceOp, at: list[Term]) -> Term:
    is_inserted, inner = indices_in_slice(b, op, at)
    return load_or(b, is_inserted, op.source, inner, lambda: load(b, op.dest, at))


@BUFFERIZATIONS.register(stock_tensor.InsertSliceOp)
def _bufferize_insert_slice(buffers: Buffers, op: stock_tensor.InsertSliceOp) -> bool:
    target = buffers.memrefs[op.result] = buffers.writable(op, op.dest, op.result)
    buffers.copy_at_once([(op.source, buffers.view(op, target))])
    buffers.replaced.append(op)
    return True


@SHAPES.register(tensor.PadOp)
def _pad_shape(b: Builder, op: tensor.PadOp) -> list[Extent]:
    lows, highs = padding_of(b, op)
    parts = zip(lows, extents_of(b, op.source), highs, strict=True)
    return [low + extent + high for low, extent, high in parts]


@GUARDS.register(tensor.PadOp)
def _guard_pad(b: Builder, op: tensor.PadOp) -> None:
    result = extents_of(b, op.result)
    check_size(b, result)
    parts = zip(*padding_of(b, op), extents_of(b, op.source), strict=True)
    check_same_shape(b, [*map(sum, parts)], result)


@by_element(tensor.PadOp)
def _pad_element(b: Builder, op: tensor.PadOp, at: list[Term]) -> Term:
    inner = [index - low for index, low in zip(at, padding_of(b, op)[0], strict=True)]
    inside = is_inside(b, inner, extents_of(b, op.source))
    return load_or(b, inside, op.source, inner, lambda: inline_body(b, op, at))


@SHAPES.register(stock_tensor.ConcatOp)
def _concat_shape(b: Builder, op: stock_tensor.ConcatOp) -> list[Extent]:
    shapes = [extents_of(b, operand) for operand in op.operands]
    return [
        sum(extents) if axis == op.dim.value.data else extents[0]
        for axis, extents in enumerate(zip(*shapes, strict=True))
    ]


@GUARDS.register(stock_tensor.ConcatOp)
def _guard_concat(b: Builder, op: stock_tensor.ConcatOp) -> None:
    result = extents_of(b, op.result)
    check_size(b, result)
    axis = op.dim.value.data
    shapes = [extents_of(b, operand) for operand in op.operands]
    for shape in shapes:
        total = sum(other[axis] for other in shapes)
        check_same_shape(b, [*shape[:axis], total, *shape[axis + 1 :]], result)


@by_element(stock_tensor.ConcatOp)
def _concat_element(b: Builder, op: stock_tensor.ConcatOp, at: list[Term]) -> Term:
    """Finds the input by binary search, since drivers limit how deep branches nest."""
    axis = op.dim.value.data
    starts: list[Extent] = [
        0,
        *accumulate(extents_of(b, operand)[axis] for operand in op.inputs[:-1]),
    ]

    def among(first: int, stop: int) -> Sequence[Term]:
        if (middle := (first + stop) // 2) == first:
            return [
                load(b, op.inputs[first], [*at[:axis], at[axis] - starts[first], *at[axis + 1 :]])
            ]
        is_early = b.compare("ult", at[axis], starts[middle])
        return b.branch(is_early, lambda: among(first, middle), lambda: among(middle, stop))

    return among(0, len(op.inputs))[0]
