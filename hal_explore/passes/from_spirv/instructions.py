"""SPIR-V's arithmetic, as a table onto `arith` and `math`. A new instruction needs one entry.

Where the specification leaves a choice, such as which operand `FMax` gives for a NaN, an entry makes
one of those that it allows.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerType, VectorType, f16, f32, i1
from xdsl.ir import Attribute

from hal_explore.dialects.builder import Builder, Operand, Term
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.shapes import element_of, integer_bits, is_vector, shape_of, stored_bits
from hal_explore.dialects.spirv.instructions import Instruction
from hal_explore.dialects.upstream.arith import shaped_like
from hal_explore.dialects.upstream.vector import combining_kind
from hal_explore.errors import counted
from hal_explore.passes.editing import replace
from hal_explore.passes.from_spirv.values import (
    UnsupportedError,
    Value,
    as_term,
    lane,
    plain_type,
)

_Formula = Callable[..., Value]
"""Takes the builder and the operands. That of a conversion also takes the result's type."""


class _Kind(Enum):
    """Of an instruction's first operand."""

    INTEGER = "integers"
    FLOAT = "floats"
    ANY = "numbers"


class _Rule(NamedTuple):
    kind: _Kind
    operands: int
    formula: _Formula
    takes_type: bool


RULES: dict[str, _Rule] = {}


def compute(b: Builder, name: str, operands: Sequence[Term], result: Attribute) -> Value:
    """The result of the instruction `name`, which is in `RULES`."""
    kind, count, formula, takes_type = RULES[name]
    if len(operands) != count:
        raise UnsupportedError(f"on {counted(len(operands), 'operand')}: it takes {count}")
    is_integer = integer_bits(element_of(operands[0].type)) is not None
    if kind is (_Kind.FLOAT if is_integer else _Kind.INTEGER):
        raise UnsupportedError(f"on {operands[0].type}: it takes {kind.value}")
    return formula(b, *operands, plain_type(result)) if takes_type else formula(b, *operands)


def expand(b: Builder, op: Instruction) -> None:
    """Replace an instruction that stands among the ops of an ordinary kernel."""
    name, types = op.name.removeprefix("spirv."), (*op.operand_types, *op.result_types)
    try:
        if name not in RULES or any(plain_type(type) != type for type in types):
            raise UnsupportedError("outside a spirv.module")
        result = compute(b, name, [*map(b.term, op.operands)], op.results[0].type)
        replace(op, [as_term(result)])
    except UnsupportedError as error:
        raise cannot_run(op, error.message) from None


def _define(
    kind: _Kind, operands: int, formulas: Mapping[str, str | _Formula], *, takes_type: bool = False
) -> None:
    """A name in place of a formula is the op that means the same."""
    for name, formula in formulas.items():
        RULES[name] = _Rule(
            kind,
            operands,
            partial(_same_as, formula) if isinstance(formula, str) else formula,
            takes_type,
        )


def _same_as(name: str, b: Builder, *operands: Term) -> Term:
    return b.op(name, *operands)


def _test(b: Builder, predicate: str, x: Operand, y: Operand) -> Term:
    return b.term(b.compare(predicate, x, y), i1)


def _comparison(predicate: str, b: Builder, x: Term, y: Term) -> Term:
    return _test(b, predicate, x, y)


def _class_test(name: str, b: Builder, x: Term) -> Term:
    return b.op(name, x, type=shaped_like(x.type, i1))


def _negate(b: Builder, x: Term) -> Term:
    return b.op("arith.subi", 0, x)


def _invert(b: Builder, x: Term) -> Term:
    return b.op("arith.xori", x, -1)


def _bits(x: Term) -> int:
    return integer_bits(element_of(x.type)) or 0


def _shift(name: str, b: Builder, x: Term, distance: Term) -> Term:
    """The distance is unsigned, and may have another width than the base."""
    return b.op(name, x, b.convert(distance, element_of(x.type), unsigned=True))


def _signed_modulo(b: Builder, x: Term, y: Term) -> Term:
    """It has the sign of the divisor."""
    rest = b.op("arith.remsi", x, y)
    has_wrong_sign = _test(b, "ne", rest, 0) & _test(b, "slt", rest ^ y, 0)
    return b.select(has_wrong_sign, rest + y, rest)


