"""The live views of modules, exports and layouts."""

from collections.abc import Callable

import ipywidgets

from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.views import layout, subspans
from hal_explore.views.export import export_listing
from hal_explore.views.folds import LONGEST_FOLD
from hal_explore.views.html import Picture, frame, join, note, section
from hal_explore.views.listing import Listing
from hal_explore.views.live.panel import Explorer, Panel, on_change

_PAGE_LINES = 1000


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
        lines = listing.html(page.value, _PAGE_LINES, has_pages=True, sought=search.value)
        panel.html = join(heading, lines)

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
            if len(listing.lines[matches[current]]) > LONGEST_FOLD:
                show_page()  # The match may be in the part of a fold that was cut.
        panel.sought = search.value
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
