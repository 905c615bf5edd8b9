"""The part of IREE's `vm` dialect that calls into the runtime."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    FunctionType,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    TupleType,
    UnitAttr,
    i32,
    i64,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Dialect, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure

from hal_explore.dialects import util
from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.opaque import OpaqueType
from hal_explore.dialects.signatures import parse_result_types, write_results
from hal_explore.dialects.slices import integer_array, integers_in
from hal_explore.dialects.symbols import ContainerOp, SymbolOp
from hal_explore.dialects.syntax import (
    define,
    optional_clause,
    parse_keyword_attributes,
    write,
    write_clause,
    write_keyword_attributes,
)

SINGLE = -1
"""In place of a count, for an argument that is not variadic."""


@irdl_attr_definition
class RefType(ParametrizedAttribute, TypeAttribute):
    name = "vm.ref"
    target: Attribute

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return [
                OpaqueType("?") if parser.parse_optional_punctuation("?") else parser.parse_type()
            ]


@irdl_attr_definition
class BufferType(ParametrizedAttribute, TypeAttribute):
    name = "vm.buffer"


@op_definition
class ModuleOp(ContainerOp):
    name = "vm.module"


@op_definition
class FuncOp(util.FunctionOp):
    name = "vm.func"


@op_definition
class ReturnOp(AbstractYieldOperation[Attribute]):
    name = "vm.return"
    traits = traits_def(IsTerminator())


@op_definition
class ExportOp(IRDLOperation):
    name = "vm.export"
    function = prop_def(SymbolRefAttr)
    alias = opt_prop_def(StringAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = {
            "function": parser.parse_attribute(),
            "alias": optional_clause(parser, "as", parser.parse_attribute),
        }
        return cls.build(properties=properties, attributes=parse_keyword_attributes(parser))

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.function)
        write_clause(printer, "as", self.alias)
        write_keyword_attributes(printer, self.attributes)


def _parse_parameter_type(parser: Parser) -> tuple[Attribute, bool]:
    return parser.parse_type(), bool(parser.parse_optional_punctuation("..."))


def _convention_of(type: Attribute) -> str:
    if isinstance(type, TupleType):
        return "".join(map(_convention_of, type.types))
    return {"i32": "i", "i64": "I", "f32": "f", "f64": "F"}.get(str(type), "r")


@op_definition
class ImportOp(SymbolOp):
    """A function of the runtime's. It prints with its calling convention in a comment."""

    name = "vm.import"
    type = prop_def(FunctionType)
    parameters = prop_def(ArrayAttr[StringAttr])
    variadic = prop_def(DenseArrayBase.constr(i64))
    """1 for each parameter that takes any number of values."""
    optional = opt_prop_def(UnitAttr)

    @property
    def calling_convention(self) -> str:
        """A letter for each argument and result: `r` a reference, `i` and `I` 32 and 64 bits,
        `C...D` any number of what they enclose, and `v` nothing."""
        letters = zip(
            map(_convention_of, self.type.inputs), integers_in(self.variadic), strict=True
        )
        taken = "".join(f"C{letter}D" if is_variadic else letter for letter, is_variadic in letters)
        return f"{taken or 'v'}_{''.join(map(_convention_of, self.type.outputs)) or 'v'}"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parameter() -> tuple[str, Attribute, bool]:
            if name := parser.parse_optional_unresolved_operand():
                parser.parse_punctuation(":")
            return name.operand_name if name else "", *_parse_parameter_type(parser)

        properties: dict[str, Attribute | None] = {
            "sym_visibility": parser.parse_optional_visibility_keyword(),
            "optional": UnitAttr() if parser.parse_optional_keyword("optional") else None,
            "sym_name": parser.parse_symbol_name(),
        }
        listed = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parameter)
        properties |= {
            "type": FunctionType.from_lists(
                [type for _, type, _ in listed], parse_result_types(parser)
            ),
            "parameters": ArrayAttr(StringAttr(name) for name, _, _ in listed),
            "variadic": integer_array(int(is_variadic) for _, _, is_variadic in listed),
        }
        return cls.build(properties=properties, attributes=parse_keyword_attributes(parser))

    def print(self, printer: Printer) -> None:
        def write_parameter(number: int) -> None:
            name = self.parameters.data[number].data
            is_variadic = integers_in(self.variadic)[number]
            write(
                printer,
                f"%{name} : " if name else "",
                self.type.inputs.data[number],
                " ..." if is_variadic else "",
            )

        write(
            printer,
            f" {self.sym_visibility.data}" if self.sym_visibility else "",
            " optional" if self.optional else "",
        )
        write(printer, " ", SymbolRefAttr(self.sym_name))
        with printer.in_parens():
            printer.print_list(range(len(self.parameters)), write_parameter)
        write_results(printer, self.type.outputs.data)
        write_keyword_attributes(printer, self.attributes)
        printer.print_string(f"  // {self.calling_convention}")


