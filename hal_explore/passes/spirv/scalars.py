"""Scalar ops in SPIR-V.

An integer is a boolean if it has one bit. Otherwise it is held sign-extended in 32 bits, or in 64
if its range needs them, so that most kernels need no integer capability at all.
"""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerType, i1, i32, i64
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.ranges import Interval, Ranges, compare
from hal_explore.dialects.semantics import INTEGER_CASTS, INTEGER_RULES, SHIFTS, predicate_of
from hal_explore.dialects.shapes import integer_bits
from hal_explore.dialects.syntax import INDEX
from hal_explore.dialects.upstream.arith import allows
from hal_explore.passes.spirv.launch import Launch

_INTEGER_OPS = {
    "addi": "IAdd",
    "subi": "ISub",
    "muli": "IMul",
    "andi": "BitwiseAnd",
    "ori": "BitwiseOr",
    "xori": "BitwiseXor",
    "divsi": "SDiv",
    "divui": "UDiv",
    "remui": "UMod",
    "shli": "ShiftLeftLogical",
    "shrui": "ShiftRightLogical",
    "shrsi": "ShiftRightArithmetic",
    **{
        f"{name}{sign}i": f"GL.{sign.upper()}{name.title()}"
        for name in ("min", "max")
        for sign in "su"
    },
}
_BOOLEAN_OPS = {"andi": "LogicalAnd", "ori": "LogicalOr", "xori": "LogicalNotEqual"}
_FLOAT_OPS = {
    **{f"{name}f": f"F{name.title()}" for name in ("add", "sub", "mul", "div")},
    **{name: f"GL.{name.title()}" for name in ("sqrt", "floor", "ceil", "trunc", "fma")},
    "negf": "FNegate",
    "absf": "GL.FAbs",
    "roundeven": "GL.RoundEven",
    "extf": "FConvert",
    "truncf": "FConvert",
}
_RELATIONS = {
    "eq": "Equal",
    "ne": "NotEqual",
    "lt": "LessThan",
    "le": "LessThanEqual",
    "gt": "GreaterThan",
    "ge": "GreaterThanEqual",
}
_WORD = Interval.every(32)


def fits_word(range: Interval) -> bool:
    return _WORD.low <= range.low and range.high <= _WORD.high


def _may_scale_by_2_to_31(name: str, operand: int, constant: int, type: Attribute) -> bool:
    """NVIDIA's driver 580 multiplies a sign-extended word by -2^31 in place of 2^31.

    It also merges constant factors, so all of them are hidden from it, except in index arithmetic,
    which must stay fast.
    """
    is_shift = name == "shli" and operand == 1 and 0 <= constant < 32
    if not is_shift and name != "muli":
        return False
    factor = 1 << constant if is_shift else abs(constant)
    return factor == 1 << 31 or (factor < 1 << 32 and type != INDEX)


