"""The live views of modules, exports, layouts and subspans."""

from collections.abc import Callable, Sequence

import ipywidgets

from hal_explore.analysis.kernel.constants import Constant
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import Subspan, launch_ranges, placed
from hal_explore.analysis.program.meanings import meaning
from hal_explore.views import layout, subspans
from hal_explore.views.export import export_listing
from hal_explore.views.html import Picture, frame, join, note, section
from hal_explore.views.listing import Listing
from hal_explore.views.live.panel import Explorer, Panel, on_change

_PAGE_LINES = 1000
_FIRST_EXTENT = 4


def explore_ir(picture: Callable[[], Picture], heading: str, listing: Listing) -> Explorer:
    """Search covers all the IR, though the browser gets one page of it at a time."""
    panel = Panel()
    search = ipywidgets.Text(placeholder="Search the IR")
    onward = ipywidgets.Button(description="Next match", disabled=True)
    tally = ipywidgets.Label()
    starts = range(0, len(listing.lines), _PAGE_LINES)
    page = ipywidgets.Dropdown(
        options=[(f"page {i + 1} of {len(starts)}", start) for i, start in enumerate(starts)]
    )
    matches: list[int] = []
    current = 0

    def show_page() -> None:
        panel.html = join(heading, listing.html(page.value, _PAGE_LINES, has_pages=True))

    def show_match(number: int) -> None:
        nonlocal current
        current = number % max(len(matches), 1)
        if matches:
            tally.value = f"{current + 1} of {len(matches):,}"
        else:
            tally.value = "no match" if search.value else ""
        onward.disabled = len(matches) < 2
        if matches:
            page.value = matches[current] // _PAGE_LINES * _PAGE_LINES
        panel.found = matches[current : current + 1] + [
            line for line in matches if 0 <= line - page.value < _PAGE_LINES
        ]

    def find() -> None:
        matches[:] = listing.matches(search.value)
        show_match(0)

    def turn_to_line() -> None:
        if panel.line >= 0:
            page.value = panel.line // _PAGE_LINES * _PAGE_LINES

    on_change([page], show_page)
    on_change([panel], turn_to_line, "line")
    on_change([search], find)
    onward.on_click(lambda _: show_match(current + 1))
    controls: list[ipywidgets.Widget] = [search, onward, tally]
    if len(starts) > 1:
        controls.append(page)
    return Explorer(picture, controls, panel)


def explore_layout(export: ExportFacts) -> Explorer:
    panel = Panel()
    abi = ipywidgets.ToggleButtons(options=[(f"{name} ABI", name) for name in layout.ABIS])
    below = join(
        note("Click a binding or a constant to light up its uses."),
        section("Subspans", subspans.rulers(export, export.subspans)),
        section("IR", export_listing(export).html()),
    )

    def show() -> None:
        panel.html = frame(
            "layout",
            f"@{export.name}",
            layout.summary(export),
            layout.layout_cards(export, (abi.value,)),
            below,
        )

    on_change([abi], show)
    return Explorer(lambda: layout.layout_picture(export), [abi], panel)


def _slider(export: ExportFacts, constant: Constant, given: int | None) -> ipywidgets.IntSlider:
    known = max((subspan.end or subspan.byte_length or 0 for subspan in export.subspans), default=0)
    default = _FIRST_EXTENT if constant.dimensions else 0
    value = default if given is None else given
    step = (
        1
        if constant.dimensions
        else min(
            subspan.element_type.bytes if subspan.element_type else 1
            for subspan in constant.offsets
        )
    )
    return ipywidgets.IntSlider(
        value,
        max=max(2 * value, 64 if constant.dimensions else max(2 * known, 256)),
        step=step if value % step == 0 else 1,
        description=f"constant {constant.ordinal}: {meaning(export, constant)}",
        tooltip=meaning(export, constant),
        style={"description_width": "min(55%, 440px)"},
        layout={"width": "100%", "max_width": "1100px"},
    )


def explore_subspans(export: ExportFacts, words: Sequence[int] | None) -> Explorer:
    panel = Panel()
    values = list(words or [0] * export.layout.constants)
    moving = [
        constant
        for constant in export.constants
        if (constant.offsets or constant.dimensions) and not constant.is_high_word
    ]
    sliders = {
        constant.ordinal: _slider(export, constant, words[constant.ordinal] if words else None)
        for constant in moving
    }
    lengths = [0] * len(export.layout.bindings)

    def current() -> Sequence[Subspan]:
        for ordinal, slider in sliders.items():
            values[ordinal] = slider.value
        return placed(export.subspans, launch_ranges(values))

    def show() -> None:
        for subspan in (now := current()):
            index = export.layout.flat_index(*subspan.slot)
            lengths[index] = max(lengths[index], subspan.end or 0)
        advice = None if sliders else note("No push constant moves these subspans.")
        panel.html = frame(
            "subspans", f"@{export.name}", [], subspans.rulers(export, now, lengths), advice
        )

    on_change(list(sliders.values()), show)
    return Explorer(
        lambda: subspans.subspans_picture(export, current()), list(sliders.values()), panel
    )
