"""The live view of an export's subspans: push constants move them along their rulers."""

from collections.abc import Sequence

import ipywidgets

from hal_explore.analysis.kernel.constants import Constant
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import Subspan, launch_ranges, placed
from hal_explore.analysis.program.dispatch_sites import DispatchSite
from hal_explore.analysis.program.dispatched import WORD, known_words, named_values, sites_of
from hal_explore.analysis.program.meanings import meaning
from hal_explore.views.html import error_box, frame, note
from hal_explore.views.live.panel import Explorer, Panel, on_change
from hal_explore.views.subspans import rulers, subspans_picture

_FIRST_EXTENT = 4
_LEAST_EXTENTS, _LEAST_BYTES = 256, 1024
"""How far a slider reaches if the IR names no value beyond."""


class _ConstantControl:
    """A slider, and a box that takes any word. The slider grows to reach what is typed."""

    def __init__(self, export: ExportFacts, constant: Constant, given: int | None) -> None:
        self.ordinal = constant.ordinal
        named = named_values(export, constant.ordinal)
        if constant.dimensions:
            default, reach, self._step = _FIRST_EXTENT, _LEAST_EXTENTS, 1
        else:
            ends = (subspan.end or subspan.byte_length or 0 for subspan in export.subspans)
            types = (subspan.element_type for subspan in constant.offsets)
            default, reach = 0, max(_LEAST_BYTES, 2 * max(ends))
            self._step = min(type.bytes if type else 1 for type in types)
        self.slider = ipywidgets.IntSlider(
            max=min(max([reach, *(2 * value for value in named)]), WORD - 1),
            readout=False,
            description=f"constant {constant.ordinal}: {meaning(export, constant)}",
            tooltip=meaning(export, constant),
            style={"description_width": "min(60%, 340px)"},
            layout={"width": "calc(100% - 120px)", "max_width": "980px"},
        )
        self.box = ipywidgets.IntText(
            default if given is None else given,
            step=self._step,
            tooltip=f"The value of constant {constant.ordinal}",
            layout={"width": "108px"},
        )
        on_change([self.box], self._follow_box)
        self.slider.observe(lambda _: setattr(self.box, "value", self.slider.value), "value")

    @property
    def problem(self) -> str:
        if 0 <= self.box.value < WORD:
            return ""
        return (
            f"{self.box.value:,} does not fit constant {self.ordinal}, a word of 0 to {WORD - 1:,}. "
            f"The picture is for {self.slider.value:,}."
        )

    def _follow_box(self) -> None:
        if self.problem:
            return
        value = self.box.value
        # One change at a time, or the browser may clamp the value to the old range.
        if value > self.slider.max:
            self.slider.max = min(2 * value, WORD - 1)
        self.slider.step = self._step if value % self._step == 0 else 1
        self.slider.value = value


def _site_name(number: int, site: DispatchSite) -> str:
    return f"dispatch {number + 1}, on line {site.line}" if site.line else f"dispatch {number + 1}"


def explore_subspans(export: ExportFacts, words: Sequence[int] | None) -> Explorer:
    panel, sites = Panel(), sites_of(export)
    values = list(words or [0] * export.layout.constants)
    controls = [
        _ConstantControl(export, constant, words[constant.ordinal] if words else None)
        for constant in export.constants
        if (constant.offsets or constant.dimensions) and not constant.is_high_word
    ]
    choices = [(_site_name(number, site), [site]) for number, site in enumerate(sites)]
    chosen = ipywidgets.Dropdown(
        options=[(f"any of {len(sites)} dispatches", sites), *choices],
        description="as bound by",
        style={"description_width": "initial"},
        layout={"margin": "2px 50% 2px 2px"},
    )
    lengths: dict[int, int] = {}

    def current() -> Sequence[Subspan]:
        for control in controls:
            values[control.ordinal] = control.slider.value
        return placed(export.subspans, launch_ranges(values))

    def show() -> None:
        panel.html = frame(
            "subspans",
            f"@{export.name}",
            [],
            (error_box(control.problem) for control in controls if control.problem),
            rulers(export, current(), chosen.value, lengths),
            None if controls else note("No push constant moves these subspans."),
        )

    def take_constants() -> None:
        known = known_words(chosen.value[0]) if len(chosen.value) == 1 else {}
        for ordinal, word in known.items():
            values[ordinal] = word
        for control in controls:
            control.box.value = known.get(control.ordinal, control.box.value)
        lengths.clear()
        show()

    if len(sites) > 1 and words is None:
        chosen.value = choices[0][1]
    if words is None:
        take_constants()
    chosen.observe(lambda _: take_constants(), "value")
    on_change([control.box for control in controls], show)
    widgets = [widget for control in controls for widget in (control.slider, control.box)]
    if len(sites) < 2:
        chosen.close()
    return Explorer(
        lambda: subspans_picture(export, current(), chosen.value),
        [*widgets, chosen] if len(sites) > 1 else widgets,
        panel,
    )
