"""The syntax of functions, and of regions that are written like them."""

from collections.abc import Sequence
from typing import TypeVar, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    SymbolRefAttr,
)
from xdsl.ir import Attribute, Operation, Region
from xdsl.parser import Parser
from xdsl.printer import Printer

from hal_explore.dialects.syntax import (
    index_attr,
    parse_keyword_attributes,
    parse_symbol,
    write,
    write_keyword_attributes,
)

_Op = TypeVar("_Op", bound=Operation)
UNTIED = -1
"""In place of an operand's number, for a result that has storage of its own."""


class Signature:
    """Reads `(%a: T {attrs}, ...) -> (T {attrs}, %a as T, ...)`."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self.arguments: list[Parser.Argument] = []
        self.inputs: list[Attribute] = []
        self.outputs: list[Attribute] = []
        self._argument_attrs: list[DictionaryAttr] = []
        self._result_attrs: list[DictionaryAttr] = []
        self._tied: list[int] = []
        start = parser.pos
        parser.parse_comma_separated_list(parser.Delimiter.PAREN, self._argument)
        if self.arguments and len(self.arguments) != len(self.inputs):
            parser.raise_error("name every argument or none", start)
        if parser.parse_optional_punctuation("->"):
            listed = parser.parse_optional_comma_separated_list(
                parser.Delimiter.PAREN, self._result_with_attributes
            )
            if listed is None:
                self._result()

    def _argument(self) -> None:
        argument = self._parser.parse_optional_argument()
        self.inputs.append(argument.type if argument else self._parser.parse_type())
        self._argument_attrs.append(DictionaryAttr(self._parser.parse_optional_attr_dict()))
        location = self._parser.parse_optional_location()
        if argument:
            argument.location = location
            self.arguments.append(argument)

    def _result(self) -> None:
        parser, tied = self._parser, UNTIED
        if operand := parser.parse_optional_unresolved_operand():
            names = [argument.name.text for argument in self.arguments]
            if operand.span.text not in names:
                parser.raise_error("a result can only be tied to an argument", operand.span)
            tied = names.index(operand.span.text)
        has_type = operand is None or parser.parse_optional_keyword("as")
        self.outputs.append(parser.parse_type() if has_type else self.inputs[tied])
        self._tied.append(tied)

    def _result_with_attributes(self) -> None:
        self._result()
        self._result_attrs.append(DictionaryAttr(self._parser.parse_optional_attr_dict()))

    @property
    def properties(self) -> dict[str, Attribute]:
        found: dict[str, Attribute] = {
            "function_type": FunctionType.from_lists(self.inputs, self.outputs)
        }
        for key, attrs in (("arg_attrs", self._argument_attrs), ("res_attrs", self._result_attrs)):
            if any(dictionary.data for dictionary in attrs):
                found[key] = ArrayAttr(attrs)
        if any(tied != UNTIED for tied in self._tied):
            found["tied_operands"] = ArrayAttr(map(index_attr, self._tied))
        return found


def parse_result_types(parser: Parser) -> Sequence[Attribute]:
    if not parser.parse_optional_punctuation("->"):
        return ()
    types = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    return [parser.parse_type()] if types is None else types


def write_results(printer: Printer, types: Sequence[Attribute]) -> None:
    if len(types) == 1 and not isinstance(types[0], FunctionType):
        write(printer, " -> ", types[0])
    elif types:
        write(printer, " -> (", types, ")")


def write_region_signature(printer: Printer, region: Region, results: Sequence[Attribute]) -> None:
    with printer.in_parens():
        printer.print_list(region.blocks[0].args, printer.print_block_argument)
    write_results(printer, results)


def write_body(printer: Printer, region: Region, *, terminator: bool = True) -> None:
    """Print a region whose arguments have been printed already."""
    printer.print_string(" ")
    printer.print_region(
        region,
        print_entry_block_args=False,
        print_empty_block=False,
        print_block_terminators=terminator,
    )


def parse_function(kind: type[_Op], parser: Parser) -> _Op:
    symbol = {key: value for key, value in parse_symbol(parser).items() if value}
    start = parser.pos
    signature = Signature(parser)
    attributes = parse_keyword_attributes(parser)
    body = parser.parse_optional_region(signature.arguments or None) or Region()
    if body.blocks and list(body.blocks[0].arg_types) != signature.inputs:
        parser.raise_error("a function with a body names its arguments", start)
    return kind.create(
        properties=symbol | signature.properties, attributes=attributes, regions=[body]
    )


def print_function(op: Operation, printer: Printer) -> None:
    properties, body = dict(op.properties), op.regions[0]
    type = cast(FunctionType, properties.pop("function_type"))
    argument_attrs, result_attrs = (
        cast(ArrayAttr[DictionaryAttr], properties.pop(key, ArrayAttr(()))).data
        for key in ("arg_attrs", "res_attrs")
    )
    ties = cast(ArrayAttr[IntegerAttr], properties.pop("tied_operands", ArrayAttr(())))
    tied = {i: tie.value.data for i, tie in enumerate(ties) if tie.value.data != UNTIED}
    # IREE's own functions name their arguments even when they have no body.
    named = not op.name.startswith("func.")
    arguments = (
        body.blocks[0].args if body.blocks else [f"%arg{i}" for i in range(len(type.inputs))]
    )

    def write_argument(i: int) -> None:
        if body.blocks and not (argument_attrs and argument_attrs[i].data):
            printer.print_block_argument(body.blocks[0].args[i])
            return
        if body.blocks or named:
            write(printer, arguments[i], ": ")
        write(printer, type.inputs.data[i])
        printer.print_op_attributes(argument_attrs[i].data if argument_attrs else {})

    def write_result(i: int) -> None:
        if i in tied:
            write(printer, arguments[tied[i]], " as ")
        write(printer, type.outputs.data[i])
        printer.print_op_attributes(result_attrs[i].data if result_attrs else {})

    if visibility := properties.pop("sym_visibility", None):
        write(printer, " ", str(visibility).strip('"'))
    write(printer, " ", SymbolRefAttr.new([properties.pop("sym_name"), ArrayAttr(())]))
    with printer.in_parens():
        printer.print_list(range(len(type.inputs)), write_argument)
    if tied or any(dictionary.data for dictionary in result_attrs):
        printer.print_string(" -> ")
        with printer.in_parens():
            printer.print_list(range(len(type.outputs)), write_result)
    else:
        write_results(printer, type.outputs.data)
    write_keyword_attributes(printer, properties | op.attributes)
    if body.blocks:
        write_body(printer, body)
