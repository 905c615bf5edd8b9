"""A checked run: each subspan coloured by the workgroup that touched it, and findings beside their lines."""

import colorsys
from collections.abc import Iterator, Sequence

import numpy as np
from markupsafe import Markup

from hal_explore.analysis.kernel.checked_run import NOBODY, SEVERAL, AccessFacts
from hal_explore.analysis.kernel.findings import Finding
from hal_explore.analysis.kernel.subspans import Subspan
from hal_explore.analysis.program.meanings import binding_name
from hal_explore.errors import counted
from hal_explore.views.export import export_listing
from hal_explore.views.findings import findings_html, findings_text, notes_by_line
from hal_explore.views.grid import Grid
from hal_explore.views.html import (
    MONO,
    SMALL,
    WARNING,
    Picture,
    binding_colour,
    card,
    div,
    frame,
    note,
    section,
    tint,
)

_MOST_SUBSPANS = 12
_PAST_THE_END, _RACED = -3, -4
_GOLDEN = 0.618034


def _look(value: int) -> tuple[str, str]:
    if value >= 0:
        red, green, blue = colorsys.hls_to_rgb(0.1 + (0.6 + value * _GOLDEN) % 1 * 0.75, 0.52, 0.65)
        colour = f"#{bytes(int(255 * channel) for channel in (red, green, blue)).hex()}"
        return f"background-color:{tint(colour, 0.55)};", str(value)
    return {
        NOBODY: (f"background-color:{tint('#808690', 0.1)};", ""),
        SEVERAL: (f"background-color:{tint('#808690', 0.5)};", "*"),
        _RACED: (f"background-color:{WARNING};color:#fff;", "!"),
        _PAST_THE_END: ("", ""),
    }[value]


def _sides(run: AccessFacts) -> Iterator[tuple[Subspan, bool]]:
    for subspan in run.subspans[:_MOST_SUBSPANS]:
        yield from (
            (subspan, writes)
            for writes in (False, True)
            if (subspan.writes if writes else subspan.reads)
        )


def _map(run: AccessFacts, subspan: Subspan, writes: bool, findings: Sequence[Finding]) -> Markup:
    grid = Grid.of([extent or 0 for extent in subspan.shape])
    places = grid.sampled()
    users = np.where(places < 0, _PAST_THE_END, run.elements(subspan, writes, places))
    if writes:
        readers = run.elements(subspan, False, places)
        is_shared = (users == SEVERAL) | ((users >= 0) & (readers != NOBODY) & (readers != users))
        users = np.where(is_shared, _RACED, users)
    squares = users.max(2, initial=_RACED)
    for value in (SEVERAL, _RACED):
        squares = np.where((users == value).any(2), value, squares)
    index = run.export.layout.flat_index(*subspan.slot)
    # A large map samples its elements, and might miss the one in a race.
    for finding in findings if writes and not subspan.layout else ():
        start, bits = (finding.offset or 0) - (subspan.offset or 0), subspan.element_bits
        if (finding.kind, finding.binding) == ("race", index) and 0 <= 8 * start < grid.size * bits:
            squares[grid.square_of(8 * start // bits)] = _RACED
    title = f"{binding_name(run.export, subspan.slot)} {'written' if writes else 'read'}"
    where = f"{subspan.type_name} {subspan.layout}" if subspan.layout else subspan.type_name
    if subspan.offset:
        where += f" at byte {subspan.offset:,}"
    return card(
        binding_colour(index),
        div("font-weight:bold;font-size:12px;", title),
        div(f"{MONO}{SMALL}margin-bottom:3px;", where),
        grid.html(squares, _look),
        link=f"binding-{index}",
    )


def _facts(run: AccessFacts, findings: Sequence[Finding]) -> list[str]:
    x, y, z = run.count
    grid = f"{x:,} × {y:,} × {z:,} workgroups" if y * z != 1 else counted(x, "workgroup")
    alone = "" if run.only is None else f"workgroup {run.workgroup(run.only)} of "
    return [alone + grid, counted(len(findings), "finding")]


def run_text(run: AccessFacts, findings: Sequence[Finding]) -> str:
    head = f"Checked run of @{run.export.name}: {', '.join(_facts(run, findings))}"
    return "\n".join((head, *findings_text(findings)))


def run_picture(run: AccessFacts, findings: Sequence[Finding]) -> Picture:
    more = len(run.subspans) - _MOST_SUBSPANS
    legend = (
        "Each colour and number is a workgroup. Grey * is several, red ! a race, and pale none."
    )
    if any(Grid.of([n or 0 for n in subspan.shape]).block != (1, 1) for subspan in run.subspans):
        legend += " A square of many elements shows a sample of them."
    if more > 0:
        legend += f" {counted(more, 'more subspan')} not shown."
    listing = export_listing(run.export).html(notes=notes_by_line(findings))
    html = frame(
        "checked run",
        f"@{run.export.name}",
        _facts(run, findings),
        findings_html(findings),
        div("overflow-x:auto;", (_map(run, *side, findings) for side in _sides(run))),
        note(legend),
        section("IR", listing, is_open=bool(findings)),
    )
    return Picture(run_text(run, findings), html)
