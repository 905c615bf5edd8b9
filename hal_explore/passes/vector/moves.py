"""Rules for the ops that make a vector or move its elements. Most are one NumPy call on tables."""

import math
import re
from collections.abc import Sequence
from functools import partial

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects import vector as stock_vector
from xdsl.dialects.builtin import AnyFloat, IntegerType, VectorType, f32
from xdsl.ir import Attribute, Operation

from hal_explore.abi.encoding import linear_index
from hal_explore.dialects.builder import Condition, Extent, Term
from hal_explore.dialects.dense import dense_array, is_dense, numpy_type, stored_values
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of, integer_bits, shape_of
from hal_explore.dialects.slices import integers_in, merge
from hal_explore.dialects.syntax import INDEX, int_of
from hal_explore.dialects.upstream import ub, vector
from hal_explore.dialects.upstream import vector_moves as moves
from hal_explore.passes.bounds import is_inside
from hal_explore.passes.vector.loops import elementwise, fold
from hal_explore.passes.vector.tables import (
    LOWERINGS,
    Shape,
    Table,
    Vectors,
)

KEEP_SCALARS_IN_TABLES = (moves.FromElementsOp, stock_vector.BroadcastOp)
"""Ops whose rules need no scalar operand as a value."""
_Extract = stock_vector.ExtractOp | moves.ExtractElementOp
_Insert = moves.InsertOp | moves.InsertElementOp
_BLEND = re.compile(r"vblendps \$0, \$1, \$2, 0x([0-9a-fA-F]{1,2})")


def _result_shape(op: Operation) -> Shape:
    return shape_of(op.results[0].type)


def integers(v: Vectors, values: Table, element: Attribute) -> Table:
    """The table of some integer constants."""
    if (dtype := numpy_type(element)) is None:
        raise cannot_run(v.op, f"on {element}")
    return v.constant(values.astype(dtype), element)


@LOWERINGS.register(arith.ConstantOp)
def _constant(v: Vectors, op: arith.ConstantOp) -> Sequence[Table] | None:
    shape, element = _result_shape(op), element_of(op.result.type)
    if not is_dense(op.value) or (shape and math.prod(shape) <= v.most_in_registers):
        return None
    values = stored_values(op.value)
    if values.size == 1:
        return [v.splat(v.b.constant(values[0].item(), element), shape)]
    return [v.constant(dense_array(op.value), element)]


@LOWERINGS.register(ub.PoisonOp)
def _poison(v: Vectors, op: ub.PoisonOp) -> Sequence[Table]:
    return [v.poison(element_of(op.result.type), _result_shape(op))]


@LOWERINGS.register(vector.StepOp)
def _step(v: Vectors, op: vector.StepOp) -> Sequence[Table]:
    return [integers(v, np.arange(math.prod(_result_shape(op))), element_of(op.result.type))]


@LOWERINGS.register(stock_vector.BroadcastOp, moves.SplatOp)
def _broadcast(v: Vectors, op: stock_vector.BroadcastOp | moves.SplatOp) -> Sequence[Table]:
    return [np.broadcast_to(v[op.source], _result_shape(op))]


@LOWERINGS.register(moves.ShapeCastOp)
def _shape_cast(v: Vectors, op: moves.CastOp) -> Sequence[Table]:
    return [v[op.source].reshape(_result_shape(op))]


@LOWERINGS.register(moves.TransposeOp)
def _transpose(v: Vectors, op: moves.TransposeOp) -> Sequence[Table]:
    return [v[op.source].transpose(integers_in(op.permutation))]


@LOWERINGS.register(moves.FromElementsOp)
def _from_elements(v: Vectors, op: moves.FromElementsOp) -> Sequence[Table]:
    return [np.array([v[element] for element in op.elements]).reshape(_result_shape(op))]


@LOWERINGS.register(moves.ToElementsOp)
def _to_elements(v: Vectors, op: moves.ToElementsOp) -> Sequence[Table]:
    return [np.array(entry) for entry in v[op.source].flat]


@LOWERINGS.register(moves.ShuffleOp)
def _shuffle(v: Vectors, op: moves.ShuffleOp) -> Sequence[Table]:
    rows = [np.atleast_1d(v[op.first]), np.atleast_1d(v[op.second])]
    picks = integers_in(op.mask)
    if min(picks) < -1 or max(picks) >= len(rows[0]) + len(rows[1]):
        raise ValueError("its mask is out of bounds")
    if -1 in picks:  # It stands for poison, and NumPy takes it for the last row.
        rows.append(v.poison(v.element(rows[0]), (1, *rows[0].shape[1:])))
    return [np.concatenate(rows)[list(picks)]]


@LOWERINGS.register(moves.InterleaveOp)
def _interleave(v: Vectors, op: moves.InterleaveOp) -> Sequence[Table]:
    even = v[op.even]
    return [np.stack([even, v[op.odd]], axis=-1).reshape(*even.shape[:-1], -1)]


@LOWERINGS.register(moves.DeinterleaveOp)
def _deinterleave(v: Vectors, op: moves.DeinterleaveOp) -> Sequence[Table]:
    return [v[op.source][..., 0::2], v[op.source][..., 1::2]]


@LOWERINGS.register(moves.InlineAsmOp)
def _blend(v: Vectors, op: moves.InlineAsmOp) -> Sequence[Table]:
    """Each bit of the immediate that is set takes that lane from the second operand."""
    match = _BLEND.fullmatch(op.asm_string.data)
    types = [*op.operand_types, *op.result_types]
    is_plain = op.constraints.data == "=x,x,x" and int_of(op.asm_dialect) == op.INTEL
    if not match or not is_plain or types != [VectorType(f32, [8])] * 3:
        raise cannot_run(op, "except as a vblendps of eight f32")
    first, second = op.inputs
    return [np.where(int(match[1], 16) >> np.arange(8) & 1, v[second], v[first])]


