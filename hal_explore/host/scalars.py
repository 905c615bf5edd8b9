"""`arith` on the host. An integer is a signed Python int, and a float is a NumPy scalar."""

import math
import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, cast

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
from hal_explore.dialects.shapes import element_of, integer_bits
from hal_explore.errors import Error


def _with_signed_zeros(pick: Any, zeros: Any) -> Any:
    """NumPy's extremes take either zero, and MLIR's take -0 as the lesser."""

    def extreme(a: Any, b: Any) -> Any:
        return zeros(a, b) if a == 0 == b else pick(a, b)

    return extreme


def _round_half_away(x: np.floating[Any]) -> float:
    """Adding a half first would round a second time."""
    fraction, whole = math.modf(abs(x))
    return math.copysign(whole + 1 if fraction >= 0.5 else whole, x)


def _fused_multiply_add(x: np.floating[Any], y: np.floating[Any], z: np.floating[Any]) -> float:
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


_FLOAT_RULES: dict[str, Any] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": np.negative,
    "arith.maximumf": _with_signed_zeros(np.maximum, np.add),
    "arith.minimumf": _with_signed_zeros(np.minimum, lambda a, b: -(-a - b)),  # pyright: ignore
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.extf": np.positive,
    "arith.truncf": np.positive,
    "math.absf": np.abs,
    "math.sqrt": np.sqrt,
    "math.floor": np.floor,
    "math.ceil": np.ceil,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),  # pyright: ignore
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


def scalar(number: Any, type: Attribute) -> Any:
    """A number as a value of an integer or float type."""
    if bits := integer_bits(type):
        return signed(int(number), bits)
    with np.errstate(all="ignore"):
        return np.array(number).astype(_dtype(type))[()]


def to_bytes(value: Any, type: Attribute) -> bytes:
    """The type may come from the text of an op that nothing has verified."""
    bits, dtype = integer_bits(type), _dtype(type)
    if not isinstance(value, int if bits else dtype.type):
        raise Error(f"the value is not of the type {type}")
    if bits:
        return (cast(int, value) % 2**bits).to_bytes(dtype.itemsize, "little")
    return np.asarray(value).tobytes()


def from_bytes(data: bytes, type: Attribute) -> Any:
    return (
        scalar(int.from_bytes(data, "little"), type)
        if integer_bits(type)
        else np.frombuffer(data, _dtype(type))[0]
    )


def size_of(type: Attribute) -> int:
    return _dtype(type).itemsize


def _dtype(type: Attribute) -> np.dtype[Any]:
    if (dtype := numpy_type(type)) is None:
        raise Error(f"the host has no scalars of {type}")
    return dtype


def arithmetic(op: Operation, values: Sequence[Any]) -> Any:
    name, type = op.name, op.results[0].type
    if name == "arith.select" and isinstance(values[0], int):
        return values[1] if values[0] else values[2]
    if element_of(type) is not type or len(op.results) != 1:
        raise cannot_run(op, "in this form on the host")
    source = op.operands[0].type
    bits = integer_bits(source) or 0
    if name in INTEGER_RULES:
        return _integer(op, values[0], values[1], bits)
    if name in INTEGER_CASTS or name in ("arith.sitofp", "arith.uitofp"):
        is_unsigned = INTEGER_CASTS.get(name, name == "arith.uitofp")
        return scalar(values[0] % 2**bits if is_unsigned else values[0], type)
    if name in ("arith.fptosi", "arith.fptoui"):
        if not np.isfinite(values[0]):
            raise Error(f"{values[0]} is not an integer")
        return scalar(float(values[0]), type)
    if name == "arith.bitcast":
        return from_bytes(to_bytes(values[0], source), type)
    if name in ("arith.cmpi", "arith.cmpf"):
        return -int(_compare(predicate_of(op), values[0], values[1], bits))
    if name in _BIT_RULES:
        return scalar(_BIT_RULES[name](values[0] % 2**bits, bits), type)
    if name not in _FLOAT_RULES:
        raise cannot_run(op, "on the host")
    with np.errstate(all="ignore"):
        return scalar(_FLOAT_RULES[name](*values), type)


def _integer(op: Operation, a: int, b: int, bits: int) -> int:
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


def _compare(predicate: str, a: Any, b: Any, bits: int) -> bool:
    if bits:
        return COMPARISONS[predicate[-2:]](
            *((a % 2**bits, b % 2**bits) if predicate[0] == "u" else (a, b))
        )
    unordered = bool(np.isnan(a) or np.isnan(b))
    special = {"false": False, "true": True, "ord": not unordered, "uno": unordered}
    if predicate in special:
        return special[predicate]
    return predicate[0] == "u" if unordered else bool(COMPARISONS[predicate[1:]](a, b))
