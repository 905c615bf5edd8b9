import math
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.utils import FastMathFlag

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.upstream import linalg
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in
from hal_explore.passes.extents import loop_extents

_MOST_STEPS_AS_WRITTEN = 1 << 10
_RELAXED = arith.FastMathFlagsAttr([FastMathFlag.REASSOC, FastMathFlag.ALLOW_CONTRACT])


@dataclass(frozen=True)
class RelaxSums(KernelPass):
    """A reduction may sum in any order and fuse its products, unless it is too small to gain by it."""

    name = "kernel-relax-sums"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            if isinstance(op, linalg.GenericOp) and op.reductions:
                steps = math.prod(b.range(each).high for each in loop_extents(b.before(op), op))
                for inner in op.body.ops if steps > _MOST_STEPS_AS_WRITTEN else ():
                    if isinstance(inner, arith.AddfOp | arith.MulfOp):
                        inner.properties["fastmath"] = _RELAXED
