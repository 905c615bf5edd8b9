from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.rewriter import Rewriter

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.shapes import stored_bits
from hal_explore.dialects.upstream import linalg
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, replace
from hal_explore.passes.extents import extents_of, loops_in, rank_of
from hal_explore.passes.lanes import combiners_of
from hal_explore.passes.structured import empty, generic


@dataclass(frozen=True)
class WidenSums(KernelPass):
    """A sum of floats narrower than f32 is kept in f32 and rounded once, so its order hardly matters.

    A contraction that reuses all its inputs, such as a matmul, is summed in order and as written.
    """

    name = "kernel-widen-sums"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            if isinstance(op, linalg.GenericOp) and len(op.results) == 1 and _may_be_reordered(op):
                (combiner,) = combiners_of(op) or [None]
                if (
                    isinstance(combiner, arith.AddfOp)
                    and (stored_bits(combiner.result.type) or 32) < 32
                ):
                    _widen(b, op, combiner)


def _may_be_reordered(op: linalg.GenericOp) -> bool:
    spans = (len(loops_in(map)) for map in op.maps)
    return bool(op.reductions) and len(op.iterator_types) in spans


def _widen(b: Builder, op: linalg.GenericOp, combiner: arith.AddfOp) -> None:
    narrow, total = combiner.result.type, op.body.block.args[-1]
    (term,) = (each for each in combiner.operands if each is not total)
    wide = b.before(combiner).term(Rewriter.replace_value_with_new_type(total, f32))
    replace(combiner, [wide + b.convert(term, f32)])
    start = _converted(b.before(op), op.outputs[0], f32)
    (sums,) = generic(b, op.inputs, [start], op.maps, op.detach_region(0), op.reductions).results
    replace(op, [_converted(b, sums, narrow)])


def _converted(b: Builder, tensor: SSAValue, element: Attribute) -> SSAValue:
    maps = [AffineMap.identity(rank_of(tensor))] * 2
    target = empty(b, extents_of(b, tensor), element)
    return generic(b, [tensor], [target], maps, lambda x: [b.convert(x[0], element)]).results[0]
