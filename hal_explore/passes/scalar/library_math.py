"""The C library's math in plain arithmetic, for f32 and f64.

SPIR-V's own functions lack f64, and Vulkan lets those for f32 be thousands of ulps off.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from xdsl.dialects.builtin import IntegerType, f32, f64, i32, i64
from xdsl.ir import Attribute

from hal_explore.dialects.builder import Builder, Extent, Operand, Term
from hal_explore.dialects.semantics import LIBM_FUNCTIONS
from hal_explore.dialects.syntax import INDEX
from hal_explore.passes.scalar.expand_math import EXPANSIONS, polynomial

_HALF_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459") / 2
_LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068001")
_ERF_TERMS, _ERF_IS_ONE = 120, 6.0

FUNCTIONS = (*LIBM_FUNCTIONS, "powf")


def _parts(number: Fraction, bits: int, count: int) -> list[float]:
    """Floats that sum to `number`. All but the last have only `bits` bits, so products are exact."""
    parts: list[float] = []
    for _ in range(count - 1):
        unit = Fraction(2) ** (math.frexp(number)[1] - bits)
        parts.append(float(round(number / unit) * unit))
        number -= Fraction(parts[-1])
    return [*parts, float(number)]


class Library:
    """Each public method inserts the ops that compute one function, for one float type."""

    def __init__(self, b: Builder, type: Attribute) -> None:
        self.b = b
        self.type = type
        self.is_double = type == f64
        self.mantissa, self.bias = (52, 1023) if self.is_double else (23, 127)
        self.integer: IntegerType = i64 if self.is_double else i32

    def bits(self, x: Term) -> Term:
        return self.b.cast("bitcast", x, self.integer)

    def from_bits(self, bits: Extent) -> Term:
        return self.b.cast("bitcast", bits, self.type)

    def abs(self, x: Term) -> Term:
        return self.b.op("math.absf", x)

    def sqrt(self, x: Term) -> Term:
        return self.b.op("math.sqrt", x)

    def copysign(self, size: Operand, sign: Term) -> Term:
        bit = 1 << self.integer.bitwidth - 1
        return self.from_bits(
            self.bits(self.b.term(size, self.type)) & bit - 1 | self.bits(sign) & -bit
        )

    def where(self, x: Term, test: str, limit: Operand, then: Operand, otherwise: Operand) -> Term:
        b = self.b
        return b.term(b.select(b.compare(test, x, limit), then, otherwise, self.type), self.type)

    def exactly(self, name: str, x: Operand, y: Operand) -> Term:
        """An op without fast-math flags, since its rounding matters and it must not be fused."""
        return self.b.op(f"arith.{name}f", x, y)

    def _series(self, x: Term, term: Callable[[int], float], single: int, double: int) -> Term:
        return polynomial(x, [term(n) for n in range(double if self.is_double else single)])

    def _scale(self, x: Term, exponent: Term) -> Term:
        """x * 2 ** exponent, in two factors, since 2 ** exponent may itself overflow or be subnormal."""
        n = self.b.convert(self.b.convert(exponent, i32), self.integer)
        half = self.b.integer("shrsi", n, 1)
        for power in (half, n - half):
            x = self.exactly("mul", x, self.from_bits((power + self.bias) << self.mantissa))
        return x

    def _clamp(self, x: Term, limit: float) -> Term:
        return self.where(x, "ogt", limit, limit, self.where(x, "olt", -limit, -limit, x))

    def _small_expm1(self, r: Term) -> Term:
        return self._series(r, lambda n: 1 / math.factorial(n + 2), 8, 15) * (r * r) + r

    def exp(self, x: Term) -> Term:
        if not self.is_double:
            return EXPANSIONS["math.exp"](self.b, x)
        x = self._clamp(x, 800.0)
        n = self.b.op("math.roundeven", x * (1 / math.log(2)))
        for part in _parts(_LN2, 32, 2):
            x = self.exactly("sub", x, self.exactly("mul", n, part))
        return self._scale(self._small_expm1(x) + 1.0, n)

    def exp2(self, x: Term) -> Term:
        x = self._clamp(x, 1.5 * self.bias)
        n = self.b.op("math.roundeven", x)
        return self._scale(self._small_expm1(self.exactly("sub", x, n) * math.log(2)) + 1.0, n)

    def expm1(self, x: Term) -> Term:
        near = self.copysign(self._small_expm1(x), x)
        return self.where(self.abs(x), "olt", 0.7, near, self.exp(x) - 1.0)

    def _logarithm(self, x: Term, of_two: float, of_e: float) -> Term:
        b = self.b
        is_tiny = self.b.compare("olt", x, 2.0 ** (1 - self.bias))
        bits = self.bits(b.select(is_tiny, x * 2.0**60, x))
        root_half = (self.bias - 1 << self.mantissa) + round((math.sqrt(2) - 1) * 2**self.mantissa)
        exponent = b.integer("shrsi", bits - root_half, self.mantissa)
        f = self.exactly("sub", self.from_bits(bits - (exponent << self.mantissa)), 1.0)
        s = f / (f + 2.0)
        small = f - s * (f - self._series(s * s, lambda n: 2 / (2 * n + 3), 5, 11) * (s * s))
        whole = b.convert(b.convert(b.select(is_tiny, exponent - 60, exponent), i32), self.type)
        result = self.where(x, "oeq", math.inf, x, small * of_e + whole * of_two)
        return self.where(x, "ult", 0.0, math.nan, self.where(x, "oeq", 0.0, -math.inf, result))

    def log(self, x: Term) -> Term:
        return self._logarithm(x, math.log(2), 1.0)

    def log2(self, x: Term) -> Term:
        return self._logarithm(x, 1.0, 1 / math.log(2))

    def log10(self, x: Term) -> Term:
        return self._logarithm(x, math.log10(2), 1 / math.log(10))

    def log1p(self, x: Term) -> Term:
        rounded = self.exactly("add", x, 1.0)
        logarithm = self.log(rounded)
        mended = logarithm * (x / self.exactly("sub", rounded, 1.0))
        return self.where(rounded, "oeq", 1.0, x, self.where(x, "ogt", 2.0**60, logarithm, mended))

    def _sine_and_cosine(self, x: Term) -> tuple[Term, Term]:
        b = self.b
        half = (self.mantissa + 1) // 2
        size = self.abs(x)
        is_too_large = b.all(
            [b.compare("ogt", size, 2.0 ** (self.mantissa - 1)), b.compare("olt", size, math.inf)]
        )
        message = f"on Vulkan, an angle in {self.type} must be within ±2^{self.mantissa - 1}"
        b.check(b.op("arith.xori", is_too_large, 1), message)
        n = b.op("math.roundeven", x * (2 / math.pi))
        high = self.exactly(
            "mul", b.op("math.roundeven", self.exactly("mul", n, 2.0**-half)), 2.0**half
        )
        low = self.exactly("sub", n, high)
        r = x
        for part in _parts(_HALF_PI, half, 5):
            for multiple in (high, low):
                r = self.exactly("sub", r, self.exactly("mul", multiple, part))
        square = r * r
        sine = (
            self._series(square, lambda k: -((-1) ** k) / math.factorial(2 * k + 3), 6, 10)
            * square
            * r
            + r
        )
        cosine = (
            self._series(square, lambda k: -((-1) ** k) / math.factorial(2 * k + 2), 6, 10) * square
            + 1.0
        )
        quarter = b.convert(low, i32)
        is_odd = b.compare("ne", quarter & 1, 0)
        sine, cosine = (
            b.select(is_odd, odd, even)
            * b.select(b.compare("ne", turn & 2, 0), -1.0, 1.0, self.type)
            for turn, even, odd in ((quarter, sine, cosine), (quarter + 1, cosine, sine))
        )
        return self.where(x, "oeq", 0.0, x, sine), cosine

    def sin(self, x: Term) -> Term:
        return self._sine_and_cosine(x)[0]

    def cos(self, x: Term) -> Term:
        return self._sine_and_cosine(x)[1]

    def tan(self, x: Term) -> Term:
        sine, cosine = self._sine_and_cosine(x)
        return sine / cosine

    def atan2(self, y: Term, x: Term) -> Term:
        b = self.b
        across = self.abs(x)
        up = self.abs(y)
        is_steep = b.compare("ogt", up, across)
        # Scaled, since a GPU may divide by way of a reciprocal that underflows.
        scale = self.where(across + up, "ogt", 2.0**100, 2.0**-20, 1.0)
        near, far = (
            self.exactly("mul", b.select(is_steep, *pair), scale)
            for pair in ((across, up), (up, across))
        )
        ratio = self.where(up, "oeq", across, self.where(up, "oeq", 0.0, 0.0, 1.0), near / far)
        is_wide = b.compare("ogt", ratio, 0.5)
        t = b.select(is_wide, (ratio - 1.0) / (ratio + 1.0), ratio)
        angle = self._series(t * t, lambda n: -((-1) ** n) / (2 * n + 3), 11, 25) * (t * t) * t + t
        angle = b.select(is_wide, angle + math.pi / 4, angle)
        angle = b.select(is_steep, math.pi / 2 - angle, angle)
        return self.copysign(b.select(b.compare("slt", self.bits(x), 0), math.pi - angle, angle), y)

    def atan(self, x: Term) -> Term:
        return self.atan2(x, self.b.term(1.0, self.type))

    def _other_side(self, x: Term) -> Term:
        return self.sqrt(
            self.exactly("mul", self.exactly("sub", 1.0, x), self.exactly("add", x, 1.0))
        )

    def asin(self, x: Term) -> Term:
        return self.atan2(x, self._other_side(x))

    def acos(self, x: Term) -> Term:
        return self.atan2(self._other_side(x), x)

    def _half_exp(self, x: Term) -> Term:
        root = self.exp(x * 0.5)
        return self.exactly("mul", self.exactly("mul", root, 0.5), root)

    def sinh(self, x: Term) -> Term:
        grown = self.expm1(size := self.abs(x))
        near = (grown + grown / (grown + 1.0)) * 0.5
        return self.copysign(self.where(size, "ogt", 20.0, self._half_exp(size), near), x)

    def cosh(self, x: Term) -> Term:
        grown = self.exp(size := self.abs(x))
        return self.where(size, "ogt", 20.0, self._half_exp(size), (grown + 1.0 / grown) * 0.5)

    def tanh(self, x: Term) -> Term:
        grown = self.expm1(self._clamp(self.abs(x), 20.0) * 2.0)
        return self.copysign(grown / (grown + 2.0), x)

    def _unless_huge(self, x: Term, near: Term) -> Term:
        return self.where(x, "ogt", 2.0**28, self.log(x) + math.log(2), self.log1p(near))

    def asinh(self, x: Term) -> Term:
        size = self.abs(x)
        return self.copysign(
            self._unless_huge(size, size + x * x / (self.sqrt(x * x + 1.0) + 1.0)), x
        )

    def acosh(self, x: Term) -> Term:
        over = self.exactly("sub", x, 1.0)
        return self.where(
            x, "olt", 1.0, math.nan, self._unless_huge(x, over + self.sqrt(over * (x + 1.0)))
        )

    def atanh(self, x: Term) -> Term:
        size = self.abs(x)
        return self.copysign(self.log1p(size * 2.0 / self.exactly("sub", 1.0, size)) * 0.5, x)

    def cbrt(self, x: Term) -> Term:
        size = self.abs(x)
        guess = self.exp2(self.log2(size) * (1 / 3))
        root = guess - self.exactly("sub", guess, size / (guess * guess)) * (1 / 3)
        return self.where(self.exactly("add", x, x), "oeq", x, x, self.copysign(root, x))

    def erf(self, x: Term) -> Term:
        """exp(-x²) times a series of positive terms, which cannot cancel."""
        b = self.b
        x = self._clamp(x, _ERF_IS_ONE)

        def step(count: Extent, total: Sequence[Term]) -> Sequence[Term]:
            divisor = b.convert(b.convert((_ERF_TERMS - count) * 2 + 1, i32), self.type)
            return [total[0] * (x * x * 2.0) / divisor + 1.0]

        (total,) = b.loop((0, _ERF_TERMS, 1), step, [b.term(1.0, self.type)])
        result = total * x * self.exp(b.op("arith.negf", x * x)) * (2 / math.sqrt(math.pi))
        return self.where(
            self.abs(x), "oge", _ERF_IS_ONE, self.copysign(1.0, x), self._clamp(result, 1.0)
        )

    def powf(self, x: Term, y: Term) -> Term:
        b = self.b
        size = self.abs(x)
        power = self.where(
            size, "oeq", 1.0, 1.0, self.exp2(self.exactly("mul", self.log2(size), y))
        )
        is_whole = b.compare("oeq", b.op("math.floor", y), y)
        half = y * 0.5
        is_odd = b.all([is_whole, b.compare("one", b.op("math.floor", half), half)])
        is_negative = b.all([b.compare("olt", x, 0.0), b.compare("ogt", x, -math.inf)])
        power = b.select(
            is_whole,
            b.select(is_odd, self.copysign(power, x), power),
            b.select(is_negative, math.nan, power),
        )
        return self.where(y, "oeq", 2.0, x * x, self.where(y, "oeq", 0.0, 1.0, power))

    def remainder(self, x: Term, y: Term) -> Term:
        """Long division, which is exact where SPIR-V's own remainder is not."""
        b = self.b
        rest = self.abs(x)
        divisor = self.abs(y)
        is_subnormal = b.all(
            [b.compare("ogt", divisor, 0.0), b.compare("olt", divisor, 2.0 ** (1 - self.bias))]
        )
        b.check(
            b.op("arith.xori", is_subnormal, 1),
            "on Vulkan, a remainder's divisor must not be subnormal",
        )
        above, below = (
            self.bits(operand) >> self.mantissa & 2 * self.bias + 1 for operand in (rest, divisor)
        )
        places = b.integer("maxsi", above - below, 0)

        def step(_: Extent, state: Sequence[Term]) -> Sequence[Term]:
            left, part = state
            return [
                self.where(left, "oge", part, self.exactly("sub", left, part), left),
                self.exactly("mul", part, 0.5),
            ]

        start = self.from_bits(self.bits(divisor) + (places << self.mantissa))
        left, _ = b.loop((0, b.convert(places, INDEX) + 1, 1), step, [rest, start])
        is_defined = b.all([b.compare("ogt", divisor, 0.0), b.compare("olt", rest, math.inf)])
        return b.term(b.select(is_defined, self.copysign(left, x), math.nan))


def power_in_f64(b: Builder, x: Term, y: Term) -> Term:
    """In f32, the error of a power grows with its logarithm."""
    return b.convert(Library(b, f64).powf(b.convert(x, f64), b.convert(y, f64)), f32)
