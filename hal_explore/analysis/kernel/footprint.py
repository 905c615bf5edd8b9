"""The bytes of each binding that a kernel loads and stores, given its push constants.

The slice of a `dispatch.tensor.load` or `store` is evaluated to runs of contiguous bytes, and so is a
memref that is loaded or stored whole. For any other memref, or a slice that the constants do not
determine, the whole subspan is an upper bound.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects import memref as stock_memref
from xdsl.ir import Operation, SSAValue, Use

from hal_explore.abi.encoding import bytes_for
from hal_explore.analysis.kernel.effects import UNKNOWN, WRITES, effect_on, uses_of
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import (
    Subspan,
    interface_ops,
    launch_ranges,
    placed,
    strides_of,
)
from hal_explore.dialects import dispatch
from hal_explore.dialects.hal.interface import is_left_to_scheduler
from hal_explore.dialects.linalg_ext.base import LinalgExtOp
from hal_explore.dialects.linalg_ext.scatter import ScatterOp
from hal_explore.dialects.ranges import Ranges
from hal_explore.dialects.slices import Slice, integers_in, merge
from hal_explore.dialects.upstream import linalg, memref
from hal_explore.dialects.upstream.forall import ForallOp
from hal_explore.dialects.windows import windows_of
from hal_explore.passes.extents import groups_of

_MOST_RUNS = 1 << 12
_Transfer = dispatch.LoadOp | dispatch.StoreOp


class Touch(NamedTuple):
    """The bytes of a subspan that one op reads or writes."""

    subspan: Subspan
    writes: bool
    runs: Sequence[tuple[int, int]]
    """The start and end of each run of bytes, counted from the start of the binding."""
    is_exact: bool
    """If false, `runs` is only an upper bound."""
    op: Operation
    is_inside: bool = True
    """Whether its slice stays within the subspan's shape."""
    is_unknown: bool = False
    """Whether we do not know the op, which may then read these bytes, write them or do neither."""


def footprint(export: ExportFacts, words: Sequence[int]) -> Iterator[Touch]:
    ranges = launch_ranges(words)
    for subspan in placed(export.subspans, ranges):
        whole = [(subspan.offset or 0, subspan.end if subspan.end is not None else 1 << 62)]
        transfers = _transfers(subspan, ranges)
        if transfers is None:
            for use in uses_of(subspan.op.result):
                for effect in sorted(effect_on(use.operation, use.index)[0]):
                    yield Touch(
                        subspan,
                        writes=effect in WRITES,
                        runs=whole,
                        is_exact=False,
                        op=use.operation,
                        is_unknown=effect in UNKNOWN,
                    )
            continue
        for transfer in transfers:
            op = transfer.op
            if not op.results or any(map(_needs_values, op.results[0].uses)):
                runs = _runs(subspan, transfer, ranges)
                yield Touch(
                    subspan,
                    writes=transfer.writes,
                    runs=runs if runs is not None else whole,
                    is_exact=runs is not None,
                    op=op,
                    is_inside=_is_inside(transfer, ranges),
                )


class _Moved(NamedTuple):
    """A slice that an op reads or writes, of a subspan with this shape and these strides."""

    op: Operation
    writes: bool
    slice: Slice
    shape: Sequence[int | None]
    strides: Sequence[int] | None


def _transfers(subspan: Subspan, ranges: Ranges) -> list[_Moved] | None:
    """All the accesses to a subspan, unless one is not of a whole slice."""
    memory = subspan.op.result
    users = [use.operation for use in memory.uses]
    transfers = [op for op in users if isinstance(op, _Transfer)]
    if len(transfers) == len(users):
        return [
            _Moved(op, not op.results, op.slice, subspan.shape, subspan.strides) for op in transfers
        ]
    if not subspan.is_row_major or (windows := windows_of(memory)) is None:
        return None
    found: list[_Moved] = []
    for window in windows:
        shape = _shape_of(window.whole, subspan, ranges)
        if shape is None:
            return None
        op = window.use.operation
        found.append(_Moved(op, window.writes, window.slice(shape), shape, strides_of(None, shape)))
    return found


