"""The bytes of each binding that a kernel really loads and stores, given its push constants."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation, Use

from hal_explore.abi.encoding import bytes_for
from hal_explore.analysis.kernel.effects import UNKNOWN, WRITES, effect_on, uses_of
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import Subspan, launch_ranges, placed
from hal_explore.dialects import dispatch
from hal_explore.dialects.hal.interface import is_left_to_scheduler
from hal_explore.dialects.ranges import Ranges
from hal_explore.dialects.upstream import linalg

_MOST_RUNS = 1 << 12


class Touch(NamedTuple):
    subspan: Subspan
    writes: bool
    runs: Sequence[tuple[int, int]]
    """Starts and ends, from the binding's start."""
    is_exact: bool
    """Otherwise the kernel may touch any of these bytes."""
    op: Operation
    is_inside: bool = True
    """Whether its slice keeps to the subspan's shape."""
    is_unknown: bool = False
    """Whether we do not know the op, which may then read these bytes, write them or do neither."""


def footprint(export: ExportFacts, words: Sequence[int]) -> Iterator[Touch]:
    ranges = launch_ranges(words)
    for each in placed(export.subspans, ranges):
        whole = [(each.offset or 0, each.end if each.end is not None else 1 << 62)]
        users = [use.operation for use in each.op.result.uses]
        if not all(isinstance(op, dispatch.LoadOp | dispatch.StoreOp) for op in users):
            for use in uses_of(each.op.result):
                for effect in sorted(effect_on(use.operation, use.index)[0]):
                    yield Touch(
                        each,
                        effect in WRITES,
                        whole,
                        False,
                        use.operation,
                        is_unknown=effect in UNKNOWN,
                    )
            continue
        for op in users:
            if not op.results or any(map(_needs_values, op.results[0].uses)):
                runs = _runs(each, op, ranges)
                is_exact, is_inside = runs is not None, _is_inside(each, op, ranges)
                yield Touch(
                    each,
                    not op.results,
                    runs if runs is not None else whole,
                    is_exact,
                    op,
                    is_inside,
                )


def always_stores(export: ExportFacts) -> bool:
    """Whether each store is sure to run, whatever the data and the workgroups."""
    function, users = (
        export.function,
        (use.operation for x in export.subspans for use in x.op.result.uses),
    )
    is_plain = all(
        isinstance(op, dispatch.LoadOp | dispatch.StoreOp) and op.parent_op() is function
        for op in users
    )
    return function is not None and is_plain and is_left_to_scheduler(function)


def _is_inside(subspan: Subspan, op: Any, ranges: Ranges) -> bool:
    for extent, *field in zip(subspan.shape, *op.slice, strict=True):
        start, size, step = map(ranges.exact, field)
        if extent is None or start is None or not size or step is None:
            continue
        if not 0 <= start < extent or not 0 <= start + (size - 1) * step < extent:
            return False
    return True


def _needs_values(use: Use) -> bool:
    """An output that an op overwrites gives only its shape."""
    op = use.operation
    if isinstance(op, linalg.DestinationOp):
        return op.uses_values_of(use.index)
    return op.name != "tensor.dim" and not (isinstance(op, linalg.SoftmaxOp) and use.index)


def _runs(subspan: Subspan, op: Any, ranges: Ranges) -> list[tuple[int, int]] | None:
    fields: Any = [[ranges.exact(each) for each in field] for field in op.slice]
    shape: Any = subspan.shape
    if subspan.offset is None or any(None in each for each in (*fields, shape)):
        return None
    if 0 in fields[1]:
        return []
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    first, length, outer = (
        sum(a * b for a, b in zip(fields[0], strides, strict=True)),
        1,
        list[tuple[int, int]](),
    )
    for size, step, stride in reversed(list(zip(fields[1], fields[2], strides, strict=True))):
        if step * stride == length and not outer:
            length *= size
        elif size != 1:
            outer.append((size, step * stride))
    if not 0 < math.prod(size for size, _ in outer) <= _MOST_RUNS or length < 0:
        return None
    starts: Any = np.array([first], object)
    for size, stride in outer:
        starts = (np.arange(size, dtype=object)[:, None] * stride + starts).ravel()
    bits, offset = subspan.element_bits, subspan.offset
    return [(offset + each * bits // 8, offset + bytes_for(each + length, bits)) for each in starts]
