"""Constants, and the ops that only move elements."""

import math
from collections.abc import Callable, Sequence

from xdsl.dialects import arith
from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import DenseResourceAttr, IntegerAttr, TensorType, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from hal_explore.dialects.builder import Builder, Condition, Extent, Term
from hal_explore.dialects.dense import dense_attr, is_dense, stored_values
from hal_explore.dialects.shapes import element_of, shape_of, stored_bits
from hal_explore.dialects.syntax import INDEX
from hal_explore.passes.extents import load, rank_of
from hal_explore.passes.generalization import load_or
from hal_explore.passes.stablehlo.source_op import (
    BOOLEAN,
    SIGNED,
    UNSIGNED,
    Refusal,
    SourceOp,
    kind_of,
    lowers,
    require,
    require_axes,
    retyped,
)
from hal_explore.passes.structured import copy, empty, generic, tabulate
from hal_explore.reader.stablehlo import fields_in

Values = Sequence[SSAValue]
_GATHER_LISTS = (
    *("offset_dims", "collapsed_slice_dims", "start_index_map"),
    *("operand_batching_dims", "start_indices_batching_dims"),
)


def _table(
    b: Builder, shape: Sequence[int], like: SSAValue, element: Callable[[list[Term]], Term]
) -> SSAValue:
    require(all(extent >= 0 for extent in shape))
    return tabulate(b, empty(b, shape, element_of(like.type)), element).results[0]


@lowers("constant", operands=0)
def _constant(b: Builder, op: SourceOp, operands: Values) -> Values:
    value, type = op.attribute("value"), TensorType(op.element, op.shape)
    if is_dense(value) and value.type == op.result:
        value = value if type == op.result else dense_attr(type, stored_values(value))
    elif isinstance(value, DenseResourceAttr) and value.type == op.result:
        value = DenseResourceAttr.from_params(value.resource_handle, type)
    else:
        raise Refusal("with this kind of value")
    return b.insert(
        arith.ConstantOp.create(properties={"value": value}, result_types=[type])
    ).results


@lowers("iota", operands=0)
def _iota(b: Builder, op: SourceOp, operands: Values) -> Values:
    require(kind_of(op.result) != BOOLEAN, "on i1")
    axis = op.integer("iota_dimension", range(len(op.shape)))
    target = empty(b, op.shape, op.element)
    return tabulate(b, target, lambda at: b.convert(at[axis], op.element)).results


@lowers("reshape", operands=1)
def _reshape(b: Builder, op: SourceOp, operands: Values) -> Values:
    require(math.prod(shape_of(op.types[0])) == math.prod(op.shape))
    return [retyped(b, operands[0], op.shape, element_of(operands[0].type))]


@lowers("bitcast_convert", operands=1)
def _bitcast(b: Builder, op: SourceOp, operands: Values) -> Values:
    """The narrower type has one more dimension, in which the low bits come first."""
    require(BOOLEAN not in map(kind_of, (*op.types, op.result)), "on i1")
    narrow, wide = sorted((*op.types, op.result), key=lambda type: stored_bits(type) or 0)
    parts = (stored_bits(wide) or 0) // (stored_bits(narrow) or 1)
    require(shape_of(narrow) == (shape_of(wide) if parts == 1 else (*shape_of(wide), parts)))
    return [retyped(b, operands[0], op.shape, op.element)]


def broadcast(b: Builder, source: SSAValue, shape: Sequence[int], axes: Sequence[int]) -> SSAValue:
    """`axes` has the result's axis for each of the source's."""
    indices: list[AffineExpr] = []
    for axis, extent in zip(axes, shape_of(source.type), strict=True):
        require(extent in (1, shape[axis]))
        indices.append(
            AffineExpr.dimension(axis) if extent == shape[axis] else AffineExpr.constant(0)
        )
    maps = [AffineMap(len(shape), 0, tuple(indices)), AffineMap.identity(len(shape))]
    target = empty(b, shape, element_of(source.type))
    return generic(b, [source], [target], maps, lambda elements: elements[:1]).results[0]


@lowers("broadcast_in_dim", operands=1)
def _broadcast_in_dim(b: Builder, op: SourceOp, operands: Values) -> Values:
    axes = op.integers("broadcast_dimensions", rank_of(operands[0]))
    require_axes(axes, len(op.shape))
    return [broadcast(b, operands[0], op.shape, axes)]


