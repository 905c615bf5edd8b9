"""For a checked run: reports an op that reads elements of a `tensor.empty` that nothing has written.

Counting the elements that are inserted finds a gap unless the inserts overlap. To find that one
too, the elements just past the edges of the inserts are tested one by one: the first element of
any gap is among them.
"""

import itertools
import math
from collections.abc import Sequence

from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue

from hal_explore.abi.encoding import bytes_for, linear_index
from hal_explore.dialects import dispatch
from hal_explore.dialects.builder import Builder, ByteRange, Condition, Extent
from hal_explore.dialects.codegen import StoreToBufferOp
from hal_explore.dialects.linalg_ext.attention import AnyAttentionOp
from hal_explore.dialects.linalg_ext.convolution import WinogradOp
from hal_explore.dialects.linalg_ext.indexing import ArgCompareOp
from hal_explore.dialects.linalg_ext.rows import FftOp, RowOp
from hal_explore.dialects.shapes import element_of, is_tensor, stored_bits
from hal_explore.dialects.upstream import linalg, pack, tensor, vector
from hal_explore.passes.bounds import is_inside
from hal_explore.passes.extents import (
    extents_of,
    indices_in_slice,
    indices_in_whole,
    kept_axes,
    padding_of,
    slice_of,
    unravelled,
)
from hal_explore.passes.structured import fill

_RESHAPES = stock_tensor.CastOp | stock_tensor.ExpandShapeOp | stock_tensor.CollapseShapeOp
_READ_ALL_OF_FIRST = (
    dispatch.StoreOp
    | linalg.SoftmaxOp
    | tensor.GatherOp
    | pack.PackOp
    | ArgCompareOp
    | StoreToBufferOp
    | WinogradOp
)
_MOST_ELEMENTS_TESTED = 1 << 8


