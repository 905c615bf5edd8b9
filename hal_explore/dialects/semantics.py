"""What integer ops compute, and which ops can combine a reduction's partial results."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation

from hal_explore.dialects.upstream.arith import PREDICATES

LIBM_FUNCTIONS = (
    *(f"{arc}{name}{h}" for name in ("cos", "sin", "tan") for arc in ("", "a") for h in ("", "h")),
    *("atan2", "cbrt", "erf", "exp", "exp2", "expm1", "log", "log10", "log1p", "log2"),
)
"""The `math` ops that C's library has under the same name."""


def combiner_of_kind(kind: str, is_float: bool) -> str | None:
    """The `arith` op that a vector reduction of this kind repeats."""
    names = (name for name, combiner in COMBINERS.items() if combiner.kind == kind)
    return next((name for name in names if name.endswith("f") == is_float), None)


def signed(value: int, bits: int) -> int:
    """`value` wrapped into two's complement. In one bit, true is -1."""
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _toward_zero(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@dataclass(frozen=True)
class IntegerRule:
    compute: Callable[[int, int], int]
    unsigned: bool = False


INTEGER_RULES = {
    "arith.addi": IntegerRule(operator.add),
    "arith.subi": IntegerRule(operator.sub),
    "arith.muli": IntegerRule(operator.mul),
    "arith.andi": IntegerRule(int.__and__),
    "arith.ori": IntegerRule(int.__or__),
    "arith.xori": IntegerRule(int.__xor__),
    "arith.minsi": IntegerRule(min),
    "arith.maxsi": IntegerRule(max),
    "arith.minui": IntegerRule(min, unsigned=True),
    "arith.maxui": IntegerRule(max, unsigned=True),
    "arith.shli": IntegerRule(int.__lshift__),
    "arith.shrsi": IntegerRule(int.__rshift__),
    "arith.shrui": IntegerRule(int.__rshift__, unsigned=True),
    "arith.divsi": IntegerRule(_toward_zero),
    "arith.divui": IntegerRule(int.__floordiv__, unsigned=True),
    "arith.remsi": IntegerRule(lambda a, b: a - _toward_zero(a, b) * b),
    "arith.remui": IntegerRule(operator.mod, unsigned=True),
    "arith.floordivsi": IntegerRule(int.__floordiv__),
    "arith.ceildivsi": IntegerRule(lambda a, b: -(-a // b)),
    "arith.ceildivui": IntegerRule(lambda a, b: -(-a // b), unsigned=True),
}
DIVISIONS = frozenset(name for name in INTEGER_RULES if "div" in name or "rem" in name)
SHIFTS = frozenset(name for name in INTEGER_RULES if ".sh" in name)
INTEGER_CASTS = {
    "arith.extsi": False,
    "arith.extui": True,
    "arith.trunci": False,
    "arith.index_cast": False,
    "arith.index_castui": True,
}
"""Each cast, and whether it reads its operand as unsigned."""

COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}


def compute(name: str, a: int, b: int, bits: int) -> int | None:
    """A binary op on signed values, or None where MLIR leaves it undefined."""
    rule = INTEGER_RULES[name]
    if rule.unsigned:
        a, b = a % (1 << bits), b % (1 << bits)
    if (name in DIVISIONS and b == 0) or (name in SHIFTS and not 0 <= b < bits):
        return None
    return signed(rule.compute(a, b), bits)


def predicate_of(op: Operation) -> str:
    attribute = op.properties["predicate"]
    assert isinstance(attribute, IntegerAttr)
    return PREDICATES[op.name][attribute.value.data]


@dataclass(frozen=True)
class Combiner:
    kind: str
    """Its name in `vector.reduction`."""
    identity: Callable[[int], float]
    """The value that changes nothing, for a width in bits."""


COMBINERS = {
    "arith.addf": Combiner("add", lambda _: -0.0),
    "arith.mulf": Combiner("mul", lambda _: 1.0),
    "arith.maximumf": Combiner("maximumf", lambda _: -math.inf),
    "arith.minimumf": Combiner("minimumf", lambda _: math.inf),
    "arith.maxnumf": Combiner("maxnumf", lambda _: math.nan),
    "arith.minnumf": Combiner("minnumf", lambda _: math.nan),
    "arith.addi": Combiner("add", lambda _: 0),
    "arith.muli": Combiner("mul", lambda _: 1),
    "arith.andi": Combiner("and", lambda _: -1),
    "arith.ori": Combiner("or", lambda _: 0),
    "arith.xori": Combiner("xor", lambda _: 0),
    "arith.maxsi": Combiner("maxsi", lambda bits: -(1 << bits - 1)),
    "arith.minsi": Combiner("minsi", lambda bits: (1 << bits - 1) - 1),
    "arith.maxui": Combiner("maxui", lambda _: 0),
    "arith.minui": Combiner("minui", lambda _: -1),
}
