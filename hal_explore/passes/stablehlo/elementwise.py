"""The ops that compute each element from the same element of their operands."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, SSAValue

from hal_explore.dialects.builder import Builder, Operand, Term
from hal_explore.dialects.shapes import element_of, integer_bits, shape_of
from hal_explore.passes.extents import map_of, rank_of
from hal_explore.passes.stablehlo.source_op import (
    BOOLEAN,
    FLOAT,
    SIGNED,
    UNSIGNED,
    Refusal,
    SourceOp,
    kind_of,
    lowers,
    require,
    signless,
)
from hal_explore.passes.structured import empty, generic
from hal_explore.reader.stablehlo import enum_in

Formula = str | Callable[..., Operand] | None
"""A scalar op's name, or a function of a builder and the operands. None is refused."""


def _bits(x: Term) -> int:
    return integer_bits(x.type) or 0


def _divide(name: str, b: Builder, x: Term, y: Term) -> Operand:
    """As in XLA, x / 0 has all bits set, x % 0 is x, and the least integer over -1 is itself."""
    traps = [by_zero := b.compare("eq", y, 0)]
    if name.endswith("si"):
        traps.append(b.all([b.compare("eq", x, -(1 << _bits(x) - 1)), b.compare("eq", y, -1)]))
    result = b.op(f"arith.{name}", x, b.select(b.any(traps), 1, y))
    return b.select(by_zero, -1 if name.startswith("div") else x, result)


def _shift(name: str, b: Builder, x: Term, count: Term) -> Operand:
    """As in XLA, a count of the width or more shifts every bit out."""
    shifted = b.op(f"arith.{name}", x, b.op("arith.minui", count, _bits(x) - 1))
    return shifted if name == "shrsi" else b.select(b.compare("ult", count, _bits(x)), shifted, 0)


def _integer_sign(b: Builder, x: Term) -> Operand:
    return b.op("arith.minsi", b.op("arith.maxsi", x, -1), 1)


def _float_sign(b: Builder, x: Term) -> Operand:
    return b.select(b.compare("one", x, 0.0), b.op("math.copysign", 1.0, x), x)


def _logistic(b: Builder, x: Term) -> Operand:
    return 1.0 / b.op("arith.addf", b.op("math.exp", b.op("arith.negf", x)), 1.0)


def _negate(b: Builder, x: Term) -> Operand:
    return b.op("arith.subi", 0, x)


def _invert(b: Builder, x: Term) -> Operand:
    return b.op("arith.xori", x, -1)


def _on_integers(formula: Formula) -> tuple[Formula, ...]:
    return None, formula, formula, None


def _on_floats(formula: Formula) -> tuple[Formula, ...]:
    return None, None, None, formula


# Each row has the formulas for booleans, signed integers, unsigned integers and floats.
_UNARY: dict[str, tuple[Formula, ...]] = {
    "abs": (None, "math.absi", None, "math.absf"),
    "negate": (None, _negate, _negate, "arith.negf"),
    "sign": (None, _integer_sign, None, _float_sign),
    "not": (_invert, _invert, _invert, None),
    "popcnt": _on_integers("math.ctpop"),
    "count_leading_zeros": _on_integers("math.ctlz"),
    "logistic": _on_floats(_logistic),
    "exponential": _on_floats("math.exp"),
    "exponential_minus_one": _on_floats("math.expm1"),
    "log_plus_one": _on_floats("math.log1p"),
    "sine": _on_floats("math.sin"),
    "cosine": _on_floats("math.cos"),
    "round_nearest_afz": _on_floats("math.round"),
    "round_nearest_even": _on_floats("math.roundeven"),
    **{
        name: _on_floats(f"math.{name}")
        for name in ("cbrt", "ceil", "floor", "log", "rsqrt", "sqrt", "tan", "tanh")
    },
}
_BINARY: dict[str, tuple[Formula, ...]] = {
    "add": ("arith.ori", "arith.addi", "arith.addi", "arith.addf"),
    "subtract": (None, "arith.subi", "arith.subi", "arith.subf"),
    "multiply": ("arith.andi", "arith.muli", "arith.muli", "arith.mulf"),
    "divide": (None, partial(_divide, "divsi"), partial(_divide, "divui"), "arith.divf"),
    "remainder": (None, partial(_divide, "remsi"), partial(_divide, "remui"), "arith.remf"),
    "maximum": ("arith.ori", "arith.maxsi", "arith.maxui", "arith.maximumf"),
    "minimum": ("arith.andi", "arith.minsi", "arith.minui", "arith.minimumf"),
    "and": ("arith.andi", "arith.andi", "arith.andi", None),
    "or": ("arith.ori", "arith.ori", "arith.ori", None),
    "xor": ("arith.xori", "arith.xori", "arith.xori", None),
    "shift_left": _on_integers(partial(_shift, "shli")),
    "shift_right_logical": _on_integers(partial(_shift, "shrui")),
    "shift_right_arithmetic": _on_integers(partial(_shift, "shrsi")),
    "power": _on_floats("math.powf"),
    "atan2": _on_floats("math.atan2"),
}
_FORMULAS = _UNARY | _BINARY
OPERAND_COUNTS = {
    **dict.fromkeys((*_UNARY, "convert", "is_finite"), 1),
    **dict.fromkeys((*_BINARY, "compare"), 2),
    **dict.fromkeys(("select", "clamp"), 3),
}
_MAY_BE_SCALARS = {"select": (0,), "clamp": (0, 2)}
_PREDICATES = {
    "EQ": ("eq", "eq", "eq", "oeq"),
    "NE": ("ne", "ne", "ne", "une"),
    "LT": ("ult", "slt", "ult", "olt"),
    "LE": ("ule", "sle", "ule", "ole"),
    "GT": ("ugt", "sgt", "ugt", "ogt"),
    "GE": ("uge", "sge", "uge", "oge"),
}
_COMPARE_TYPES = ("UNSIGNED", "SIGNED", "UNSIGNED", "FLOAT")