class CallOp(IRDLOperation):
    values = var_operand_def()
    outputs = var_result_def()
    callee = prop_def(SymbolRefAttr)
    counts = prop_def(DenseArrayBase.constr(i64))
    """How many of the values each argument takes, or `SINGLE`."""
    types = prop_def(ArrayAttr[Attribute])

    @property
    def arguments(self) -> list[SSAValue | Sequence[SSAValue]]:
        values = iter(self.values)
        return [
            next(values) if n == SINGLE else [next(values) for _ in range(n)]
            for n in integers_in(self.counts)
        ]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def argument() -> tuple[int, list[UnresolvedOperand]]:
            group = parser.parse_optional_comma_separated_list(
                parser.Delimiter.SQUARE, parser.parse_unresolved_operand
            )
            return (
                (SINGLE, [parser.parse_unresolved_operand()])
                if group is None
                else (len(group), group)
            )

        callee = parser.parse_attribute()
        start = parser.pos
        groups = parser.parse_comma_separated_list(parser.Delimiter.PAREN, argument)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        listed = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: _parse_parameter_type(parser)
        )
        if [is_variadic for _, is_variadic in listed] != [count != SINGLE for count, _ in groups]:
            parser.raise_error("each argument needs a type, with '...' if it is a list", start)
        types = [type for type, _ in listed]
        return cls.create(
            operands=[
                parser.resolve_operand(operand, type)
                for (_, group), type in zip(groups, types, strict=True)
                for operand in group
            ],
            properties={
                "callee": callee,
                "counts": integer_array(n for n, _ in groups),
                "types": ArrayAttr(types),
            },
            attributes=attributes,
            result_types=parse_result_types(parser),
        )

    def print(self, printer: Printer) -> None:
        def write_argument(argument: SSAValue | Sequence[SSAValue]) -> None:
            write(
                printer, *([argument] if isinstance(argument, SSAValue) else ["[", argument, "]"])
            )

        write(printer, " ", self.callee)
        with printer.in_parens():
            printer.print_list(self.arguments, write_argument)
        printer.print_op_attributes(self.attributes)
        with printer.delimited(" : (", ")"):
            pairs = zip(self.types, integers_in(self.counts), strict=True)
            printer.print_list(
                pairs, lambda pair: write(printer, pair[0], "" if pair[1] == SINGLE else " ...")
            )
        write_results(printer, self.result_types)
        if not self.results and self.name == "vm.call":
            write(printer, " -> ()")


class ConstOp(IRDLOperation):
    """An integer. In 2021 its type followed it."""

    number = prop_def(IntegerAttr)
    typed = opt_prop_def(UnitAttr)
    result = result_def()
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        type = i64 if "i64" in cls.name else i32
        number = IntegerAttr(0 if cls.name.endswith("zero") else parser.parse_integer(), type)
        typed = parser.parse_optional_punctuation(":") and parser.parse_type()
        properties = {"number": number, "typed": UnitAttr() if typed else None}
        return cls.build(
            properties=properties, attributes=parser.parse_optional_attr_dict(), result_types=[type]
        )

    def print(self, printer: Printer) -> None:
        if not self.name.endswith("zero"):
            write(printer, " ", self.number.value.data)
        if self.typed:
            write(printer, " : ", self.result.type)
        printer.print_op_attributes(self.attributes)


@op_definition
class RodataOp(util.BytesOp):
    name = "vm.rodata.inline"


Vm = Dialect(
    "vm",
    [
        *(ModuleOp, FuncOp, ReturnOp, ExportOp, ImportOp, RodataOp),
        *(define(CallOp, name) for name in ("vm.call", "vm.call.variadic")),
        *(
            define(ConstOp, f"vm.const.{type}{zero}")
            for type in ("i32", "i64")
            for zero in ("", ".zero")
        ),
    ],
    [RefType, BufferType],
)