class Scalars:
    def __init__(self, launch: Launch, ranges: Ranges) -> None:
        self.b = launch.b
        self.launch = launch
        self.ranges = ranges
        self.values: dict[SSAValue, SSAValue] = {}

    def width(self, *values: SSAValue) -> IntegerType:
        return i32 if all(fits_word(self.ranges[value]) for value in values) else i64

    def type_of(self, value: SSAValue) -> Attribute:
        return self.width(value) if (integer_bits(value.type) or 1) > 1 else value.type

    def get(self, value: SSAValue, type: Attribute | None = None) -> SSAValue:
        """The value as `type`, which must be able to hold it, unless the caller wants it to wrap."""
        b = self.b
        type = type or self.type_of(value)
        if integer_bits(value.type) and (known := self.ranges.exact(value)) is not None:
            return b.value(known, type)
        held = self.values[value]
        if held.type == i1 and type != i1:
            return b.op("Select", held, b.value(-1, type), b.value(0, type))
        return b.cast("SConvert", held, type)

    def unsigned(self, value: SSAValue, type: IntegerType) -> SSAValue:
        bits = integer_bits(value.type) or 64
        held = self.get(value, type)
        is_plain = bits >= type.bitwidth or self.ranges[value].low >= 0
        return held if is_plain else self.b.op("BitwiseAnd", held, (1 << bits) - 1)

    def define(self, result: SSAValue, made: SSAValue) -> None:
        """Record `made` as the value of `result`, sign-extending it from the result's width."""
        b = self.b
        bits = integer_bits(result.type) or 64
        width = integer_bits(made.type) or 0
        if bits == 1 and width > 1:
            made = b.op("INotEqual", b.op("BitwiseAnd", made, 1), 0)
        elif bits == 32 and width == 64:
            made = b.cast("SConvert", made, i32)
        elif bits < width:
            made = b.op(
                "ShiftRightArithmetic", b.op("ShiftLeftLogical", made, width - bits), width - bits
            )
        self.values[result] = made

    def convert(self, op: Operation) -> None:
        (result,) = op.results
        name = op.name.partition(".")[2]
        bits = integer_bits(result.type)
        if (bits or 0) > 64:
            raise cannot_run(op, f"on {result.type}")
        if bits and self.ranges.exact(result) is not None:
            return
        if op.name in INTEGER_RULES:
            self.define(result, self._binary(op, name, result, *op.operands))
        elif op.name in INTEGER_CASTS:
            (source,) = op.operands
            type = self.width(result)
            self.define(
                result,
                self.unsigned(source, type) if INTEGER_CASTS[op.name] else self.get(source, type),
            )
        elif name in _FLOAT_OPS:
            made = self.values[result] = self.b.op(
                _FLOAT_OPS[name], *map(self.get, op.operands), type=result.type
            )
            if name in ("addf", "subf", "mulf", "divf") and not allows(
                op, FastMathFlag.ALLOW_CONTRACT
            ):
                self.b.decorate(made, "no_contraction")
        else:
            self.define(result, self._other(op, name, result, op.operands))

    def _binary(
        self, op: Operation, name: str, result: SSAValue, x: SSAValue, y: SSAValue
    ) -> SSAValue:
        b = self.b
        bits = integer_bits(result.type) or 64
        a = self.ranges[x]
        c = self.ranges[y]
        if bits == 1 and name in _BOOLEAN_OPS:
            return b.op(_BOOLEAN_OPS[name], self.get(x), self.get(y))
        if name.startswith(("min", "max")):
            first = compare(f"{name[3]}{'le' if name.startswith('min') else 'ge'}", a, c, bits)
            if first is not None:
                return self.get(x if first else y)
        # The low bits of these depend on no others, so operands may be cut to the result's width.
        type = self.width(
            result, *(() if name in ("addi", "subi", "muli", "andi", "ori", "xori") else (x, y))
        )
        is_unsigned = INTEGER_RULES[op.name].unsigned
        is_long_shift = op.name in SHIFTS and not 0 <= c.low <= c.high < 32
        if bits > 32 and (is_long_shift or (is_unsigned and min(a.low, c.low) < 0)):
            type = i64
        if name not in _INTEGER_OPS:
            raise cannot_run(op, "before kernel-expand-for-spirv")
        read = self.unsigned if is_unsigned else self.get
        operands = [read(x, type), read(y, type)]
        for number, bounds in enumerate((a, c)) if type == i64 else ():
            if bounds.low == bounds.high and _may_scale_by_2_to_31(
                name, number, bounds.low, result.type
            ):
                operands[number] = self.launch.hidden(bounds.low, i64)
        return b.op(_INTEGER_OPS[name], *operands)

    def _other(
        self, op: Operation, name: str, result: SSAValue, operands: Sequence[SSAValue]
    ) -> SSAValue:
        b = self.b
        match name:
            case "constant" if isinstance(op, arith.ConstantOp) and isinstance(op.value, FloatAttr):
                return b.literal(cast(FloatAttr, op.properties["value"]))
            case "select":
                type = self.type_of(result)
                return b.op(
                    "Select",
                    self.get(operands[0]),
                    *(self.get(operand, type) for operand in operands[1:]),
                )
            case "cmpi":
                predicate = predicate_of(op)
                type = self.width(*operands)
                sign = predicate[:-2].upper() or "I"
                return b.op(
                    sign + _RELATIONS[predicate[-2:]],
                    *(self.get(operand, type) for operand in operands),
                )
            case "cmpf":
                return self._compare_floats(predicate_of(op), *map(self.get, operands))
            case "sitofp":
                return b.op(
                    "ConvertSToF", self.get(operands[0], self.width(*operands)), type=result.type
                )
            case "uitofp":
                is_long = (integer_bits(operands[0].type) or 64) > 32 and self.ranges[
                    operands[0]
                ].low < 0
                return b.op(
                    "ConvertUToF",
                    self.unsigned(operands[0], i64 if is_long else self.width(*operands)),
                    type=result.type,
                )
            case "fptosi" | "fptoui":
                return b.op(
                    f"ConvertFTo{name[4].upper()}", self.get(operands[0]), type=self.width(result)
                )
            case "bitcast":
                is_float = not integer_bits(result.type)
                source = (
                    (i64 if getattr(result.type, "bitwidth", 0) == 64 else i32)
                    if is_float and integer_bits(operands[0].type)
                    else None
                )
                return b.cast(
                    "Bitcast",
                    self.get(operands[0], source),
                    result.type if is_float else self.width(result),
                )
            case _:
                raise cannot_run(op)

    def _compare_floats(self, predicate: str, x: SSAValue, y: SSAValue) -> SSAValue:
        b = self.b
        if predicate in ("true", "false"):
            return b.value(int(predicate == "true"), i1)
        if predicate in ("ord", "uno"):
            either = b.op("LogicalOr", b.op("IsNan", x), b.op("IsNan", y))
            return either if predicate == "uno" else b.op("LogicalNot", either)
        if predicate == "une" and x is y:
            return b.op("IsNan", x)
        return b.op(("FOrd" if predicate[0] == "o" else "FUnord") + _RELATIONS[predicate[1:]], x, y)