def report_unwritten(b: Builder, op: Operation) -> None:
    message = f"{op.name} reads elements of a tensor.empty that nothing has written"

    def report(is_unwritten: Condition, source: SSAValue, first: Extent, count: Extent) -> None:
        bits = stored_bits(source.type) or 8
        where = ByteRange(None, first * bits // 8, bytes_for(count, bits))
        b.report(b.select(is_unwritten, False, True, i1), "uninitialized-read", message, where)

    if isinstance(op, vector.TransferReadOp) and (empty := _empty_behind(op.base)):
        # A vector is often read only to be overwritten, so what counts is where its elements go.
        b.location = empty.location
        poison = b.op("ub.poison", type=element_of(op.base.type))
        op.operands[0] = fill(b, op.base, poison.value).results[0]
        b.location = op.location
        return
    for number, operand in enumerate(op.operands):
        if not is_tensor(operand.type) or (count := _unwritten_count(b, operand)) is None:
            continue
        extents = extents_of(b, operand)
        if isinstance(op, stock_tensor.ExtractOp):
            at = b.extents(op.indices)
            is_unwritten = b.all([is_inside(b, at, extents), _is_unwritten(b, operand, at)])
            report(is_unwritten, operand, linear_index(at, extents), 1)
        elif _reads_all(op, number):
            is_short = b.compare("sgt", count, 0)
            has_gap, first = (False, 0) if is_short is True else _first_gap(b, operand)
            start, length = b.select(is_short, 0, first), b.select(is_short, count, 1)
            report(b.any([is_short, has_gap]), operand, start, length)


def _empty_behind(value: SSAValue) -> tensor.EmptyOp | None:
    """The `tensor.empty` that all of a value's elements come from."""
    while isinstance(value.owner, _RESHAPES | stock_tensor.ExtractSliceOp):
        value = value.owner.operands[0]
    return value.owner if isinstance(value.owner, tensor.EmptyOp) else None


def _reads_all(op: Operation, operand: int) -> bool:
    if isinstance(op, linalg.DestinationOp):
        return op.uses_values_of(operand)
    if isinstance(op, AnyAttentionOp | RowOp | FftOp):
        return op.uses_values_of(operand)
    return operand == 0 and isinstance(op, _READ_ALL_OF_FIRST)


def _count(b: Builder, value: SSAValue) -> Extent:
    return math.prod(extents_of(b, value))


def _unwritten_count(b: Builder, value: SSAValue) -> Extent | None:
    """At least this many of a tensor's elements come from a `tensor.empty`. None if none can."""
    match op := value.owner:
        case tensor.EmptyOp():
            return _count(b, value)
        case stock_tensor.InsertSliceOp():
            around, inside = _unwritten_count(b, op.dest), _unwritten_count(b, op.source)
            return inside if around is None else around - _count(b, op.source)
        case stock_tensor.InsertOp() if (before := _unwritten_count(b, op.dest)) is not None:
            return before - 1
        case stock_tensor.ExtractSliceOp() if (
            before := _unwritten_count(b, op.source)
        ) is not None:
            return before - (_count(b, op.source) - _count(b, value))
        case _ if isinstance(op, _RESHAPES | tensor.PadOp):
            return _unwritten_count(b, op.operands[0])
        case _:
            return None


def _first_gap(b: Builder, value: SSAValue) -> tuple[Condition, Extent]:
    """Whether any element next to an insert is unwritten, and the linear index of one that is."""
    while isinstance(value.owner, _RESHAPES):
        value = value.owner.operands[0]
    extents = extents_of(b, value)
    edges = [list(dict.fromkeys(_edges(b, value, axis))) for axis in range(len(extents))]
    edges = [
        [index for index in indices if is_inside(b, [index], [extent]) is not False]
        for indices, extent in zip(edges, extents, strict=True)
    ]
    has_gap: Condition = False
    first: Extent = 0
    for at in itertools.islice(itertools.product(*edges), _MOST_ELEMENTS_TESTED):
        is_gap = b.all([is_inside(b, at, extents), _is_unwritten(b, value, at)])
        has_gap = b.any([has_gap, is_gap])
        first = b.select(is_gap, linear_index(at, extents), first)
    return has_gap, first


def _edges(b: Builder, value: SSAValue, axis: int) -> list[Extent]:
    """The indices along an axis at which a run of unwritten elements may start."""
    match op := value.owner:
        case stock_tensor.InsertSliceOp():
            offset, size, stride = (b.extent(field[axis]) for field in slice_of(op)[0])
            inner = [0]
            if axis in (kept := kept_axes(op)):
                inner = _edges(b, op.source, kept.index(axis))
            own = [offset + index * stride for index in inner]
            own.append(offset + (size - 1) * stride + 1)
            if stride != 1:
                # Between its elements are gaps, of which other inserts may fill any few.
                count = min(size, _MOST_ELEMENTS_TESTED) if isinstance(size, int) else 1
                own += [offset + index * stride + 1 for index in range(count)]
            return [*_edges(b, op.dest, axis), *own]
        case stock_tensor.InsertOp():
            return [*_edges(b, op.dest, axis), b.extent(op.indices[axis]) + 1]
        case stock_tensor.ExtractSliceOp():
            outer = kept_axes(op)[axis]
            offset, _, stride = (b.extent(field[outer]) for field in slice_of(op)[0])
            edges = _edges(b, op.source, outer)
            return [0, *((index - offset + stride - 1) // stride for index in edges)]
        case tensor.PadOp():
            low = padding_of(b, op)[0][axis]
            return [index + low for index in _edges(b, op.source, axis)]
        case _:
            return [0]


def _is_unwritten(b: Builder, value: SSAValue, at: Sequence[Extent]) -> Condition:
    """Whether the element `at`, which must be in bounds, comes from a `tensor.empty`."""
    match op := value.owner:
        case tensor.EmptyOp():
            return True
        case stock_tensor.InsertSliceOp():
            is_inserted, inner = indices_in_slice(b, op, at)
            sides = _is_unwritten(b, op.source, inner), _is_unwritten(b, op.dest, at)
            return b.select(is_inserted, *sides, i1)
        case stock_tensor.InsertOp():
            pairs = zip(at, b.extents(op.indices), strict=True)
            is_another = b.any(b.compare("ne", *pair) for pair in pairs)
            return b.all([is_another, _is_unwritten(b, op.dest, at)])
        case stock_tensor.ExtractSliceOp():
            return _is_unwritten(b, op.source, indices_in_whole(b, op, at))
        case tensor.PadOp():
            inner = [index - low for index, low in zip(at, padding_of(b, op)[0], strict=True)]
            in_source = is_inside(b, inner, extents_of(b, op.source))
            return b.all([in_source, _is_unwritten(b, op.source, inner)])
        case _ if isinstance(op, _RESHAPES):
            source = op.operands[0]
            position = linear_index(at, extents_of(b, value))
            return _is_unwritten(b, source, unravelled(b, position, extents_of(b, source)))
        case _:
            return False
