"""Two calls side by side: their totals, and each group of commands that changed."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from markupsafe import Markup

from hal_explore.analysis.logs.diff import Diff
from hal_explore.analysis.program.changes import UNCHANGED, Changes, Kind, Match
from hal_explore.analysis.program.recording import RecordingFacts
from hal_explore.errors import counted, listed
from hal_explore.execution.declared_arguments import UNUSED
from hal_explore.reader.printer import print_ir
from hal_explore.views.diff import diff_html
from hal_explore.views.html import (
    LINE,
    MONO,
    MUTED,
    SMALL,
    WARNING,
    Child,
    Picture,
    binding_colour,
    div,
    frame,
    note,
    section,
    short_size,
    shortened,
    span,
    table,
    tint,
)
from hal_explore.views.kernel_names import kernel_label
from hal_explore.views.units import prefixed, time_text

_SHOWN, _NAMES_SHOWN = 16, 4
_KERNELS_IN_A_REPORT = 200
_COLOURS: dict[Kind, str] = {
    "added": binding_colour(2),
    "gone": WARNING,
    "fused": binding_colour(0),
    "split": binding_colour(4),
    "regrouped": binding_colour(4),
    "changed": binding_colour(1),
}


class _Figure(NamedTuple):
    """One quantity of both sides. None is unknown."""

    name: str
    values: Sequence[float | None]
    show: Callable[[float], str]

    @property
    def texts(self) -> list[str]:
        return ["unknown" if value is None else self.show(value) for value in self.values]

    @property
    def change(self) -> str:
        old, new = self.values
        if not old or new is None or old == new:
            return ""
        if new >= 2 * old:
            return f"{new / old:,.1f}×"
        return f"{new / old - 1:{'+.0%' if abs(new / old - 1) >= 0.1 else '+.1%'}}"

    def __str__(self) -> str:
        if self.values[0] == self.values[1]:
            return self.texts[0]
        return " → ".join(self.texts) + (f" ({self.change})" if self.change else "")


def _sum(values: Sequence[float | None]) -> float | None:
    return None if None in values else sum(value or 0 for value in values)


def _size(size: float) -> str:
    return short_size(int(size))


def _size_at_most(size: float) -> str:
    return f"≤ {_size(size)}"


def _seconds(side: RecordingFacts, numbers: Sequence[int]) -> list[float | None]:
    return [side.timing and side.timing.seconds[number] for number in numbers]


def _totals(changes: Changes) -> Iterator[_Figure]:
    sides = changes.before, changes.after
    calls = [[c for c in side.commands if not c.is_of_initializer] for side in sides]
    dispatches = [sum(bool(c.export or c.variant) for c in call) for call in calls]
    yield _Figure("dispatches", dispatches, "{:,}".format)
    others = [len(call) - count for call, count in zip(calls, dispatches, strict=True)]
    yield _Figure("fills and copies", others, "{:,}".format)
    at_load = [len(side.commands) - len(call) for side, call in zip(sides, calls, strict=True)]
    if any(at_load):
        yield _Figure("commands at load, not in these totals", at_load, "{:,}".format)
    bound = (
        "" if all(command.has_exact_bytes for call in calls for command in call) else ", at most"
    )
    sizes = [_sum([command.bytes for command in call]) for call in calls]
    yield _Figure(f"bytes read and written{bound if any(sizes) else ''}", sizes, _size)
    flops = [
        _sum([side.flops[c.number] for c in call]) for side, call in zip(sides, calls, strict=True)
    ]
    yield _Figure("FLOPs", flops, partial(prefixed, unit=""))
    transient = [
        sum(buffer.size for buffer in side.buffers if buffer.lifetime == "transient")
        if side.buffers
        else None
        for side in sides
    ]
    yield _Figure("transient memory", transient, _size)
    peaks = [None if any(c.variant for c in side.commands) else side.peak_bytes for side in sides]
    yield _Figure("most of it alive at once", peaks, _size)
    if any(side.timing for side in sides):
        times = [side.timing and sum(filter(None, side.timing.seconds)) for side in sides]
        yield _Figure("sum of the commands that were timed", times, time_text)


def _parts(changes: Changes, match: Match) -> list[tuple[RecordingFacts, Sequence[int]]]:
    return [(changes.before, match.before), (changes.after, match.after)]


def _figures(changes: Changes, match: Match) -> Iterator[_Figure]:
    parts = _parts(changes, match)
    sizes = [_sum([side.commands[number].bytes for number in numbers]) for side, numbers in parts]
    is_exact = all(
        side.commands[number].has_exact_bytes for side, numbers in parts for number in numbers
    )
    yield _Figure("bytes", sizes, _size if is_exact else _size_at_most)
    if changes.before.timing or changes.after.timing:
        yield _Figure("time", [_sum(_seconds(*part)) for part in parts], time_text)


def _figure_text(figure: _Figure, match: Match) -> str:
    if match.before and match.after:
        return str(figure)
    return figure.texts[0 if match.before else 1]


def _names(side: RecordingFacts, numbers: Sequence[int]) -> list[str]:
    commands = (side.commands[number] for number in numbers)
    return [
        f"{command.number} {kernel_label(command.name)}{', at load' if command.is_of_initializer else ''}"
        for command in commands
    ]


def _weight(changes: Changes, match: Match) -> float:
    """How much its time changed or, if there are no times, its bytes."""
    old, new = [*_figures(changes, match)][-1].values
    return abs((new or 0) - (old or 0))


def _worth_showing(changes: Changes) -> list[Match]:
    """With times on both sides, a kernel that is the same may have become slower."""
    if changes.before.timing and changes.after.timing:
        return list(changes.matches)
    return [match for match in changes.matches if match.kind not in UNCHANGED]


def _row_text(changes: Changes, match: Match) -> str:
    names = (listed(_names(*part), _NAMES_SHOWN) for part in _parts(changes, match) if part[1])
    figures = (
        f"{figure.name} {_figure_text(figure, match)}" for figure in _figures(changes, match)
    )
    return "; ".join(filter(None, (f"{match.kind}: {' → '.join(names)}", *figures, match.remark)))


def _columns(label: Child, old: Child, new: Child, figures: Sequence[Child]) -> Markup:
    cell = "display:table-cell;vertical-align:top;padding:2px 8px 2px 0;"
    return div(
        "display:table;table-layout:fixed;width:100%;min-width:720px;font-size:12px;",
        div(f"{cell}width:76px;", label),
        div(cell, old),
        div(cell, new),
        (div(f"{cell}width:165px;", figure) for figure in figures),
    )


def row_html(changes: Changes, match: Match, link: str | None = None) -> Markup:
    paint = f"background-color:{tint(_COLOURS.get(match.kind, '#808690'), 0.25)};"
    chip = span(f"{paint}border-radius:3px;padding:0 5px;white-space:nowrap;", match.kind)

    def names(side: RecordingFacts, numbers: Sequence[int]) -> list[Markup]:
        style = f"{MONO}font-size:11px;word-break:break-all;"
        texts = _names(side, numbers)
        shown = [div(style, shortened(text, 60)) for text in texts[:_NAMES_SHOWN]]
        more = len(texts) - len(shown)
        return (
            [*shown, div(SMALL, f"and {more:,} more", title=listed(texts, 40))] if more else shown
        )

    old, new = (names(*part) for part in _parts(changes, match))
    figures = [_figure_text(figure, match) for figure in _figures(changes, match)]
    return div(
        f"border-top:1px solid {LINE};",
        _columns(chip, old, new, figures),
        div(f"{SMALL}margin:0 0 2px 84px;", match.remark) if match.remark else None,
        data_link=link,
        tabindex=link and "0",
    )


def heading_row(changes: Changes) -> Markup:
    names = [span(SMALL, figure.name) for figure in _figures(changes, Match("same", (), ()))]
    return _columns("", span(SMALL, "before"), span(SMALL, "after"), names)


def kernels_html(changes: Changes, match: Match) -> Markup:
    """The diff of the kernels' IR."""
    texts = [
        "\n".join(
            print_ir(export.code).body
            for number in numbers
            if (export := side.commands[number].export)
        )
        for side, numbers in _parts(changes, match)
    ]
    if not any(texts):
        return note("There is no kernel's IR to show.")
    return diff_html(Diff(texts[0], texts[1]) if all(texts) else Diff(None, "".join(texts)))


