"""Rules for `attention` and `online_attention`.

Both become the generics of one online step, which folds keys into a running result, maximum and
sum. The step is right for any part of the keys, so `kernel-stream-reductions` can repeat it on
blocks of them. It computes in f32, or in f64 if an operand has that.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import AnyFloat, f32, f64, i1
from xdsl.ir import SSAValue

from hal_explore.abi.element_type import float_info
from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.dense import numpy_type
from hal_explore.dialects.linalg_ext.attention import (
    AnyAttentionOp,
    AttentionOp,
    IndexOp,
    OnlineAttentionOp,
)
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, integer_bits
from hal_explore.dialects.slices import integer_array
from hal_explore.passes.bounds import GUARDS, check_size
from hal_explore.passes.editing import ops_in, replace
from hal_explore.passes.extents import loop_extents, map_of
from hal_explore.passes.generalization import GENERALIZATIONS, inline_region
from hal_explore.passes.rules.linalg import guard_loops
from hal_explore.passes.rules.linalg_ext import require_tensors
from hal_explore.passes.structured import empty, fill, generic, loop_index


@GUARDS.register(AnyAttentionOp)
def _guard_attention(b: Builder, op: AnyAttentionOp) -> None:
    require_tensors(op)
    guard_loops(b, op)
    extents = loop_extents(b, op)
    check_size(b, [extents[loop] for loop in op.loops.scores])


@GUARDS.register(IndexOp)
def _guard_index(b: Builder, op: IndexOp) -> None:
    parent = op.parent_op()
    if not isinstance(parent, AnyAttentionOp):
        raise cannot_run(op, "outside the score region of an attention")
    if not 0 <= op.dim.value.data < len(parent.loops.scores):
        raise error_at(op, f"the scores have {len(parent.loops.scores)} dimensions")


class _Indexed(NamedTuple):
    """A tensor, and the attention's loop that indexes each of its dimensions."""

    value: SSAValue
    loops: Sequence[int]


def _copy(element: Term, _: Term) -> Term:
    return element


def _add_product(x: Term, y: Term, total: Term) -> Term:
    return total + x * y


def _maximum(x: Term, y: Term) -> Term:
    return x.builder.op("arith.maximumf", x, y)


def _quotient(x: Term, y: Term, _: Term) -> Term:
    return x / y


