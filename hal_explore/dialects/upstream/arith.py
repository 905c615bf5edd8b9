"""Comparisons, selects and casts that take vectors and MLIR's newer flags."""

from typing import ClassVar, Self, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    AnyFloat,
    IndexType,
    IntegerAttr,
    IntegerType,
    ShapedType,
    TensorType,
    UnitAttr,
    VectorType,
    i1,
    i64,
)
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute, Operation
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoMemoryEffect, Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.syntax import define, parse_colon_type, write

_NO_FASTMATH = arith.FastMathFlagsAttr("none")


def allows(op: Operation, flag: FastMathFlag) -> bool:
    flags = op.properties.get("fastmath")
    return isinstance(flags, arith.FastMathFlagsAttr) and flag in flags.data


def scalar_of(type: Attribute) -> Attribute:
    is_container = isinstance(type, VectorType | TensorType)
    return cast(VectorType[Attribute], type).element_type if is_container else type


def shaped_like(type: Attribute, element: Attribute) -> Attribute:
    """`type` with another element type. For a scalar, that is just `element`."""
    if isinstance(type, VectorType):
        return VectorType(element, type.shape, type.scalable_dims)
    if isinstance(type, TensorType):
        return TensorType(element, type.shape, type.encoding)
    return element


class CompareOp(IRDLOperation):
    T: ClassVar = VarConstraint("T", AnyAttr())
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def()
    predicate = prop_def(IntegerAttr)
    fastmath = opt_prop_def(arith.FastMathFlagsAttr)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = PREDICATES[cls.name]
        quoted = parser.parse_optional_str_literal()
        word = quoted if quoted in names else parser.parse_keyword_in(names)
        properties: dict[str, Attribute] = {"predicate": IntegerAttr(names.index(word), i64)}
        parser.parse_punctuation(",")
        operands = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        if parser.parse_optional_keyword("fastmath"):
            properties["fastmath"] = arith.FastMathFlagsAttr(
                arith.FastMathFlagsAttr.parse_parameter(parser)
            )
        attributes = parser.parse_optional_attr_dict()
        type = parse_colon_type(parser)
        return cls.create(
            operands=parser.resolve_operands(operands, [type, type], parser.pos),
            result_types=[shaped_like(type, i1)],
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        write(printer, f" {PREDICATES[self.name][self.predicate.value.data]}, ", self.operands)
        if self.fastmath and self.fastmath != _NO_FASTMATH:
            printer.print_string(" fastmath")
            self.fastmath.print_parameter(printer)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.lhs.type)

    def verify_(self) -> None:
        wanted = "f" if self.name == "arith.cmpf" else "ix"
        if _kind(self.lhs.type) not in wanted or self.result.type != shaped_like(self.lhs.type, i1):
            raise error_at(
                self, f"{self.name} cannot compare {self.lhs.type} to give {self.result.type}"
            )
        if not 0 <= self.predicate.value.data < len(PREDICATES[self.name]):
            raise error_at(self, f"{self.name} has no predicate {self.predicate.value.data}")


PREDICATES = {
    "arith.cmpi": arith.CMPI_COMPARISON_OPERATIONS,
    "arith.cmpf": arith.CMPF_COMPARISON_OPERATIONS,
}


@op_definition
class SelectOp(IRDLOperation):
    name = "arith.select"
    T: ClassVar = VarConstraint("T", AnyAttr())
    condition = operand_def()
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        attributes = parser.parse_optional_attr_dict()
        condition, type = i1, parse_colon_type(parser)
        if parser.parse_optional_punctuation(","):
            condition, type = type, parser.parse_type()
        values = parser.resolve_operands(operands, [condition, type, type], parser.pos)
        return cls.create(operands=values, result_types=[type], attributes=attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands)
        printer.print_op_attributes(self.attributes)
        shaped = isinstance(self.condition.type, ShapedType)
        write(
            printer, " : ", [self.condition.type, self.result.type] if shaped else self.result.type
        )

    def verify_(self) -> None:
        if self.condition.type not in (i1, shaped_like(self.result.type, i1)):
            raise error_at(self, f"{self.condition.type} cannot select between {self.result.type}s")


def _kind(type: Attribute) -> str:
    """`i` for integers, `x` for indices and `f` for floats."""
    scalar = scalar_of(type)
    kinds = (("i", IntegerType), ("x", IndexType), ("f", AnyFloat))
    return next((letter for letter, kind in kinds if isinstance(scalar, kind)), "?")


# The kinds that each cast goes between, and how the result's width compares with the operand's.
_CASTS: dict[str, tuple[str, str]] = {
    "extsi": ("ii", "wider"),
    "extui": ("ii", "wider"),
    "trunci": ("ii", "narrower"),
    "extf": ("ff", "wider"),
    "truncf": ("ff", "narrower"),
    "convertf": ("ff", "as wide"),
    "sitofp": ("if", ""),
    "uitofp": ("if", ""),
    "fptosi": ("fi", ""),
    "fptoui": ("fi", ""),
    "index_cast": ("ix xi", ""),
    "index_castui": ("ix xi", ""),
    "bitcast": ("ii if fi ff", "as wide"),
}


class CastOp(IRDLOperation):
    input = operand_def()
    result = result_def()
    non_negative = opt_prop_def(UnitAttr, prop_name="nonNeg")
    overflow = opt_prop_def(arith.IntegerOverflowAttr, prop_name="overflowFlags")
    fastmath = opt_prop_def(arith.FastMathFlagsAttr)
    traits = traits_def(Pure())
    assembly_format = (
        "$input (`nneg` $nonNeg^)? (`overflow` `` $overflowFlags^)? (`fastmath` `` $fastmath^)? "
        "attr-dict `:` type($input) `to` type($result)"
    )

    def verify_(self) -> None:
        source, target = self.input.type, self.result.type
        kinds, width = _CASTS[self.name.removeprefix("arith.")]
        if self.name == "arith.bitcast" and source.name == target.name == "memref":
            return
        same_shape = shaped_like(source, scalar_of(target)) == target
        if _kind(source) + _kind(target) not in kinds.split() or not same_shape:
            raise error_at(self, f"{self.name} cannot cast {source} to {target}")
        if width:
            before, after = (cast(IntegerType, scalar_of(t)).bitwidth for t in (source, target))
            if width != (
                "wider" if after > before else "narrower" if after < before else "as wide"
            ):
                raise error_at(
                    self, f"the result of {self.name} must be {width}: {source} to {target}"
                )


class ExactBinaryOp(arith.SignlessIntegerBinaryOperation):
    is_exact = opt_prop_def(UnitAttr, prop_name="isExact")
    traits = traits_def(NoMemoryEffect())
    assembly_format = "$lhs `,` $rhs (`exact` $isExact^)? attr-dict `:` type($result)"


OPS = (
    SelectOp,
    define(arith.FloatingPointLikeBinaryOperation, "arith.remf", traits=traits_def(Pure())),
    *(define(CompareOp, name) for name in PREDICATES),
    *(define(CastOp, f"arith.{name}") for name in _CASTS),
    *(define(ExactBinaryOp, f"arith.{name}") for name in ("divsi", "divui", "shrsi", "shrui")),
)