def _caveats(changes: Changes) -> Iterator[str]:
    if changes.is_by_name:
        yield "Kernels that are compiled were matched by name and order, and their code was not compared."
    if {"gone", "changed"} <= {match.kind for match in changes.matches}:
        yield "What is gone may live on in a dispatch that changed: only arithmetic that adds up is called fused."
    for name, side in (("Before", changes.before), ("After", changes.after)):
        if side.timing:
            yield f"{name}: {side.timing.code}. Each time is {side.timing.method}."


def _summary(changes: Changes) -> list[str]:
    counts = Counter(match.kind for match in changes.matches)
    return [f"{counts[kind]:,} {kind}" for kind in (*_COLOURS, *UNCHANGED) if counts[kind]]


def _title(changes: Changes) -> str:
    def call(side: RecordingFacts) -> str:
        arguments = ["unused" if text == UNUSED else text for text in side.arguments]
        return side.title + (f"({listed(arguments, 4)})" if arguments else "")

    return " → ".join(dict.fromkeys(map(call, (changes.before, changes.after))))


def changes_html(changes: Changes, *children: Child) -> Markup:
    """The totals, above whatever rows are given."""
    totals = table(
        ("", "before", "after", ""),
        ([span(MUTED, figure.name), *figure.texts, figure.change] for figure in _totals(changes)),
    )
    return frame(
        "diff", _title(changes), _summary(changes), totals, children, map(note, _caveats(changes))
    )