def _float_modulo(b: Builder, x: Term, y: Term) -> Term:
    rest = b.op("arith.remf", x, y)
    signs_differ = _test(b, "olt", rest, 0.0) ^ _test(b, "olt", y, 0.0)
    has_wrong_sign = _test(b, "one", rest, 0.0) & signs_differ
    return b.select(has_wrong_sign, b.op("arith.addf", rest, y), rest)


def _fraction(b: Builder, x: Term) -> Term:
    return b.op("arith.subf", x, b.op("math.floor", x))


def _clamp(maximum: str, minimum: str, b: Builder, x: Term, low: Term, high: Term) -> Term:
    return b.op(minimum, b.op(maximum, x, low), high)


def _sign(greater: str, less: str, b: Builder, x: Term) -> Term:
    negative_or_same = b.select(_test(b, less, x, 0), -1, x)
    return b.select(_test(b, greater, x, 0), 1, negative_or_same)


def _highest_bit(b: Builder, x: Term) -> Term:
    """-1 if none is set."""
    return b.op("arith.subi", _bits(x) - 1, b.op("math.ctlz", x))


def _highest_signed_bit(b: Builder, x: Term) -> Term:
    """The highest that differs from the sign."""
    return _highest_bit(b, x ^ b.op("arith.shrsi", x, _bits(x) - 1))


def _lowest_bit(b: Builder, x: Term) -> Term:
    return b.select(_test(b, "eq", x, 0), -1, b.op("math.cttz", x))


def _reverse_bits(b: Builder, x: Term) -> Term:
    """Swap neighbouring bits, then pairs, and so on."""
    bits, width = _bits(x), 1
    while width < bits:
        low_halves = sum((1 << width) - 1 << start for start in range(0, bits, 2 * width))
        x = (x & low_halves) << width | (x >> width) & low_halves
        width *= 2
    return x


def _extended(name: str, b: Builder, x: Term, y: Term) -> Value:
    """Gives a struct of the low half, and the high half or the carry."""
    high = x.type if "mul" in name else shaped_like(x.type, i1)
    op = b.insert(OPS[name].create(operands=[x.value, y.value], result_types=[x.type, high]))
    return b.term(op.results[0]), b.convert(op.results[1], element_of(x.type), unsigned=True)


def _conversion(b: Builder, x: Term, type: Attribute, *, unsigned: bool) -> Term:
    return b.convert(x, element_of(type), unsigned=unsigned)


def bitcast(b: Builder, x: Term, type: Attribute) -> Term:
    """Between types of one size. The first element of a vector has the lowest bits."""
    before, after = shape_of(x.type) or (1,), shape_of(type) or (1,)
    if before[0] * (stored_bits(x.type) or 0) != after[0] * (stored_bits(type) or 0):
        raise UnsupportedError(f"from {x.type} to {type}, which has another size")
    if shape_of(x.type) == shape_of(type):
        return b.cast("bitcast", x, element_of(type))
    if not is_vector(x.type):
        x = b.op("vector.broadcast", x, type=VectorType(x.type, [1]))
    cast = b.op("vector.bitcast", x, type=VectorType(element_of(type), after))
    return cast if is_vector(type) else lane(b, cast, 0)


def _pack_halves(b: Builder, x: Term) -> Term:
    return bitcast(b, b.convert(x, f16), IntegerType(32))


def _unpack_halves(b: Builder, x: Term) -> Term:
    return b.convert(bitcast(b, x, VectorType(f16, [2])), f32)


def _reduce(kind: str, b: Builder, x: Term) -> Term:
    if not is_vector(x.type):
        raise UnsupportedError(f"on {x.type}: it takes vectors")
    return b.op("vector.reduction", x, type=element_of(x.type), kind=combining_kind(kind))


def _saturating_sum(b: Builder, x: Term, y: Term, *, unsigned: bool) -> Term:
    total = b.op("arith.addi", x, y)
    if unsigned:
        return b.select(_test(b, "ult", total, x), -1, total)
    largest = (1 << _bits(x) - 1) - 1
    limit = b.select(_test(b, "slt", x, 0), -largest - 1, largest, x.type)
    return b.select(_test(b, "slt", (x ^ total) & (y ^ total), 0), limit, total)


