"""Lets the CPU multiply narrow integers two pairs at a time.

Each input of a contraction is copied to a tensor of i32, with two neighbours along the reduction in
the halves of each word. The body becomes a `kernel.pair_dot`, and the loop is half as long.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import i8, i16, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.upstream import linalg
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import replace
from hal_explore.passes.extents import (
    extents_of,
    keeps_outputs_in_registers,
    loop_extents,
    loops_of,
)
from hal_explore.passes.schedule import tiling as schedule
from hal_explore.passes.structured import empty, generic

_SIGNS: dict[tuple[str, Attribute], bool] = {
    ("arith.extsi", i8): False,
    ("arith.extsi", i16): False,
    ("arith.extui", i8): True,
}
"""The widenings whose result fits in a signed half word, and whether each is unsigned."""


@dataclass(frozen=True)
class PairProducts(KernelPass):
    """A contraction of narrow integers takes two of each input in a word, which one instruction multiplies."""

    name = "kernel-pair-products"

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in list(function.body.ops):
            if isinstance(op, linalg.GenericOp) and op.results and (signs := _signs_of(op)):
                _pair(b.before(op), op, signs)


def _signs_of(op: linalg.GenericOp) -> list[bool] | None:
    """Whether each input is unsigned, if the body is total + widen(x) * widen(y) in i32."""
    *body, _ = op.body.block.ops
    if len(op.inputs) != 2 or [inner.name for inner in body[2:]] != ["arith.muli", "arith.addi"]:
        return None
    *widenings, product, total = body
    *inputs, start = op.body.block.args
    widenings.sort(key=lambda widening: inputs[0] not in widening.operands)
    is_contraction = (
        [operand for widening in widenings for operand in widening.operands] == inputs
        and {*product.operands} == {widening.results[0] for widening in widenings}
        and {*total.operands} == {start, product.results[0]}
        and [*op.yielded] == [*total.results]
        and start.type == i32
    )
    if not is_contraction:
        return None
    keys = [(widening.name, widening.operands[0].type) for widening in widenings]
    return [_SIGNS[key] for key in keys] if all(key in _SIGNS for key in keys) else None


def _pair(b: Builder, op: linalg.GenericOp, signs: Sequence[bool]) -> None:
    extents = loop_extents(b, op)
    axes = [loops_of(map) or [] for map in op.maps[:2]]
    estimates = schedule.estimate(b, extents)
    loops = [
        loop
        for loop in op.reductions
        if isinstance(extent := extents[loop], int)
        and extent % 2 == 0
        and all(loop in input_loops for input_loops in axes)
    ]
    reused = {
        n for loop in range(len(extents)) for n in schedule.reusable_inputs(op, estimates, loop)
    }
    if not loops or len(reused) < 2 or not keeps_outputs_in_registers(op):
        return

    def total(x: Sequence[Term]) -> list[Term]:
        return [x[2] + b.op(kernel.PairDotOp.name, x[0], x[1])]

    paired = [
        _paired(b, source, own.index(loops[-1]), is_unsigned)
        for source, own, is_unsigned in zip(op.inputs, axes, signs, strict=True)
    ]
    replace(op, generic(b, paired, op.outputs, op.maps, total, op.reductions).results)


def _paired(b: Builder, source: SSAValue, axis: int, is_unsigned: bool) -> SSAValue:
    def word(x: Sequence[Term]) -> list[Term]:
        low, high = (b.convert(element, i32, unsigned=is_unsigned) for element in x[:2])
        return [low & 0xFFFF | high << 16]

    extents = [n // 2 if i == axis else n for i, n in enumerate(extents_of(b, source))]
    whole = AffineMap.identity(len(extents))
    at = AffineDimExpr(axis)
    halves = (
        AffineMap(len(extents), 0, tuple(at * 2 + half if x == at else x for x in whole.results))
        for half in (0, 1)
    )
    return generic(b, [source, source], [empty(b, extents, i32)], [*halves, whole], word).results[0]
