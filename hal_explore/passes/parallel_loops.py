"""The iterations of an `scf.forall` or a `kernel.update`, as `scf.for` loops."""

import math
from collections.abc import Callable, Sequence
from typing import cast

from xdsl.dialects.builtin import IntegerAttr, UnitAttr
from xdsl.ir import Block, Operation

from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.upstream.forall import ForallOp
from hal_explore.passes.extents import unravelled
from hal_explore.passes.structured import flat_workgroup
from hal_explore.passes.threads.foralls import MAPPED, map_to_threads

ParallelLoop = ForallOp | kernel.UpdateOp


def _bounds(b: Builder, op: ParallelLoop) -> list[tuple[Extent, Extent, Extent]]:
    if isinstance(op, kernel.UpdateOp):
        return [(0, extent, 1) for extent in b.extents(op.extents)]
    return list(zip(b.extents(op.starts), b.extents(op.stops), b.extents(op.steps), strict=True))


def trip_counts(b: Builder, op: ParallelLoop) -> list[Extent]:
    return [
        (b.maximum(stop - start, 0) + (step - 1)) // b.maximum(step, 1)
        for start, stop, step in _bounds(b, op)
    ]


def iterate(b: Builder, op: ParallelLoop, body: Callable[[Sequence[Extent]], None]) -> None:
    """Build `body` once, in loops over the op's counters. Workgroups share a spread op's loops."""
    bounds = _bounds(b, op)

    def nest(at: Sequence[Extent]) -> Sequence[Term]:
        if len(at) < len(bounds):
            return b.loop(bounds[len(at)], lambda counter, _: nest([*at, counter]))
        body(at)
        return ()

    def at_trips(trips: Sequence[Extent]) -> Sequence[Term]:
        pairs = zip(trips, bounds, strict=True)
        return nest([start + trip * step for trip, (start, _, step) in pairs])

    if isinstance(op, ForallOp) and MAPPED in op.attributes:
        map_to_threads(b, op, trip_counts(b, op), at_trips)
        return
    spread = op.attributes.get(kernel.SPREAD)
    if spread is None and isinstance(op, ForallOp):
        nest([])
        return
    counts = trip_counts(b, op)
    total = math.prod(counts)

    def iteration(position: Extent) -> Sequence[Term]:
        return at_trips(unravelled(b, position, counts))

    def independent(position: Extent, _: Sequence[Term]) -> Sequence[Term]:
        if isinstance(position, Term) and isinstance(block := position.value.owner, Block):
            cast(Operation, block.parent_op()).attributes[kernel.INDEPENDENT] = UnitAttr()
        return iteration(position)

    if not isinstance(spread, IntegerAttr):
        b.loop((0, total, 1), independent)
        return
    size = spread.value.data

    def tile(number: Extent, _: Sequence[Term]) -> Sequence[Term]:
        if size == 1:
            return iteration(number)
        first = number * size
        stop = b.minimum(first + size, total)
        return b.loop((first, stop, 1), lambda position, _: iteration(position))

    workgroup, workgroups = flat_workgroup(b)
    b.loop((workgroup, (total + (size - 1)) // size, workgroups), tile)
