"""Syntax-highlighted IR, in which regions and long attributes fold.

The printer reports where it put each op and value. From that, the gutter shows the line of the
user's file that an op came from, and each value gets a key that links its definition to its uses. A
regular expression only chooses the colours.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import cached_property
from html import escape
from itertools import accumulate

from markupsafe import Markup
from xdsl.ir import Operation, SSAValue

from hal_explore.analysis.kernel.effects import uses_of
from hal_explore.dialects.hal.interface import ConstantLoadOp, SubspanOp
from hal_explore.dialects.origin import line_of
from hal_explore.errors import Error, counted
from hal_explore.reader.lexer import STRING, SUFFIX
from hal_explore.reader.printer import print_ir
from hal_explore.views.folds import fold_html, folds
from hal_explore.views.html import (
    LINE,
    MONO,
    MUTED,
    binding_colour,
    div,
    join,
    note,
    span,
    tag,
    tint,
)
from hal_explore.views.mentions import Mentions

STATIC_LINES = 300
_FOLD_FROM = 90
_COLOURS = {
    "string": "color:#5a9444;",
    "symbol": "color:#b760ad;",
    "attribute": "color:#9a8346;",
    "type": "color:#2b9490;",
    "op": "color:#5583db;",
    "number": "color:#c57232;",
}
_TOKEN = re.compile(
    rf"(?P<value>%{SUFFIX}(?:[#:]\d+\b)?)|(?P<symbol>@(?:{STRING}|[\w$.]+)|\^{SUFFIX})|(?P<string>{STRING})"
    rf"|(?P<attribute>#{SUFFIX})"
    rf"|(?P<type>!{SUFFIX}|\b(?:tensor|memref|vector)<[\w?*]+>?|\b(?:[su]?i\d+|b?f\d+\w*|index)\b(?![.(]))"
    r"|(?P<op>\b[a-z_]\w*\.[\w.]+\b(?! =))|(?P<number>(?<![\w.])-?(?:0x[0-9A-Fa-f]+|\d+(?:\.\d*)?(?:e[-+]?\d+)?))|\w+"
)


def binding_link(op: SubspanOp) -> tuple[str, str]:
    """The key that ties a subspan to its binding in every picture, and the binding's colour."""
    try:
        index = op.required_layout().layout.flat_index(*op.slot)
    except Error:
        index = op.slot[1]
    return f"binding-{index}", binding_colour(index)


def coloured(text: str) -> Markup:
    """Highlight a piece of IR. A diff has thousands, so this skips `span` for speed."""
    pieces: list[str] = []
    start = 0
    for match in _TOKEN.finditer(text):
        if style := _COLOURS.get(match.lastgroup or ""):
            pieces.append(
                f'{escape(text[start : match.start()])}<span style="{style}">{escape(match[0])}</span>'
            )
            start = match.end()
    return Markup("".join(pieces) + escape(text[start:]))


