"""The live view of a trace. The browser gets one stage, and the few around it as a list."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import ipywidgets

from hal_explore.dialects.collector import collector_paused
from hal_explore.errors import Error
from hal_explore.views.diff import ROWS_SHOWN
from hal_explore.views.html import LINE, Child, Picture, div, error_box, join, note, span, tint
from hal_explore.views.live.panel import Explorer, Panel
from hal_explore.views.trace import (
    StageLike,
    history_html,
    history_text,
    is_notable,
    moment_label,
    rows_of,
    stage_html,
    stage_line,
    trace_html,
    trace_text,
)

_AROUND, _LOOKED_AT = 3, 12
"""Stages listed on each side of the one on show, and how many are compared to find them."""
_MOST_COMPARED = 1 << 21
"""Characters on each side, so that large dumps do not hold up a step."""


def explore_trace(trace: Any, start: int, history: Any = None) -> Explorer:
    live = _LiveTrace(trace, start, history)

    def picture() -> Picture:
        if history is None:
            return Picture(trace_text(trace), trace_html(trace))
        return Picture(
            history_text(history.subject, history), history_html(history.subject, history)
        )

    return Explorer(picture, live.controls, live.panel)


def _box(placeholder: str, width: int) -> Any:
    return ipywidgets.Text(
        placeholder=placeholder, continuous_update=False, layout={"width": f"{width}px"}
    )


def _button(label: str) -> Any:
    return ipywidgets.Button(description=label, layout={"width": "auto"})


class _LiveTrace:
    def __init__(self, trace: Any, start: int, history: Any) -> None:
        self.trace, self.history, self.panel = trace, history, Panel()
        self.slider: Any = ipywidgets.IntSlider(
            start, max=len(trace) - 1, description="stage", style={"description_width": "initial"}
        )
        self.filter, self.search = (
            _box("Filter by pass or function", 200),
            _box("Find an op or text", 170),
        )
        self.subspan = _box("Subspan: export, binding", 200)
        self.whole: Any = ipywidgets.Checkbox(
            description="all lines", indent=False, layout={"width": "auto"}
        )
        back, onward, self.more = (
            _button("Previous change"),
            _button("Next change"),
            _button("More rows"),
        )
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
        back.on_click(lambda _: self._step(-1))  # pyright: ignore[reportUnknownLambdaType]
        onward.on_click(lambda _: self._step(1))  # pyright: ignore[reportUnknownLambdaType]
        self.more.on_click(lambda _: self._show(self.first_row + ROWS_SHOWN))  # pyright: ignore[reportUnknownLambdaType]
        for each in (self.slider, self.whole):
            each.observe(lambda _: self._show(), "value")  # pyright: ignore[reportUnknownLambdaType]
        for each in (self.filter, self.search, self.subspan):
            each.observe(self._ask, "value")
        self.panel.observe(self._select, "selected")  # pyright: ignore[reportUnknownMemberType]
        self._show()

    def _matching(self, step: int) -> Iterator[StageLike]:
        """Those on one side of the stage on show that pass the filter, the nearest first."""
        now, words = self.slider.value, self.filter.value.lower().split()
        if self.history is None:
            stages = (
                self.trace[each]
                for each in range(now + step, len(self.trace) if step > 0 else -1, step)
            )
        else:
            stages = (each for each in self.history[::step] if (each.index - now) * step > 0)
        return (
            x for x in stages if all(w in x.name.lower() or w in x.scope.lower() for w in words)
        )

    def _step(self, step: int) -> None:
        if found := next(filter(is_notable, self._matching(step)), None):
            self.slider.value = found.index

    def _select(self, change: Any) -> None:
        if change["new"].startswith("stage-"):
            self.slider.value = int(change["new"].removeprefix("stage-"))

    def _ask(self, change: Any) -> None:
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
        first = self.history[0] if self.history and owner is not self.filter else None
        now = self.slider.value
        if first is None and owner is self.filter and text:
            first = next(filter(is_notable, self._matching(1)), None) or next(
                filter(is_notable, self._matching(-1)), None
            )
        self.slider.value = first.index if first else now
        return self._show(above=note("No stage matches.") if text and not first else None)

    def _neighbours(self, step: int) -> Sequence[StageLike]:
        found, size = list[StageLike](), 0
        for each in islice(self._matching(step), _LOOKED_AT):
            if len(found) == _AROUND or (size := size + len(each.text)) > _MOST_COMPARED:
                break
            found += [each] * is_notable(each)
        return found

    def _entry(self, stage: StageLike) -> Child:
        moments = [each for each in self.history or () if each.index == stage.index]
        is_shown = stage.index == self.slider.value
        return div(
            "white-space:nowrap;overflow:hidden;text-overflow:ellipsis;height:20px;"
            + f"background-color:{tint('#2f86d6')};" * is_shown,
            stage_line(stage, [span("margin-left:8px;", moment_label(each)) for each in moments]),
            data_link=f"stage-{stage.index}",
            tabindex="0",
        )

    @collector_paused()
    def _show(self, first_row: int = 0, above: Child = None) -> None:
        stage: StageLike = self.trace[self.slider.value]
        diff = stage.diff
        rows = len(rows_of(stage, diff, self.whole.value))
        self.first_row, self.more.disabled = (
            first_row if first_row < rows else 0,
            rows <= ROWS_SHOWN,
        )
        entries = [*reversed(self._neighbours(-1)), stage, *self._neighbours(1)]
        box = f"height:{20 * (2 * _AROUND + 1)}px;border:1px solid {LINE};border-radius:6px;margin:4px 0;padding:2px 0;"
        with self.panel.hold_sync():  # pyright: ignore[reportUnknownMemberType]
            self.panel.selected = ""
            self.panel.html = join(
                above,
                div(box, map(self._entry, entries)),
                stage_html(stage, diff, self.whole.value, self.first_row),
            )
