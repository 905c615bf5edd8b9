"""The live views of modules, exports, layouts and subspans."""

from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets

from hal_explore.analysis.kernel.constants import Constant
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import launch_ranges, placed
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
    search: Any = ipywidgets.Text(placeholder="Search the IR")
    onward: Any = ipywidgets.Button(description="Next match", disabled=True)
    tally: Any = ipywidgets.Label()
    starts = range(0, len(listing.lines), _PAGE_LINES)
    page: Any = ipywidgets.Dropdown(
        options=[(f"page {i + 1} of {len(starts)}", start) for i, start in enumerate(starts)]
    )
    matches: list[int] = []
    current = 0

    def show_page() -> None:
        panel.html = join(heading, listing.html(page.value, _PAGE_LINES, has_pages=True))

    def show_match(number: int) -> None:
        nonlocal current
        current = number % max(len(matches), 1)
        tally.value = (
            f"{current + 1} of {len(matches):,}" if matches else "no match" * bool(search.value)
        )
        onward.disabled = len(matches) < 2
        if matches:
            page.value = matches[current] // _PAGE_LINES * _PAGE_LINES
        panel.found = matches[current : current + 1] + [
            each for each in matches if 0 <= each - page.value < _PAGE_LINES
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
    onward.on_click(lambda _: show_match(current + 1))  # pyright: ignore[reportUnknownLambdaType]
    return Explorer(picture, [search, onward, tally, *[page] * (len(starts) > 1)], panel)


def explore_layout(export: ExportFacts) -> Explorer:
    panel = Panel()
    abi: Any = ipywidgets.ToggleButtons(options=[(f"{each} ABI", each) for each in layout.ABIS])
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


def _slider(export: ExportFacts, constant: Constant, given: int | None) -> Any:
    known = max((each.end or each.byte_length or 0 for each in export.subspans), default=0)
    value = _FIRST_EXTENT * bool(constant.dimensions) if given is None else given
    step = (
        1
        if constant.dimensions
        else min(each.element_type.bytes if each.element_type else 1 for each in constant.offsets)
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
        each
        for each in export.constants
        if (each.offsets or each.dimensions) and not each.is_high_word
    ]
    sliders = {
        each.ordinal: _slider(export, each, words[each.ordinal] if words else None)
        for each in moving
    }
    lengths = [0] * len(export.layout.bindings)

    def current() -> Sequence[Any]:
        for ordinal, slider in sliders.items():
            values[ordinal] = slider.value
        return placed(export.subspans, launch_ranges(values))

    def show() -> None:
        for each in (now := current()):
            index = export.layout.flat_index(*each.slot)
            lengths[index] = max(lengths[index], each.end or 0)
        advice = None if sliders else note("No push constant moves these subspans.")
        panel.html = frame(
            "subspans", f"@{export.name}", [], subspans.rulers(export, now, lengths), advice
        )

    on_change(list(sliders.values()), show)
    return Explorer(
        lambda: subspans.subspans_picture(export, current()), list(sliders.values()), panel
    )
