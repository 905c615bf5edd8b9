"""A trace as a list of its passes, a stage as a diff, and a history."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Protocol

from markupsafe import Markup

from hal_explore.analysis.logs.diff import Diff
from hal_explore.errors import Error, counted, listed
from hal_explore.views.diff import diff_html, diff_text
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
_CHANGES_LISTED = 30
_STAGES_READ = 300
_STATIC_ROWS = 24
_TEXT_ROWS = 40
_HISTORY_ROWS = 60


class StageLike(Protocol):
    """The attributes of `hx.Stage` that views use."""

    index: int
    name: str
    title: str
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


class HistoryEntryLike(StageLike, Protocol):
    """A stage in a history, with what happened there."""

    kind: str
    form: str
    line: int | None


class HistoryLike(Protocol):
    """The attributes of `hx.History` that views use."""

    subject: str

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[HistoryEntryLike]: ...


class TraceLike(Protocol):
    """The attributes of `hx.Trace` that views use."""

    @property
    def name(self) -> str: ...
    @property
    def error(self) -> Error | None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[StageLike]: ...
    def __getitem__(self, index: int, /) -> StageLike: ...
    def find(self, text: str, /) -> HistoryLike: ...
    def history(self, export: str, binding: int, set: int = 0, /) -> HistoryLike: ...


def is_notable(stage: StageLike) -> bool:
    return stage.failed or bool(stage.diagnostics) or stage.changed


def folded(stages: Iterable[StageLike]) -> Iterator[StageLike | list[StageLike]]:
    """Yield each notable stage, and each run of other stages between them as one list."""
    run: list[StageLike] = []
    for stage in stages:
        if is_notable(stage):
            if run:
                yield run
            yield stage
            run = []
        else:
            run.append(stage)
    if run:
        yield run


def stage_title(stage: StageLike) -> str:
    return f"before {stage.name}" if stage.is_before else stage.name


def _remark(stage: StageLike) -> str:
    if stage.failed or stage.is_cut:
        return "failed" if stage.failed else "cut off"
    return "ambiguous" if stage.ambiguity else ""


def _size(stage: StageLike) -> str:
    return counted(stage.op_count, "op" if stage.language == "mlir" else "line")


def _unchanged(run: Sequence[StageLike]) -> str:
    return f"{len(run):,} unchanged: {listed(dict.fromkeys(stage.name for stage in run), 3)}"


def _listed(trace: TraceLike) -> tuple[list[StageLike | list[StageLike]], int]:
    """The first entries, and how many stages come after them."""
    entries = [*islice(folded(islice(trace, _STAGES_READ)), 2 * _CHANGES_LISTED)]
    return entries, len(trace) - sum(
        len(entry) if isinstance(entry, list) else 1 for entry in entries
    )


def trace_text(trace: TraceLike) -> str:
    """List the passes. Op counts are left out, since they depend on the machine's vector width."""
    entries, rest = _listed(trace)
    lines = [f"Trace of {trace.name or 'a module'}: {counted(len(trace), 'stage')}"]
    for entry in entries:
        if isinstance(entry, list):
            lines.append(f"      ({_unchanged(entry)})")
        else:
            scope = f" on {entry.scope}" if entry.scope != "module" else ""
            lines.append(f"{entry.index:5} {stage_title(entry)}{scope} {_remark(entry)}".rstrip())
    if rest > 0:
        lines.append(f"  and {rest:,} more")
    if trace.error:
        lines.append(str(trace.error))
    return "\n".join(lines)


def stage_facts(stage: StageLike) -> str:
    scope = stage.scope if stage.scope != "module" else ""
    return " · ".join(filter(None, (_remark(stage), shortened(scope, 60), _size(stage))))


def stage_line(stage: StageLike, extra: Child = None) -> Markup:
    colour = f"color:{WARNING};" if stage.failed else ""
    return join(
        span(
            f"{MUTED}{MONO}display:inline-block;min-width:3em;text-align:right;margin-right:8px;",
            str(stage.index),
        ),
        span(f"{MONO}{colour}font-weight:bold;margin-right:8px;", stage_title(stage)),
        " ",
        span(SMALL, stage_facts(stage)),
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
        diff_html(diff, count=rows),
        open="" if stage.failed else None,
    )


def _passes(trace: TraceLike, entries: Iterable[StageLike | list[StageLike]], rows: int) -> Child:
    return (
        error_box(trace.error) if trace.error else None,
        [
            unchanged_line(entry) if isinstance(entry, list) else stage_details(entry, rows)
            for entry in entries
        ],
    )


def trace_html(trace: TraceLike) -> Markup:
    entries, rest = _listed(trace)
    more = f"{rest:,} more stages. " if rest > 0 else ""
    return frame(
        "trace",
        trace.name,
        [counted(len(trace), "stage")],
        _passes(trace, entries, _STATIC_ROWS),
        note(f"{more}Open a pass for the start of its diff; .explore() has it all."),
    )


def whole_trace_html(trace: TraceLike) -> Markup:
    """Every stage, for a report. The longer the trace, the fewer rows of each diff are kept."""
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
    lines = diff_text(diff, _TEXT_ROWS) if stage.changed else []
    head = (
        f"Stage {stage.index}, {stage_title(stage)}: {', '.join(filter(None, _facts(stage, diff)))}"
    )
    about = stage.explanation, stage.ambiguity, stage.diagnostics
    return "\n".join(filter(None, (head, *about, *lines)))


def stage_heading(stage: StageLike, diff: Diff, *below: Child) -> Markup:
    return frame(
        f"stage {stage.index}",
        stage_title(stage),
        [*_facts(stage, diff), _size(stage)],
        div("", stage.explanation),
        _about(stage),
        below,
    )


def stage_html(stage: StageLike) -> Markup:
    diff = stage.diff
    return stage_heading(stage, diff, diff_html(diff, None if stage.changed else diff.rows))


def _cause(stage: StageLike) -> str:
    return f"{stage.cause} (ambiguous)" if stage.ambiguity else stage.cause


def history_text(subject: str, entries: Sequence[HistoryEntryLike]) -> str:
    lines = [f"History of {subject}: {counted(len(entries), 'stage')}"]
    for entry in entries[:_HISTORY_ROWS]:
        lines.append(f"{entry.index:5} {_cause(entry)}: {entry.kind} {entry.form}".rstrip())
    if len(entries) > _HISTORY_ROWS:
        lines.append(f"  and {len(entries) - _HISTORY_ROWS:,} more")
    return "\n".join(lines)


def entry_label(entry: HistoryEntryLike) -> Markup:
    badge = f"background-color:{tint('#2f86d6')};border:1px solid {LINE};border-radius:8px;padding:0 6px;"
    return join(
        span(f"{badge}font-size:11px;white-space:nowrap;margin-right:6px;", entry.kind),
        " ",
        span(f"{MONO}font-size:11px;word-break:break-word;", coloured(entry.form)),
    )


def history_html(subject: str, entries: Sequence[HistoryEntryLike]) -> Markup:
    rows = (
        (
            span(MONO + MUTED, str(entry.index)),
            span(MONO, _cause(entry)),
            entry_label(entry),
        )
        for entry in entries[:_HISTORY_ROWS]
    )
    more = len(entries) - _HISTORY_ROWS
    return frame(
        "history",
        subject,
        [counted(len(entries), "stage")],
        div("overflow-x:auto;", table(("stage", "pass", "form"), rows)) if entries else None,
        note(f"and {more:,} more") if more > 0 else None,
    )
