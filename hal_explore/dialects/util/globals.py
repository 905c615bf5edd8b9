"""A module's variables, which last from call to call."""

from typing import Self

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr, UnitAttr
from xdsl.ir import Attribute, TypeAttribute
from xdsl.irdl import IRDLOperation, operand_def, opt_prop_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import SymbolOpInterface

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.opaque import UNKNOWN_TYPE
from hal_explore.dialects.syntax import (
    parse_inherent,
    parse_unit,
    write,
    write_properties,
    write_unit,
)

_SETTINGS = ("inlining_policy",)


def _type_of(value: Attribute) -> Attribute:
    type = getattr(value, "type", None)
    return type if isinstance(type, TypeAttribute) else UNKNOWN_TYPE


@op_definition
class GlobalOp(IRDLOperation):
    """`@name : type = value`. The type is left out if it is the value's."""

    name = "util.global"
    sym_name = prop_def(StringAttr)
    sym_visibility = opt_prop_def(StringAttr)
    type = prop_def(Attribute)
    is_mutable = opt_prop_def(UnitAttr)
    initial_value = opt_prop_def(Attribute)
    inlining_policy = opt_prop_def(Attribute)
    traits = traits_def(SymbolOpInterface())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute | None] = {
            "sym_visibility": parser.parse_optional_visibility_keyword(),
            "is_mutable": parse_unit(parser, "mutable"),
            "sym_name": parser.parse_symbol_name(),
            **parse_inherent(parser, _SETTINGS),
        }
        attributes = parser.parse_optional_attr_dict()
        type = parser.parse_type() if parser.parse_optional_punctuation(":") else None
        value = parser.parse_attribute() if parser.parse_optional_punctuation("=") else None
        if type is None:
            if value is None:
                parser.raise_error("expected the global's type or its value")
            type = _type_of(value)
        properties |= {"type": type, "initial_value": value}
        return cls.build(properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        if self.sym_visibility is not None:
            write(printer, " ", self.sym_visibility.data)
        write_unit(printer, "mutable", self.is_mutable)
        write(printer, " ", SymbolRefAttr(self.sym_name))
        write_properties(printer, self, _SETTINGS)
        printer.print_op_attributes(self.attributes)
        if self.initial_value is None or _type_of(self.initial_value) != self.type:
            write(printer, " : ", self.type)
        if self.initial_value is not None:
            write(printer, " = ", self.initial_value)


class GlobalAccessOp(IRDLOperation):
    symbol = prop_def(SymbolRefAttr, prop_name="global")

    @property
    def global_name(self) -> str:
        return self.symbol.root_reference.data


@op_definition
class GlobalLoadOp(GlobalAccessOp):
    name = "util.global.load"
    is_immutable = opt_prop_def(UnitAttr)
    result = result_def()
    assembly_format = "(`immutable` $is_immutable^)? $global attr-dict `:` type($result)"


@op_definition
class GlobalStoreOp(GlobalAccessOp):
    name = "util.global.store"
    value = operand_def()
    assembly_format = "$value `,` $global attr-dict `:` type($value)"