def _float_dot(b: Builder, x: Term, y: Term) -> Term:
    return _reduce("add", b, b.op("arith.mulf", x, y))


def _integer_dot(signs: str, b: Builder, x: Term, y: Term, type: Attribute) -> Term:
    """`signs` has S or U for each vector. A scalar operand is four packed bytes."""
    factors: list[Term] = []
    for factor, sign in zip((x, y), signs, strict=True):
        if not is_vector(factor.type):
            factor = bitcast(b, factor, VectorType(IntegerType(8), [4]))
        factors.append(b.convert(factor, type, unsigned=sign == "U"))
    return _reduce("add", b, b.op("arith.muli", *factors))


def _accumulating_dot(signs: str, b: Builder, x: Term, y: Term, start: Term) -> Term:
    """Only the last addition saturates."""
    product = _integer_dot(signs, b, x, y, start.type)
    return _saturating_sum(b, product, start, unsigned=signs == "UU")


def _times_scalar(b: Builder, x: Term, factor: Term) -> Term:
    return b.op("arith.mulf", x, b.op("vector.broadcast", factor, type=x.type))


_RELATIONS = {
    "GreaterThan": "gt",
    "GreaterThanEqual": "ge",
    "LessThan": "lt",
    "LessThanEqual": "le",
}
_DOTS = {"S": "SS", "U": "UU", "SU": "SU"}
_IN_BOTH_SETS = """acos acosh asin asinh atan atanh ceil cos cosh exp exp2 floor log log2 sin sinh sqrt
    tan tanh trunc""".split()  # noqa: SIM905

