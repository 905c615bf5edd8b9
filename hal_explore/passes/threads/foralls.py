"""Gives the iterations of an `scf.forall` to the threads, subgroups or lanes of its mapping."""

import math
from collections.abc import Callable, Sequence
from enum import Enum, auto

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.iree_gpu import LaneIdAttr
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.upstream import gpu
from hal_explore.dialects.upstream.forall import ForallOp
from hal_explore.passes.extents import unravelled
from hal_explore.passes.threads.workgroup import Workgroup

MAPPED = "kernel.mapped"
"""On a forall that is not to run serially: one of the next two."""
FORKS = StringAttr("forks")
"""The forall starts its threads."""
SHARES = StringAttr("shares")
"""Every thread comes to the forall, and takes its own iterations."""


class Level(Enum):
    THREAD = auto()
    SUBGROUP = auto()
    LANE = auto()


def level_of(op: Operation) -> Level | None:
    """What an op's iterations are mapped to, if it is a forall within a workgroup."""
    match op.mapping.data if isinstance(op, ForallOp) and op.mapping else None:
        case (gpu.ThreadMappingAttr(), *_):
            return Level.THREAD
        case (gpu.WarpMappingAttr(), *_):
            return Level.SUBGROUP
        case (gpu.LaneMappingAttr() | LaneIdAttr(), *_):
            return Level.LANE
        case _:
            return None


def map_to_threads(
    b: Builder, op: ForallOp, counts: Sequence[Extent], body: Callable[[Sequence[Extent]], object]
) -> None:
    """Build `body` once, on each dimension's trip number. Worker w of n takes trips w, w + n, ..."""
    group, level = Workgroup(b, op), level_of(op)
    mapping = [axis for axis in op.mapping or () if isinstance(axis, gpu.MappingAttr)]
    kinds = {(type(axis), axis.is_linear) for axis in mapping}
    if len(kinds) != 1 or len({axis.rank for axis in mapping}) != len(counts):
        raise error_at(op, "each dimension needs a mapping of its own, all of one kind")
    width = group.subgroup_size if level is Level.SUBGROUP else 1
    workers = group.subgroup_size if level is Level.LANE else -(-group.thread_count // width)
    workers = min(workers, group.thread_count)

    def own_trips() -> None:
        worker = group.thread_id() // width % workers
        if level is not Level.THREAD or mapping[0].is_linear:
            _by_number(b, mapping, counts, (worker, math.prod(counts), workers), body)
        else:
            spans = zip(mapping, counts, strict=True)
            loops = [(group.coordinate(axis.rank), n, group.size[axis.rank]) for axis, n in spans]
            # Along a dimension that nothing is mapped to, only the first thread works.
            others = set(range(3)) - {axis.rank for axis in mapping}
            is_first = b.all(b.compare("eq", group.coordinate(axis), 0) for axis in others)
            b.branch(is_first, lambda: _nest(b, loops, [], body))

    if op.attributes[MAPPED] == SHARES:
        own_trips()
    else:
        group.fork(workers, own_trips, stride=width)


def _by_number(
    b: Builder,
    mapping: Sequence[gpu.MappingAttr],
    counts: Sequence[Extent],
    bounds: tuple[Extent, Extent, Extent],
    body: Callable[[Sequence[Extent]], object],
) -> None:
    slowest_first = sorted(range(len(counts)), key=lambda axis: -mapping[axis].rank)

    def trip(numbers: Sequence[Extent]) -> None:
        trips = unravelled(b, numbers[0], [counts[axis] for axis in slowest_first])
        body([trips[slowest_first.index(axis)] for axis in range(len(counts))])

    _nest(b, [bounds], [], trip)


def _nest(
    b: Builder,
    loops: Sequence[tuple[Extent, Extent, Extent]],
    at: Sequence[Extent],
    body: Callable[[Sequence[Extent]], object],
) -> Sequence[Term]:
    if len(at) == len(loops):
        body(at)
        return ()
    first, count, workers = loops[len(at)]
    if count == workers:
        return _nest(b, loops, [*at, first], body)
    return b.loop((first, count, workers), lambda trip, _: _nest(b, loops, [*at, trip], body))
