"""Which parts of a line of IR may be folded away: the insides of long attributes and strings.

An op's name, operands, keywords and shapes are never folded, and nor is anything that changed.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup

from hal_explore.errors import counted
from hal_explore.reader.lexer import STRING
from hal_explore.views.html import MUTED, span, tag, tint

LONGEST_FOLD = 4000
"""The most characters that a fold holds."""
_HEAD = 28
"""A fold leaves this much of a string in sight, or an attribute's first entries if they fit."""
_AROUND = 40
"""The characters left in sight on each side of a change in a long attribute."""
_PIECE = re.compile(
    rf"(?P<string>{STRING})|(?P<attribute>(?:#[\w.]+|\bdense|\bstruct|\()<)|->|[<>]= |[<>%]"
)


class Columns(NamedTuple):
    start: int
    end: int


def _insides(line: str, at_least: int) -> list[Columns]:
    """The insides of the long attributes and strings that mention no value, outermost first."""
    found: list[Columns] = []
    opened: list[re.Match[str]] = []
    last_value = -1
    for match in _PIECE.finditer(line):
        if match["string"]:
            found.append(Columns(match.start() + 1, match.end() - 1))
        elif match["attribute"] or match[0] == "<":
            opened.append(match)
        elif match[0] == "%":
            last_value = match.start()
        elif match[0] == ">" and opened:
            opening = opened.pop()
            if opening["attribute"] and last_value < opening.start():
                found.append(Columns(opening.end(), match.start()))
    return sorted(inside for inside in found if inside.end - inside.start >= at_least)


def _after_head(line: str, inside: Columns) -> Columns:
    head = line[inside.start : inside.start + _HEAD]
    if line[inside.start - 1] != '"':
        entries, comma, _ = head.rpartition(", ")
        head = entries + comma
    return Columns(inside.start + len(head), inside.end)


def _between(inside: Columns, changes: Sequence[Columns]) -> Iterator[Columns]:
    """The long stretches of an attribute that are far from every change."""
    starts = inside.start, *(change.end for change in changes)
    ends = *(change.start for change in changes), inside.end
    for start, end in zip(starts, ends, strict=True):
        if end - start > 8 * _AROUND:
            yield Columns(start + _AROUND, end - _AROUND)


def folds(
    line: str,
    at_least: int,
    changes: Sequence[Columns] = (),
    may_fold: Callable[[str], bool] = lambda _: True,
) -> list[Columns]:
    """The columns to fold, in order.

    Args:
        at_least: The length from which an attribute is folded.
        changes: The columns that must stay in sight, in order.
        may_fold: Whether an attribute with this text inside may be folded.
    """
    found: list[Columns] = []
    for inside in _insides(line, at_least) if len(line) > at_least else ():
        own = [
            change for change in changes if change.start < inside.end and inside.start < change.end
        ]
        if own:
            found += _between(inside, own)
        elif may_fold(line[inside.start : inside.end]):
            found.append(_after_head(line, inside))
    apart: list[Columns] = []
    for fold in sorted(found):
        if not apart or apart[-1].end <= fold.start:
            apart.append(fold)
    return apart


def fold_html(hidden: str, sought: str = "") -> Markup:
    """Dots that open to the hidden text. Of a very long one, they keep the part around `sought`."""
    start = 0
    if len(hidden) > LONGEST_FOLD and sought:
        start = max(hidden.lower().find(sought.lower()) - _AROUND, 0)
    rest = len(hidden) - start - LONGEST_FOLD
    dots = span(f"background-color:{tint('#808690', 0.25)};border-radius:3px;padding:0 4px;", "…")
    return tag(
        "details",
        "display:inline-block;vertical-align:top;max-width:100%;",
        tag("summary", "display:inline;cursor:pointer;", dots, title=f"{len(hidden):,} characters"),
        span(
            MUTED,
            f"({counted(start, 'character')}) …" if start else None,
            hidden[start : start + LONGEST_FOLD],
            f"… ({counted(rest, 'more character')})" if rest > 0 else None,
        ),
        data_fold="",
    )
