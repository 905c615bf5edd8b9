"""Syntax that the ops on command buffers and queues share: flags by name, and lists of ranges."""

from collections.abc import Mapping, Sized

from xdsl.dialects.builtin import IntegerAttr, i32, i64
from xdsl.ir import Attribute
from xdsl.irdl import IRDLOperation
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    TypeDirective,
    VariadicOperandVariable,
    irdl_custom_directive,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from hal_explore.dialects.hal.flags import Flags, Numbering
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.syntax import parse_colon_type, write


def bits_directive(**names: Mapping[str, int]) -> type[CustomDirective]:
    """`custom<Bits>($property)`: an integer that is spelt by the names of its bits.

    Each keyword is a property, with its names. As in IREE, only `flags` is 64 bits wide.
    """
    numberings = {key: Numbering(dict(bits), is_2021=False) for key, bits in names.items()}

    @irdl_custom_directive
    class Bits(CustomDirective):
        bits: AttributeVariable

        def parse(self, parser: Parser, state: ParsingState) -> None:
            flags = Flags.parse(parser, numberings[self.bits.name])
            self.bits.set(state, IntegerAttr(flags.bits, i64 if self.bits.name == "flags" else i32))

        def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
            bits = self.bits.get(op)
            assert isinstance(bits, IntegerAttr)
            text = str(Flags(bits.value.data, numberings[self.bits.name]))
            printer.print_string('"None"' if text == "None" else text)

    return Bits


RESERVED = {"Reserved": 1}
FLAGS = "`flags` `(` custom<Bits>($flags) `)`"


def typed(keyword: str, operand: str) -> str:
    """The format of `keyword(%operand : type)`."""
    return f"`{keyword}` `(` ${operand} `:` type(${operand}) `)`"


@irdl_custom_directive
class Bindings(CustomDirective):
    """`(%buffer : type)[%offset, %length]`, one to a line."""

    buffers: VariadicOperandVariable
    types: TypeDirective
    offsets: VariadicOperandVariable
    lengths: VariadicOperandVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        buffers, offsets, lengths = (list[UnresolvedOperand]() for _ in range(3))
        types: list[Attribute] = []
        while parser.parse_optional_punctuation("("):
            buffers.append(parser.parse_unresolved_operand())
            types.append(parse_colon_type(parser))
            parser.parse_punctuation(")")
            with parser.in_square_brackets():
                offsets.append(parser.parse_unresolved_operand())
                parser.parse_punctuation(",")
                lengths.append(parser.parse_unresolved_operand())
            if not parser.parse_optional_punctuation(","):
                break
        self.buffers.set(state, buffers)
        self.types.set(state, types)
        self.offsets.set(state, offsets)
        self.lengths.set(state, lengths)

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        rows = zip(self.buffers.get(op), self.offsets.get(op), self.lengths.get(op), strict=True)
        for number, (buffer, *extent) in enumerate(rows):
            separator = "," if number else ""
            write(printer, separator, "\n  (", buffer, " : ", buffer.type, ")[", extent, "]")
        printer.print_string("\n")


BINDINGS = (
    "`bindings` `(` `[` custom<Bindings>($binding_buffers, type($binding_buffers), "
    "$binding_offsets, $binding_lengths) `]` `)`"
)


def require_one_length(op: IRDLOperation, *lists: Sized) -> None:
    """In generic form, the lists that make up an op's rows can differ."""
    if len({len(column) for column in lists}) > 1:
        raise error_at(op, f"the lists of operands of {op.name} differ in length")
