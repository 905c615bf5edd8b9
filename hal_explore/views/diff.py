"""Two versions of some IR side by side, with what differs marked inside each line."""

from collections.abc import Sequence

from markupsafe import Markup

from hal_explore.analysis.logs.diff import Diff, Row
from hal_explore.errors import counted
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
_REMOVED, _ADDED = WARNING, "#1fa378"
_LONG, _KEPT = 130, 48
"""Unchanged text longer than `_LONG` characters is cut down to its two ends."""
_MOST_MARKED = 1500


def _piece(text: str, differs: bool, colour: str) -> Child:
    if differs:
        cut = f"{text[:_MOST_MARKED]}…" if len(text) > _MOST_MARKED else text
        return span(f"background-color:{tint(colour, 0.35)};border-radius:2px;", cut)
    if len(text) <= _LONG:
        return coloured(text)
    dots = span(
        f"background-color:{tint('#808690', 0.25)};padding:0 3px;", "…", title=text[:_MOST_MARKED]
    )
    return coloured(text[: _KEPT * 3 // 2]), dots, coloured(text[-_KEPT:])


def _side(
    number: int | None, pieces: Sequence[tuple[str, bool]], colour: str | None, width: int
) -> Markup:
    paint = f"background-color:{tint(colour, 0.1)};" if colour and number is not None else ""
    sign = "" if colour is None or number is None else "−" if colour == _REMOVED else "+"
    gutter = span(
        f"{MUTED}float:left;width:4em;margin-left:-4.6em;text-align:right;",
        "" if number is None else f"{sign}{number + 1}",
    )
    return div(
        f"display:table-cell;width:{width}%;padding-left:4.8em;white-space:pre-wrap;word-break:break-all;{paint}",
        gutter,
        (_piece(*piece, colour or _ADDED) for piece in pieces),
    )


def _row(diff: Diff, row: Row | int, has_sides: bool) -> Markup:
    style = "display:table;table-layout:fixed;width:100%;"
    if isinstance(row, int):
        return div(
            f"{SMALL}background-color:{tint('#808690', 0.1)};padding-left:1em;",
            f"⋯ {counted(row, 'line')}",
        )
    old, new = diff.marked(row)
    if not has_sides:
        return div(style, _side(row.new, new, None, 100))
    removed, added = (_REMOVED, _ADDED) if row.is_changed else (None, None)
    return div(
        f"{style}min-width:640px;", _side(row.old, old, removed, 50), _side(row.new, new, added, 50)
    )


def diff_html(
    diff: Diff, rows: Sequence[Row | int], first: int = 0, count: int = ROWS_SHOWN
) -> Markup:
    box = f"{MONO}font-size:11px;line-height:1.5;border:1px solid {LINE};border-radius:6px;"
    has_sides = bool(diff.old) and any(not isinstance(row, int) and row.is_changed for row in rows)
    rest = len(rows) - first - count
    return join(
        div(
            f"{box}margin-top:4px;max-height:520px;overflow:auto;",
            (_row(diff, row, has_sides) for row in rows[first : first + count]),
            data_diff="",
        ),
        note(f"and {counted(rest, 'more row')}") if rest > 0 else None,
    )