@lowers("transpose", operands=1)
def _transpose(b: Builder, op: SourceOp, operands: Values) -> Values:
    source, shape = operands[0], shape_of(op.types[0])
    require_axes(order := op.integers("permutation", len(shape)), len(shape))
    target = empty(b, [shape[axis] for axis in order], element_of(source.type))
    return copy(b, source, target, order).results


@lowers("reverse", operands=1)
def _reverse(b: Builder, op: SourceOp, operands: Values) -> Values:
    source, shape = operands[0], shape_of(op.types[0])
    require_axes(axes := op.integers("dimensions"), len(shape))

    def element(at: list[Term]) -> Term:
        mirrored = [shape[axis] - 1 - i if axis in axes else i for axis, i in enumerate(at)]
        return load(b, source, mirrored)

    return [_table(b, shape, source, element)]


@lowers("slice", operands=1)
def _slice(b: Builder, op: SourceOp, operands: Values) -> Values:
    source, shape = operands[0], shape_of(op.types[0])
    starts, limits = (op.integers(key, len(shape)) for key in ("start_indices", "limit_indices"))
    picks = [*map(range, starts, limits, op.steps("strides", len(shape)))]
    require(all(0 <= p.start <= p.stop <= n for p, n in zip(picks, shape, strict=True)))

    def element(at: list[Term]) -> Term:
        return load(b, source, [i * p.step + p.start for i, p in zip(at, picks, strict=True)])

    return [_table(b, [*map(len, picks)], source, element)]


@lowers("concatenate")
def _concatenate(b: Builder, op: SourceOp, operands: Values) -> Values:
    axis, shapes = op.integer("dimension", range(len(op.shape))), [*map(shape_of, op.types)]
    require({*map(element_of, op.types)} == {element_of(op.result)})
    require({*map(len, shapes)} == {len(op.shape)})
    total = sum(shape[axis] for shape in shapes)
    require({(*shape[:axis], total, *shape[axis + 1 :]) for shape in shapes} == {op.shape})
    joined = stock_tensor.ConcatOp.create(
        operands=operands,
        properties={"dim": IntegerAttr(axis, i64)},
        result_types=[TensorType(op.element, op.shape)],
    )
    return b.insert(joined).results


