"""The live view of a trace: its stages beside one stage's diff, in a frame of fixed height."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Literal, TypedDict

import anywidget
import ipywidgets
import traitlets
from markupsafe import Markup

from hal_explore.analysis.logs.diff import Diff, Row
from hal_explore.dialects.collector import collector_paused
from hal_explore.errors import Error, counted
from hal_explore.views.diff import row_html
from hal_explore.views.html import Picture, div, error_box, join, span
from hal_explore.views.live.panel import Explorer, TextChange, browser_file
from hal_explore.views.trace import (
    HistoryEntryLike,
    HistoryLike,
    StageLike,
    TraceLike,
    entry_label,
    history_html,
    history_text,
    is_notable,
    stage_facts,
    stage_heading,
    stage_html,
    stage_text,
    stage_title,
    trace_html,
    trace_text,
)

_CHUNK = 50
"""The rows that the browser gets at a time."""

_Pane = Literal["stages", "diff"]


class _Rows(TypedDict):
    """What a pane holds. The browser asks for the other chunks as they come into view."""

    version: int
    count: int
    chunk_size: int
    first_shown: int
    """The row to scroll to."""
    chunks: dict[int, str]


class _Request(TypedDict):
    kind: Literal["chunk", "unfold", "step"]
    pane: _Pane
    version: int
    number: int
    """A chunk to send, a row of left-out lines to show, or the direction of a step."""


class TracePanel(anywidget.AnyWidget):
    """Two panes of rows, of which the browser gets only those in view."""

    _esm = browser_file("trace.js")
    _css = browser_file("trace.css")

    stage = traitlets.Int().tag(sync=True)
    numbers = traitlets.List(traitlets.Int()).tag(sync=True)
    """The stages that are listed."""
    summary = traitlets.Unicode().tag(sync=True)
    """The HTML above the list."""
    html = traitlets.Unicode().tag(sync=True)
    """The HTML above the diff."""
    stages = traitlets.Any().tag(sync=True)
    diff = traitlets.Any().tag(sync=True)

    def __init__(self, stage: int) -> None:
        super().__init__(stage=stage, layout={"flex": "1", "min_height": "0", "margin": "0"})
        self._panes: dict[_Pane, tuple[int, Callable[[int], Markup]]] = {}
        self._versions = {"stages": 0, "diff": 0}

    def fill(
        self, pane: _Pane, count: int, draw: Callable[[int], Markup], first_shown: int
    ) -> None:
        """Give a pane `count` rows, which `draw` makes from their indices."""
        self._panes[pane] = count, draw
        self._versions[pane] += 1
        wanted = first_shown // _CHUNK
        rows = _Rows(
            version=self._versions[pane],
            count=count,
            chunk_size=_CHUNK,
            first_shown=first_shown,
            chunks={wanted: self.chunk(pane, wanted)},
        )
        self.set_trait(pane, rows)

    def is_current(self, request: _Request) -> bool:
        return request["version"] == self._versions[request["pane"]]

    @collector_paused()
    def chunk(self, pane: _Pane, number: int) -> str:
        count, draw = self._panes[pane]
        return join(map(draw, range(count)[number * _CHUNK : (number + 1) * _CHUNK]))


def explore_trace(trace: TraceLike, start: int, history: HistoryLike | None = None) -> Explorer:
    live = _LiveTrace(trace, start, history)

    def picture() -> Picture:
        if history is None and start > 0:
            return Picture(stage_text(trace[start]), stage_html(trace[start]))
        if history is None:
            return Picture(trace_text(trace), trace_html(trace))
        subject, entries = history.subject, list(history)
        return Picture(history_text(subject, entries), history_html(subject, entries))

    return Explorer(picture, live.controls, live.panel, height="660px")


def _box(placeholder: str) -> ipywidgets.Text:
    return ipywidgets.Text(
        placeholder=placeholder, continuous_update=False, layout={"flex": "1 1 150px"}
    )


def _button(label: str) -> ipywidgets.Button:
    return ipywidgets.Button(description=label, layout={"width": "auto"})


def _switch(label: str) -> ipywidgets.Checkbox:
    return ipywidgets.Checkbox(
        description=label, indent=False, layout={"width": "auto", "margin": "0 6px"}
    )


def _matches(stage: StageLike, words: Sequence[str]) -> bool:
    names = f"{stage.name} {stage.title}".lower()
    return all(word in names or word in stage.scope.lower() for word in words)


def _row_of(diff: Diff, entry: HistoryEntryLike | None) -> int | None:
    """The index of the diff's row that a history's entry is about."""
    if entry is None or entry.line is None:
        return None
    lines = [row.old if entry.kind == "goes" else row.new for row in diff.rows]
    return lines.index(entry.line) if entry.line in lines else None


class _LiveTrace:
    def __init__(self, trace: TraceLike, start: int, history: HistoryLike | None) -> None:
        self.trace = trace
        self.panel = TracePanel(start)
        self.slider = ipywidgets.IntSlider(
            start,
            max=len(trace) - 1,
            description="stage",
            style={"description_width": "initial"},
            layout={"flex": "1 1 220px"},
        )
        back, onward = _button("Previous change"), _button("Next change")
        self.changed_only, self.all_lines = _switch("changes only"), _switch("all lines")
        self.filter = _box("Filter by pass or function")
        self.search = _box("Find an op or text")
        self.subspan = _box("Subspan: export, binding")
        reset = _button("All stages")
        self.controls = [
            *(self.slider, back, onward, self.changed_only, self.all_lines),
            ipywidgets.Box([], layout={"flex": "0 0 100%", "margin": "0"}),  # Ends the line.
            *(self.filter, self.search, self.subspan, reset),
        ]
        self._follow(history)
        self._list()
        self._show()

        back.on_click(lambda _: self._step(-1))
        onward.on_click(lambda _: self._step(1))
        reset.on_click(lambda _: self._reset())
        self.slider.observe(lambda _: self._go_to(self.slider.value), "value")
        self.panel.observe(lambda _: self._show(), "stage")
        self.all_lines.observe(lambda _: self._show(), "value")
        self.changed_only.observe(lambda _: self._narrow(), "value")
        self.filter.observe(lambda _: self._narrow(), "value")
        self.search.observe(partial(self._search, other=self.subspan), "value")
        self.subspan.observe(partial(self._search, other=self.search), "value")
        self.panel.on_msg(lambda _, request, __: self._answer(request))

    def _answer(self, request: _Request) -> None:
        if request["kind"] == "step":
            self._step(request["number"])
        elif not self.panel.is_current(request):
            return
        elif request["kind"] == "chunk":
            html = self.panel.chunk(request["pane"], request["number"])
            self.panel.send({**request, "html": html})
        else:
            self._unfold(request["number"])

    # Which stages are listed.

    def _follow(self, history: HistoryLike | None) -> None:
        self.history = history
        self.entries: dict[int, list[HistoryEntryLike]] = {}
        for entry in history or ():
            self.entries.setdefault(entry.index, []).append(entry)

    @collector_paused()
    def _list(self) -> None:
        """Stages are compared only as their rows are drawn, unless just the changes are wanted."""
        words = re.findall(r"[^\s()]+", self.filter.value.lower())
        numbers = range(len(self.trace)) if self.history is None else self.entries
        listed = [self.trace[number] for number in numbers]
        listed = [stage for stage in listed if _matches(stage, words)]
        if self.changed_only.value:
            listed = [stage for stage in listed if is_notable(stage)]
        self.listed = listed
        total = counted(len(self.trace), "stage")
        if len(listed) < len(self.trace):
            total = f"{len(listed):,} of {total}" if listed else f"No stage matches, of {total}"
        about = self.trace.name if self.history is None else self.history.subject
        place = sum(stage.index < self.panel.stage for stage in listed)
        with self.panel.hold_sync():
            self.panel.numbers = [stage.index for stage in listed]
            self.panel.summary = join(span("font-weight:bold;", total), about and f" · {about}")
            self.panel.fill(
                "stages",
                len(listed),
                lambda row: self._entry(listed[row]),
                max(min(place, len(listed) - 1), 0),
            )

    def _entry(self, stage: StageLike) -> Markup:
        entries = self.entries.get(stage.index)
        facts = stage_facts(stage) if is_notable(stage) else "unchanged"
        return div(
            "",
            span("", str(stage.index), data_number=""),
            span("", stage_title(stage), data_name=""),
            span("", map(entry_label, entries) if entries else facts, data_facts=""),
            role="option",
            title=f"{stage_title(stage)} ({stage.title}) on {stage.scope}",
            data_stage=str(stage.index),
            data_state="failed" if stage.failed else "changed" if is_notable(stage) else "same",
        )

    def _narrow(self) -> None:
        """List the stages again. If the one on show is not among them, go to the next that is."""
        self._list()
        now = self.panel.stage
        if self.listed and now not in self.panel.numbers:
            nearest_first = sorted(self.listed, key=lambda stage: stage.index < now)
            self._go_to(next(filter(is_notable, nearest_first), nearest_first[0]).index)

    def _search(self, change: TextChange, other: ipywidgets.Text) -> None:
        """List the history that one box asks for, in place of the other box's."""
        text = change["new"].strip()
        if not text and other.value:
            return
        try:
            history = self._history(text, is_subspan=other is self.search) if text else None
        except Error as error:
            self.panel.summary = error_box(error)
            return
        other.value = ""
        self._follow(history)
        self._list()
        if history and self.listed and self.listed[0].index != self.panel.stage:
            self._go_to(self.listed[0].index)
        else:
            self._show()

    def _history(self, text: str, *, is_subspan: bool) -> HistoryLike:
        if not is_subspan:
            return self.trace.find(text)
        name, *slot = text.replace(",", " ").split() or [""]
        if not (len(slot) in (1, 2) and all(map(str.isdecimal, slot))):
            raise Error(
                "write an export or executable and a binding", hint="such as main_dispatch_0, 2"
            )
        return self.trace.history(name, *map(int, reversed(slot)))

    def _reset(self) -> None:
        self.filter.value = self.search.value = self.subspan.value = ""
        self.changed_only.value = False
        self._follow(None)
        self._list()

    # Which stage is shown.

    def _go_to(self, number: int) -> None:
        with self.panel.hold_sync():
            self.panel.stage = number

    def _step(self, direction: int) -> None:
        now = self.panel.stage
        beyond = (
            stage for stage in self.listed[::direction] if (stage.index - now) * direction > 0
        )
        if found := next(filter(is_notable, beyond), None):
            self._go_to(found.index)

    @collector_paused()
    def _show(self) -> None:
        stage = self.trace[self.panel.stage]
        self.slider.value = stage.index
        entries = self.entries.get(stage.index, [])
        self.diff = diff = stage.diff
        self.subject = _row_of(diff, entries[0] if entries else None)
        if self.all_lines.value or not diff.has_changes:
            self.rows: Sequence[Row | int] = diff.rows
        else:
            self.rows = diff.shown(also=() if self.subject is None else (self.subject,))
        if self.subject is not None:
            first = self.rows.index(diff.rows[self.subject])
        elif diff.has_changes:
            first = self.rows.index(next(row for row in diff.rows if row.is_changed))
        else:
            first = 0
        with self.panel.hold_sync():
            self.panel.html = join(
                stage_heading(stage, diff), (div("", entry_label(entry)) for entry in entries)
            )
            self.panel.fill("diff", len(self.rows), self._row, first)

    def _row(self, index: int) -> Markup:
        row = self.rows[index]
        if isinstance(row, int):
            marks = {"data_unfold": str(index), "role": "button", "tabindex": "0"}
            return row_html(self.diff, row, title="Show these lines", **marks)
        is_subject = self.subject is not None and row is self.diff.rows[self.subject]
        return row_html(self.diff, row, data_subject="" if is_subject else None)

    def _unfold(self, index: int) -> None:
        """Show the lines that a row stands for."""
        sizes = (row if isinstance(row, int) else 1 for row in self.rows)
        start, end = list(accumulate(sizes, initial=0))[index : index + 2]
        self.rows = [*self.rows[:index], *self.diff.rows[start:end], *self.rows[index + 1 :]]
        self.panel.fill("diff", len(self.rows), self._row, index)
