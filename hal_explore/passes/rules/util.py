"""Rules for the hints that give back their operands, such as `util.assume.int`."""

from xdsl.dialects.builtin import i64
from xdsl.ir import Operation

from hal_explore.dialects import util
from hal_explore.dialects.builder import Builder, Condition, Term
from hal_explore.dialects.ranges import PASS_THROUGH
from hal_explore.dialects.semantics import signed
from hal_explore.dialects.shapes import integer_bits
from hal_explore.passes.bounds import GUARDS
from hal_explore.passes.editing import replace
from hal_explore.passes.extents import SHAPES, SameShapeAs


@SHAPES.register(*PASS_THROUGH)
def _hint_shape(b: Builder, op: Operation) -> SameShapeAs:
    return SameShapeAs(op.operands)


@GUARDS.register(*PASS_THROUGH)
def _guard_hint(b: Builder, op: Operation) -> None:
    """An assumption is checked, not trusted. The hint itself is dropped."""
    if isinstance(op, util.AssumeIntOp):
        _check_assumptions(b, op)
    replace(op, op.operands)


def _check_assumptions(b: Builder, op: util.AssumeIntOp) -> None:
    for operand, assumptions in zip(op.inputs, op.assumptions, strict=True):
        value = b.convert(operand, i64, unsigned=True)
        bits = integer_bits(operand.type) or 64
        if choices := list(dict.fromkeys(assumption.data for assumption in assumptions)):
            message = f"the kernel assumes {' or '.join(map(str, choices))} of a value that is {{}}"
            b.check(b.any(_holds(b, choice, value, bits) for choice in choices), message, value)


def _holds(b: Builder, assumption: util.Assumption, value: Term, bits: int) -> Condition:
    tests = [b.compare("uge", value, signed(assumption.umin or 0, 64))]
    if assumption.umax is not None:
        tests.append(b.compare("ule", value, signed(assumption.umax, 64)))
    divisor = assumption.udiv or 1
    if signed(divisor, bits) < 0:
        # IREE writes a negative factor as unsigned. Only its power of two survives wrapping.
        divisor &= -divisor
    if divisor != 1:
        tests.append(b.compare("eq", b.integer("remui", value, divisor), 0))
    return b.all(tests)