def padded(
    b: Builder,
    source: SSAValue,
    filler: Callable[[], Term],
    edges: Sequence[tuple[int, int]],
    steps: Sequence[int],
) -> SSAValue:
    """The source's elements lie `steps` apart. A low or high edge that is negative cuts some off."""
    if all(edge == (0, 0) for edge in edges) and all(step == 1 for step in steps):
        return source
    spans = [
        max((n - 1) * step + 1, 0) for n, step in zip(shape_of(source.type), steps, strict=True)
    ]

    def element(at: list[Term]) -> Term:
        inner: list[Extent] = []
        tests: list[Condition] = []
        for index, (low, _), step, span in zip(at, edges, steps, spans, strict=True):
            offset = index - low
            tests += b.compare("ult", offset, span), b.compare("eq", offset % step, 0)
            inner.append(offset // step)
        return load_or(b, b.all(tests), source, inner, filler)

    shape = [span + sum(edge) for span, edge in zip(spans, edges, strict=True)]
    return _table(b, shape, source, element)


@lowers("pad", operands=2)
def _pad(b: Builder, op: SourceOp, operands: Values) -> Values:
    (source, filler), rank = operands, rank_of(operands[0])
    keys = "edge_padding_low", "edge_padding_high", "interior_padding"
    lows, highs, gaps = (op.integers(key, rank) for key in keys)
    require(op.types[1] == TensorType(element_of(op.types[0]), []) and min(gaps, default=0) >= 0)
    edges, steps = [*zip(lows, highs, strict=True)], [gap + 1 for gap in gaps]
    return [padded(b, source, lambda: load(b, filler, []), edges, steps)]


def _clamped(b: Builder, start: Term, type: Attribute, last: int) -> Extent:
    """A start index, moved so that the slice lies inside its tensor."""
    require(kind_of(type) in (SIGNED, UNSIGNED) and last >= 0)
    if kind_of(type) == UNSIGNED:
        return b.op("arith.minui", b.convert(start, INDEX, unsigned=True), last)
    return b.minimum(b.maximum(b.convert(start, INDEX), 0), last)


def _starts(b: Builder, op: SourceOp, starts: Values, sizes: Sequence[int]) -> list[Extent]:
    """Of a dynamic slice of the first operand. `starts` are the last operands."""
    shape, types = shape_of(op.types[0]), op.types[len(op.types) - len(starts) :]
    require(len(starts) == len(sizes) == len(shape) and not any(map(shape_of, types)))
    return [
        _clamped(b, load(b, start, []), type, extent - size)
        for start, type, extent, size in zip(starts, types, shape, sizes, strict=True)
    ]


@lowers("dynamic_slice")
def _dynamic_slice(b: Builder, op: SourceOp, operands: Values) -> Values:
    (source, *starts), sizes = operands, op.integers("slice_sizes")

    def element(at: list[Term]) -> Term:
        offsets = _starts(b, op, starts, sizes)
        return load(b, source, [i + offset for i, offset in zip(at, offsets, strict=True)])

    return [_table(b, sizes, source, element)]


@lowers("dynamic_update_slice")
def _dynamic_update_slice(b: Builder, op: SourceOp, operands: Values) -> Values:
    require(len(operands) > 1 and element_of(op.types[0]) == element_of(op.types[1]))
    (source, update, *starts), sizes = operands, shape_of(op.types[1])

    def element(at: list[Term]) -> Term:
        inner = [i - offset for i, offset in zip(at, _starts(b, op, starts, sizes), strict=True)]
        is_updated = b.all(b.compare("ult", *pair) for pair in zip(inner, sizes, strict=True))
        return load_or(b, is_updated, update, inner, lambda: load(b, source, at))

    return [_table(b, shape_of(source.type), source, element)]


@lowers("gather", operands=2)
def _gather(b: Builder, op: SourceOp, operands: Values) -> Values:
    (source, indices), (shape, index_shape) = operands, map(shape_of, op.types)
    fields = fields_in(op.attribute("dimension_numbers"), "gather")
    offset_axes, collapsed, indexed, batched, index_batched = (
        fields.pop(key, list[int]()) for key in _GATHER_LISTS
    )
    vector_axis, *rest = fields.pop("index_vector_dim", None) or [0]
    require(not fields and not rest, "with these 'dimension_numbers'")
    sizes = op.integers("slice_sizes", len(shape))
    op.optional("indices_are_sorted")  # It is only a promise.

    for axes in (collapsed + batched, indexed + batched):
        require_axes(axes, len(shape))
    require_axes([*index_batched, vector_axis], max(len(index_shape), vector_axis + 1))
    require(vector_axis <= len(index_shape))
    require(len(indexed) == (*index_shape, 1)[vector_axis])
    require([shape[axis] for axis in batched] == [index_shape[axis] for axis in index_batched])
    require(all(sizes[axis] == 1 for axis in collapsed + batched))
    require(all(size <= extent for size, extent in zip(sizes, shape, strict=True)))
    # Each axis of the result runs along the slice, or along the indices.
    slice_axes = [axis for axis in range(len(shape)) if axis not in collapsed + batched]
    index_axes = [axis for axis in range(len(index_shape)) if axis != vector_axis]
    batch_axes = [axis for axis in range(len(op.shape)) if axis not in offset_axes]
    require_axes(offset_axes, len(op.shape))
    require(offset_axes == sorted(offset_axes))
    require([op.shape[axis] for axis in offset_axes] == [sizes[axis] for axis in slice_axes])
    require([op.shape[axis] for axis in batch_axes] == [index_shape[axis] for axis in index_axes])

    def element(at: list[Term]) -> Term:
        in_indices: dict[int, Extent] = {
            i: at[j] for i, j in zip(index_axes, batch_axes, strict=True)
        }
        place: list[Extent] = [0] * len(shape)
        for component, axis in enumerate(indexed):
            in_indices[vector_axis] = component
            start = load(b, indices, [in_indices[i] for i in range(len(index_shape))])
            place[axis] = _clamped(b, start, op.types[1], shape[axis] - sizes[axis])
        for axis, index_axis in zip(batched, index_batched, strict=True):
            place[axis] = in_indices[index_axis]
        for axis, offset_axis in zip(slice_axes, offset_axes, strict=True):
            place[axis] += at[offset_axis]
        return load(b, source, place)

    return [_table(b, op.shape, source, element)]
