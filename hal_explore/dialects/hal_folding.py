"""Folds the HAL's host ops, and expands those that the runtime has no function for.

A query of a buffer or view folds to an operand of the op that made it. An op such as
`hal.allocator.compute_range` expands to `arith` ops, with a `cf.assert` wherever the op would fail.
"""

import math
from collections.abc import Sequence
from typing import cast

from xdsl.dialects import cf
from xdsl.dialects.builtin import i1, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from hal_explore.abi.element_type import BITS_MASK
from hal_explore.abi.encoding import Encoding, box_span, bytes_for
from hal_explore.abi.lifetimes import pack_slices
from hal_explore.dialects import util
from hal_explore.dialects.builder import Builder, Condition, Extent, Operand
from hal_explore.dialects.dense import Dense
from hal_explore.dialects.hal import allocator, buffer, buffer_view, flags
from hal_explore.dialects.hal.flags import Flags, FlagsAttr
from hal_explore.dialects.hal.host_op import BUFFER, BUFFER_VIEW
from hal_explore.dialects.shapes import shape_of
from hal_explore.dialects.syntax import INDEX, index_attr

CONSTANT_MEMORY = Flags.named("HostVisible|DeviceLocal", flags.MEMORY_TYPES_2021)
CONSTANT_USAGE = Flags.named("Constant|All", flags.USAGES_2021)
WHOLE_BUFFER = -1


