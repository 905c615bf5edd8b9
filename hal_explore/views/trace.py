"""A trace as a list of its passes, a stage as a diff, and a history."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Protocol

from markupsafe import Markup

from hal_explore.analysis.logs.diff import Diff, Row
from hal_explore.errors import counted, listed
from hal_explore.views.diff import diff_html
from hal_explore.views.html import (
    LINE,
    MONO,
    MUTED,
    SMALL,
    WARNING,
    Child,
    div,
    error_box,
    frame,
    join,
    note,
    shortened,
    span,
    table,
    tag,
    tint,
)
from hal_explore.views.listing import coloured

_REPORT_ROWS = 30_000
_CHANGES_LISTED, _STAGES_READ, _STATIC_ROWS, _TEXT_ROWS, _MOMENTS_SHOWN = 30, 300, 24, 60, 60


class StageLike(Protocol):
    index: int
    name: str
    options: str
    is_before: bool
    failed: bool
    is_cut: bool
    diagnostics: str
    language: str

    @property
    def text(self) -> str: ...
    @property
    def scope(self) -> str: ...
    @property
    def explanation(self) -> str: ...
    @property
    def changed(self) -> bool: ...
    @property
    def ambiguity(self) -> str: ...
    @property
    def cause(self) -> str: ...
    @property
    def diff(self) -> Diff: ...
    @property
    def op_count(self) -> int: ...


def is_notable(stage: StageLike) -> bool:
    return stage.failed or bool(stage.diagnostics) or stage.changed


def folded(stages: Iterable[StageLike]) -> Iterator[StageLike | list[StageLike]]:
    """Each run of stages that changed nothing is a list."""
    run: list[StageLike] = []
    for each in stages:
        if is_notable(each):
            yield from [run, each] if run else [each]
            run = []
        else:
            run.append(each)
    yield from [run] * bool(run)


def _title(stage: StageLike) -> str:
    return f"{'before ' * stage.is_before}{stage.name}"


def _remark(stage: StageLike) -> str:
    if stage.failed or stage.is_cut:
        return "failed" if stage.failed else "cut off"
    return "ambiguous" if stage.ambiguity else ""


def _size(stage: StageLike) -> str:
    return counted(stage.op_count, "op" if stage.language == "mlir" else "line")


def _unchanged(run: Sequence[StageLike]) -> str:
    return f"{len(run):,} unchanged: {listed(dict.fromkeys(each.name for each in run), 3)}"


def _listed(trace: Any) -> tuple[list[StageLike | list[StageLike]], int]:
    """The first entries, and how many stages come after them."""
    entries = [*islice(folded(islice(trace, _STAGES_READ)), 2 * _CHANGES_LISTED)]
    return entries, len(trace) - sum(len(each) if isinstance(each, list) else 1 for each in entries)


def trace_text(trace: Any) -> str:
    """With no op counts, which depend on the machine's vectors."""
    entries, rest = _listed(trace)
    lines = [f"Trace of {trace.name or 'a module'}: {counted(len(trace), 'stage')}"]
    for each in entries:
        if isinstance(each, list):
            lines.append(f"      ({_unchanged(each)})")
        else:
            scope = f" on {each.scope}" * (each.scope != "module")
            lines.append(f"{each.index:5} {_title(each)}{scope} {_remark(each)}".rstrip())
    return "\n".join(
        (*lines, *[f"  and {rest:,} more"] * (rest > 0), *[str(trace.error)] * bool(trace.error))
    )


def stage_line(stage: StageLike, extra: Child = None) -> Markup:
    return join(
        span(
            f"{MUTED}{MONO}display:inline-block;min-width:3em;text-align:right;margin-right:8px;",
            str(stage.index),
        ),
        span(
            f"{MONO}{f'color:{WARNING};' * stage.failed}font-weight:bold;margin-right:8px;",
            _title(stage),
        ),
        " ",
        span(
            SMALL,
            " · ".join(
                filter(
                    None,
                    (
                        _remark(stage),
                        shortened(stage.scope, 60) * (stage.scope != "module"),
                        _size(stage),
                    ),
                )
            ),
        ),
        extra,
    )


def unchanged_line(run: Sequence[StageLike]) -> Markup:
    return div(f"{SMALL}margin-left:58px;", _unchanged(run))


def stage_details(stage: StageLike, rows: int) -> Markup:
    """A line that opens to its diff."""
    diff = stage.diff
    summary = tag(
        "summary",
        "cursor:pointer;",
        stage_line(stage, span(f"{SMALL}margin-left:8px;", shortened(stage.explanation, 110))),
    )
    return tag(
        "details",
        "",
        summary,
        _about(stage),
        diff_html(diff, diff.shown(), count=rows),
        open="" if stage.failed else None,
    )


