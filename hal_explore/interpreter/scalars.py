"""The arithmetic of host scalars, and their bytes in memory."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import cast

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Attribute, Operation

from hal_explore.abi.element_type import float_info
from hal_explore.dialects.dense import numpy_type
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.semantics import (
    COMPARISONS,
    DIVISIONS,
    INTEGER_CASTS,
    INTEGER_RULES,
    LIBM_FUNCTIONS,
    compute,
    predicate_of,
    signed,
)
from hal_explore.dialects.shapes import integer_bits
from hal_explore.errors import Error
from hal_explore.interpreter.values import Scalar, boolean


def _maximum(a: float, b: float) -> float:
    """NumPy's extremes take either zero, and MLIR's take -0 as the lesser."""
    return a + b if a == 0 == b else np.maximum(a, b)


def _minimum(a: float, b: float) -> float:
    return -(-a - b) if a == 0 == b else np.minimum(a, b)


def _reciprocal_square_root(x: np.floating) -> np.floating:
    return 1 / np.sqrt(x)


def _round_half_away(x: np.floating) -> float:
    """Adding a half first would round a second time."""
    fraction, whole = math.modf(abs(x))
    return math.copysign(whole + 1 if fraction >= 0.5 else whole, x)


def _fused_multiply_add(x: np.floating, y: np.floating, z: np.floating) -> float:
    """The exact result, rounded once to the operands' type."""
    a, b, c = float(x), float(y), float(z)
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    if not exact:
        return a * b + c  # This has the right sign of zero.
    info = float_info(x.dtype)
    # The denominator is a power of two, so the bit lengths give the leading bit's exponent.
    leading = exact.numerator.bit_length() - exact.denominator.bit_length()
    last = max(leading, info.minexp) - info.nmant
    size = np.ldexp(float(round(abs(exact) / Fraction(2) ** last)), last)
    return size if exact > 0 else -size


_FLOAT_RULES: dict[str, Callable[..., float | np.generic]] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": np.negative,
    "arith.maximumf": _maximum,
    "arith.minimumf": _minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.extf": np.positive,
    "arith.truncf": np.positive,
    "math.absf": np.abs,
    "math.sqrt": np.sqrt,
    "math.floor": np.floor,
    "math.ceil": np.ceil,
    "math.rsqrt": _reciprocal_square_root,
    "math.round": _round_half_away,
    "math.roundeven": np.rint,
    "math.trunc": np.trunc,
    "math.copysign": np.copysign,
    "math.powf": np.power,
    "math.fpowi": np.float_power,
    "math.fma": _fused_multiply_add,
    "math.erf": math.erf,
    "math.erfc": math.erfc,
    **{f"math.{name}": getattr(np, name) for name in ("isnan", "isinf", "isfinite")},
    **{
        f"math.{name}": getattr(np, re.sub("^a", "arc", name))
        for name in LIBM_FUNCTIONS
        if name != "erf"
    },
}


_BIT_RULES: dict[str, Callable[[int, int], int]] = {
    "math.absi": lambda x, bits: abs(signed(x, bits)),
    "math.ctpop": lambda x, _: x.bit_count(),
    "math.ctlz": lambda x, bits: bits - x.bit_length(),
    "math.cttz": lambda x, bits: min((x & -x or 1 << bits).bit_length() - 1, bits),
}


_FLOAT_COMPARISONS = cast(Mapping[str, Callable[[float, float], bool]], COMPARISONS)


def scalar(number: float | np.generic, type: Attribute) -> Scalar:
    """A number as a value of an integer or float type."""
    if bits := integer_bits(type):
        return signed(int(cast(float, number)), bits)
    with np.errstate(all="ignore"):
        return cast(np.generic, np.array(number).astype(_dtype(type))[()])


def to_bytes(value: Scalar, type: Attribute) -> bytes:
    if isinstance(value, int):
        return (value % 2 ** (integer_bits(type) or 0)).to_bytes(size_of(type), "little")
    return np.asarray(value).tobytes()


def from_bytes(data: bytes, type: Attribute) -> Scalar:
    return (
        scalar(int.from_bytes(data, "little"), type)
        if integer_bits(type)
        else np.frombuffer(data, _dtype(type))[0]
    )


def size_of(type: Attribute) -> int:
    return _dtype(type).itemsize


def _dtype(type: Attribute) -> np.dtype[np.generic]:
    if (dtype := numpy_type(type)) is None:
        raise Error(f"the host has no scalars of {type}")
    return dtype


def arithmetic(op: Operation, values: Sequence[Scalar]) -> Scalar:
    """The result of an `arith` or `math` op."""
    name, source, type = op.name, op.operands[0].type, op.results[0].type
    if name == "arith.bitcast":
        return from_bytes(to_bytes(values[0], source), type)
    if bits := integer_bits(source):
        return _on_integers(op, cast(Sequence[int], values), bits)
    floats = cast(Sequence[float], values)
    if name in ("arith.fptosi", "arith.fptoui"):
        if not np.isfinite(floats[0]):
            raise Error(f"{floats[0]} is not an integer")
        return scalar(float(floats[0]), type)
    if name == "arith.cmpf":
        return boolean(_compare_floats(predicate_of(op), floats[0], floats[1]))
    if name not in _FLOAT_RULES:
        raise cannot_run(op, "on the host")
    with np.errstate(all="ignore"):
        return scalar(_FLOAT_RULES[name](*values), type)


def _on_integers(op: Operation, values: Sequence[int], bits: int) -> Scalar:
    name, type = op.name, op.results[0].type
    if name in INTEGER_RULES:
        return _binary(op, values[0], values[1], bits)
    unsigned = [value % 2**bits for value in values]
    if name in INTEGER_CASTS or name in ("arith.sitofp", "arith.uitofp"):
        is_unsigned = INTEGER_CASTS.get(name, name == "arith.uitofp")
        return scalar(unsigned[0] if is_unsigned else values[0], type)
    if name == "arith.cmpi":
        predicate = predicate_of(op)
        return boolean(COMPARISONS[predicate[-2:]](*(unsigned if predicate[0] == "u" else values)))
    if name not in _BIT_RULES:
        raise cannot_run(op, "on the host")
    return scalar(_BIT_RULES[name](unsigned[0], bits), type)


def _binary(op: Operation, a: int, b: int, bits: int) -> int:
    if (result := compute(op.name, a, b, bits)) is None:
        raise Error(
            "division by zero" if op.name in DIVISIONS else f"cannot shift {bits} bits by {b}"
        )
    flags = op.properties.get("overflowFlags")
    may_not_wrap = (
        isinstance(flags, arith.IntegerOverflowAttr) and arith.IntegerOverflowFlag.NSW in flags.data
    )
    if may_not_wrap and result != (exact := INTEGER_RULES[op.name].compute(a, b)):
        raise Error(f"{exact:,} overflows {bits} bits")
    return result


def _compare_floats(predicate: str, a: float, b: float) -> bool:
    unordered = bool(np.isnan(a) or np.isnan(b))
    special = {"false": False, "true": True, "ord": not unordered, "uno": unordered}
    if predicate in special:
        return special[predicate]
    return predicate[0] == "u" if unordered else bool(_FLOAT_COMPARISONS[predicate[1:]](a, b))
