"""The part of IREE's `util` dialect that kernels and their callers use."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IndexType,
    IntegerType,
    StringAttr,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Data, Dialect, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    RangeOf,
    RangeVarConstraint,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, MemoryReadEffect, Pure, SymbolOpInterface

from hal_explore.dialects.opaque import OpaqueType
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.signatures import parse_function, print_function
from hal_explore.dialects.syntax import (
    INDEX,
    define,
    parse_attribute_of,
    parse_colon_type,
    parse_inherent,
    parse_typed_operands,
    write,
    write_inherent,
)

_ANY_ELEMENT = OpaqueType("?")


@irdl_attr_definition
class ListType(ParametrizedAttribute, TypeAttribute):
    name = "util.list"
    element_type: Attribute

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return [_ANY_ELEMENT if parser.parse_optional_punctuation("?") else parser.parse_type()]


@irdl_op_definition
class ListGetOp(IRDLOperation):
    name = "util.list.get"
    list = operand_def(ListType)
    index = operand_def(IndexType)
    result = result_def()
    traits = traits_def(MemoryReadEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        with parser.in_square_brackets():
            index = parser.parse_operand(INDEX)
        attributes = parser.parse_optional_attr_dict()
        type = parse_colon_type(parser)
        if not isinstance(type, ListType):
            parser.raise_error("expected a !util.list", name.span)
        result = (
            parser.parse_type() if parser.parse_optional_punctuation("->") else type.element_type
        )
        operands = [parser.resolve_operand(name, type), index]
        return cls.create(operands=operands, result_types=[result], attributes=attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.list, "[", self.index, "]")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.list.type)
        if self.list.type != ListType(self.result.type):
            write(printer, " -> ", self.result.type)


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


@irdl_op_definition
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
            properties={"assumptions": ArrayAttr(each for _, each in entries)},
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        def write_entry(entry: tuple[SSAValue, ArrayAttr[AssumptionAttr]]) -> None:
            text = ", ".join(str(each.data) for each in entry[1])
            write(printer, entry[0], text if len(entry[1]) == 1 else f"[{text}]")

        printer.print_string(" ")
        printer.print_list(zip(self.inputs, self.assumptions, strict=True), write_entry)
        write(printer, " : ", self.result_types)
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        if self.operand_types != self.result_types or len(self.assumptions) != len(self.inputs):
            raise error_at(self, "each operand needs its assumptions and a result of its type")


@irdl_op_definition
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


class FunctionOp(IRDLOperation):
    body = region_def()
    sym_name = prop_def(StringAttr)
    sym_visibility = opt_prop_def(StringAttr)
    function_type = prop_def(FunctionType)
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    res_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    tied_operands = opt_prop_def(ArrayAttr[Attribute])
    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return parse_function(cls, parser)

    def print(self, printer: Printer) -> None:
        print_function(self, printer)


@irdl_op_definition
class FuncOp(FunctionOp):
    name = "util.func"


@irdl_op_definition
class ReturnOp(AbstractYieldOperation[Attribute]):
    name = "util.return"
    traits = traits_def(IsTerminator())

    def verify_(self) -> None:
        parent = self.parent_op()
        if isinstance(parent, FuncOp) and parent.function_type.outputs.data != self.operand_types:
            raise error_at(self, f"these results do not match the type {parent.function_type}")


@irdl_attr_definition
class BufferType(ParametrizedAttribute, TypeAttribute):
    name = "util.buffer"


@irdl_attr_definition
class ByteBufferType(ParametrizedAttribute, TypeAttribute):
    """What `!util.buffer` was in 2021."""

    name = "util.byte_buffer"


class BytesOp(IRDLOperation):
    """Constant bytes: `"name" <settings> {attributes} : type = value`."""

    label = opt_prop_def(StringAttr)
    settings = opt_prop_def(DictionaryAttr)
    value = prop_def(Attribute)
    result = result_def()
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        label = parser.parse_optional_str_literal()
        settings = parse_inherent(parser, ("alignment", "mime_type"))
        attributes, type = parser.parse_optional_attr_dict(), parse_colon_type(parser)
        parser.parse_punctuation("=")
        properties = {
            "label": None if label is None else StringAttr(label),
            "settings": DictionaryAttr(settings) if settings else None,
            "value": parser.parse_attribute(),
        }
        return cls.build(properties=properties, attributes=attributes, result_types=[type])

    def print(self, printer: Printer) -> None:
        write(printer, *(() if self.label is None else (" ", self.label)))
        write_inherent(printer, self.settings.data if self.settings else {})
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.result.type, " = ", self.value)


BufferConstantOp = define(BytesOp, "util.buffer.constant")
ByteBufferConstantOp = define(BytesOp, "util.byte_buffer.constant")


@irdl_op_definition
class DoNotOptimizeOp(IRDLOperation):
    """What `util.optimization_barrier` was in 2021."""

    name = "util.do_not_optimize"
    T: ClassVar = RangeVarConstraint("T", RangeOf(AnyAttr()))
    inputs = var_operand_def(T)
    outputs = var_result_def(T)
    assembly_format = "`(` $inputs `)` attr-dict (`:` type($inputs)^)?"


@irdl_op_definition
class DynamicShapeConstantOp(IRDLOperation):
    """A constant tensor whose shape the compiler may not know, from IREE's tests of 2021."""

    name = "util.dynamic_shape_constant"
    value = prop_def(Attribute)
    result = result_def()
    assembly_format = "$value attr-dict `->` type($result)"


Util = Dialect(
    "util",
    [
        ListGetOp,
        AssumeIntOp,
        OptimizationBarrierOp,
        FuncOp,
        ReturnOp,
        BufferConstantOp,
        ByteBufferConstantOp,
        DoNotOptimizeOp,
        DynamicShapeConstantOp,
    ],
    [ListType, BufferType, ByteBufferType, AssumptionAttr],
)