def apply(b: Builder, name: str, type: Attribute, *operands: Term) -> Term:
    """An op whose operands and result all have the elements of `type`."""
    if (formula := _FORMULAS[name][kind_of(type)]) is None:
        raise Refusal(f"on {element_of(type)}")
    result = b.op(formula, *operands) if isinstance(formula, str) else formula(b, *operands)
    return b.term(result, signless(type))


def convert(b: Builder, x: Term, source: Attribute, target: Attribute) -> Term:
    kinds = kind_of(source), kind_of(target)
    if kinds[1] == BOOLEAN:
        return b.term(b.compare(_PREDICATES["NE"][kinds[0]], x, 0), i1)
    is_unsigned = kinds[1] == UNSIGNED if kinds[0] == FLOAT else kinds[0] != SIGNED
    return b.convert(x, signless(target), unsigned=is_unsigned)


def _compare(b: Builder, op: SourceOp, x: Term, y: Term) -> Term:
    kind, direction = kind_of(op.types[0]), enum_in(op.attribute("comparison_direction"))
    require(direction in _PREDICATES, f"with {direction}")
    if (given := op.optional("compare_type")) is not None:
        order = enum_in(given)
        require(order in ("NOTYPE", _COMPARE_TYPES[kind]), f"with {order} on {op.types[0]}")
    return b.term(b.compare(_PREDICATES[direction][kind], x, y), i1)


def element_from(b: Builder, op: SourceOp, operands: Sequence[Term]) -> Term:
    """One element of the op's result."""
    require(len(operands) == OPERAND_COUNTS[op.name])
    elements, result = [*map(element_of, op.types)], element_of(op.result)
    if op.name == "convert":
        return convert(b, operands[0], elements[0], result)
    if op.name == "is_finite":
        require(kind_of(elements[0]) == FLOAT)
        return b.term(b.compare("olt", b.op("math.absf", *operands), math.inf))
    if op.name == "compare":
        require(elements[0] == elements[1])
        return _compare(b, op, *operands)
    if op.name == "select":
        require(elements == [i1, result, result])
        return b.op("arith.select", *operands)
    require(set(elements) == {result})
    if op.name == "clamp":
        low, x, high = operands
        return apply(b, "minimum", result, apply(b, "maximum", result, x, low), high)
    return apply(b, op.name, result, *operands)


@lowers(*OPERAND_COUNTS)
def _elementwise(b: Builder, op: SourceOp, operands: Sequence[SSAValue]) -> Sequence[SSAValue]:
    for number, shape in enumerate(map(shape_of, op.types)):
        require(shape == op.shape or (not shape and number in _MAY_BE_SCALARS.get(op.name, ())))
    target = empty(b, op.shape, op.element)
    maps = [map_of(len(op.shape), range(rank_of(value))) for value in (*operands, target)]
    return generic(b, operands, [target], maps, lambda x: [element_from(b, op, x[:-1])]).results