def whole_changes_html(changes: Changes) -> Markup:
    """For a report: every row, and the kernels of the first changes."""
    changed = [match for match in changes.matches if match.kind not in UNCHANGED]
    same = [match for match in changes.matches if match.kind in UNCHANGED]
    rows: list[Child] = [row_html(changes, match) for match in changed]
    for number, match in enumerate(changed[:_KERNELS_IN_A_REPORT]):
        rows[number] = [
            rows[number],
            section("kernels", kernels_html(changes, match), is_open=False),
        ]
    if len(changed) > _KERNELS_IN_A_REPORT:
        rows.append(note(f"Only the first {_KERNELS_IN_A_REPORT} rows have their kernels."))
    rest = section(
        f"{len(same):,} more", (row_html(changes, match) for match in same), is_open=False
    )
    return changes_html(
        changes, div("overflow-x:auto;", heading_row(changes), rows, rest if same else None)
    )


def changes_picture(changes: Changes) -> Picture:
    rows = _worth_showing(changes)
    heaviest = sorted(range(len(rows)), key=lambda i: -_weight(changes, rows[i]))[:_SHOWN]
    shown, cut = [rows[i] for i in sorted(heaviest)], ""
    if more := len(rows) - len(shown):
        measure = [*_figures(changes, rows[0])][-1].name
        cut = f"and {counted(more, 'more row')}, with less change in {measure}; .explore() has them all"
    lines = [
        f"Diff of {_title(changes)}: {', '.join(_summary(changes)) or 'no commands'}",
        *(f"{figure.name}: {figure}" for figure in _totals(changes)),
        *(_row_text(changes, match) for match in shown),
        *filter(None, [cut]),
        *_caveats(changes),
    ]
    listing = div(
        "overflow-x:auto;", heading_row(changes), (row_html(changes, match) for match in shown)
    )
    html = changes_html(changes, listing if shown else None, note(cut) if cut else None)
    return Picture("\n  ".join(lines), html)