class Fold(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        assert op.parent is not None
        b = Builder(op.parent).before(op)
        if (
            isinstance(op, allocator.ComputeOp)
            and b.ranges.exact(op.encoding_type) != Encoding.DENSE_ROW_MAJOR
        ):
            return
        results = expand(b, op) or _fold(b, op)
        if results is not None:
            rewriter.replace(op, (), b.results_for(op, results))


def _fold(b: Builder, op: Operation) -> Sequence[Operand] | None:
    """The result of a query of a buffer or view, if the op that made that has it as an operand."""
    maker = op.operands[0].owner if op.operands else None
    if isinstance(op, buffer.AllocatorOp) and isinstance(maker, allocator.MakesBuffer):
        return [maker.allocator]
    if isinstance(op, buffer.LengthOp) and isinstance(maker, allocator.AllocateOp) and maker.size:
        return [maker.size]
    if not isinstance(op, buffer_view.QueryOp) or not isinstance(maker, buffer_view.CreateOp):
        return None
    match op.name.rpartition(".")[2]:
        case "buffer" if maker.range:
            return [b.op(buffer.SubspanOp.name, maker.buffer, *maker.range, type=BUFFER)]
        case "buffer" | "element_type" | "encoding_type" as field:
            return [getattr(maker, field)]
        case "rank":
            return [len(maker.shape)]
        case "byte_length" if b.ranges.exact(maker.encoding_type) == Encoding.DENSE_ROW_MAJOR:
            return [bytes_for(math.prod(_numbers(b, maker.shape)), _bits(b, maker.element_type))]
        case _:
            index = op.index.value.data if isinstance(op, buffer_view.DimOp) else -1
            return [maker.shape[index]] if 0 <= index < len(maker.shape) else None


def expand(b: Builder, op: Operation) -> Sequence[Operand] | None:
    """The results of an op that the runtime has no function for, in terms of simpler ops."""
    match op:
        case buffer_view.ElementTypeOp():
            return [op.code]
        case buffer_view.EncodingTypeOp():
            return [Encoding.DENSE_ROW_MAJOR.value]
        case allocator.FlagsOp():
            return [op.names.data.bits]
        case buffer_view.DimsOp():
            axes = map(index_attr, range(len(op.results)))
            return [
                b.op(buffer_view.DimOp.name, op.buffer_view, type=INDEX, index=axis)
                for axis in axes
            ]
        case allocator.ComputeOp():
            return _compute(b, op)
        case allocator.PackOp():
            total, offsets = pack_slices(op.lifetimes, _numbers(b, op.sizes), b.maximum)
            return [total, *(offset + b.extent(op.offset or 0) for offset in offsets)]
        case allocator.ConstantOp():
            assert op.value is not None
            data = constant_buffer(b, op.allocator, op.value)
            if op.made[0].type == BUFFER:
                return [data]
            tensor = cast(Dense, op.value).type
            return [dense_view(b, data, shape_of(tensor), buffer_view.element_code(op, tensor))]
        case _:
            return None


def constant_buffer(b: Builder, owner: SSAValue, value: Attribute) -> SSAValue:
    data = b.op(util.ByteBufferConstantOp.name, type=util.ByteBufferType(), value=value).value
    mapped = allocator.MapOp.build(
        operands=[owner, [data, b.value(0), b.value(WHOLE_BUFFER)], None, None, None, None],
        properties={
            "type_names": FlagsAttr(CONSTANT_MEMORY),
            "usage_names": FlagsAttr(CONSTANT_USAGE),
        },
        result_types=[[BUFFER]],
    )
    return b.insert(mapped).made[0]


def dense_view(b: Builder, data: SSAValue, shape: Sequence[Operand], code: int) -> SSAValue:
    codes = b.value(code, i32), b.value(Encoding.DENSE_ROW_MAJOR.value, i32)
    return b.op(
        buffer_view.CreateOp.name, data, *codes, *map(b.value, shape), type=BUFFER_VIEW
    ).value


def require(b: Builder, condition: Condition, message: str) -> None:
    if condition is not True:
        b.insert(cf.AssertOp(b.value(condition, i1), message))


def require_dense(b: Builder, encoding: SSAValue) -> None:
    is_dense = b.compare("eq", encoding, Encoding.DENSE_ROW_MAJOR.value)
    require(b, is_dense, "only the dense_row_major encoding says where the elements lie")


def _numbers(b: Builder, values: Sequence[SSAValue]) -> list[Extent]:
    return [
        b.term(value) if (known := b.ranges.exact(value)) is None else known for value in values
    ]


def _bits(b: Builder, code: SSAValue) -> Extent:
    known = b.ranges.exact(code)
    return b.convert(b.term(code) & BITS_MASK, INDEX) if known is None else known & BITS_MASK


def _compute(b: Builder, op: allocator.ComputeOp) -> Sequence[Extent]:
    require_dense(b, op.encoding_type)
    shape, bits = _numbers(b, op.shape), _bits(b, op.element_type)
    require(
        b, b.all(b.compare("sge", extent, 0) for extent in shape), "the shape has a negative extent"
    )
    size = bytes_for(math.prod(shape), bits)
    if not isinstance(op, allocator.ComputeOffsetOp | allocator.ComputeRangeOp):
        return [size]
    indices = _numbers(b, op.indices)
    lengths = (
        _numbers(b, op.lengths) if isinstance(op, allocator.ComputeRangeOp) else [1] * len(indices)
    )
    if not len(indices) == len(lengths) == len(shape):
        require(b, False, f"the shape has rank {len(shape)}, but the indices or lengths do not")
        return [0] * len(op.results)
    for index, length, extent in zip(indices, lengths, shape, strict=True):
        inside = b.all([b.compare("ule", index, extent), b.compare("ule", length, extent - index)])
        require(b, inside, "an index or range is out of bounds")
    span = box_span(indices, lengths, shape)
    start = bytes_for(span.first, bits)
    is_empty = b.compare("eq", span.elements, 0)

    def is_whole(position: Extent) -> Condition:
        return (isinstance(bits, int) and bits % 8 == 0) or b.compare("eq", position * bits % 8, 0)

    require(b, b.any([is_empty, is_whole(span.first)]), "the start is not on a byte boundary")
    if isinstance(op, allocator.ComputeOffsetOp):
        return [start]
    end = span.first + span.elements
    require(
        b,
        b.any([is_empty, b.compare("eq", span.spanned, span.elements)]),
        "the range is not contiguous",
    )
    at_end = b.compare("eq", end, math.prod(shape))
    require(b, b.any([is_empty, at_end, is_whole(end)]), "the end is not on a byte boundary")
    return [b.minimum(start, size), bytes_for(end, bits) - start]
