"""Pieces of syntax for ops with several spellings, which a declarative format cannot express."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    IndexType,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, Data, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from hal_explore.dialects.definition import op_definition

INDEX = IndexType()

_T = TypeVar("_T")
_Attr = TypeVar("_Attr", bound=Attribute)
_Op = TypeVar("_Op", bound=IRDLOperation)


def define(base: type[_Op], name: str, **members: object) -> type[_Op]:
    """Define the op `name` as a subclass of `base`, for ops that differ in little but their names."""
    class_name = name.title().replace(".", "").replace("_", "") + "Op"
    op = cast(type[_Op], type(class_name, (base,), {"name": name, **members}))
    return op_definition(op)


def index_attr(value: int) -> IntegerAttr[IndexType]:
    return IntegerAttr(value, INDEX)


def int_of(attr: IntegerAttr | None) -> int | None:
    return None if attr is None else attr.value.data


Printable: TypeAlias = "str | int | SSAValue | Attribute | Iterable[Printable]"


def write(printer: Printer, *parts: Printable) -> None:
    """Print each part. The items of a collection are separated by commas."""
    for part in parts:
        if isinstance(part, str | int):
            printer.print_string(str(part))
        elif isinstance(part, SSAValue):
            printer.print_ssa_value(part)
        elif isinstance(part, Attribute):
            printer.print_attribute(part)
        else:
            printer.print_list(part, lambda item: write(printer, item))


def write_clause(
    printer: Printer, keyword: str, value: str | int | SSAValue | Attribute | None
) -> None:
    """Print ` keyword(value)`, if there is a value."""
    if value is not None:
        write(printer, f" {keyword}(", value, ")")


def parse_unit(parser: AttrParser, keyword: str) -> UnitAttr | None:
    """Read a keyword that stands for a unit attribute, if it is there."""
    return UnitAttr() if parser.parse_optional_keyword(keyword) else None


def write_unit(printer: Printer, keyword: str, unit: UnitAttr | None) -> None:
    if unit is not None:
        printer.print_string(f" {keyword}")


def optional_clause(parser: AttrParser, keyword: str, parse: Callable[[], _T]) -> _T | None:
    """Read `keyword(...)`, if it is there."""
    if not parser.parse_optional_keyword(keyword):
        return None
    with parser.in_parens():
        return parse()


def clause(parser: AttrParser, keyword: str, parse: Callable[[], _T]) -> _T:
    return parser.expect(
        lambda: optional_clause(parser, keyword, parse), f"expected '{keyword}(...)'"
    )


def optional_setting(parser: AttrParser, keyword: str, parse: Callable[[], _T]) -> _T | None:
    """Read `keyword = ...`, if it is there."""
    if not parser.parse_optional_keyword(keyword):
        return None
    parser.parse_punctuation("=")
    return parse()


def setting(parser: AttrParser, keyword: str, parse: Callable[[], _T]) -> _T:
    return parser.expect(
        lambda: optional_setting(parser, keyword, parse), f"expected '{keyword} = ...'"
    )


def parse_ordinal(parser: AttrParser) -> IntegerAttr[IndexType]:
    return index_attr(parser.parse_integer(allow_boolean=False, allow_negative=False))


def parse_integers(parser: AttrParser) -> list[int]:
    return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)


def parse_indices(parser: Parser, delimiter: Parser.Delimiter) -> list[SSAValue]:
    return parser.parse_comma_separated_list(delimiter, lambda: parser.parse_operand(INDEX))


def parse_optional_indices(parser: Parser, delimiter: Parser.Delimiter) -> Sequence[SSAValue]:
    return (
        parser.parse_optional_comma_separated_list(delimiter, lambda: parser.parse_operand(INDEX))
        or []
    )


def parse_entry_points(parser: Parser) -> ArrayAttr[Attribute]:
    """Read what a dispatch launches: `@a::@k`, or `{@a::@k, @b::@k}`."""
    several = parser.parse_optional_comma_separated_list(
        parser.Delimiter.BRACES, parser.parse_attribute
    )
    return ArrayAttr(several or [parser.parse_attribute()])


def write_entry_points(printer: Printer, entry_points: ArrayAttr[SymbolRefAttr]) -> None:
    if len(entry_points) == 1:
        write(printer, " ", entry_points.data)
    else:
        write(printer, " {", entry_points.data, "}")


def parse_typed_operands(parser: Parser) -> Sequence[SSAValue]:
    """Read `%a, %b : A, B`, which may be empty."""
    start = parser.pos
    names = parser.parse_optional_undelimited_comma_separated_list(
        parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
    )
    if not names:
        return ()
    parser.parse_punctuation(":")
    types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    return parser.resolve_operands(names, types, start)


def parse_colon_type(parser: AttrParser) -> Attribute:
    parser.parse_punctuation(":")
    return parser.parse_type()


class RemembersAttributes(ABC):
    """A parser that skips over parameters that it has read before."""

    @abstractmethod
    def parse_parameters_of(self, kind: type[_Attr]) -> _Attr: ...


def parse_parameters(parser: AttrParser, kind: type[_Attr]) -> _Attr:
    attribute: Any = kind
    parse = attribute.parse_parameter if issubclass(kind, Data) else attribute.parse_parameters
    return attribute.new(parse(parser))


def parse_attribute_of(parser: AttrParser, kind: type[_Attr]) -> _Attr:
    """Read an attribute in full, by alias, or as just its `<...>`, as MLIR allows."""
    start = parser.pos
    if parser.lexer.input.at(start) == "<":
        if isinstance(parser, RemembersAttributes):
            return parser.parse_parameters_of(kind)
        return parse_parameters(parser, kind)
    attribute = parser.parse_attribute()
    if not isinstance(attribute, kind):
        parser.raise_error(f"expected a #{kind.name} attribute", start)
    return attribute


def parse_keyword_attributes(parser: Parser) -> dict[str, Attribute]:
    """Read `attributes {...}`, if it is there."""
    dictionary = parser.parse_optional_attr_dict_with_keyword()
    return dict(dictionary.data) if dictionary else {}


def write_keyword_attributes(printer: Printer, attributes: Mapping[str, Attribute]) -> None:
    printer.print_op_attributes(attributes, print_keyword=True)


def parse_inherent(parser: Parser, keys: Sequence[str]) -> dict[str, Attribute]:
    """Read `<key = value>`, which is how IREE 3.14 spells what was once in `attributes {...}`."""

    def entry() -> tuple[str, Attribute]:
        key = parser.parse_keyword_in(keys)
        parser.parse_punctuation("=")
        value = parser.parse_attribute()
        return key, index_attr(value.value.data) if isinstance(value, IntegerAttr) else value

    return dict(parser.parse_optional_comma_separated_list(parser.Delimiter.ANGLE, entry) or ())


def write_inherent(printer: Printer, settings: Mapping[str, Attribute]) -> None:
    def write_entry(key: str) -> None:
        value = settings[key]
        write(printer, f"{key} = ", value.value.data if isinstance(value, IntegerAttr) else value)

    if settings:
        with printer.delimited(" <", ">"):
            printer.print_list(settings, write_entry)


def write_properties(printer: Printer, op: Operation, keys: Sequence[str]) -> None:
    """Print those of these properties that the op has, as `parse_inherent` reads them."""
    write_inherent(printer, {key: op.properties[key] for key in keys if key in op.properties})


def parse_symbol(parser: Parser) -> dict[str, Attribute | None]:
    """Read `private @name` as the properties of a symbol."""
    visibility = parser.parse_optional_visibility_keyword()
    return {"sym_visibility": visibility, "sym_name": parser.parse_symbol_name()}


def write_symbol(printer: Printer, name: StringAttr, visibility: StringAttr | None) -> None:
    write(printer, " ", visibility.data if visibility else "public", " ", SymbolRefAttr(name))
