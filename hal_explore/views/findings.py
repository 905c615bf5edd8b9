"""Findings as a list, and as notes on a listing."""

from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from hal_explore.analysis.kernel.findings import Finding
from hal_explore.views.html import WARNING, div, join, note, span, tint

_MOST_SHOWN = 20


class Mark(NamedTuple):
    """A finding from outside a recording, such as a comparison's first NaN."""

    kind: str
    message: str
    command: int | None
    html: str = ""
    """A picture to show with the command."""


def findings_text(findings: Sequence[Finding]) -> list[str]:
    more = len(findings) - _MOST_SHOWN
    lines = [f"  {finding}" for finding in findings[:_MOST_SHOWN]]
    if more > 0:
        lines.append(f"  and {more:,} more")
    return lines


def _entry(title: str, finding: Finding) -> Markup:
    return div(
        f"border-left:3px solid {WARNING};background-color:{tint(WARNING, 0.1)};"
        "font-size:12px;padding:2px 8px;margin:2px 0 4px;",
        span(f"color:{WARNING};font-weight:bold;margin-right:6px;", title),
        " ",
        finding.message,
    )


def findings_html(findings: Sequence[Finding]) -> Markup:
    more = len(findings) - _MOST_SHOWN
    return join(
        (_entry(finding.title, finding) for finding in findings[:_MOST_SHOWN]),
        note(f"and {more:,} more") if more > 0 else None,
    )


def notes_by_line(findings: Sequence[Finding]) -> dict[int | None, Markup]:
    notes: dict[int | None, Markup] = {}
    for finding in findings:
        notes[finding.line] = join(notes.get(finding.line), _entry(finding.kind, finding))
    return notes
