"""Where two devices disagree: a map of the result, with the elements at fault marked."""

from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup

from hal_explore.analysis.program.recording import Stop
from hal_explore.diagnosis.compare import MarkedElements
from hal_explore.errors import counted
from hal_explore.views.grid import Grid
from hal_explore.views.html import MONO, WARNING, Picture, div, error_box, frame, tint


def _sentences(
    title: str, marked: MarkedElements | None, devices: Sequence[str], stop: Stop | None
) -> list[str]:
    if marked is None and stop:
        return [f"{title}: unknown; none in the {counted(stop.finished, 'command')} that ran"]
    if marked is None:
        return [f"{title}: none"]
    share = f"{int(marked.where.sum()):,} of {marked.where.size:,}"
    values = ", ".join(
        f"{side[marked.first]!s} on {name}"
        for name, side in zip(devices, marked.values, strict=True)
    )
    lines = [
        f"{title}: command {marked.command.number}, {marked.command.name}, line {marked.command.line}",
        f"  binding {marked.binding}, {share} elements; {list(marked.first)} is {values}",
    ]
    return [*lines, f"  {marked.remark}"] if marked.remark else lines


def _map(marked: MarkedElements) -> Markup:
    grid = Grid.of(marked.where.shape)
    squares = np.where(grid.sampled().max(2) < 0, 0, 1)
    squares[grid.square_of(np.flatnonzero(marked.where))] = 2
    looks = (
        ("", ""),
        (f"background-color:{tint('#808690')};", ""),
        (f"background-color:{WARNING};color:#fff;", "!"),
    )
    return div("margin-top:4px;", grid.html(squares, looks.__getitem__))


def comparison_picture(
    name: str,
    devices: Sequence[str],
    findings: Mapping[str, MarkedElements | None],
    stop: Stop | None,
) -> Picture:
    parts = [(_sentences(title, found, devices, stop), found) for title, found in findings.items()]
    stopped = f"stopped at command {stop.finished}: {stop.error}" if stop else ""
    text = "\n  ".join(
        (
            f"Comparison of @{name} on {' and '.join(devices)}",
            *(line for lines, _ in parts for line in lines),
            *stopped.splitlines(),
        )
    )
    body = (
        div("margin-bottom:8px;", (div(MONO, line) for line in lines), marked and _map(marked))
        for lines, marked in parts
    )
    reason = error_box(stopped) if stop else None
    return Picture(text, frame("comparison", f"@{name}", [" and ".join(devices)], body, reason))
