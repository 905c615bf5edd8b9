"""The struct that a memref becomes in SPIR-V."""

from markupsafe import Markup
from xdsl.dialects.builtin import NoneAttr
from xdsl.ir import Attribute

from hal_explore.analysis.kernel.subspans import elements_spanned, layout_offset
from hal_explore.dialects.shapes import shape_of, stored_bits
from hal_explore.dialects.spirv.conversion import EXPLICIT_LAYOUT, ConvertedType
from hal_explore.views.html import (
    LINE,
    MONO,
    MUTED,
    SMALL,
    Picture,
    binding_colour,
    card,
    div,
    frame,
    note,
    span,
    tint,
)

_UNITS_SHOWN, _PARTS_SHOWN = 6, 4


def _unit(converted: ConvertedType, index: int, places: range | None) -> Markup:
    """Draw one element of the SPIR-V array, with the memref elements that are packed in it.

    `places` are the positions from the memref's first element to its last, if they are known.
    """
    array, colour = converted.array, binding_colour(index)
    per_unit = (
        (stored_bits(array.element) or 0) // (stored_bits(converted.source) or 1)
        if converted.is_emulated
        else 1
    )
    first = index * per_unit
    held = [place for place in range(first, first + per_unit) if places is None or place in places]
    if per_unit <= _PARTS_SHOWN:
        parts = [str(place) if place in held else "" for place in range(first, first + per_unit)]
    else:
        parts = [f"{held[0]}…{held[-1]}" if len(held) > 1 else "".join(map(str, held))]
    width = 96 // per_unit if per_unit <= _PARTS_SHOWN else 96
    cell = f"{MONO}display:inline-block;min-width:{width}px;padding:3px 0;margin-right:1px;text-align:center;"
    offset = f"byte {index * array.stride}" if array.stride else "byte ?"
    return div(
        "display:inline-block;vertical-align:top;margin:0 6px 4px 0;",
        div(SMALL, f"{array.element} [{index}]"),
        div(
            f"border:1px solid {colour};border-radius:3px;white-space:nowrap;",
            (
                span(f"{cell}background-color:{tint(colour)};", part)
                if part
                else span(f"{cell}{MUTED}", "·")
                for part in parts
            ),
        ),
        div(f"{SMALL}border-left:1px solid {LINE};padding-left:3px;", offset),
    )


def type_html(memref: Attribute, converted: ConvertedType) -> Markup:
    array, storage = converted.array, converted.storage
    is_explicit = storage in EXPLICIT_LAYOUT
    shape = [None if extent < 0 else extent for extent in shape_of(memref)]
    start, count = layout_offset(memref), elements_spanned(memref, shape)
    places = None if count is None or array.length is None else range(start, start + count)
    numbers = "The numbers are the memref's elements."
    if not isinstance(getattr(memref, "layout", None), NoneAttr):
        numbers = "The numbers are places in memory, among which the layout puts the elements."
    length = (
        "a length that only the buffer knows"
        if array.length is None
        else f"{array.length:,} × {array.element}"
    )
    shown = min(array.length or _UNITS_SHOWN, _UNITS_SHOWN)
    more = (
        span(f"{MUTED}display:inline-block;padding-top:20px;", "…")
        if array.length != shown
        else None
    )
    inner = card(
        None,
        div(
            "",
            span("font-weight:bold;", "array"),
            f" of {length}, ",
            f"stride {array.stride}" if is_explicit else span(MUTED, "no stride"),
        ),
        div("", (_unit(converted, index, places) for index in range(shown)), more),
    )
    outer = card(
        None,
        div(
            "margin-bottom:4px;",
            span("font-weight:bold;", "struct"),
            " with one member, ",
            "at offset 0" if is_explicit else span(MUTED, "with no offset"),
        ),
        inner,
    )
    why = (
        f"The host shares {storage} memory, so SPIR-V must state every offset and stride."
        if is_explicit
        else f"Only the device sees {storage} memory, so the driver chooses the layout."
    )
    lacking = (
        f"Without {converted.capability}, "
        if converted.capability
        else "SPIR-V has no such type, so "
    )
    emulation = (
        note(f"{lacking}the elements of {converted.source} are packed in {array.element}.")
        if converted.is_emulated
        else None
    )
    facts = [
        "explicit layout" if is_explicit else "no explicit layout",
        "emulated" if converted.is_emulated else "",
    ]
    return frame(
        "spir-v type",
        str(memref),
        facts,
        div(f"{MONO}margin-bottom:8px;", str(converted.pointer)),
        div("", outer),
        note(f"{numbers} {why}"),
        emulation,
    )


def type_picture(memref: Attribute, converted: ConvertedType) -> Picture:
    return Picture(str(converted.pointer), type_html(memref, converted))
