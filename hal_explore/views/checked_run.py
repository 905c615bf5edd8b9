"""A checked run: each subspan coloured by the workgroup that touched it, and findings beside their lines."""

import math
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
    span,
)
from hal_explore.views.thread_maps import OUTSIDE, PAST_THE_END, RACED, look, threads_section

_MOST_SUBSPANS = 12
_MOST_STRAYS = 3


def _sides(run: AccessFacts) -> Iterator[tuple[Subspan, bool]]:
    for subspan in run.subspans[:_MOST_SUBSPANS]:
        yield from (
            (subspan, writes)
            for writes in (False, True)
            if (subspan.writes if writes else subspan.reads)
        )


def _map(
    run: AccessFacts,
    whole: AccessFacts,
    subspan: Subspan,
    writes: bool,
    findings: Sequence[Finding],
) -> Markup:
    grid = Grid.of([extent or 0 for extent in subspan.shape])
    places = grid.sampled()
    users = np.where(places < 0, PAST_THE_END, run.elements(subspan, writes, places))
    if writes or run is not whole:
        is_touched = (users != NOBODY) & (places >= 0)
        users = np.where(is_touched & whole.raced(subspan, places), RACED, users)
    squares = users.max(2, initial=RACED)
    for value in (SEVERAL, RACED):
        squares = np.where((users == value).any(2), value, squares)
    index = run.export.layout.flat_index(*subspan.slot)
    strays: list[Markup] = []
    for finding in (f for f in findings if f.binding == index and f.offset is not None):
        place = 8 * ((finding.offset or 0) - (subspan.offset or 0)) // max(subspan.element_bits, 1)
        is_inside = 0 <= place < grid.size and not subspan.layout
        # A large map samples its elements, and might miss the one in a race.
        is_own = run.only is None or finding.workgroup == run.workgroup(run.only)
        if finding.kind == "race" and writes and is_inside and is_own:
            squares[grid.square_of(place)] = RACED
        if finding.kind == "out-of-bounds" and (writes or not subspan.writes):
            strays.append(_stray(finding))
            if is_inside:
                squares[grid.square_of(place)] = OUTSIDE
    title = f"{binding_name(run.export, subspan.slot)} {'written' if writes else 'read'}"
    where = f"{subspan.type_name} {subspan.layout}" if subspan.layout else subspan.type_name
    if subspan.offset:
        where += f" at byte {subspan.offset:,}"
    return card(
        binding_colour(index),
        div("font-weight:bold;font-size:12px;", title),
        div(f"{MONO}{SMALL}margin-bottom:3px;", where),
        grid.html(squares, look),
        strays[:_MOST_STRAYS],
        link=f"binding-{index}",
    )


def _stray(finding: Finding) -> Markup:
    """A mark for an access that is out of bounds, which may have no square to be shown on."""
    start = finding.offset or 0
    style, label = look(OUTSIDE)
    return div(
        f"font-size:11px;margin-top:3px;color:{WARNING};",
        span(f"display:inline-block;width:19px;text-align:center;margin-right:5px;{style}", label),
        f"line {finding.line} goes out of bounds, at bytes {start:,} to {start + (finding.length or 0):,}",
    )


def _facts(run: AccessFacts, findings: Sequence[Finding]) -> list[str]:
    x, y, z = run.count
    grid = f"{x:,} × {y:,} × {z:,} workgroups" if y * z != 1 else counted(x, "workgroup")
    alone = "" if run.only is None else f"workgroup {run.workgroup(run.only)} of "
    if run.has_threads:
        grid += f" of {counted(math.prod(run.export.op.size), 'thread')}"
    return [alone + grid, counted(len(findings), "finding")]


def run_text(run: AccessFacts, findings: Sequence[Finding]) -> str:
    head = f"Checked run of @{run.export.name}: {', '.join(_facts(run, findings))}"
    return "\n".join((head, *findings_text(findings)))


def run_picture(
    run: AccessFacts, findings: Sequence[Finding], whole: AccessFacts | None = None
) -> Picture:
    """If `run` is of one workgroup, `whole` is that of them all, which shows where it races."""
    more = len(run.subspans) - _MOST_SUBSPANS
    legend = (
        "Each colour and number is a workgroup. Grey * is several, red ! a race, and pale none."
    )
    if any(Grid.of([n or 0 for n in subspan.shape]).block != (1, 1) for subspan in run.subspans):
        legend += " A square of many elements shows a sample of them."
    if more > 0:
        legend += f" {counted(more, 'more subspan')} not shown."
    listing = export_listing(run.export).html(notes=notes_by_line(findings))
    maps = (_map(run, whole or run, *side, findings) for side in _sides(run))
    by_workgroup = div("overflow-x:auto;", maps) + note(legend)
    if run.has_threads and run.count == (1, 1, 1):
        # Every square would say 0, and push the threads' maps off the screen.
        is_marked = any(finding.binding is not None for finding in findings)
        by_workgroup = section("Workgroups", by_workgroup, is_open=is_marked)
    html = frame(
        "checked run",
        f"@{run.export.name}",
        _facts(run, findings),
        findings_html(findings),
        by_workgroup,
        threads_section(run, list(_sides(run))),
        section("IR", listing, is_open=bool(findings)),
    )
    return Picture(run_text(run, findings), html)
