"""Lists, and buffers of bytes on the host."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import IndexType, IntegerAttr, StringAttr
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.opaque import OpaqueType
from hal_explore.dialects.syntax import (
    INDEX,
    define,
    parse_colon_type,
    parse_inherent,
    write,
    write_properties,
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


@op_definition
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


@irdl_attr_definition
class BufferType(ParametrizedAttribute, TypeAttribute):
    name = "util.buffer"


@irdl_attr_definition
class ByteBufferType(ParametrizedAttribute, TypeAttribute):
    """What `!util.buffer` was in 2021."""

    name = "util.byte_buffer"


_BYTES_SETTINGS = ("alignment", "mime_type")


class BytesOp(IRDLOperation):
    """Constant bytes: `"name" <settings> {attributes} : type = value`."""

    label = opt_prop_def(StringAttr, prop_name="name")
    alignment = opt_prop_def(IntegerAttr)
    mime_type = opt_prop_def(StringAttr)
    value = prop_def(Attribute)
    result = result_def()
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        label = parser.parse_optional_str_literal()
        settings = parse_inherent(parser, _BYTES_SETTINGS)
        attributes, type = parser.parse_optional_attr_dict(), parse_colon_type(parser)
        parser.parse_punctuation("=")
        properties = {
            "name": None if label is None else StringAttr(label),
            **settings,
            "value": parser.parse_attribute(),
        }
        return cls.build(properties=properties, attributes=attributes, result_types=[type])

    def print(self, printer: Printer) -> None:
        if self.label is not None:
            write(printer, " ", self.label)
        write_properties(printer, self, _BYTES_SETTINGS)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.result.type, " = ", self.value)


BufferConstantOp = define(BytesOp, "util.buffer.constant")
ByteBufferConstantOp = define(BytesOp, "util.byte_buffer.constant")
