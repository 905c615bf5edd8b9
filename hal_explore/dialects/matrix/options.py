"""Syntax that these dialects share: properties in any of the spellings that MLIR has had for them."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import IntegerAttr, UnitAttr, i1, i32
from xdsl.ir import Attribute, Data, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from hal_explore.dialects.origin import error_at
from hal_explore.dialects.syntax import write


class Keywords(Data[str]):
    """An enum's case, or flags joined by `|`."""

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> Self:
        words = [parser.parse_identifier()]
        while parser.parse_optional_punctuation("|"):
            words.append(parser.parse_identifier())
        return cls("|".join(words))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return cls.parse_bare(parser).data

    def print_parameter(self, printer: Printer) -> None:
        write(printer, "<", self.data, ">")


Option = type[Keywords] | type[UnitAttr] | type[bool] | type[int]
"""How an option is written: `key(word)`, `key`, `key(true)` or `key(4)`."""


class OptionsOp(IRDLOperation):
    """An op with options, which come in any order. Earlier releases put them in `{...}`."""

    OPTIONS: ClassVar[Mapping[str, Option]] = {}

    @classmethod
    def parse_options(cls, parser: Parser) -> dict[str, Attribute]:
        """The options and the attributes after them, as `assemble` takes them."""
        found: dict[str, Attribute] = {}
        while key := parser.parse_optional_keyword_in(cls.OPTIONS.keys()):
            found[key] = _parse_option(parser, cls.OPTIONS[key])
        return found | parser.parse_optional_attr_dict()

    @classmethod
    def assemble(
        cls,
        operands: Sequence[SSAValue | Sequence[SSAValue] | None],
        named: Mapping[str, Attribute],
        result_types: Sequence[Attribute | Sequence[Attribute]] = (),
    ) -> Self:
        """Build the op. Those of `named` that are not its properties become attributes."""
        known = cls.get_irdl_definition().properties
        return cls.build(
            operands=operands,
            properties={key: value for key, value in named.items() if key in known},
            attributes={key: value for key, value in named.items() if key not in known},
            result_types=result_types,
        )

    def print_options(self, printer: Printer) -> None:
        for key in self.OPTIONS:
            match self.properties.get(key):
                case None:
                    pass
                case UnitAttr():
                    write(printer, f" {key}")
                case Keywords(data=word):
                    write(printer, f" {key}({word})")
                case _ if self.OPTIONS[key] is bool:
                    write(printer, f" {key}({'true' if self.number(key) else 'false'})")
                case _:
                    write(printer, f" {key}({self.number(key)})")
        printer.print_op_attributes(self.attributes)

    def number(self, key: str, default: int = 0) -> int:
        """An integer property, or the default if the op does not have it."""
        match self.properties.get(key):
            case None:
                return default
            case IntegerAttr(value=value):
                return value.data
            case other:
                raise error_at(self, f"{key} must be an integer, not {other}")


def _parse_option(parser: Parser, option: Option) -> Attribute:
    if option is UnitAttr:
        return UnitAttr()
    with parser.in_parens():
        if issubclass(option, Keywords):
            return option.parse_bare(parser)
        return parse_flag(parser) if option is bool else parse_i32(parser)


def parse_i32(parser: Parser) -> Attribute:
    return IntegerAttr(parser.parse_integer(allow_boolean=False), i32)


def parse_flag(parser: Parser) -> Attribute:
    return IntegerAttr(int(parser.parse_boolean()), i1)


def parse_types(parser: Parser) -> list[Attribute]:
    """Read `: A, B`."""
    parser.parse_punctuation(":")
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)


def parse_bracketed(parser: Parser) -> dict[str, Attribute]:
    """Read `<key = value, ...>`, if it is there, and the attributes after it."""

    def entry() -> tuple[str, Attribute]:
        key = parser.parse_identifier()
        parser.parse_punctuation("=")
        return key, parser.parse_attribute()

    entries = parser.parse_optional_comma_separated_list(parser.Delimiter.ANGLE, entry)
    return dict(entries or ()) | parser.parse_optional_attr_dict()


def write_bracketed(printer: Printer, op: Operation, keys: Sequence[str]) -> None:
    """The inverse of `parse_bracketed`."""
    if present := [key for key in keys if key in op.properties]:
        with printer.delimited(" <", ">"):
            printer.print_list(present, lambda key: write(printer, key, " = ", op.properties[key]))
    printer.print_op_attributes(op.attributes)
