"""How many iterations one invocation runs, which decides whether its loops burn fuel."""

import math
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Operation

from hal_explore.dialects.ranges import Ranges, most_trips

MOST_ITERATIONS = 1 << 28
"""A loop that may run more than this counts as unbounded."""
UNBOUNDED_FUEL = 1 << 22
"""The iterations allowed to all unbounded loops together. They take a GPU about a second."""


class Iterations(NamedTuple):
    bounded: int
    has_unbounded: bool

    @property
    def needs_fuel(self) -> bool:
        return self.has_unbounded or self.bounded > MOST_ITERATIONS

    @property
    def fuel(self) -> int:
        return min(self.bounded, MOST_ITERATIONS) + UNBOUNDED_FUEL


def iterations_in(op: Operation, ranges: Ranges) -> Iterations:
    blocks = (block for region in op.regions for block in region.blocks)
    inner = [
        iterations_in(nested, ranges) for block in blocks for nested in block.ops if nested.regions
    ]
    bounded = sum(count.bounded for count in inner)
    has_unbounded = any(count.has_unbounded for count in inner)
    if not isinstance(op, scf.ForOp | scf.WhileOp):
        return Iterations(bounded, has_unbounded)
    trips = most_trips(op, ranges) if isinstance(op, scf.ForOp) else math.inf
    if trips > MOST_ITERATIONS:
        return Iterations(bounded, has_unbounded=True)
    return Iterations(int(trips) * (bounded + 1), has_unbounded)
