import math
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, f64, i32
from xdsl.ir import Operation

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.shapes import stored_bits
from hal_explore.dialects.upstream import linalg
from hal_explore.passes.base import KernelPass
from hal_explore.passes.checks.noise import noise, unit_roundoff
from hal_explore.passes.editing import ops_in
from hal_explore.passes.extents import loop_extents
from hal_explore.passes.schedule.lanes import combiners_of
from hal_explore.passes.structured import loop_index

_LANES, _BLOCKS = 64, 8
_FEW_TERMS = 16.0
"""So many may have one sign and be added together by chance."""


@dataclass(frozen=True)
class PerturbSums(KernelPass):
    """Each float sum is off by about as much as another order of its terms could make it.

    With n terms x and unit roundoff u, errors that fall at random come to about u √n times the size
    of the partial sums. Those are large where terms that a compiler adds together have one sign, so the
    terms of a lane, or in other trials of a block, are all moved one way. Where all the errors fall
    one way, as when equal terms are added in order, they come to u n |Σx| / 2.
    """

    name = "kernel-perturb-sums"
    SWEEPS = False

    trial: int = 0
    narrow: bool = False
    """Whether sums in types narrower than f32 may be in any order too."""

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            if isinstance(op, linalg.GenericOp) and op.reductions:
                for combiner in combiners_of(op) or ():
                    # A sum that is still narrow is taken in order, and so has only its roundings.
                    is_wide = (stored_bits(combiner.results[0].type) or 0) >= 32
                    if isinstance(combiner, arith.AddfOp) and (is_wide or self.narrow):
                        self._perturb(b, op, combiner)

    def _perturb(self, b: Builder, op: linalg.GenericOp, combiner: Operation) -> None:
        type = combiner.results[0].type
        extents = loop_extents(b.before(op), op)
        length = b.convert(b.term(math.prod(extents[loop] for loop in op.reductions)), f64)
        roundoff = unit_roundoff(type)
        at_random = b.convert(b.op("math.sqrt", length) * (roundoff / 2), type)
        few = b.op("arith.minimumf", length, _FEW_TERMS)
        by_chance = b.convert(b.op("math.sqrt", few) * (roundoff / 2), type)
        one_way = b.convert(length * (roundoff / 8), type)
        blocks_per_term = b.convert(_BLOCKS / length, f32)

        b.before(combiner)
        parallel = [loop for loop in range(len(extents)) if loop not in op.reductions]
        output = [b.term(0, i32), *(b.convert(loop_index(b, loop), i32) for loop in parallel)]

        def random(stream: int) -> Term:
            """Noise that is the same for all the terms of one sum, so that their errors add up."""
            return b.convert(noise(b, output, stream, self.trial), type)

        place = b.term(0)
        for loop in op.reductions:
            place = b.term(place * extents[loop] + loop_index(b, loop))
        if self.trial // 2 % 2:
            group = b.convert(b.convert(b.convert(place, i32), f32) * blocks_per_term, i32)
        else:
            group = b.convert(place, i32) & _LANES - 1
        of_group = b.convert(noise(b, [group], 2, self.trial), type)

        totals = op.body.block.args[len(op.inputs) :]
        position = int(combiner.operands[0] in totals)
        term = b.term(combiner.operands[position])
        size = b.op("math.absf", term)
        error = size * (by_chance * random(0)) + term * (one_way * random(1) + at_random * of_group)
        is_finite = b.compare("olt", size, math.inf)
        combiner.operands[position] = b.select(is_finite, term + error, term).value
