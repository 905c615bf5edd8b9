"""Polynomial forms of `exp`, `log`, `tanh` and `erf`, which LLVM would call a lane at a time.

Each reduces its argument to a small interval, evaluates a minimax fit there, and scales the result.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import AnyFloat, f32, i32

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.shapes import element_of
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, replace

# Weighted minimax fits, lowest power first. Each says what it approximates, and where.
_EXP = (0.49999994, 0.16666521, 0.041668396, 0.008368723, 0.0013813894)
"""(exp(r) - 1 - r) / r² for |r| ≤ ln(2) / 2."""
_LOG = (
    -0.49999988,
    0.33333325,
    -0.25001585,
    0.20001978,
    -0.16609024,
    0.14181761,
    -0.1324343,
    0.12904815,
    -0.07620988,
)
"""(log(1 + f) - f) / f² for √½ ≤ 1 + f ≤ √2."""
_ERF = (0.12837917, -0.37612626, 0.112836, -0.026854444, 0.005189535, -0.0008020841, 7.889119e-05)
"""erf(x) / x - 1, in x², for |x| ≤ 1."""
_LOG_ERFC = (
    0.00011763043,
    -1.129255,
    -0.6338436,
    -0.1077649,
    0.024806622,
    -0.0040600877,
    0.00041320347,
    -1.940249e-05,
)
"""log(erfc(x)) for 1 ≤ x ≤ 4."""

# The first part has so few bits that multiplying it by an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
_MANTISSA_BITS, _BIAS = 23, 127
_ROUNDER = 1.5 * 2**_MANTISSA_BITS
"""Adding it rounds to a whole number, and leaves that number in the low bits."""


@dataclass(frozen=True)
class ExpandMath(KernelPass):
    """The common `math` functions are plain arithmetic in f32, and so work on whole vectors."""

    name = "kernel-expand-math"

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            if op.name in EXPANSIONS:
                type = element_of(op.results[0].type)
                if isinstance(type, AnyFloat) and type.bitwidth <= 32:
                    wide = EXPANSIONS[op.name](b.before(op), b.convert(op.operands[0], f32))
                    replace(op, [b.convert(wide, type)])


def polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def _at_most(b: Builder, x: Term, limit: float) -> Term:
    """The lesser of `x` and `limit`. NaN stays NaN."""
    return b.term(b.select(b.compare("ogt", x, limit), limit, x))


def _nearest_integer(b: Builder, x: Term) -> Term:
    """Round to an i32, which is read from a sum's bits: Vulkan drivers would fold `x + c - c` to `x`."""
    return b.cast("bitcast", x + _ROUNDER, i32) - 0x4B400000


def _exp(b: Builder, x: Term) -> Term:
    x = _at_most(b, b.term(b.select(b.compare("olt", x, -104.0), -104.0, x)), 89.0)
    n = _nearest_integer(b, x * (1 / math.log(2)))
    whole = b.convert(n, f32)
    r = b.term(x - whole * _LN2_HIGH - whole * _LN2_LOW)
    power = polynomial(r, _EXP) * (r * r) + r + 1.0
    # 2 ** n in two factors, since it may itself overflow or be subnormal.
    half = b.integer("shrsi", n, 1)
    for exponent in (half, n - half):
        power = power * b.cast("bitcast", (exponent + _BIAS) << _MANTISSA_BITS, f32)
    return power


def _log(b: Builder, x: Term) -> Term:
    is_tiny = b.compare("olt", x, 2.0**-126)
    bits = b.cast("bitcast", b.select(is_tiny, x * 2.0**24, x), i32)
    exponent = b.integer("shrsi", bits - 0x3F3504F3, _MANTISSA_BITS)  # The bits of √½.
    f = b.cast("bitcast", bits - (exponent << _MANTISSA_BITS), f32) - 1.0
    whole = b.convert(b.select(is_tiny, exponent - 24, exponent), f32)
    result = polynomial(f, _LOG) * (f * f) + whole * _LN2_LOW + f + whole * _LN2_HIGH
    result = b.select(b.compare("oeq", x, math.inf), x, result)
    result = b.select(b.compare("oeq", x, 0.0), -math.inf, result)
    return b.term(b.select(b.compare("ult", x, 0.0), math.nan, result))


def _tanh(b: Builder, x: Term) -> Term:
    """From exp(2x) - 1, which is kept apart from its 1 so that small values keep their digits."""
    size = _at_most(b, b.op("math.absf", x), 10.0)
    n = _nearest_integer(b, size * (2 / math.log(2)))
    r = b.term((size + size) - b.convert(n, f32) * math.log(2))
    scale = b.cast("bitcast", (n + _BIAS) << _MANTISSA_BITS, f32)
    grown = (polynomial(r, _EXP) * (r * r) + r) * scale + (scale - 1.0)
    return b.op("math.copysign", grown / (grown + 2.0), x)


def _erf(b: Builder, x: Term) -> Term:
    size = b.op("math.absf", x)
    near = polynomial(x * x, _ERF) * size + size
    far = 1.0 - _exp(b, polynomial(_at_most(b, size, 4.0), _LOG_ERFC))
    return b.op("math.copysign", b.select(b.compare("olt", size, 1.0), near, far), x)


EXPANSIONS: dict[str, Callable[[Builder, Term], Term]] = {
    "math.exp": _exp,
    "math.log": _log,
    "math.tanh": _tanh,
    "math.erf": _erf,
}