class _Lowering:
    def __init__(self, b: Builder, op: AnyAttentionOp) -> None:
        assert op.parent is not None
        self.b = b
        self.op = op
        self.loops = op.loops
        self.extents = loop_extents(b, op)
        self.operands = [*map(_Indexed, op.operands, op.operand_loops)]
        is_double = any(element_of(operand.type) == f64 for operand in op.operands)
        self.type: AnyFloat = f64 if is_double else f32
        self.stream = op.parent.get_operation_index(op)
        longest = [b.range(extent).high for extent in self.extents]
        self.streamed_loop = max(self.loops.keys, key=longest.__getitem__, default=None)

    def empty(self, loops: Sequence[int]) -> _Indexed:
        return _Indexed(empty(self.b, [self.extents[loop] for loop in loops], self.type), loops)

    def filled(self, loops: Sequence[int], number: float) -> _Indexed:
        return _Indexed(fill(self.b, self.empty(loops).value, number).results[0], loops)

    def compute(
        self,
        element: Callable[..., Term],
        inputs: Sequence[_Indexed],
        output: _Indexed,
        *,
        in_step: bool = True,
    ) -> _Indexed:
        """A generic that sets the output to `element(*inputs, output)`, reducing loops that it lacks."""
        b = self.b
        operands = [*inputs, output]
        order = list(dict.fromkeys(loop for operand in operands[::-1] for loop in operand.loops))
        maps = [
            map_of(len(order), [order.index(loop) for loop in operand.loops])
            for operand in operands
        ]

        def body(arguments: Sequence[Term]) -> list[Term]:
            widened = [x if integer_bits(x.type) else b.convert(x, self.type) for x in arguments]
            return [b.convert(element(*widened), arguments[-1].type)]

        values = [operand.value for operand in inputs]
        op = generic(b, values, [output.value], maps, body, range(len(output.loops), len(order)))
        if in_step and self.streamed_loop is not None:
            own = [order.index(self.streamed_loop)] if self.streamed_loop in order else []
            op.attributes[kernel.STREAMED] = integer_array([self.stream, *own])
        return _Indexed(op.results[0], output.loops)

    def copied(self, source: _Indexed, target: _Indexed) -> _Indexed:
        return self.compute(_copy, [source], target, in_step=False)

    def in_base(self, x: Term) -> Term:
        """Convert a natural logarithm to the base of the scores."""
        return x * math.log2(math.e) if self.op.uses_base_two else x

    def scores(self) -> _Indexed:
        """Queries are the last dimension, so that vectors run along them and keys need no transposing."""
        b, loops = self.b, self.loops
        query, key, _, scale, *mask = self.operands[: len(self.op.inputs)]
        factor = self.in_base(b.convert(scale.value, self.type))
        own = [*loops.batch, *loops.keys, *loops.queries]

        def scaled(element: Term, _: Term) -> Term:
            return element * factor

        def modified(*elements: Term) -> Term:
            *masks, score = elements
            for index in ops_in(self.op):
                if isinstance(index, IndexOp):
                    replace(index, [loop_index(b, own.index(loops.scores[index.dim.value.data]))])
            given = b.convert(score, self.op.body.block.arg_types[0])
            score = b.convert(inline_region(b, self.op.body, [given])[0], self.type)
            for element in masks:
                if integer_bits(element.type):
                    score += b.select(b.convert(element, i1), 0.0, -math.inf, self.type)
                else:
                    score += self.in_base(element)
            return score

        ranked = [*loops.batch, *loops.depth, *loops.queries]
        transposed = self.empty([loop for loop in ranked if loop in query.loops])
        query = self.compute(scaled, [query], transposed, in_step=False)
        products = self.compute(_add_product, [key, query], self.filled(own, 0))
        return self.compute(modified, mask, products)

    def power(self, x: Term, peak: Term, _: Term) -> Term:
        exponent = self.b.op("arith.subf", x, peak)
        return self.b.op("math.exp", exponent * math.log(2) if self.op.uses_base_two else exponent)

    def step(self, result: _Indexed, peak: _Indexed, total: _Indexed) -> list[_Indexed]:
        """The running result, maximum and sum after these keys."""
        scores = self.scores()
        new_peak = self.compute(_maximum, [scores], peak)
        decay = self.compute(self.power, [peak, new_peak], self.empty(peak.loops))
        weights = self.compute(self.power, [scores, new_peak], self.empty(scores.loops))
        total = self.compute(operator.mul, [decay], total)
        result = self.compute(operator.mul, [decay], result)
        total = self.compute(operator.add, [weights], total)
        result = self.compute(_add_product, [weights, self.operands[2]], result)
        return [result, new_peak, total]


@GENERALIZATIONS.register(AttentionOp)
def _generalize_attention(b: Builder, op: AttentionOp) -> Sequence[SSAValue]:
    """As in IREE, a row whose keys are all masked is 0 / 0."""
    lowering = _Lowering(b, op)
    loops = op.loops
    rows = [*loops.batch, *loops.queries]
    dtype = numpy_type(lowering.type)
    assert dtype is not None
    # From -inf, a first block of masked keys would make the decay NaN.
    lowest = float(float_info(dtype).min)
    result, _, total = lowering.step(
        lowering.filled([*rows, *loops.columns], 0),
        lowering.filled(rows, lowest),
        lowering.filled(rows, 0),
    )
    output = lowering.operands[-1]
    return [lowering.compute(_quotient, [result, total], output, in_step=False).value]


@GENERALIZATIONS.register(OnlineAttentionOp)
def _generalize_online_attention(b: Builder, op: OnlineAttentionOp) -> Sequence[SSAValue]:
    lowering = _Lowering(b, op)
    outputs = lowering.operands[-3:]
    ends = lowering.step(
        *(lowering.copied(output, lowering.empty(output.loops)) for output in outputs)
    )
    return [lowering.copied(*pair).value for pair in zip(ends, outputs, strict=True)]
