from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects.builtin import f32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.rewriter import Rewriter

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.shapes import element_of
from hal_explore.dialects.upstream import linalg
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, replace
from hal_explore.passes.extents import extents_of, rank_of
from hal_explore.passes.schedule.lanes import (
    combiners_of,
    is_narrow,
    is_tiled_by_iree,
    product_added_by,
    rounds,
)
from hal_explore.passes.structured import empty, generic


@dataclass(frozen=True)
class WidenSums(KernelPass):
    """A sum or product of floats narrower than f32 is kept in f32, and rounded once.

    A sum of products, such as a matmul of any shape, runs in order and as written, as IREE's tests expect.
    So does any sum that IREE has tiled.
    """

    name = "kernel-widen-sums"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            if isinstance(op, linalg.GenericOp) and op.results and op.reductions:
                if is_tiled_by_iree(op, function):
                    continue
                combiners = enumerate(combiners_of(op) or ())
                if narrow := {number: op for number, op in combiners if _is_widened(op)}:
                    _widen(b, op, narrow)


def _is_widened(combiner: Operation) -> bool:
    return rounds(combiner) and is_narrow(combiner) and not product_added_by(combiner)


def _widen(b: Builder, op: linalg.GenericOp, combiners: Mapping[int, Operation]) -> None:
    """`combiners` has the op that accumulates each narrow output, by the output's number."""
    starts = list(op.outputs)
    for number, combiner in combiners.items():
        _accumulate_in_f32(b, combiner, op.body.block.args[len(op.inputs) + number])
        starts[number] = _converted(b.before(op), starts[number], f32)
    wide = generic(b, op.inputs, starts, op.maps, op.detach_region(0), op.reductions)
    results: list[SSAValue] = list(wide.results)
    for number in combiners:
        results[number] = _converted(b, results[number], element_of(op.results[number].type))
    replace(op, results)


def _accumulate_in_f32(b: Builder, combiner: Operation, total: SSAValue) -> None:
    b.before(combiner)
    term = b.convert(next(operand for operand in combiner.operands if operand is not total), f32)
    wide = Rewriter.replace_value_with_new_type(total, f32)
    replace(combiner, [b.op(combiner.name, wide, term, **combiner.properties)])


def _converted(b: Builder, tensor: SSAValue, element: Attribute) -> SSAValue:
    maps = [AffineMap.identity(rank_of(tensor))] * 2
    target = empty(b, extents_of(b, tensor), element)
    return generic(b, [tensor], [target], maps, lambda x: [b.convert(x[0], element)]).results[0]
