"""Ops that pass values on unchanged, and tell the compiler more or less about them."""

from typing import ClassVar, NamedTuple, Self

from xdsl.dialects.builtin import ArrayAttr, IndexType, IntegerType
from xdsl.ir import Attribute, Data, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    RangeOf,
    RangeVarConstraint,
    irdl_attr_definition,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.syntax import (
    parse_attribute_of,
    parse_typed_operands,
    write,
)


class Assumption(NamedTuple):
    """What one call site promises about a value, read as unsigned."""

    umin: int | None = None
    umax: int | None = None
    udiv: int | None = None

    def __str__(self) -> str:
        given = (f"{key} = {value}" for key, value in self._asdict().items() if value is not None)
        return f"<{', '.join(given)}>"


@irdl_attr_definition
class AssumptionAttr(Data[Assumption]):
    name = "util.int.assumption"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Assumption:
        def entry() -> tuple[str, int]:
            key = parser.parse_keyword_in(Assumption._fields)
            parser.parse_punctuation("=")
            return key, parser.parse_integer()

        return Assumption(**dict(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, entry)))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(str(self.data))


@op_definition
class AssumeIntOp(IRDLOperation):
    """Passes integers on, promising that each meets one of its assumptions."""

    name = "util.assume.int"
    inputs = var_operand_def(IntegerType | IndexType)
    outputs = var_result_def(IntegerType | IndexType)
    assumptions = prop_def(ArrayAttr[ArrayAttr[AssumptionAttr]])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def one() -> AssumptionAttr:
            return parse_attribute_of(parser, AssumptionAttr)

        def entry() -> tuple[UnresolvedOperand, ArrayAttr[AssumptionAttr]]:
            name = parser.parse_unresolved_operand()
            several = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, one)
            return name, ArrayAttr([one()] if several is None else several)

        start = parser.pos
        entries = parser.parse_comma_separated_list(parser.Delimiter.NONE, entry)
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return cls.create(
            operands=parser.resolve_operands([name for name, _ in entries], types, start),
            result_types=types,
            properties={"assumptions": ArrayAttr(assumptions for _, assumptions in entries)},
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        def write_entry(entry: tuple[SSAValue, ArrayAttr[AssumptionAttr]]) -> None:
            text = ", ".join(str(assumption.data) for assumption in entry[1])
            write(printer, entry[0], text if len(entry[1]) == 1 else f"[{text}]")

        printer.print_string(" ")
        printer.print_list(zip(self.inputs, self.assumptions, strict=True), write_entry)
        write(printer, " : ", self.result_types)
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        if self.operand_types != self.result_types or len(self.assumptions) != len(self.inputs):
            raise error_at(self, "each operand needs its assumptions and a result of its type")


@op_definition
class OptimizationBarrierOp(IRDLOperation):
    name = "util.optimization_barrier"
    inputs = var_operand_def()
    outputs = var_result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict()
        operands = parse_typed_operands(parser)
        types = [operand.type for operand in operands]
        return cls.create(operands=operands, result_types=types, attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        if self.inputs:
            write(printer, " ", self.inputs, " : ", self.operand_types)

    def verify_(self) -> None:
        if self.operand_types != self.result_types:
            raise error_at(self, "a barrier's results have the types of its operands")


@op_definition
class DoNotOptimizeOp(IRDLOperation):
    """What `util.optimization_barrier` was in 2021."""

    name = "util.do_not_optimize"
    T: ClassVar = RangeVarConstraint("T", RangeOf(AnyAttr()))
    inputs = var_operand_def(T)
    outputs = var_result_def(T)
    assembly_format = "`(` $inputs `)` attr-dict (`:` type($inputs)^)?"


@op_definition
class DynamicShapeConstantOp(IRDLOperation):
    """A constant tensor whose shape the compiler may not know, from IREE's tests of 2021."""

    name = "util.dynamic_shape_constant"
    value = prop_def(Attribute)
    result = result_def()
    assembly_format = "$value attr-dict `->` type($result)"
