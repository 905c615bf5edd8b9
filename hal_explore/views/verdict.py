"""A verdict as one picture: a sentence, the path from the model to the fault, and the evidence."""

from collections.abc import Sequence

from markupsafe import Markup

from hal_explore.analysis.program.locations import SourceLine
from hal_explore.diagnosis.verdict.facts import State, Step, VerdictFacts
from hal_explore.views.check import RIGHT, UNKNOWN, evidence_html, strip_html
from hal_explore.views.html import (
    MONO,
    MUTED,
    SMALL,
    WARNING,
    Picture,
    div,
    frame,
    join,
    shortened,
    span,
    tint,
)
from hal_explore.views.listing import coloured
from hal_explore.views.trace import StageLike

_COLOURS = {State.RIGHT: RIGHT, State.WRONG: WARNING, State.UNKNOWN: UNKNOWN}
_TITLES = {
    None: "no fault found",
    "compiler": "the compiler",
    "driver": "after the compiler's stages",
    "model": "the model",
    "unknown": "not settled",
}
_ORIGINS_SHOWN, _LONGEST_LINE = 3, 200


def verdict_text(facts: VerdictFacts) -> str:
    lines = [facts.sentence]
    lines.append(" → ".join(f"{state.value} {kind} {name}" for state, kind, name in facts.path))
    if facts.difference:
        lines.append(facts.difference.reason)
    lines += (
        f"{origin.file}:{origin.line}: {shortened(origin.text, _LONGEST_LINE)}".removesuffix(": ")
        for origin in facts.origins[:_ORIGINS_SHOWN]
    )
    return "\n  ".join("\n".join((*lines, *facts.notes)).split("\n"))


def _step(step: Step) -> Markup:
    colour = _COLOURS[step.state]
    return div(
        "display:inline-block;vertical-align:middle;max-width:100%;box-sizing:border-box;"
        f"border-radius:6px;padding:4px 10px;margin:3px 0;border:1px solid {colour};"
        f"background-color:{tint(colour, 0.12)};",
        div(
            SMALL,
            span(f"color:{colour};font-weight:bold;margin-right:5px;", step.state.value),
            step.kind,
        ),
        div(f"{MONO}overflow-wrap:anywhere;", shortened(step.name, 64), title=step.name),
    )


def _path(steps: Sequence[Step]) -> Markup:
    arrow = span(f"{MUTED}margin:0 6px;vertical-align:middle;", "→")
    return div(
        "margin:8px 0;", ((arrow if i else None, _step(step)) for i, step in enumerate(steps))
    )


def _origins(origins: Sequence[SourceLine]) -> Markup:
    rest = len(origins) - _ORIGINS_SHOWN
    return join(
        (
            div(
                f"{MONO}margin:2px 0;overflow-wrap:anywhere;",
                span(f"{MUTED}margin-right:10px;", f"{origin.file}:{origin.line}"),
                coloured(shortened(origin.text, _LONGEST_LINE)),
            )
            for origin in origins[:_ORIGINS_SHOWN]
        ),
        div(SMALL, f"and {rest:,} more lines") if rest > 0 else None,
    )


def verdict_picture(
    name: str, flags: Sequence[str], facts: VerdictFacts, stages: Sequence[StageLike]
) -> Picture:
    """`stages` are those of the log that was searched, if one was."""
    colour = {None: RIGHT, "unknown": UNKNOWN}.get(facts.culprit, WARNING)
    searched, difference = facts.searched, facts.difference
    stage = stages[searched.stage] if searched and searched.stage is not None else None
    remarks = list(facts.notes)
    if difference and difference.kind == "other":
        remarks.insert(0, difference.reason)
    html = frame(
        "verdict",
        _TITLES[facts.culprit],
        [name, " ".join(flags)],
        div(
            f"font-size:15px;padding:6px 12px;border-left:4px solid {colour};"
            f"background-color:{tint(colour, 0.08)};overflow-wrap:anywhere;",
            facts.sentence,
        ),
        _path(facts.path),
        _origins(facts.origins),
        (
            div("margin:4px 0;white-space:pre-wrap;overflow-wrap:anywhere;", text)
            for text in remarks
        ),
        searched and strip_html(stages, searched.search),
        evidence_html(difference, stage),
    )
    return Picture(verdict_text(facts), html)
