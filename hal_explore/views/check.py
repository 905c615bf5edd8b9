"""A check of a trace: the stages that ran, and the first wrong one's diff beside the wrong elements."""

from collections.abc import Iterable, Sequence

import numpy as np
from markupsafe import Markup

from hal_explore.diagnosis.bisection import Search
from hal_explore.diagnosis.differences import Difference, WrongElements
from hal_explore.errors import Error, counted, listed
from hal_explore.views.comparison import map_of
from hal_explore.views.diff import diff_html
from hal_explore.views.findings import findings_html
from hal_explore.views.html import (
    MONO,
    SMALL,
    WARNING,
    Picture,
    div,
    frame,
    join,
    note,
    span,
    table,
    tint,
)
from hal_explore.views.trace import StageLike

RIGHT, UNKNOWN = "#1fa378", "#808690"
_ELEMENTS_LISTED = 5


def check_text(stages: Sequence[StageLike], search: Search) -> str:
    return "\n".join(_sentences(stages, search))


def _sentences(stages: Sequence[StageLike], search: Search) -> list[str]:
    wrong, difference, obstacles = search.first_wrong, search.difference, search.obstacles
    is_whole = len(search.outcomes) == len(search.numbers)
    if wrong is None or difference is None:
        last = stages[search.last_right]
        if len(search.numbers) == 1 or is_whole:
            lines = [
                f"{counted(len(search.checked), 'stage')} can run, and all give the same results"
            ]
        else:
            lines = [
                f"Stage {last.index}, {last.name}, the last that can run, gives the same results as "
                f"stage {search.numbers[0]}. Those between were not run; every=True runs them."
            ]
        if obstacles:
            names = listed(stages[number].name for number in obstacles)
            lines.append(f"Not checked, since they cannot run: {names}")
        return lines
    stage = stages[wrong]
    if difference.why_hidden:
        return [f"At stage {wrong}, {stage.name}: {difference.reason}", difference.why_hidden]
    if not obstacles:
        lines = [f"Stage {wrong}, {stage.name}, is the first to differ: {difference.reason}"]
        if stage.cause != stage.name:
            lines.append(f"It was dumped before its pass, so the change is from {stage.cause}.")
        return [*lines, *filter(None, [stage.ambiguity])]
    first = min(obstacles)
    return [
        f"The first difference is in one of stages {first} to {wrong}, "
        f"{stages[first].name} to {stage.name}. At the last, {difference.reason}",
        f"{counted(len(obstacles), 'stage')} before it cannot run: {obstacles_text(obstacles.values())}",
    ]


def obstacles_text(obstacles: Iterable[Error]) -> str:
    return listed(dict.fromkeys(error.message.partition("\n")[0] for error in obstacles), limit=3)


def strip_html(stages: Sequence[StageLike], search: Search) -> Markup:
    """A mark for each stage, in order."""

    def mark(number: int) -> Markup:
        outcome, stage = search.outcomes.get(number), stages[number]
        if number not in search.outcomes:
            sign, colour, state = "", tint(UNKNOWN, 0.22), "not run"
        elif isinstance(outcome, Error):
            sign, colour, state = "?", UNKNOWN, f"cannot run: {outcome.message}"
        elif isinstance(outcome, Difference):
            sign, colour, state = "✕", WARNING, "differs"
        else:
            sign, colour, state = "✓", RIGHT, "agrees"
        box = "display:inline-block;vertical-align:top;height:18px;margin:0 2px 2px 0;border-radius:3px;"
        text = "font-size:11px;line-height:18px;text-align:center;color:#fff;"
        paint = f"width:{16 if sign else 6}px;background-color:{colour};"
        return span(box + text + paint, sign, title=f"{number}, {stage.name}: {state}")

    legend = (
        f"{counted(len(search.numbers), 'stage')}: ✓ agrees, ✕ differs, ? cannot run, thin: not run"
    )
    return div("margin:8px 0;", map(mark, search.numbers), div(SMALL, legend))


def elements_html(elements: WrongElements) -> Markup:
    """A map of a result with its wrong elements marked, and the first few of them."""
    where = elements.where
    places = np.flatnonzero(where)
    firsts = np.unravel_index(places[:_ELEMENTS_LISTED], where.shape or (1,))
    indices = [tuple(map(int, index))[: where.ndim] for index in zip(*firsts, strict=True)]
    rows = (
        [
            span(MONO, str(list(index))),
            span(MONO, f"{elements.expected[index]!s}"),
            span(f"{MONO}color:{WARNING};", f"{elements.actual[index]!s}"),
        ]
        for index in indices
    )
    shape = " × ".join(map(str, where.shape)) or "a scalar"
    return join(
        note(f"{elements.holder}, {shape}: {places.size:,} of {where.size:,} are wrong"),
        None if where.all() else div("overflow-x:auto;", map_of(where, is_narrow=True)),
        table(("element", "expected", "got"), rows),
    )


def evidence_html(difference: Difference | None, stage: StageLike | None) -> Markup:
    """The wrong elements and the pass's diff, side by side where there is room."""
    column = "display:inline-block;vertical-align:top;max-width:100%;"
    elements = difference and difference.elements
    columns: list[Markup] = []
    if elements:
        columns.append(div(f"{column}flex:0 1 auto;", elements_html(elements)))
    if stage:
        title, diff = note(f"what {stage.cause} changed"), stage.diff
        columns.append(
            div(f"{column}flex:1 1 560px;min-width:0;", title, diff_html(diff, diff.shown()))
        )
    return join(
        difference and findings_html(difference.findings),
        div("display:flex;flex-wrap:wrap;gap:0 18px;", columns),
    )


def check_picture(stages: Sequence[StageLike], search: Search) -> Picture:
    lines, wrong = _sentences(stages, search), search.first_wrong
    stage = None if search.culprit is None else stages[search.culprit]
    title = "no difference" if wrong is None else stage.cause if stage else "one of several passes"
    body = (div("white-space:pre-wrap;overflow-wrap:anywhere;", line) for line in lines)
    html = frame(
        "check",
        title,
        [f"{len(search.checked)} of {counted(len(search.numbers), 'stage')} ran"],
        body,
        strip_html(stages, search),
        evidence_html(search.difference, stage),
    )
    return Picture("\n".join(lines), html)
