import math
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation

from hal_explore.dialects.builder import CONTRACT, Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.upstream import linalg
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in
from hal_explore.passes.extents import loop_extents
from hal_explore.passes.schedule.lanes import (
    combiners_of,
    is_narrow,
    is_tiled_by_iree,
    product_added_by,
    rounds,
)

_MOST_STEPS_AS_WRITTEN = 1 << 10
_RELAXED = arith.FastMathFlagsAttr([FastMathFlag.REASSOC, FastMathFlag.ALLOW_CONTRACT])


@dataclass(frozen=True)
class RelaxSums(KernelPass):
    """A reduction may accumulate in any order, unless it is too small to gain or IREE has tiled it.

    A product that it adds may be fused with that addition. The rest of its body runs as written.
    """

    name = "kernel-relax-sums"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            if (
                isinstance(op, linalg.GenericOp)
                and op.reductions
                and not is_tiled_by_iree(op, function)
            ):
                extents = loop_extents(b.before(op), op)
                if math.prod(b.range(extent).high for extent in extents) > _MOST_STEPS_AS_WRITTEN:
                    for combiner in combiners_of(op) or ():
                        _relax(combiner)


def _relax(combiner: Operation) -> None:
    # A sum that is still narrow adds products, or is in a memref. Its order would show in all but its first digits.
    if rounds(combiner) and not is_narrow(combiner):
        combiner.properties["fastmath"] = _RELAXED
        if product := product_added_by(combiner):
            product.properties |= CONTRACT
