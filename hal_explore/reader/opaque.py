"""Reading an op whose syntax we do not know.

MLIR has no mark for the end of an op, so the op runs until another plainly starts or its block
closes. A `%name` that is in scope is an operand. One that is not is an argument of the next region.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.utils.lexer import Span

from hal_explore.dialects.opaque import UNKNOWN_TYPE, Hole, Template, opaque_op_class
from hal_explore.reader.lexer import BARE, SPACE, STRING, SUFFIX, on_one_line, skip_space

if TYPE_CHECKING:
    from hal_explore.reader.parser import Reader

_DOTTED = r"[a-zA-Z_]\w*+\.[\w.$]++"
_RESULT = rf"%{SUFFIX}(?:\s*+:\s*+\d++)?"
_RESULTS = rf"{_RESULT}(?:\s*+,{SPACE}{_RESULT})*+\s*+={SPACE}"
_GENERIC = rf'"{_DOTTED}"\s*+\('
_ASSIGNMENT = rf"{_RESULTS}(?:{_DOTTED}|{_GENERIC}|call\b|unrealized_conversion_cast\b)"
_OP = rf"{_ASSIGNMENT}|{_GENERIC}|{_DOTTED}(?!\s*+[=,])|(?:return|call|module|yield)\b(?!\s*+[=,])"
_LABEL = rf"\^{SUFFIX}\s*+(?::|\(\s*+(?:\)\s*+:|%{SUFFIX}\s*+:(?:[^\n]*?\)\s*+:|[^\n]*+\n)))"
_NEXT = re.compile(rf"{_OP}|{_LABEL}|[#!][\w$.-]++\s*+=|\{{-\#")
_NEXT_ON_THIS_LINE = re.compile(
    rf"{_ASSIGNMENT}|return\b|{_DOTTED}(?<=\.return|r\.yield|f\.yield|g\.yield)"
)
_REGION = re.compile(rf"{SPACE}(?:{_OP}|\^)")
_EMPTY_REGION = re.compile(rf"{SPACE}\}}")
_PIECE = re.compile(
    rf"(?P<space>(?:\s++|//[^\n]*+)++)|(?P<value>%{SUFFIX})(?:\#(?P<index>\d++))?"
    rf"|(?P<block>\^{SUFFIX})|(?P<body>[#!]{SUFFIX})(?=<)|[#!@]?{BARE}|{STRING}|->|."
)
_CONTINUES = (",", "=", ":", "->", "=>")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class _Scan:
    def __init__(self, reader: "Reader", *, has_results: bool) -> None:
        self.reader = reader
        self.pieces: list[str | Hole] = []
        self.operands: list[SSAValue] = []
        self.successors: list[Block] = []
        self.regions: list[Region] = []
        self.open: list[tuple[str, int]] = []
        self.undefined: dict[int, UnresolvedOperand] = {}
        """Names that are not in scope, by their position in `pieces`."""
        self.may_declare = not has_results and not reader.ssa_values

    def run(self, position: int) -> None:
        reader = self.reader
        text = reader.text
        last = ""
        while match := _PIECE.match(text, position):
            piece, end = match[0], match.end()
            if match["space"]:
                if not self.open and self._ends_at(end, "\n" in piece, last):
                    break
                self.pieces.append(self._space(piece, text[end : end + 1]))
                position = end
                continue
            if piece == "}" and not self.open:
                break
            if match["value"]:
                span = Span(*match.span("value"), reader.lexer.input)
                self._value(UnresolvedOperand(span, int(match["index"] or 0)))
            elif match["block"]:
                reader.jump_to(position)
                self.pieces.append(Hole("successor", len(self.successors)))
                self.successors.append(reader.parse_successor())
            elif piece == "{" and self._opens_region(end, last):
                end, piece = self._region(position), "}"
            else:
                if match["body"]:
                    end = reader.scanner.end_of_brackets(end)
                self._bracket(piece, position)
                self.pieces.append(on_one_line(text[position:end]))
            position, last = end, piece
        if self.open:
            reader.raise_error(f"this bracket needs a '{self.open[-1][0]}'", self.open[-1][1])
        reader.jump_to(position)
        for at, name in self.undefined.items():
            # A declaration, such as `vm.import @f(%a : i32)`, has names that are not values.
            self.pieces[at] = name.span.text if self.may_declare else self._operand(name)

    def _ends_at(self, position: int, on_new_line: bool, last: str) -> bool:
        text = self.reader.text
        if position == len(text) or text[position] == "}":
            return True
        pattern = _NEXT if on_new_line else _NEXT_ON_THIS_LINE
        return last not in _CONTINUES and bool(
            (last or on_new_line) and pattern.match(text, position)
        )

    def _space(self, space: str, following: str) -> str:
        """Whitespace becomes one space, except that a list in braces keeps its line breaks."""
        if "\n" in space and self.open and self.open[-1][0] == "}":
            depth = len(self.open) - 1 if following == "}" else len(self.open)
            return "\n" + "  " * depth
        return " "

    def _bracket(self, piece: str, position: int) -> None:
        if piece in _CLOSERS:
            self.open.append((_CLOSERS[piece], position))
        elif piece in _CLOSERS.values() and (not self.open or self.open.pop()[0] != piece):
            self.reader.raise_error(f"this '{piece}' closes nothing", position)
        elif piece == '"':
            self.reader.raise_error("this string never ends", position)

    def _value(self, name: UnresolvedOperand) -> None:
        if name.operand_name in self.reader.ssa_values:
            self.pieces.append(self._operand(name))
        else:
            self.undefined[len(self.pieces)] = name
            self.pieces.append("")

    def _operand(self, name: UnresolvedOperand) -> Hole:
        self.operands.append(self.reader.resolve_operand(name, UNKNOWN_TYPE))
        return Hole("operand", len(self.operands) - 1)

    def _opens_region(self, after: int, last: str) -> bool:
        text = self.reader.text
        if last == "attributes":
            return False
        if _EMPTY_REGION.match(text, after):
            return bool(self.undefined) and not self.open
        if match := _REGION.match(text, after):
            # `{some.name}` on one line is far more often a unit attribute than an op.
            alone = text.startswith("}", skip_space(text, match.end()))
            return not alone or "\n" in match[0] or match[0].endswith("return")
        return False

    def _region(self, position: int) -> int:
        spans = {name.span.text: name.span for name in self.undefined.values()}
        for at, name in self.undefined.items():
            self.pieces[at] = Hole("argument", list(spans).index(name.span.text), len(self.regions))
        self.undefined.clear()
        self.reader.jump_to(position)
        arguments = [Parser.Argument(span, UNKNOWN_TYPE) for span in spans.values()]
        self.pieces.append(Hole("region", len(self.regions)))
        self.regions.append(self.reader.parse_isolated_region(arguments or None))
        return self.reader.scanner.previous_end


def _joined(pieces: Sequence[str | Hole]) -> tuple[str | Hole, ...]:
    joined: list[str | Hole] = []
    for piece in pieces:
        if isinstance(piece, str) and joined and isinstance(joined[-1], str):
            joined[-1] += piece
        else:
            joined.append(piece)
    return tuple(joined)


def read_opaque_op(reader: "Reader", name: str, position: int, results: int) -> Operation:
    """Read from just after the op's name."""
    scan = _Scan(reader, has_results=results > 0)
    scan.run(position)
    return opaque_op_class(name).create(
        operands=scan.operands,
        result_types=[UNKNOWN_TYPE] * results,
        properties={"template": Template(_joined(scan.pieces))},
        successors=scan.successors,
        regions=scan.regions,
    )
