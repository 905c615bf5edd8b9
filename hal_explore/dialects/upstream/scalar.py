"""`arith` and `math` ops that xDSL lacks, and the `complex` dialect."""

from typing import ClassVar, Self

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, ArrayAttr, ComplexType, FloatAttr, i1
from xdsl.ir import Attribute
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, integer_bits, part_of
from hal_explore.dialects.syntax import define, parse_colon_type, write
from hal_explore.dialects.upstream.arith import shaped_like

COMPLEX_FUNCTIONS = (
    *("conj", "cos", "exp", "expm1", "log", "log1p", "neg"),
    *("rsqrt", "sign", "sin", "sqrt", "tan", "tanh"),
)


def _table(*rows: tuple[str, str]) -> dict[str, str]:
    return {name: signature for names, signature in rows for name in names.split()}


# `f` is a float and `c` a complex number: the one type that the text gives.
# `p` is a part of that complex number, and `b` a boolean.
_SIGNATURES = _table(
    ("arith.flush_denormals math.erfc", "f>f"),
    ("arith.maximumnumf arith.minimumnumf", "ff>f"),
    ("math.isfinite math.isinf math.isnan math.isnormal", "f>b"),
    ("math.sincos", "f>ff"),
    (" ".join(f"complex.{name}" for name in COMPLEX_FUNCTIONS), "c>c"),
    ("complex.add complex.sub complex.mul complex.div complex.pow complex.atan2", "cc>c"),
    ("complex.abs complex.angle complex.re complex.im", "c>p"),
    ("complex.eq complex.neq", "cc>b"),
    ("complex.create", "pp>c"),
)
_FASTMATH = "(`fastmath` `` $fastmath^)? attr-dict `:`"


class _PureOp(IRDLOperation):
    traits = traits_def(Pure())


class _ScalarOp(_PureOp):
    fastmath = opt_prop_def(arith.FastMathFlagsAttr)


class OneTypeOp(_ScalarOp):
    """An op whose operands and results all follow from one type."""

    inputs = var_operand_def()
    outputs = var_result_def()

    @classmethod
    def _types(cls, type: Attribute) -> list[list[Attribute]]:
        derived = {"p": part_of(type) or type, "b": shaped_like(type, i1)}
        sides = _SIGNATURES[cls.name].split(">")
        return [[derived.get(letter, type) for letter in side] for side in sides]

    @property
    def _type(self) -> Attribute:
        return (self.outputs if self.name == "complex.create" else self.inputs)[0].type

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        flags = parser.parse_optional_keyword("fastmath") and {
            "fastmath": arith.FastMathFlagsAttr(arith.FastMathFlagsAttr.parse_parameter(parser))
        }
        attributes = parser.parse_optional_attr_dict()
        inputs, outputs = cls._types(parse_colon_type(parser))
        return cls.create(
            operands=parser.resolve_operands(names, inputs, parser.pos),
            result_types=outputs,
            properties=flags or {},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.inputs)
        if self.fastmath and self.fastmath.data:
            printer.print_string(" fastmath")
            self.fastmath.print_parameter(printer)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self._type)

    def verify_(self) -> None:
        kind = ComplexType if self.name.startswith("complex.") else AnyFloat
        if (
            not (self.inputs and self.outputs)
            or not isinstance(self._type if kind is ComplexType else element_of(self._type), kind)
            or [list(self.operand_types), list(self.result_types)] != self._types(self._type)
        ):
            raise error_at(self, f"{self.name} does not work on these types")


@op_definition
class ClampOp(_ScalarOp):
    name = "math.clampf"

    T: ClassVar = VarConstraint("T", AnyAttr())
    value = operand_def(T)
    low = operand_def(T)
    high = operand_def(T)
    result = result_def(T)
    assembly_format = f"$value `to` ` ` `[` $low `,` $high `]` {_FASTMATH} type($result)"


class ScalingOp(_ScalarOp):
    input = operand_def()
    scale = operand_def()
    result = result_def()
    assembly_format = (
        f"$input `,` $scale {_FASTMATH} type($input) `,` type($scale) `to` type($result)"
    )


@op_definition
class BorrowOp(_PureOp):
    name = "arith.subui_extended"

    T: ClassVar = VarConstraint("T", AnyAttr())
    lhs = operand_def(T)
    rhs = operand_def(T)
    difference = result_def(T)
    borrow = result_def()
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($difference) `,` type($borrow)"


@op_definition
class ComplexPowerOp(_ScalarOp):
    name = "complex.powi"

    T: ClassVar = VarConstraint("T", AnyAttr())
    base = operand_def(T)
    exponent = operand_def()
    result = result_def(T)
    assembly_format = f"$base `,` $exponent {_FASTMATH} type($result) `,` type($exponent)"

    def verify_(self) -> None:
        if not part_of(self.base.type) or not integer_bits(self.exponent.type):
            raise error_at(self, "complex.powi raises a complex number to an integer power")


@op_definition
class ComplexBitcastOp(_PureOp):
    name = "complex.bitcast"

    input = operand_def()
    result = result_def()
    assembly_format = "$input attr-dict `:` type($input) `to` type($result)"


@op_definition
class ComplexConstantOp(_PureOp):
    name = "complex.constant"

    value = prop_def(ArrayAttr[FloatAttr])
    result = result_def(ComplexType)
    assembly_format = "$value attr-dict `:` type($result)"

    def verify_(self) -> None:
        if [part.type for part in self.value] != [part_of(self.result.type)] * 2:
            raise error_at(self, f"a constant of {self.result.type} is a list of its two parts")


OPS = (
    *(define(OneTypeOp, name) for name in _SIGNATURES),
    *(define(ScalingOp, f"arith.scaling_{name}") for name in ("extf", "truncf")),
    ClampOp,
    BorrowOp,
    ComplexPowerOp,
    ComplexBitcastOp,
    ComplexConstantOp,
)
