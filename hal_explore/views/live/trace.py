"""The live view of a trace. The browser gets one stage, and the few around it as a list."""

from collections.abc import Iterator, Sequence
from itertools import islice

import ipywidgets

from hal_explore.dialects.collector import collector_paused
from hal_explore.errors import Error
from hal_explore.views.diff import ROWS_SHOWN
from hal_explore.views.html import LINE, Child, Picture, div, error_box, join, note, span, tint
from hal_explore.views.live.panel import Explorer, Panel, TextChange
from hal_explore.views.trace import (
    HistoryLike,
    StageLike,
    TraceLike,
    entry_label,
    history_html,
    history_text,
    is_notable,
    rows_of,
    stage_html,
    stage_line,
    trace_html,
    trace_text,
)

_AROUND, _LOOKED_AT = 3, 12
"""Stages listed on each side of the one on show, and how many are compared to find them."""
_MOST_COMPARED = 1 << 21
"""The most characters diffed to list the neighbours on one side, so that stepping stays quick."""


def explore_trace(trace: TraceLike, start: int, history: HistoryLike | None = None) -> Explorer:
    live = _LiveTrace(trace, start, history)

    def picture() -> Picture:
        if history is None:
            return Picture(trace_text(trace), trace_html(trace))
        subject, entries = history.subject, list(history)
        return Picture(history_text(subject, entries), history_html(subject, entries))

    return Explorer(picture, live.controls, live.panel)


def _box(placeholder: str, width: int) -> ipywidgets.Text:
    return ipywidgets.Text(
        placeholder=placeholder, continuous_update=False, layout={"width": f"{width}px"}
    )


def _button(label: str) -> ipywidgets.Button:
    return ipywidgets.Button(description=label, layout={"width": "auto"})


class _LiveTrace:
    def __init__(self, trace: TraceLike, start: int, history: HistoryLike | None) -> None:
        self.trace = trace
        self.history = history
        self.panel = Panel()
        self.slider = ipywidgets.IntSlider(
            start, max=len(trace) - 1, description="stage", style={"description_width": "initial"}
        )
        self.filter = _box("Filter by pass or function", 200)
        self.search = _box("Find an op or text", 170)
        self.subspan = _box("Subspan: export, binding", 200)
        self.whole = ipywidgets.Checkbox(
            description="all lines", indent=False, layout={"width": "auto"}
        )
        back = _button("Previous change")
        onward = _button("Next change")
        self.more = _button("More rows")
        self.controls = [
            self.slider,
            back,
            onward,
            self.filter,
            self.search,
            self.subspan,
            self.whole,
            self.more,
        ]
        self.first_row = 0
        back.on_click(lambda _: self._step(-1))
        onward.on_click(lambda _: self._step(1))
        self.more.on_click(lambda _: self._show(self.first_row + ROWS_SHOWN))
        for control in (self.slider, self.whole):
            control.observe(lambda _: self._show(), "value")
        for box in (self.filter, self.search, self.subspan):
            box.observe(self._search, "value")
        self.panel.observe(self._select, "selected")
        self._show()

    def _matching(self, step: int) -> Iterator[StageLike]:
        """The stages that pass the filter, going forward (`step` 1) or back (-1) from the current one."""
        now, words = self.slider.value, self.filter.value.lower().split()
        if self.history is None:
            stages = (
                self.trace[index]
                for index in range(now + step, len(self.trace) if step > 0 else -1, step)
            )
        else:
            stages = (
                entry for entry in list(self.history)[::step] if (entry.index - now) * step > 0
            )
        return (
            stage
            for stage in stages
            if all(word in stage.name.lower() or word in stage.scope.lower() for word in words)
        )

    def _step(self, step: int) -> None:
        if found := next(filter(is_notable, self._matching(step)), None):
            self.slider.value = found.index

    def _select(self, change: TextChange) -> None:
        if change["new"].startswith("stage-"):
            self.slider.value = int(change["new"].removeprefix("stage-"))

    def _search(self, change: TextChange) -> None:
        """Apply what was typed in one of the three text boxes, and go to the first match."""
        owner, text = change["owner"], change["new"].strip()
        try:
            if owner is self.search:
                self.history = self.trace.find(text) if text else None
            elif owner is self.subspan:
                name, *slot = text.replace(",", " ").split() or [""]
                if name and not (len(slot) in (1, 2) and all(map(str.isdecimal, slot))):
                    raise Error(
                        "write an export or executable and a binding",
                        hint="such as main_dispatch_0, 2",
                    )
                self.history = self.trace.history(name, *map(int, slot[::-1])) if name else None
        except Error as error:
            return self._show(above=error_box(error))
        first = next(iter(self.history)) if self.history and owner is not self.filter else None
        now = self.slider.value
        if first is None and owner is self.filter and text:
            first = next(filter(is_notable, self._matching(1)), None) or next(
                filter(is_notable, self._matching(-1)), None
            )
        self.slider.value = first.index if first else now
        return self._show(above=note("No stage matches.") if text and not first else None)

    def _neighbours(self, step: int) -> Sequence[StageLike]:
        found: list[StageLike] = []
        size = 0
        for stage in islice(self._matching(step), _LOOKED_AT):
            if len(found) == _AROUND or (size := size + len(stage.text)) > _MOST_COMPARED:
                break
            if is_notable(stage):
                found.append(stage)
        return found

    def _entry(self, stage: StageLike) -> Child:
        entries = [entry for entry in self.history or () if entry.index == stage.index]
        is_shown = stage.index == self.slider.value
        return div(
            "white-space:nowrap;overflow:hidden;text-overflow:ellipsis;height:20px;"
            + (f"background-color:{tint('#2f86d6')};" if is_shown else ""),
            stage_line(stage, [span("margin-left:8px;", entry_label(entry)) for entry in entries]),
            data_link=f"stage-{stage.index}",
            tabindex="0",
        )

    @collector_paused()
    def _show(self, first_row: int = 0, above: Child = None) -> None:
        stage: StageLike = self.trace[self.slider.value]
        diff = stage.diff
        rows = len(rows_of(stage, diff, is_whole=self.whole.value))
        self.first_row = first_row if first_row < rows else 0
        self.more.disabled = rows <= ROWS_SHOWN
        entries = [*reversed(self._neighbours(-1)), stage, *self._neighbours(1)]
        box = f"height:{20 * (2 * _AROUND + 1)}px;border:1px solid {LINE};border-radius:6px;margin:4px 0;padding:2px 0;"
        with self.panel.hold_sync():
            self.panel.selected = ""
            self.panel.html = join(
                above,
                div(box, map(self._entry, entries)),
                stage_html(stage, diff, is_whole=self.whole.value, first=self.first_row),
            )
