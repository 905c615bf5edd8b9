"""Two versions of some IR, with what differs marked inside each line.

They are side by side where there is room, and otherwise each old line is above its new one.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

from markupsafe import Markup

from hal_explore.analysis.logs.diff import Diff, Pieces, Row
from hal_explore.errors import counted
from hal_explore.views.folds import Columns, fold_html, folds
from hal_explore.views.html import (
    LINE,
    MONO,
    MUTED,
    SMALL,
    WARNING,
    Child,
    div,
    join,
    note,
    span,
    tint,
)
from hal_explore.views.listing import coloured

ROWS_SHOWN = 100
_FONT = f"{MONO}font-size:11px;line-height:1.5;"
_REMOVED, _ADDED = WARNING, "#1fa378"
_FOLD_FROM = 60
_LONGEST_HTML, _LONGEST_TEXT = 20_000, 1000
"""The most characters of a line that are shown, outside its folds."""
_SIDE = "flex-grow:1;flex-basis:340px;min-width:0;overflow:hidden;"


class _Stretch(NamedTuple):
    """A part of a line that is drawn in one way."""

    text: str
    differs: bool = False
    is_folded: bool = False


def _stretches(diff: Diff, row: Row, pieces: Pieces, longest: int) -> Iterator[_Stretch]:
    line = "".join(text for text, _ in pieces)
    edges = pairwise(accumulate((len(text) for text, _ in pieces), initial=0))
    changes = [Columns(*edge) for edge, (_, differs) in zip(edges, pieces, strict=True) if differs]
    if diff.old and None in (row.old, row.new):
        # All of the line is new or gone, so fold only attributes that are not news themselves.
        hidden = folds(line, _FOLD_FROM, may_fold=partial(diff.is_repeated, row))
    else:
        hidden = folds(line, _FOLD_FROM, changes)
    changed, folded = set(changes), set(hidden)
    cuts = sorted(
        {0, len(line), *(column for columns in (*changes, *hidden) for column in columns)}
    )
    room = longest
    for start, end in pairwise(cuts):
        if (start, end) in folded:
            yield _Stretch(line[start:end], is_folded=True)
            continue
        yield _Stretch(line[start : min(end, start + room)], differs=(start, end) in changed)
        room -= end - start
        if room < 0:
            yield _Stretch(f" … and {counted(len(line) - end - room, 'more character')}")
            return


def _stretch_html(stretch: _Stretch, colour: str | None) -> Child:
    if stretch.is_folded:
        return fold_html(stretch.text)
    if stretch.differs and colour:
        return span(f"background-color:{tint(colour, 0.35)};border-radius:2px;", stretch.text)
    return coloured(stretch.text)


def _line(diff: Diff, row: Row, number: int | None, pieces: Pieces, colour: str | None) -> Child:
    """One version of a line. `colour` is None if the line did not change."""
    if number is None:
        return None
    sign = "" if colour is None else "−" if colour == _REMOVED else "+"
    gutter = span(
        f"{MUTED}display:inline-block;width:4em;margin:0 0.6em 0 -4.6em;text-align:right;",
        f"{sign}{number + 1}",
    )
    return div(
        "padding:0 4px 0 4.8em;white-space:pre-wrap;overflow-wrap:break-word;",
        gutter,
        (_stretch_html(part, colour) for part in _stretches(diff, row, pieces, _LONGEST_HTML)),
    )


def _side(line: Child, colour: str | None = None) -> Markup:
    return div(_SIDE + (f"background-color:{tint(colour, 0.1)};" if line and colour else ""), line)


def row_html(diff: Diff, row: Row | int, **attributes: str | None) -> Markup:
    """A row of `diff.shown()`; its box sets the font."""
    if isinstance(row, int):
        style = f"{SMALL}background-color:{tint('#808690', 0.1)};padding-left:1em;"
        return div(style, f"⋯ {counted(row, 'line')}", **attributes)
    old, new = diff.marked(row)
    if not diff.has_changes:
        return div("", _line(diff, row, row.new, new, None), **attributes)
    if row.is_changed:
        sides = (
            _side(_line(diff, row, row.old, old, _REMOVED), _REMOVED),
            _side(_line(diff, row, row.new, new, _ADDED), _ADDED),
        )
    else:
        # With no height of its own, the old line shows beside the new one, but not above it.
        sides = (
            _side(div("height:0;", _line(diff, row, row.old, old, None))),
            _side(_line(diff, row, row.new, new, None)),
        )
    return div("display:flex;flex-wrap:wrap;", sides, **attributes)


def diff_html(
    diff: Diff, rows: Sequence[Row | int] | None = None, *, count: int = ROWS_SHOWN
) -> Markup:
    """A static picture of the first `count` rows: by default, of the changes in their context."""
    rows = diff.shown() if rows is None else rows
    box = f"{_FONT}border:1px solid {LINE};border-radius:6px;"
    rest = len(rows) - count
    return join(
        div(
            f"{box}margin-top:4px;max-height:520px;overflow:auto;",
            (row_html(diff, row) for row in rows[:count]),
            data_diff="",
        ),
        note(f"and {counted(rest, 'more row')}") if rest > 0 else None,
    )


def diff_text(diff: Diff, count: int) -> list[str]:
    """The lines of the first `count` rows of `diff.shown()`, folded as in the picture."""

    def folded(row: Row, pieces: Pieces) -> str:
        parts = _stretches(diff, row, pieces, _LONGEST_TEXT)
        return "".join("…" if part.is_folded else part.text for part in parts)

    rows = diff.shown()
    lines: list[str] = []
    for row in rows[:count]:
        if isinstance(row, int):
            lines.append("  …")
            continue
        old, new = diff.marked(row)
        if row.is_changed and row.old is not None:
            lines.append(f"- {folded(row, old)}")
        if row.new is not None:
            lines.append(f"{'+' if row.is_changed else ' '} {folded(row, new)}")
    if len(rows) > count:
        lines.append(f"  and {counted(len(rows) - count, 'more row')}")
    return lines
