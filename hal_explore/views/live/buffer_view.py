"""The live view of a buffer view: page through it, and drag over a slice to see its bytes."""

from dataclasses import replace

import ipywidgets
from markupsafe import Markup

from hal_explore.abi.encoding import ViewType
from hal_explore.errors import Error
from hal_explore.runtime.buffer import Buffer
from hal_explore.views.buffer_view import Index, first_window, view_html, view_picture
from hal_explore.views.html import MONO, WARNING, div, note
from hal_explore.views.live.panel import Explorer, Panel, on_change


def _dragged_box(corners: list[str]) -> tuple[Index, Index] | None:
    if not corners:
        return None
    first, last = ([int(index) for index in corner.split(",") if index] for corner in corners)
    pairs = list(zip(first, last, strict=True))
    return tuple(map(min, pairs)), tuple(abs(a - b) + 1 for a, b in pairs)


def _place(type: ViewType, box: tuple[Index, Index]) -> str:
    """Where a contiguous box lies. Packed elements may start or end inside a byte."""
    first, count = type.positions(*box)
    bits = type.element_type.bits
    first_byte, first_bit = divmod(first * bits, 8)
    last_byte, last_bit = divmod((first + count) * bits - 1, 8)
    if (first_bit, last_bit) == (0, 7):
        offset, length = type.range(*box)
        call = f"view.range({box[0]}, {box[1]})"
        return f"{call} = ({offset}, {length}): bytes {offset:,} to {offset + length:,}"
    what = str(list(box[0])) if count == 1 else f"{count:,} elements from {list(box[0])}"
    if first_byte < last_byte:
        return f"{what}: byte {first_byte:,}, bit {first_bit} to byte {last_byte:,}, bit {last_bit}"
    within = f"bits {first_bit} to {last_bit}" if first_bit < last_bit else f"bit {first_bit}"
    return f"{what}: byte {first_byte:,}, {within}"


def _verdict(type: ViewType, box: tuple[Index, Index] | None) -> Markup:
    if box is None:
        return note("Drag over a slice, or use Shift and the arrow keys, to see its byte range.")
    try:
        return div(f"{MONO}margin:4px 0;", _place(type, box), role="status")
    except Error as error:
        text = f"view.range({box[0]}, {box[1]}): {error.message}"
        return div(f"{MONO}color:{WARNING};margin:4px 0;", text, role="status")


def explore_view(type: ViewType, buffer: Buffer) -> Explorer:
    panel = Panel()
    window = first_window(type, buffer)
    pagers = {
        axis: ipywidgets.BoundedIntText(
            max=extent - 1,
            step=shown,
            description=f"dim {axis} (0 to {extent - 1:,}) from",
            style={"description_width": "initial"},
            layout={"width": "250px"},
        )
        for axis, (extent, shown) in enumerate(zip(type.shape, window.shape, strict=True))
        if shown < extent and type.is_located and type.count
    }

    def show() -> None:
        start = tuple(
            pagers[axis].value if axis in pagers else 0 for axis in range(len(type.shape))
        )
        box = _dragged_box(panel.dragged)
        panel.html = view_html(replace(window, start=start), box, _verdict(type, box))

    on_change(list(pagers.values()), show)
    on_change([panel], show, "dragged")
    return Explorer(lambda: view_picture(type, buffer), list(pagers.values()), panel)
