"""Rules for `tensor.reshape`, `tensor.expand_shape` and `tensor.collapse_shape`."""

import math

from xdsl.dialects import tensor as stock_tensor

from hal_explore.abi.encoding import linear_index
from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.syntax import INDEX
from hal_explore.dialects.upstream import tensor
from hal_explore.passes.bounds import (
    GUARDS,
    check_size,
    guard_reshape,
)
from hal_explore.passes.extents import (
    SHAPES,
    collapsed_shape,
    expanded_shape,
    extents_of,
    groups_of,
    load,
    rank_of,
    unravelled,
)
from hal_explore.passes.generalization import by_element

SHAPES.register(stock_tensor.ExpandShapeOp)(expanded_shape)
SHAPES.register(stock_tensor.CollapseShapeOp)(collapsed_shape)
GUARDS.register(stock_tensor.ExpandShapeOp, stock_tensor.CollapseShapeOp)(guard_reshape)


@by_element(stock_tensor.ExpandShapeOp)
def _expand_element(b: Builder, op: stock_tensor.ExpandShapeOp, at: list[Term]) -> Term:
    extents = extents_of(b, op.result)
    groups = groups_of(op)
    return load(
        b, op.src, [linear_index([at[i] for i in g], [extents[i] for i in g]) for g in groups]
    )


@by_element(stock_tensor.CollapseShapeOp)
def _collapse_element(b: Builder, op: stock_tensor.CollapseShapeOp, at: list[Term]) -> Term:
    extents = extents_of(b, op.src)
    inner: list[Extent] = [0] * len(extents)
    for index, group in zip(at, groups_of(op), strict=True):
        for axis in reversed(group[1:]):
            inner[axis] = index % extents[axis]
            index = index // extents[axis]
        inner[group[0]] = index
    return load(b, op.src, inner)


@SHAPES.register(tensor.ReshapeOp)
def _reshape_shape(b: Builder, op: tensor.ReshapeOp) -> list[Extent]:
    return [b.convert(load(b, op.shape, [axis]), INDEX) for axis in range(rank_of(op.result))]


@GUARDS.register(tensor.ReshapeOp)
def _guard_tensor_reshape(b: Builder, op: tensor.ReshapeOp) -> None:
    extents = extents_of(b, op.result)
    check_size(b, extents)
    given, wanted = math.prod(extents_of(b, op.source)), math.prod(extents)
    b.check(b.compare("eq", given, wanted), "cannot reshape {} elements to {}", given, wanted)


@by_element(tensor.ReshapeOp)
def _reshape_element(b: Builder, op: tensor.ReshapeOp, at: list[Term]) -> Term:
    position = linear_index(at, extents_of(b, op.result))
    return load(b, op.source, unravelled(b, position, extents_of(b, op.source)))
