"""Where two devices disagree: a map of the result, with the elements at fault marked."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from hal_explore.abi.tolerance import Mask, Values, first_of
from hal_explore.diagnosis.compare import MarkedElements
from hal_explore.diagnosis.sides import ComparisonFacts, Side
from hal_explore.diagnosis.whole_program import WholeProgram
from hal_explore.errors import counted
from hal_explore.views.findings import Mark
from hal_explore.views.grid import Grid
from hal_explore.views.html import MONO, MUTED, WARNING, Picture, div, error_box, frame, tint


class _Part(NamedTuple):
    lines: Sequence[str]
    where: Mask | None = None


def titled_findings(facts: ComparisonFacts) -> dict[str, MarkedElements | None]:
    found = facts.differences
    if found.difference and found.flushed:
        return {
            "first difference by flushing": found.flushed,
            "first other difference": found.difference,
            "first NaN": found.nan,
        }
    return {"first difference": found.difference or found.flushed, "first NaN": found.nan}


def _whose_code(sides: Sequence[Side]) -> list[str]:
    if not any(side.is_iree for side in sides):
        return [f'both sides are {sides[0].code}; IREE did not run, as device "iree" would']
    return [f"{side.name}: {side.code}" for side in sides]


def _elements(where: Mask, values: Sequence[Values], sides: Sequence[Side]) -> str:
    first = first_of(where)
    listing = ", ".join(
        f"{own[first]!s} on {side.name}" for side, own in zip(sides, values, strict=True)
    )
    return f"{int(where.sum()):,} of {where.size:,} elements; {list(first)} is {listing}"


def _finding(title: str, marked: MarkedElements | None, facts: ComparisonFacts) -> _Part:
    if marked is None and facts.stop:
        ran = counted(facts.stop.finished, "command")
        return _Part([f"{title}: unknown; none in the {ran} that ran"])
    if marked is None:
        return _Part([f"{title}: none{' in any dispatch' if facts.whole else ''}"])
    lines = [
        f"{title}: command {marked.command.number}, {marked.command.name}, line {marked.command.line}",
        f"  binding {marked.binding}, {_elements(marked.where, marked.values, facts.sides)}",
    ]
    return _Part([*lines, f"  {marked.remark}"] if marked.remark else lines, marked.where)


def _whole(whole: WholeProgram, sides: Sequence[Side]) -> _Part:
    remark = [f"  {whole.remark}"] if whole.remark else []
    if whole.failure:
        return _Part(["whole program: IREE did not finish"])
    if whole.difference is None:
        return _Part(["whole program: the results agree", *remark])
    if (wrong := whole.difference.elements) is None:
        return _Part([f"whole program: {whole.difference.reason}", *remark])
    elements = _elements(wrong.where, (wrong.expected, wrong.actual), sides)
    return _Part([f"whole program: {wrong.holder} differs", f"  {elements}", *remark], wrong.where)


def _parts(facts: ComparisonFacts) -> Iterator[_Part]:
    is_worst = facts.whole and (facts.whole.difference or facts.whole.failure)
    if facts.whole and is_worst:
        yield _whole(facts.whole, facts.sides)
    yield from (_finding(title, found, facts) for title, found in titled_findings(facts).items())
    if facts.whole and not is_worst:
        yield _whole(facts.whole, facts.sides)


def map_of(where: Mask, *, is_narrow: bool = False) -> Markup:
    grid = Grid.of(where.shape)
    squares = np.where(grid.sampled().max(2) < 0, 0, 1)
    squares[grid.square_of(np.flatnonzero(where))] = 2
    looks = (
        ("", ""),
        (f"background-color:{tint('#808690')};", ""),
        (f"background-color:{WARNING};color:#fff;", "!"),
    )
    return div("margin-top:4px;", grid.html(squares, looks.__getitem__, is_narrow=is_narrow))


def comparison_marks(facts: ComparisonFacts) -> list[Mark]:
    """What was found, for the explorer, in the order of the commands."""
    marks: list[Mark] = []
    for title, marked in titled_findings(facts).items():
        if marked:
            _, *lines = _finding(title, marked, facts).lines
            message = "; ".join(line.strip() for line in lines)
            marks.append(Mark(title, message, marked.command.number, map_of(marked.where)))
    marks.sort(key=lambda mark: mark.command or 0)
    if (whole := facts.whole) and (whole.difference or whole.failure):
        message = "; ".join(line.strip() for line in _whole(whole, facts.sides).lines)
        marks.append(Mark("whole program", message.removeprefix("whole program: "), None))
    return marks


def comparison_picture(facts: ComparisonFacts) -> Picture:
    parts, whose, stop = list(_parts(facts)), _whose_code(facts.sides), facts.stop
    devices = " and ".join(side.name for side in facts.sides)
    stopped = f"stopped at command {stop.finished}: {stop.error}" if stop else ""
    if facts.whole and facts.whole.failure:
        stopped = str(facts.whole.failure)
    text = "\n  ".join(
        (
            f"Comparison of @{facts.name} on {devices}",
            *whose,
            *(line for part in parts for line in part.lines),
            *stopped.splitlines(),
        )
    )
    body = (
        div(
            "margin-bottom:8px;",
            (div(f"{MONO}white-space:pre-wrap;", line) for line in lines),
            None if where is None else map_of(where),
        )
        for lines, where in parts
    )
    heading = div(f"{MUTED}margin-bottom:8px;", (div("", line) for line in whose))
    reason = error_box(stopped) if stopped else None
    return Picture(text, frame("comparison", f"@{facts.name}", [devices], heading, body, reason))
