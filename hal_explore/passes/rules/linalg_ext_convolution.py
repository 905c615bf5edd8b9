"""Rules for `im2col` and the Winograd transforms."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import TensorType, f32, f64, i8
from xdsl.ir import SSAValue

from hal_explore.dialects.builder import Builder, Condition, Extent, Term
from hal_explore.dialects.dense import dense_attr, numpy_type
from hal_explore.dialects.linalg_ext.convolution import (
    Im2colOp,
    WinogradFilterOp,
    WinogradInputOp,
    WinogradOp,
    WinogradOutputOp,
)
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of
from hal_explore.dialects.slices import integers_in
from hal_explore.passes.bounds import GUARDS, check_index, check_same_shape, is_inside
from hal_explore.passes.extents import extents_of, load, map_of, rank_of, unravelled
from hal_explore.passes.generalization import GENERALIZATIONS, by_element, load_or
from hal_explore.passes.rules.linalg_ext import require_tensors
from hal_explore.passes.structured import empty, fill, generic, loop_index

_OUTPUT_TILE, _KERNEL, _TILE = 6, 3, 8
"""IREE has the one Winograd algorithm, F(6 × 6, 3 × 3)."""
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
"""Where it evaluates its polynomials. The eighth point is infinity."""

Matrix = NDArray[np.float64]


@GUARDS.register(Im2colOp)
def _guard_im2col(b: Builder, op: Im2colOp) -> None:
    """Each index into the input is checked where it is computed."""
    require_tensors(op)


@by_element(Im2colOp)
def _im2col_element(b: Builder, op: Im2colOp, at: list[Term]) -> Term:
    indices = _indices_in_image(b, op, at)
    extents = extents_of(b, op.input)
    if op.pad_value is None:
        for axis, (index, extent) in enumerate(zip(indices, extents, strict=True)):
            check_index(b, axis, index, extent)
        return load(b, op.input, indices)
    for axis, low in enumerate(b.extents(op.listed("input_pad_low"))):
        indices[axis] -= low
    tests: list[Condition] = [is_inside(b, indices, extents)]
    for index, low in zip(at, b.extents(op.listed("output_pad_low")), strict=False):
        tests.append(b.compare("sge", index, low))
    highs = b.extents(op.listed("output_pad_high"))
    for index, extent, high in zip(at, extents_of(b, op.output), highs, strict=False):
        tests.append(b.compare("slt", index, extent - high))
    padding = b.term(op.pad_value)
    return load_or(b, b.all(tests), op.input, indices, lambda: padding)


def _indices_in_image(b: Builder, op: Im2colOp, at: Sequence[Term]) -> list[Extent]:
    """The indices in the padded input of the output's element `at`."""
    order = integers_in(op.output_perm)
    coordinates: list[Extent] = []
    for axis, offset in enumerate(b.extents(op.listed("offsets"))):
        position = at[order.index(axis)] + offset
        inner = b.extents(op.size_groups[axis][1:])
        coordinates.append(position // b.maximum(math.prod(inner), 1))
        coordinates += unravelled(b, position, inner)
    batch, rows = integers_in(op.batch_pos), integers_in(op.m_pos)
    found = dict(zip((*batch, *rows), coordinates, strict=False))
    # The rest are a place in the window for each of `m_pos`, and a channel for each of `k_pos`.
    axes = [axis for axis in range(rank_of(op.input)) if axis not in batch]
    rest = zip(integers_in(op.input_k_perm), coordinates[len(found) :], strict=True)
    by_axis = {axes[number]: coordinate for number, coordinate in rest}
    window = [by_axis[axis] for axis in axes if axis in rows]
    steps = zip(rows, window, integers_in(op.strides), integers_in(op.dilations), strict=True)
    for axis, within, stride, dilation in steps:
        found[axis] = found[axis] * stride + within * dilation
    channels = (by_axis[axis] for axis in axes if axis not in rows)
    found |= zip(integers_in(op.k_pos), channels, strict=True)
    return [found[axis] for axis in sorted(found)]


def _channels_last(op: WinogradOp, items: Sequence[Extent]) -> list[Extent]:
    """An image's extents or indices in the order NHWC, or a filter's in the order HWCF."""
    if op.plane != (2, 3):
        return list(items)
    order = (2, 3, 1, 0) if isinstance(op, WinogradFilterOp) else (0, 2, 3, 1)
    return [items[axis] for axis in order]


@GUARDS.register(WinogradOp)
def _guard_winograd(b: Builder, op: WinogradOp) -> None:
    require_tensors(op)
    if (op.output_tile_size.value.data, op.kernel_size.value.data) != (_OUTPUT_TILE, _KERNEL):
        raise cannot_run(op, "except with output_tile_size(6) and kernel_size(3)")
    plain, tiled = extents_of(b, op.input), extents_of(b, op.output)
    if isinstance(op, WinogradOutputOp):
        plain, tiled = tiled, plain
    if (len(plain), len(tiled)) != (4, 4 if isinstance(op, WinogradFilterOp) else 6):
        raise cannot_run(op, "on tensors of these ranks")
    plain = _channels_last(op, plain)
    if isinstance(op, WinogradFilterOp):
        check_same_shape(b, plain[:2], [_KERNEL, _KERNEL])
        check_same_shape(b, tiled, [_TILE, _TILE, *plain[2:]])
        return
    batch, *plane, channels = plain
    if isinstance(op, WinogradInputOp):
        tiles = [(extent + (_OUTPUT_TILE - _KERNEL)) // _OUTPUT_TILE for extent in plane]
    else:
        tiles = tiled[3:5]
        check_same_shape(b, plain, [batch, *(count * _OUTPUT_TILE for count in tiles), channels])
    check_same_shape(b, tiled, [_TILE, _TILE, batch, *tiles, channels])


def _evaluation(terms: int) -> Matrix:
    """Takes the coefficients of a polynomial to its values at the points."""
    finite = np.vander(np.array(_POINTS, np.float64), terms, increasing=True)
    return np.vstack([finite, np.eye(terms)[-1]])


def _interpolation() -> tuple[Matrix, Matrix]:
    """For each point, the polynomial that is zero at the others, and its value at this one."""
    rows, values = np.zeros((_TILE, _TILE)), np.ones((_TILE, 1))
    for number, point in enumerate(_POINTS):
        rows[number, :-1] = np.poly([x for x in _POINTS if x != point])[::-1]
        values[number] = math.prod(point - x for x in _POINTS if x != point)
    rows[-1] = np.poly(_POINTS)[::-1]
    # By convention, the first point's value is positive.
    rows[0], values[0] = -rows[0], -values[0]
    return rows, values


def _transform(
    b: Builder,
    op: WinogradOp,
    matrix: Matrix,
    term: Callable[[list[Term], Term, Term], tuple[Extent, Extent, Term]],
) -> Sequence[SSAValue]:
    """`matrix @ tile @ matrix.T` for each tile.

    For an element of the output and a place in its tile, `term` gives the output's row and column
    in that tile, and the input's element at that place.
    """
    stored = element_of(op.output.type)
    type = f64 if stored == f64 else f32
    table_type = TensorType(type, matrix.shape)
    values = dense_attr(table_type, matrix.astype(numpy_type(type)))
    table = b.op("arith.constant", type=table_type, value=values).value
    rank = rank_of(op.output)

    def add(elements: Sequence[Term]) -> list[Term]:
        *at, y, x = (loop_index(b, loop) for loop in range(rank + 2))
        row, column, element = term(at, y, x)
        weight = load(b, table, [row, y]) * load(b, table, [column, x])
        return [elements[-1] + weight * b.convert(element, type)]

    tile = empty(b, [matrix.shape[1]] * 2, i8)  # Only its shape is used, for the loops' extents.
    zeros = fill(b, empty(b, extents_of(b, op.output), type), 0).results
    maps = [map_of(rank + 2, [rank, rank + 1]), map_of(rank + 2, range(rank))]
    sums = generic(b, [tile], zeros, maps, add, [rank, rank + 1]).results
    if type == stored:
        return sums
    same = [map_of(rank, range(rank))] * 2
    return generic(b, sums, [op.output], same, lambda x: [b.convert(x[0], stored)]).results


@GENERALIZATIONS.register(WinogradInputOp)
def _generalize_input_transform(b: Builder, op: WinogradInputOp) -> Sequence[SSAValue]:
    _, height, width, _ = _channels_last(op, extents_of(b, op.input))

    def term(at: list[Term], y: Term, x: Term) -> tuple[Extent, Extent, Term]:
        row, column, batch, down, across, channel = at
        y, x = y + down * _OUTPUT_TILE, x + across * _OUTPUT_TILE
        # The last tiles are padded with zeros. A load that is clamped, not skipped, can be a vector's.
        place = [b.minimum(y, height - 1), b.minimum(x, width - 1)]
        indices = [batch, channel, *place] if op.plane == (2, 3) else [batch, *place, channel]
        element = load(b, op.input, indices)
        return row, column, b.term(b.select(is_inside(b, [y, x], [height, width]), element, 0.0))

    return _transform(b, op, _interpolation()[0], term)


@GENERALIZATIONS.register(WinogradFilterOp)
def _generalize_filter_transform(b: Builder, op: WinogradFilterOp) -> Sequence[SSAValue]:
    def term(at: list[Term], y: Term, x: Term) -> tuple[Extent, Extent, Term]:
        row, column, channel, feature = at
        indices = [feature, channel, y, x] if op.plane == (2, 3) else [y, x, channel, feature]
        return row, column, load(b, op.input, indices)

    return _transform(b, op, _evaluation(_KERNEL) / _interpolation()[1], term)


@GENERALIZATIONS.register(WinogradOutputOp)
def _generalize_output_transform(b: Builder, op: WinogradOutputOp) -> Sequence[SSAValue]:
    def term(at: list[Term], y: Term, x: Term) -> tuple[Extent, Extent, Term]:
        batch, row, column, channel = _channels_last(op, at)
        indices = [y, x, batch, row // _OUTPUT_TILE, column // _OUTPUT_TILE, channel]
        return row % _OUTPUT_TILE, column % _OUTPUT_TILE, load(b, op.input, indices)

    return _transform(b, op, _evaluation(_OUTPUT_TILE).T, term)