_define(
    _Kind.INTEGER,
    1,
    {
        "SNegate": _negate,
        **dict.fromkeys(("Not", "LogicalNot"), _invert),
        "BitCount": "math.ctpop",
        "BitReverse": _reverse_bits,
        "Any": partial(_reduce, "or"),
        "All": partial(_reduce, "and"),
        **dict.fromkeys(("GL.SAbs", "CL.s_abs"), "math.absi"),
        "GL.SSign": partial(_sign, "sgt", "slt"),
        "GL.FindILsb": _lowest_bit,
        "GL.FindUMsb": _highest_bit,
        "GL.FindSMsb": _highest_signed_bit,
        "GL.UnpackHalf2x16": _unpack_halves,
        "CL.clz": "math.ctlz",
        "CL.ctz": "math.cttz",
    },
)
_define(
    _Kind.INTEGER,
    2,
    {
        **{f"I{name}": f"arith.{name.lower()}i" for name in ("Add", "Sub", "Mul")},
        "SDiv": "arith.divsi",
        "UDiv": "arith.divui",
        "SRem": "arith.remsi",
        "UMod": "arith.remui",
        "SMod": _signed_modulo,
        **{f"Bitwise{name}": f"arith.{name.lower()}i" for name in ("And", "Or", "Xor")},
        "LogicalAnd": "arith.andi",
        "LogicalOr": "arith.ori",
        "ShiftLeftLogical": partial(_shift, "arith.shli"),
        "ShiftRightLogical": partial(_shift, "arith.shrui"),
        "ShiftRightArithmetic": partial(_shift, "arith.shrsi"),
        **dict.fromkeys(("IEqual", "LogicalEqual"), partial(_comparison, "eq")),
        **dict.fromkeys(("INotEqual", "LogicalNotEqual"), partial(_comparison, "ne")),
        **{
            sign + relation: partial(_comparison, sign.lower() + predicate)
            for sign in "SU"
            for relation, predicate in _RELATIONS.items()
        },
        **{
            name: f"arith.{end}{sign}i"
            for sign in "su"
            for end in ("min", "max")
            for name in (f"GL.{sign.upper()}{end.title()}", f"CL.{sign}_{end}")
        },
        "IAddCarry": partial(_extended, "arith.addui_extended"),
        "ISubBorrow": partial(_extended, "arith.subui_extended"),
        "SMulExtended": partial(_extended, "arith.mulsi_extended"),
        "UMulExtended": partial(_extended, "arith.mului_extended"),
    },
)
_define(
    _Kind.INTEGER,
    3,
    {
        **dict.fromkeys(("GL.SClamp", "CL.s_clamp"), partial(_clamp, "arith.maxsi", "arith.minsi")),
        **dict.fromkeys(("GL.UClamp", "CL.u_clamp"), partial(_clamp, "arith.maxui", "arith.minui")),
        **{f"{name}DotAccSat": partial(_accumulating_dot, signs) for name, signs in _DOTS.items()},
        "Select": "arith.select",
    },
)
_define(
    _Kind.FLOAT,
    1,
    {
        "FNegate": "arith.negf",
        **{
            f"Is{name}": partial(_class_test, f"math.is{name.lower()}")
            for name in ("Nan", "Inf", "Finite", "Normal")
        },
        **{f"GL.{name.title()}": f"math.{name}" for name in _IN_BOTH_SETS},
        **{f"CL.{name}": f"math.{name}" for name in _IN_BOTH_SETS},
        **{
            f"CL.{name}": f"math.{name}"
            for name in ("cbrt", "erf", "erfc", "expm1", "log10", "log1p", "round", "rsqrt")
        },
        **dict.fromkeys(("GL.FAbs", "CL.fabs"), "math.absf"),
        **dict.fromkeys(("GL.Round", "GL.RoundEven", "CL.rint"), "math.roundeven"),
        "GL.InverseSqrt": "math.rsqrt",
        "GL.FSign": partial(_sign, "ogt", "olt"),
        "GL.Fract": _fraction,
        "GL.PackHalf2x16": _pack_halves,
    },
)
_define(
    _Kind.FLOAT,
    2,
    {
        **{f"F{name}": f"arith.{name.lower()}f" for name in ("Add", "Sub", "Mul", "Div", "Rem")},
        "FMod": _float_modulo,
        "CL.fmod": "arith.remf",
        "Ordered": partial(_comparison, "ord"),
        "Unordered": partial(_comparison, "uno"),
        **{
            f"F{order}{relation}": partial(_comparison, order[0].lower() + predicate)
            for order in ("Ord", "Unord")
            for relation, predicate in (_RELATIONS | {"Equal": "eq", "NotEqual": "ne"}).items()
        },
        **dict.fromkeys(("GL.FMax", "GL.NMax", "CL.fmax"), "arith.maxnumf"),
        **dict.fromkeys(("GL.FMin", "GL.NMin", "CL.fmin"), "arith.minnumf"),
        **dict.fromkeys(("GL.Pow", "CL.pow"), "math.powf"),
        **dict.fromkeys(("GL.Atan2", "CL.atan2"), "math.atan2"),
        "CL.copysign": "math.copysign",
        "Dot": _float_dot,
        "VectorTimesScalar": _times_scalar,
    },
)
_define(
    _Kind.FLOAT,
    3,
    {
        **dict.fromkeys(("GL.Fma", "CL.fma"), "math.fma"),
        **dict.fromkeys(
            ("GL.FClamp", "GL.NClamp", "CL.fclamp"),
            partial(_clamp, "arith.maxnumf", "arith.minnumf"),
        ),
    },
)
_define(
    _Kind.INTEGER,
    1,
    {
        **dict.fromkeys(("SConvert", "ConvertSToF"), partial(_conversion, unsigned=False)),
        **dict.fromkeys(("UConvert", "ConvertUToF"), partial(_conversion, unsigned=True)),
    },
    takes_type=True,
)
_define(
    _Kind.FLOAT,
    1,
    {
        **dict.fromkeys(("FConvert", "ConvertFToS"), partial(_conversion, unsigned=False)),
        "ConvertFToU": partial(_conversion, unsigned=True),
    },
    takes_type=True,
)
_define(_Kind.ANY, 1, {"Bitcast": bitcast}, takes_type=True)
_define(
    _Kind.INTEGER,
    2,
    {f"{name}Dot": partial(_integer_dot, signs) for name, signs in _DOTS.items()},
    takes_type=True,
)
