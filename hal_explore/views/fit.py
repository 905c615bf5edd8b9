"""Each variant's requirements beside what a device supports."""

import itertools
from collections.abc import Iterator, Sequence

from markupsafe import Markup

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.analysis.program.fit import Verdict, chosen_of
from hal_explore.analysis.program.requirement import Requirement
from hal_explore.errors import counted
from hal_explore.views.device import MET, chips, columns
from hal_explore.views.html import (
    MONO,
    MUTED,
    SMALL,
    WARNING,
    Child,
    Picture,
    card,
    div,
    frame,
    join,
    note,
    section,
    span,
)

_WIDTHS = 190, 120, 170, 220
_MOST_EXECUTABLES, _MOST_UNFOLDED = 32, 3
_NO_VARIANTS = "IREE makes variants from --compile-to=executable-sources on."


def _groups(verdicts: Sequence[Verdict]) -> Iterator[list[Verdict]]:
    return (
        list(group) for _, group in itertools.groupby(verdicts, lambda verdict: verdict.op.parent)
    )


def _status(verdict: Verdict, group: Sequence[Verdict]) -> str:
    if verdict is not chosen_of(group):
        return "fits" if verdict.ok else "does not fit"
    if verdict.ok:
        return "fits, chosen"
    if verdict.is_emulated:
        return "does not fit; a call emulates it"
    return "does not fit; a call recompiles it" if verdict.fits_once_recompiled else "does not fit"


def _unchecked_lines(verdict: Verdict) -> Iterator[str]:
    for reason in dict.fromkeys(verdict.unchecked.values()):
        subjects = (subject for subject, why in verdict.unchecked.items() if why == reason)
        yield f"unchecked ({reason}): {', '.join(subjects)}"


def fit_text(verdicts: Sequence[Verdict]) -> str:
    lines = [f"Fit of {counted(len(verdicts), 'variant')}"]
    if not verdicts:
        lines.append(f"  {_NO_VARIANTS}")
    for group in _groups(verdicts):
        for verdict in group:
            lines += [
                f"  @{verdict.executable}::@{verdict.variant}: {_status(verdict, group)}",
                *(f"    {reason}" for reason in (*verdict.reasons, *_unchecked_lines(verdict))),
            ]
    return "\n".join(lines)


def _row(requirement: Requirement) -> Markup:
    subject, required, offered, problem, unchecked, _ = requirement
    detail: Child = span(f"color:{WARNING};", "✗") if problem else span(f"color:{MET};", "✓")
    if unchecked:
        detail = span(MUTED, f"unchecked: {unchecked}")
    elif "." in subject and isinstance(required, int) and isinstance(offered, int):
        detail = chips(subject, required & offered, lacking=required & ~offered, shown=required)
    paint = f"color:{WARNING};font-weight:bold;" if problem else ""
    return columns(
        _WIDTHS,
        span(MUTED, subject),
        span(MONO, str(required)),
        span(MONO + paint, str(offered)),
        detail,
        style="font-size:12px;padding:1px 0;",
    )


def _is_notable(requirement: Requirement) -> bool:
    """Whether its row is always shown. The other rows, limits that are met, are folded away."""
    subject, required, _, problem, unchecked, _ = requirement
    is_choice = "." in subject or subject in ("condition", "subgroup size")
    return bool(problem or unchecked) or (is_choice and required != "any")


def _card(verdict: Verdict, group: Sequence[Verdict]) -> Markup:
    colour = MET if verdict is chosen_of(group) and verdict.ok else None
    status = span(
        f"color:{MET if verdict.ok else WARNING};margin-left:10px;", _status(verdict, group)
    )
    notable = [requirement for requirement in verdict.requirements if _is_notable(requirement)]
    others = [requirement for requirement in verdict.requirements if requirement not in notable]
    heading = columns(_WIDTHS, "", "required", "offered", "", style=SMALL)
    return div(
        "",
        card(
            colour,
            div(
                f"width:{sum(_WIDTHS)}px;max-width:100%;",
                span(f"{MONO}font-weight:bold;", f"@{verdict.variant}"),
                status,
                data_variant=verdict.variant,
            ),
            (heading, map(_row, notable)) if notable else None,
            section(f"{counted(len(others), 'limit')} met", map(_row, others), is_open=False)
            if others
            else None,
        ),
    )


def _executables(groups: Sequence[Sequence[Verdict]]) -> Child:
    shown = [
        join(
            group[0].executable
            and div(f"{SMALL}margin:4px 0;", f"executable @{group[0].executable}"),
            (_card(verdict, group) for verdict in group),
        )
        for group in groups[:_MOST_EXECUTABLES]
    ]
    more = len(groups) - len(shown)
    return shown, note(f"and {counted(more, 'more executable')}") if more else None


def fit_html(verdicts: Sequence[Verdict], device_info: DeviceInfo) -> Markup:
    """If there are many executables, those whose variants all fit are folded away."""
    groups = list(_groups(verdicts))
    fine = [group for group in groups if all(verdict.ok for verdict in group)]
    folded = None
    if len(groups) > _MOST_UNFOLDED and fine:
        title = f"{counted(len(fine), 'executable')} whose variants all fit"
        folded = section(title, _executables(fine), is_open=False)
        groups = [group for group in groups if not all(verdict.ok for verdict in group)]
    facts = [
        f"{sum(verdict.ok for verdict in verdicts)} of {counted(len(verdicts), 'variant')} fit"
    ]
    if in_doubt := sum(verdict.ok and bool(verdict.unchecked) for verdict in verdicts):
        facts.append(f"{in_doubt:,} of those not wholly checked")
    shown = (_executables(groups), folded) if verdicts else note(_NO_VARIANTS)
    return frame("fit", device_info.name or "a profile", facts, div("overflow:auto;", shown))


def fit_picture(verdicts: Sequence[Verdict], device_info: DeviceInfo) -> Picture:
    return Picture(fit_text(verdicts), fit_html(verdicts, device_info))