def _window(op: moves.StridedSliceOp, sizes: Sequence[int]) -> tuple[slice, ...]:
    offsets = op.numbers("offsets")
    if set(op.numbers("strides")) - {1} or min(offsets, default=0) < 0:
        raise ValueError("its strides must be 1, and its offsets cannot be negative")
    return tuple(slice(first, first + size) for first, size in zip(offsets, sizes, strict=True))


@LOWERINGS.register(moves.ExtractStridedSliceOp)
def _extract_slice(v: Vectors, op: moves.ExtractStridedSliceOp) -> Sequence[Table]:
    return [v[op.source][_window(op, op.numbers("sizes"))]]


@LOWERINGS.register(moves.InsertStridedSliceOp)
def _insert_slice(v: Vectors, op: moves.InsertStridedSliceOp) -> Sequence[Table]:
    source, result = v[op.source], v[op.dest].copy()
    sizes = (*[1] * (result.ndim - source.ndim), *source.shape)
    window = result[_window(op, sizes)]
    if window.shape != sizes:
        raise ValueError("its slice is out of bounds")
    window[...] = source
    return [result]


def _position(v: Vectors, op: _Extract | _Insert, shape: Shape) -> tuple[Extent, Condition, Shape]:
    """The linear position of the op's part, whether it is in bounds, and the shape that it is in."""
    if isinstance(op, moves.ExtractElementOp | moves.InsertElementOp):
        at = v.b.extents([v.b.convert(op.position, INDEX).value] if op.position else [])
    else:
        at = v.b.extents(merge(integers_in(op.static_position), op.dynamic_position))
    outer = shape[: len(at)]
    return linear_index(at, outer), is_inside(v.b, at, outer), outer


def _or_poison(v: Vectors, is_valid: Condition, table: Table) -> Table:
    """A position that is out of bounds gives poison, and is no fault in itself."""
    if is_valid is True:
        return table
    poison = v.poison(v.element(table), table.shape)
    if is_valid is False:
        return poison
    return elementwise(v, v.b.select, v[is_valid.value], table, poison)


def _choose(old: Term, row: Term, wanted: Term, new: Term) -> Term:
    b = old.builder
    return b.select(b.compare("eq", row, wanted), new, old)


@LOWERINGS.register(stock_vector.ExtractOp, moves.ExtractElementOp)
def _extract(v: Vectors, op: _Extract) -> Sequence[Table]:
    b, whole = v.b, v[op.vector]
    position, is_valid, outer = _position(v, op, whole.shape)
    shape = whole.shape[len(outer) :]
    position = b.select(is_valid, position, 0)
    if isinstance(position, int):
        return [_or_poison(v, is_valid, whole.reshape(-1, *shape)[position, ...])]
    rows = np.moveaxis(whole.reshape(-1, *shape), 0, -1)
    numbers = integers(v, np.arange(math.prod(outer)), INDEX)
    terms = np.broadcast_arrays(numbers, v[position.value], rows)
    return [_or_poison(v, is_valid, fold(v, _choose, rows[..., 0], *terms))]


@LOWERINGS.register(moves.InsertOp, moves.InsertElementOp)
def _insert(v: Vectors, op: _Insert) -> Sequence[Table]:
    b, part, whole = v.b, v[op.source], v[op.dest]
    position, is_valid, outer = _position(v, op, whole.shape)
    if (part.shape, v.element(part)) != (whole.shape[len(outer) :], v.element(whole)):
        raise ValueError("the value does not fit its position")
    position = b.select(is_valid, position, 0)
    rows = whole.reshape(-1, *part.shape).copy()
    if isinstance(position, int):
        rows[position] = part
    else:
        numbers = integers(v, np.arange(len(rows)).reshape(-1, *[1] * part.ndim), INDEX)
        rows = elementwise(v, _choose, rows, numbers, v[position.value], part)
    return [_or_poison(v, is_valid, rows.reshape(whole.shape))]


@LOWERINGS.register(moves.BitcastOp)
def _bitcast(v: Vectors, op: moves.CastOp) -> Sequence[Table]:
    """Cut the elements into parts of a common width, low bits first, and join those again."""
    b, table = v.b, v[op.source]
    source, target = element_of(op.source.type), element_of(op.result.type)
    from_bits, to_bits = _width(op, source), _width(op, target)
    if from_bits == to_bits:
        return [elementwise(v, partial(b.cast, "bitcast", element=target), table)]
    bits = math.gcd(from_bits, to_bits)
    part, whole, joined = IntegerType(bits), IntegerType(from_bits), IntegerType(to_bits)
    table = elementwise(v, partial(b.cast, "bitcast", element=whole), table)

    def cut(element: Term, shift: Term) -> Term:
        return b.convert(element >> shift, part)

    if from_bits > bits:
        shifts = integers(v, np.arange(0, from_bits, bits), whole)
        table = elementwise(v, cut, table[..., None], shifts)

    def join(*parts: Term) -> Term:
        total = b.convert(parts[0], joined, unsigned=True)
        for number, higher in enumerate(parts[1:], 1):
            total |= b.convert(higher, joined, unsigned=True) << number * bits
        return b.cast("bitcast", total, target)

    parts = table.reshape(*_result_shape(op), to_bits // bits)
    return [elementwise(v, join, *np.moveaxis(parts, -1, 0))]


def _width(op: Operation, element: Attribute) -> int:
    bits = element.bitwidth if isinstance(element, AnyFloat) else integer_bits(element)
    if bits is None or element == INDEX:
        raise cannot_run(op, f"on {element}")
    return bits
