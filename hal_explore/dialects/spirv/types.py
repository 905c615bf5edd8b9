"""SPIR-V's pointers and composites."""

from typing import NamedTuple

from xdsl.ir import Attribute, Data, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from hal_explore.dialects.syntax import setting, write


class Pointer(NamedTuple):
    pointee: Attribute
    storage: str


class Array(NamedTuple):
    element: Attribute
    length: int | None
    """None for a runtime array."""
    stride: int = 0


class Member(NamedTuple):
    type: Attribute
    offset: int | None = None
    decorations: tuple[str, ...] = ()


class Struct(NamedTuple):
    members: tuple[Member, ...] | None
    """None where a named struct refers to itself."""
    label: str = ""
    decorations: tuple[str, ...] = ()


class Matrix(NamedTuple):
    rows: int
    columns: int
    element: Attribute
    scope: str
    use: str
    """`MatrixA`, `MatrixB` or `MatrixAcc`."""


@irdl_attr_definition
class MatrixType(Data[Matrix], TypeAttribute):
    """A cooperative matrix, which the threads of a subgroup hold together."""

    name = "spirv.coopmatrix"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Matrix:
        with parser.in_angle_brackets():
            start = parser.pos
            shape, element = parser.parse_ranked_shape()
            parser.parse_punctuation(",")
            names = parser.parse_comma_separated_list(
                parser.Delimiter.NONE, parser.parse_identifier
            )
            if len(shape) != 2 or min(shape) < 1 or len(names) != 2:
                parser.raise_error("write it like 16x16xf16, Subgroup, MatrixA", start)
            return Matrix(shape[0], shape[1], element, names[0], names[1])

    def print_parameter(self, printer: Printer) -> None:
        rows, columns, element, scope, use = self.data
        write(printer, f"<{rows}x{columns}x", element, f", {scope}, {use}>")


@irdl_attr_definition
class PointerType(Data[Pointer], TypeAttribute):
    name = "spirv.ptr"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Pointer:
        with parser.in_angle_brackets():
            pointee = parser.parse_type()
            parser.parse_punctuation(",")
            return Pointer(pointee, parser.parse_identifier())

    def print_parameter(self, printer: Printer) -> None:
        write(printer, "<", self.data, ">")


class AnyArrayType(Data[Array], TypeAttribute):
    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Array:
        with parser.in_angle_brackets():
            length = None
            if cls is ArrayType:
                length = parser.parse_integer(allow_negative=False)
                parser.parse_shape_delimiter()
            element = parser.parse_type()
            has_stride = parser.parse_optional_punctuation(",")
            return Array(
                element,
                length,
                setting(parser, "stride", parser.parse_integer) if has_stride else 0,
            )

    def print_parameter(self, printer: Printer) -> None:
        element, length, stride = self.data
        write(
            printer,
            "<" if length is None else f"<{length} x ",
            element,
            f", stride={stride}" if stride else "",
            ">",
        )


@irdl_attr_definition
class ArrayType(AnyArrayType):
    name = "spirv.array"


@irdl_attr_definition
class RuntimeArrayType(AnyArrayType):
    name = "spirv.rtarray"


def _decoration(parser: AttrParser) -> str:
    name = parser.parse_identifier()
    return f"{name}={parser.parse_integer()}" if parser.parse_optional_punctuation("=") else name


def _member(parser: AttrParser) -> Member:
    def note() -> int | str:
        return (
            _decoration(parser) if (number := parser.parse_optional_integer()) is None else number
        )

    type = parser.parse_type()
    notes = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, note) or []
    offset = next((entry for entry in notes if isinstance(entry, int)), None)
    return Member(type, offset, tuple(entry for entry in notes if isinstance(entry, str)))


@irdl_attr_definition
class StructType(Data[Struct], TypeAttribute):
    name = "spirv.struct"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Struct:
        with parser.in_angle_brackets():
            label = parser.parse_optional_identifier() or ""
            if label and not parser.parse_optional_punctuation(","):
                return Struct(None, label)
            members = parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, lambda: _member(parser)
            )
            decorations: list[str] = []
            while parser.parse_optional_punctuation(","):
                decorations.append(_decoration(parser))
            return Struct(tuple(members), label, tuple(decorations))

    def print_parameter(self, printer: Printer) -> None:
        def write_member(member: Member) -> None:
            notes = [*([] if member.offset is None else [member.offset]), *member.decorations]
            write(printer, member.type, *((" [", notes, "]") if notes else ()))

        members, label, decorations = self.data
        write(printer, "<", label)
        if members is not None:
            write(printer, ", (" if label else "(")
            printer.print_list(members, write_member)
            write(printer, ")", *(f", {decoration}" for decoration in decorations))
        write(printer, ">")


def pointer_to(pointee: Attribute, storage: str) -> PointerType:
    return PointerType(Pointer(pointee, storage))


TYPES = (PointerType, ArrayType, RuntimeArrayType, StructType, MatrixType)