class Listing:
    def __init__(self, root: Operation) -> None:
        printed = print_ir(root)
        self.lines = (printed.preamble + printed.body).split("\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self.lines)]
        shift = len(printed.preamble)
        self._mentions = Mentions(printed)
        self._ops: dict[int, Operation] = {}
        for start, _, op in printed.ops:
            self._ops.setdefault(self._line_at(start + shift), op)

    def _line_at(self, position: int) -> int:
        return bisect_left(self._starts, position + 1) - 1

    def _gutter(self, number: int) -> str:
        op = self._ops.get(number)
        return str((op and line_of(op)) or "")

    def _elsewhere(self, first: int, last: int) -> str | None:
        """Where the values on this page also occur on others, as JSON: `{key: [[line, gutter, defines]]}`."""
        if last - first == len(self.lines):
            return None
        mentions = self._mentions
        page = range(self._starts[first], self._starts[last])
        found: dict[str, list[tuple[int, str, bool]]] = {
            key: [] for at in mentions.values if at in page for key in mentions.keys_at(at)
        }
        for at in (at for at in mentions.values if at not in page):
            for key in found.keys() & mentions.keys_at(at):
                number = self._line_at(at)
                found[key].append((number, self._gutter(number), mentions.is_definition(at)))
        return json.dumps({key: own for key, own in found.items() if own}, separators=(",", ":"))

    @cached_property
    def _bindings(self) -> tuple[Mapping[SSAValue, str], Mapping[Operation, str]]:
        """The colour of each subspan's values, and the links of the ops that use the interface."""
        colours: dict[SSAValue, str] = {}
        links: dict[Operation, str] = {}
        for op in self._ops.values():
            if isinstance(op, ConstantLoadOp):
                links[op] = f"constant-{op.index}"
            elif isinstance(op, SubspanOp):
                links[op], colours[op.result] = binding_link(op)
                for use in uses_of(op.result):
                    colours[use.operation.operands[use.index]] = colours[op.result]
                    links[use.operation] = f"{links.get(use.operation, '')} {links[op]}".strip()
        return colours, links

    def matches(self, query: str) -> list[int]:
        return [
            number
            for number, line in enumerate(self.lines)
            if query and query.lower() in line.lower()
        ]

    def html(
        self,
        first: int = 0,
        count: int = STATIC_LINES,
        *,
        has_pages: bool = False,
        notes: Mapping[int | None, Markup] = {},
        sought: str = "",
    ) -> Markup:
        """Draw `count` lines, starting at `first`.

        `notes` maps a line of the user's file to HTML that goes under the op from that line.
        `has_pages` says that a widget can show the other lines, so no note counts them.
        `sought` is text that must not be cut from a long fold.
        """
        last = min(first + count, len(self.lines))
        rest = len(self.lines) - last
        box = f"{MONO}line-height:1.5;border:1px solid {LINE};border-radius:6px;padding:6px 8px 6px 18px;"
        body = div(
            f"{box}margin-top:4px;max-height:480px;overflow:auto;",
            self._blocks(first, last, notes, sought),
            data_listing="paged" if has_pages else "",
            data_elsewhere=self._elsewhere(first, last),
        )
        return join(
            body,
            note(f"{counted(rest, 'more line')}; .explore() on a module or an export has them all")
            if rest and not has_pages
            else None,
        )

    def _blocks(
        self, first: int, last: int, notes: Mapping[int | None, Markup], sought: str
    ) -> Iterator[Markup]:
        """The lines, with each `{ ... }` block as a `<details>` whose summary is its first line."""
        number = first
        while number < last:
            line = self.lines[number]
            end = number + 1
            if line.endswith("{"):
                indent = _indent(line)
                while end < last and (
                    _indent(self.lines[end]) > indent or self.lines[end].startswith("^", indent)
                ):
                    end += 1
                summary = tag(
                    "summary",
                    "cursor:pointer;list-style-position:outside;",
                    self._line(number, notes, sought),
                )
                yield tag(
                    "details", "", summary, self._blocks(number + 1, end, notes, sought), open=""
                )
            else:
                yield self._line(number, notes, sought)
            number = end

    def _line(self, number: int, notes: Mapping[int | None, Markup], sought: str) -> Markup:
        line, op = self.lines[number], self._ops.get(number)
        indent = _indent(line)
        gutter = span(
            f"{MUTED}float:left;width:3em;margin-left:-{3.8 + indent * 0.6 + 1.2:.1f}em;text-align:right;",
            self._gutter(number),
            data_gutter="",
        )
        text = div(
            "margin-left:-1.2em;display:inline;",
            self._folded(self._starts[number], line, indent, sought),
        )
        style = f"padding-left:{3.8 + indent * 0.6 + 1.2:.1f}em;word-wrap:break-word;"
        return div(
            style,
            gutter,
            text,
            notes.get(line_of(op)) if op and notes else None,
            data_line=str(number),
            data_lit_by=self._bindings[1].get(op) if op else None,
        )

    def _folded(self, offset: int, line: str, position: int, sought: str) -> Iterator[Markup]:
        for start, end in folds(line, _FOLD_FROM):
            yield self._highlighted(offset, line, position, start)
            yield fold_html(line[start:end], sought)
            position = end
        yield self._highlighted(offset, line, position, len(line))

    def _highlighted(self, offset: int, line: str, start: int, end: int) -> Markup:
        pieces: list[str] = []
        for match in _TOKEN.finditer(line, start, end):
            if kind := match.lastgroup:
                pieces.append(line[start : match.start()])
                if (position := offset + match.start()) in self._mentions.values:
                    pieces.append(self._value(position, match[0]))
                else:
                    pieces.append(span(_COLOURS.get(kind, ""), match[0]))
                start = match.end()
        return join(pieces, line[start:end])

    def _value(self, position: int, name: str) -> Markup:
        colour = self._bindings[0].get(self._mentions.values[position])
        style = (
            f"background-color:{tint(colour, 0.28)};border-bottom:2px solid {colour};"
            if colour
            else ""
        )
        key, *others = self._mentions.keys_at(position)
        return span(
            style,
            name,
            data_link=key,
            data_lit_by=" ".join(others) or None,
            data_defines="" if self._mentions.is_definition(position) else None,
        )


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))
