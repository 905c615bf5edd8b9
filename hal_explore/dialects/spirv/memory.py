"""Constants, variables, and the ops that reach them."""

from collections.abc import Iterable
from typing import Self, cast

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr, SymbolRefAttr, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.spirv.types import PointerType, pointer_to
from hal_explore.dialects.syntax import optional_clause, parse_colon_type, write, write_clause


@op_definition
class ConstantOp(IRDLOperation):
    name = "spirv.Constant"
    value = prop_def()
    result = result_def()
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_attribute()
        has_type = parser.parse_optional_punctuation(":")
        type = parser.parse_type() if has_type else getattr(value, "type", None)
        if not isinstance(type, Attribute):
            parser.raise_error("expected the constant's type")
        return cls.create(properties={"value": value}, result_types=[type])

    def print(self, printer: Printer) -> None:
        has_type = getattr(self.value, "type", None) == self.result.type
        write(printer, " ", self.value, *(() if has_type else (" : ", self.result.type)))


@op_definition
class GlobalVariableOp(IRDLOperation):
    name = "spirv.GlobalVariable"
    sym_name = prop_def(StringAttr)
    pointer = prop_def(PointerType)
    slot = opt_prop_def(ArrayAttr[IntegerAttr])
    built_in = opt_prop_def(StringAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def numbers() -> Attribute:
            given = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_integer)
            return ArrayAttr(IntegerAttr(number, i32) for number in given)

        properties: dict[str, Attribute | None] = {"sym_name": parser.parse_symbol_name()}
        properties["slot"] = optional_clause(parser, "bind", numbers)
        properties["built_in"] = optional_clause(parser, "built_in", parser.parse_attribute)
        attributes = parser.parse_optional_attr_dict()
        return cls.build(
            properties=properties | {"pointer": parse_colon_type(parser)}, attributes=attributes
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", SymbolRefAttr(self.sym_name))
        write_clause(printer, "bind", self.slot and ", ".join(map(str, self.bound_at)))
        write_clause(printer, "built_in", self.built_in)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.pointer)

    @property
    def bound_at(self) -> tuple[int, ...]:
        return tuple(number.value.data for number in self.slot or ())


@op_definition
class AddressOfOp(IRDLOperation):
    name = "spirv.mlir.addressof"
    variable = prop_def(SymbolRefAttr)
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$variable attr-dict `:` type($result)"


@op_definition
class VariableOp(IRDLOperation):
    name = "spirv.Variable"
    initializer = opt_operand_def()
    result = result_def(PointerType)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = optional_clause(parser, "init", parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        type = cast(PointerType, parse_colon_type(parser))
        operands = [parser.resolve_operand(name, type.data.pointee)] if name else []
        return cls.create(operands=operands, result_types=[type], attributes=attributes)

    def print(self, printer: Printer) -> None:
        write_clause(printer, "init", self.initializer)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.result.type)


@op_definition
class AccessChainOp(IRDLOperation):
    name = "spirv.AccessChain"
    base = operand_def()
    indices = var_operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = (
        "$base `[` $indices `]` attr-dict `:` type($base) `,` type($indices) `->` type($result)"
    )


InBoundsAccessChainOp = cast(
    type[AccessChainOp],
    type("InBoundsAccessChainOp", (AccessChainOp,), {"name": "spirv.InBoundsAccessChain"}),
)


class Access(IRDLOperation):
    """`"Class" %pointer ["Aligned", 4] : T`. A store has its value after the pointer."""

    pointer = operand_def(PointerType)
    stored = opt_operand_def()
    access = opt_prop_def(ArrayAttr[Attribute])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def note() -> Attribute:
            text = parser.parse_optional_str_literal()
            return StringAttr(text) if text else IntegerAttr(parser.parse_integer(), i32)

        storage = parser.parse_str_literal()
        names: list[UnresolvedOperand] = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        notes = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, note)
        attributes = parser.parse_optional_attr_dict()
        type = parse_colon_type(parser)
        pointer = pointer_to(type, storage)
        is_load = cls is LoadOp
        types = [pointer] if is_load else [pointer, type]
        return cls.create(
            operands=parser.resolve_operands(names, types, parser.pos),
            result_types=[type] if is_load else [],
            properties={"access": ArrayAttr(notes)} if notes else {},
            attributes=attributes,
        )

    @property
    def notes(self) -> list[str | int]:
        """The memory access's flags, then its alignment if it has one."""
        given = cast("Iterable[StringAttr | IntegerAttr]", self.access or ())
        return [
            entry.data if isinstance(entry, StringAttr) else entry.value.data for entry in given
        ]

    def print(self, printer: Printer) -> None:
        pointee, storage = _pointer(self.pointer)
        notes = [f'"{note}"' if isinstance(note, str) else note for note in self.notes]
        write(printer, f' "{storage}" ', self.operands, *((" [", notes, "]") if notes else ()))
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", pointee)


def _pointer(value: SSAValue) -> tuple[Attribute, str]:
    assert isinstance(value.type, PointerType)
    return value.type.data


@op_definition
class LoadOp(Access):
    name = "spirv.Load"
    result = result_def()


@op_definition
class StoreOp(Access):
    name = "spirv.Store"


OPS = (
    ConstantOp,
    GlobalVariableOp,
    AddressOfOp,
    VariableOp,
    AccessChainOp,
    InBoundsAccessChainOp,
    LoadOp,
    StoreOp,
)