def _passes(trace: Any, entries: Iterable[StageLike | list[StageLike]], rows: int) -> Child:
    return (
        error_box(trace.error) if trace.error else None,
        [unchanged_line(x) if isinstance(x, list) else stage_details(x, rows) for x in entries],
    )


def trace_html(trace: Any) -> Markup:
    entries, rest = _listed(trace)
    return frame(
        "trace",
        trace.name,
        [counted(len(trace), "stage")],
        _passes(trace, entries, _STATIC_ROWS),
        note(
            f"{f'{rest:,} more stages. ' * (rest > 0)}Open a pass for the start of its diff; .explore() has it all."
        ),
    )


def whole_trace_html(trace: Any) -> Markup:
    """For a report. The longer the trace, the less it has of each diff."""
    entries = [*folded(trace)]
    rows = min(max(_REPORT_ROWS // len(entries), 10), 400)
    return frame(
        "trace",
        trace.name,
        [counted(len(trace), "stage"), f"up to {rows} rows of each diff"],
        _passes(trace, entries, rows),
    )


def _about(stage: StageLike) -> Child:
    return (
        div(f"{MONO}{SMALL}word-break:break-all;", stage.options) if stage.options else None,
        note(f"This is what {stage.cause} left.") if stage.is_before and stage.changed else None,
        note(stage.ambiguity) if stage.ambiguity else None,
        error_box(stage.diagnostics[:4000]) if stage.diagnostics else None,
    )


def _facts(stage: StageLike, diff: Diff) -> list[str]:
    change = (
        "first seen"
        if not diff.old
        else "−{:,} +{:,} lines".format(*diff.counts)
        if stage.changed
        else "unchanged"
    )
    return [stage.scope, _remark(stage), change]


def stage_text(stage: StageLike) -> str:
    diff = stage.diff
    lines = [shortened(each, 200) for each in str(diff).split("\n")] if stage.changed else []
    head = f"Stage {stage.index}, {_title(stage)}: {', '.join(filter(None, _facts(stage, diff)))}"
    more = [f"  and {len(lines) - _TEXT_ROWS:,} more lines"] * (len(lines) > _TEXT_ROWS)
    return "\n".join(
        filter(
            None,
            (
                head,
                stage.explanation,
                stage.ambiguity,
                stage.diagnostics,
                *lines[:_TEXT_ROWS],
                *more,
            ),
        )
    )


def rows_of(stage: StageLike, diff: Diff, is_whole: bool) -> Sequence[Row | int]:
    return diff.rows if is_whole or not stage.changed else diff.shown()


def stage_html(
    stage: StageLike, diff: Diff | None = None, is_whole: bool = False, first: int = 0
) -> Markup:
    diff = diff or stage.diff
    return frame(
        f"stage {stage.index}",
        _title(stage),
        [*_facts(stage, diff), _size(stage)],
        div("", stage.explanation),
        _about(stage),
        diff_html(diff, rows_of(stage, diff, is_whole), first),
    )


def _cause(stage: StageLike) -> str:
    return f"{stage.cause} (ambiguous)" if stage.ambiguity else stage.cause


def history_text(subject: str, moments: Sequence[Any]) -> str:
    lines = (
        f"{x.index:5} {_cause(x)}: {x.kind} {x.form}".rstrip() for x in moments[:_MOMENTS_SHOWN]
    )
    more = [f"  and {len(moments) - _MOMENTS_SHOWN:,} more"] * (len(moments) > _MOMENTS_SHOWN)
    return "\n".join((f"History of {subject}: {counted(len(moments), 'change')}", *lines, *more))


def moment_label(moment: Any) -> Markup:
    badge = f"background-color:{tint('#2f86d6')};border:1px solid {LINE};border-radius:8px;padding:0 6px;"
    return join(
        span(f"{badge}font-size:11px;white-space:nowrap;margin-right:6px;", moment.kind),
        " ",
        span(f"{MONO}font-size:11px;", coloured(shortened(moment.form, 300))),
    )


def history_html(subject: str, moments: Sequence[Any]) -> Markup:
    rows = (
        (
            span(MONO + MUTED, str(each.index)),
            span(f"{MONO}white-space:nowrap;", _cause(each)),
            moment_label(each),
        )
        for each in moments[:_MOMENTS_SHOWN]
    )
    more = len(moments) - _MOMENTS_SHOWN
    return frame(
        "history",
        subject,
        [counted(len(moments), "change")],
        div("overflow-x:auto;", table(("stage", "pass", "form"), rows)) if moments else None,
        note(f"and {more:,} more") if more > 0 else None,
    )
