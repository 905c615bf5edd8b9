"""Rewrites rare scalar ops in terms of common ones. A new op needs one entry in `_RULES`."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import f32, f64, i1, i32
from xdsl.ir import Operation

from hal_explore.abi.element_type import float_info
from hal_explore.dialects.builder import Builder, Condition, Extent, Operand, Term
from hal_explore.dialects.dense import numpy_type
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.opaque import is_opaque
from hal_explore.dialects.shapes import element_of, integer_bits
from hal_explore.dialects.spirv.instructions import Instruction
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, replace


@dataclass(frozen=True)
class ExpandScalars(KernelPass):
    """Each rarer `arith` or `math` op, and each SPIR-V instruction, is written out in the common ones."""

    name = "kernel-expand-scalars"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            if op.name in _RULES and not is_opaque(op):
                made = _RULES[op.name](b.before(op), op, [*map(b.term, op.operands)])
                replace(op, b.results_for(op, [made] if isinstance(made, Term | int) else made))
            elif isinstance(op, Instruction):
                _expand_instruction(b.before(op), op)


def _expand_instruction(b: Builder, op: Instruction) -> None:
    """IREE writes a few, such as its dot products, long before it converts the rest to SPIR-V."""
    from hal_explore.passes.from_spirv.instructions import expand  # Few kernels need its tables.

    expand(b, op)


def _size(b: Builder, x: Term) -> Term:
    """The magnitude, in a type that has an infinity and holds every value of `x`."""
    return b.op("math.absf", x if element_of(x.type) == f64 else b.convert(x, f32))


def _is_small(b: Builder, x: Term) -> Condition:
    dtype = numpy_type(element_of(x.type))
    assert dtype is not None
    return b.compare("olt", _size(b, x), float(float_info(dtype).smallest_normal))


def _extreme(b: Builder, name: str, x: Term, y: Term) -> Term:
    """A number beats NaN, and -0 is less than 0."""
    x = b.select(b.compare("une", x, x), y, x)
    return b.op(name, x, b.select(b.compare("une", y, y), x, y))


def _scaled(b: Builder, op: Operation, x: Term, scale: Term) -> Term:
    """Only the scale's exponent counts."""
    if str(element_of(scale.type)) == "f8E8M0FNU":
        factor = b.convert(scale, f32)
    else:
        factor = b.cast("bitcast", b.cast("bitcast", b.convert(scale, f32), i32) & 0x7F800000, f32)
    target = element_of(op.results[0].type)
    wide = f64 if f64 in (target, element_of(x.type)) else f32
    name = "arith.mulf" if op.name.endswith("extf") else "arith.divf"
    return b.convert(b.op(name, b.convert(x, wide), b.convert(factor, wide)), target)


def _erfc(b: Builder, given: Term) -> Term:
    """Where 1 - erf(x) would lose its digits, Laplace's continued fraction takes over."""
    is_double = element_of(given.type) == f64
    x = given if is_double else b.convert(given, f32)
    start, terms = (2.0, 56) if is_double else (1.25, 32)
    fraction = x
    for n in range(terms, 0, -1):
        fraction = x + n / 2 / fraction
    far = b.op("math.exp", 0.0 - x * x) / (fraction * math.sqrt(math.pi))
    near = 1.0 - b.op("math.erf", x)
    return b.convert(b.select(b.compare("ogt", x, start), far, near), element_of(given.type))


def by_squaring(
    b: Builder, base: Term, count: Term, one: Term, times: Callable[[Term, Term], Term]
) -> Term:
    """`base` to an unsigned power."""

    def step(_: Extent, state: Sequence[Term]) -> list[Term]:
        total, square, rest = state
        odd = b.convert(rest, i1)
        return [b.select(odd, times(total, square), total), times(square, square), rest >> 1]

    return b.loop((0, integer_bits(element_of(count.type)) or 1, 1), step, [one, base, count])[0]


def _integer_power(b: Builder, x: Term, y: Term) -> Term:
    if element_of(x.type) == i1:
        return x | (y ^ -1)
    power = by_squaring(b, x, y, b.term(1, x.type), operator.mul)
    # To a negative power only 1 and -1 are whole, and the low bit of the power gives their sign.
    vanishes = b.all([b.compare("slt", y, 0), b.compare("ne", x, 1), b.compare("ne", x, -1)])
    return b.term(b.select(vanishes, 0, power), x.type)


_Rule = Callable[[Builder, Operation, Sequence[Term]], Extent | Sequence[Operand]]
_RULES: dict[str, _Rule] = {
    "arith.convertf": lambda b, op, x: b.convert(x[0], element_of(op.results[0].type)),
    "arith.flush_denormals": lambda b, _, x: b.select(
        _is_small(b, x[0]), b.op("math.copysign", 0.0, x[0]), x[0]
    ),
    "arith.maximumnumf": lambda b, _, x: _extreme(b, "arith.maximumf", *x),
    "arith.minimumnumf": lambda b, _, x: _extreme(b, "arith.minimumf", *x),
    "arith.scaling_extf": lambda b, op, x: _scaled(b, op, *x),
    "arith.scaling_truncf": lambda b, op, x: _scaled(b, op, *x),
    "arith.subui_extended": lambda b, _, x: [b.op("arith.subi", *x), b.compare("ult", *x)],
    "math.clampf": lambda b, _, x: b.op("arith.maximumf", b.op("arith.minimumf", x[0], x[2]), x[1]),
    "math.erfc": lambda b, _, x: _erfc(b, *x),
    "math.ipowi": lambda b, _, x: _integer_power(b, *x),
    "math.isfinite": lambda b, _, x: b.compare("olt", _size(b, *x), math.inf),
    "math.isinf": lambda b, _, x: b.compare("oeq", _size(b, *x), math.inf),
    "math.isnan": lambda b, _, x: b.compare("une", x[0], x[0]),
    "math.isnormal": lambda b, _, x: (
        b.compare("olt", _size(b, *x), math.inf) & (_is_small(b, *x) ^ -1)
    ),
    "math.sincos": lambda b, _, x: [b.op("math.sin", *x), b.op("math.cos", *x)],
}