def _shape_of(view: SSAValue, subspan: Subspan, ranges: Ranges) -> list[int] | None:
    """The shape of a subspan after any reshapes and casts."""
    match op := view.owner:
        case stock_memref.ExpandShapeOp():
            extents = merge(integers_in(op.static_output_shape), op.operands[1:])
            return _all_known(map(ranges.exact, extents))
        case stock_memref.CollapseShapeOp():
            fine = _shape_of(op.src, subspan, ranges)
            return fine and [math.prod(fine[axis] for axis in group) for group in groups_of(op)]
        case memref.CastOp() | memref.AssumeAlignmentOp():
            return _shape_of(op.source, subspan, ranges)
        case _:
            return _all_known(subspan.shape)


def always_stores(export: ExportFacts) -> bool:
    """Whether each store is sure to run, whatever the data and the workgroups."""
    function = export.function
    users = (use.operation for subspan in export.subspans for use in subspan.op.result.uses)
    is_plain = all(isinstance(op, _Transfer) and op.parent_op() is function for op in users)
    if function is None or not is_plain or not is_left_to_scheduler(function):
        return False
    # Where these start from an empty tensor, they write only the parts that they insert.
    return not any(isinstance(op, ForallOp | ScatterOp) for op in interface_ops(function))


def _is_inside(moved: _Moved, ranges: Ranges) -> bool:
    for extent, *field in zip(moved.shape, *moved.slice, strict=True):
        start, size, step = map(ranges.exact, field)
        if extent is None or start is None or not size or step is None:
            continue
        if not 0 <= start < extent or not 0 <= start + (size - 1) * step < extent:
            return False
    return True


def _needs_values(use: Use) -> bool:
    """Whether a use reads the tensor's elements. An output that is overwritten gives only its shape."""
    op = use.operation
    if isinstance(op, linalg.DestinationOp | LinalgExtOp):
        return op.uses_values_of(use.index)
    return op.name != "tensor.dim" and not (isinstance(op, linalg.SoftmaxOp) and use.index)


def _all_known(numbers: Iterable[int | None]) -> list[int] | None:
    given = list(numbers)
    return None if None in given else [number or 0 for number in given]


def _runs(subspan: Subspan, moved: _Moved, ranges: Ranges) -> list[tuple[int, int]] | None:
    """The contiguous byte ranges of a slice. None if they are unknown, or too many to list."""
    offsets, sizes, steps = (_all_known(map(ranges.exact, field)) for field in moved.slice)
    shape = _all_known(moved.shape)
    if subspan.offset is None or shape is None or offsets is None or sizes is None or steps is None:
        return None
    if 0 in sizes:
        return []
    if (strides := moved.strides) is None:
        # Tiles are loaded and stored whole, with their padding.
        is_whole = sizes == shape and not any(offsets)
        return [(subspan.offset, subspan.end)] if is_whole and subspan.end is not None else None
    # Inner dimensions merge into one run while they are contiguous. The outer ones repeat it.
    length = 1
    outer: list[tuple[int, int]] = []
    for size, step, stride in reversed(list(zip(sizes, steps, strides, strict=True))):
        if step * stride == length and not outer:
            length *= size
        elif size != 1:
            outer.append((size, step * stride))
    if not 0 < math.prod(size for size, _ in outer) <= _MOST_RUNS or length < 0:
        return None
    starts = [sum(index * stride for index, stride in zip(offsets, strides, strict=True))]
    for size, stride in outer:
        starts = [index * stride + start for index in range(size) for start in starts]
    bits, base = subspan.element_bits, subspan.offset
    return [(base + start * bits // 8, base + bytes_for(start + length, bits)) for start in starts]
