"""A layout: its push constants, then a row of cards for each set."""

from collections.abc import Iterator

from markupsafe import Markup

from hal_explore.abi.layout import CONSTANT_BYTES, Binding
from hal_explore.analysis.kernel.constants import Constant
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.program.meanings import binding_name, meaning
from hal_explore.dialects.spirv.environment import uses_addresses
from hal_explore.errors import counted
from hal_explore.views.html import (
    MONO,
    MUTED,
    SMALL,
    Child,
    Picture,
    binding_colour,
    card,
    div,
    frame,
    join,
    note,
    span,
)
from hal_explore.views.subspans import OUR_LAYOUT, access_text, no_subspan

ABIS = ("CPU", "Vulkan")
_MOST_CONSTANTS = 64


def _place(export: ExportFacts, binding: Binding, abi: str) -> str:
    if abi == "CPU":
        return f"bindings[{export.layout.flat_index(*binding.slot)}]"
    if uses_addresses(export.op.parent_op()):
        return f"address slot {export.layout.flat_index(*binding.slot)}"
    return f"set = {binding.set}, binding = {binding.ordinal}"


def _constant_place(constant: Constant, abi: str) -> str:
    start = constant.ordinal * CONSTANT_BYTES
    return (
        f"constants[{constant.ordinal}]"
        if abi == "CPU"
        else f"bytes {start} to {start + CONSTANT_BYTES}"
    )


def summary(export: ExportFacts) -> list[str]:
    layout = export.layout
    sets = counted(len(layout.sets), "set") if export.has_sets else ""
    return [
        counted(layout.constants, "push constant"),
        sets,
        counted(len(layout.bindings), "binding"),
        "|".join(layout.flags),
        OUR_LAYOUT if export.as_written else "",
    ]


def layout_text(export: ExportFacts) -> str:
    lines = [f"Layout of @{export.name}: {', '.join(filter(None, summary(export)))}"]
    lines += [
        f"  constant {constant.ordinal}: {meaning(export, constant)}"
        for constant in export.constants[:_MOST_CONSTANTS]
    ]
    for index, binding in enumerate(export.layout.bindings):
        traits = ", ".join((binding.type, *binding.flags))
        lines.append(f"  {binding_name(export, binding.slot)}: {traits}; flat index {index}")
    if uses_addresses(export.op.parent_op()):
        lines.append("  on Vulkan: device addresses, in order of flat index")
    return "\n".join(lines)


def _row(title: str, detail: str, cards: Child) -> Markup:
    label = div("float:left;width:96px;padding-top:5px;", title, div(SMALL, detail))
    return div("overflow:hidden;", label, div("margin-left:100px;", cards))


def _places(labels: dict[str, str]) -> Iterator[Markup]:
    for abi, place in labels.items():
        yield div(
            "font-size:11px;",
            span(f"{MUTED}display:inline-block;width:44px;", abi),
            span(f"{MONO}font-size:11px;", place),
        )


def _binding_card(export: ExportFacts, binding: Binding, abis: tuple[str, ...]) -> Markup:
    index = export.layout.flat_index(*binding.slot)
    subspans = [
        f"{subspan.type_name} {access_text(subspan)}"
        for subspan in export.subspans
        if subspan.slot == binding.slot
    ]
    return card(
        binding_colour(index),
        div(
            "",
            span("font-weight:bold;margin-right:6px;", f"binding {binding.ordinal}"),
            span(SMALL, f"flat index {index}"),
        ),
        div("font-size:12px;", " · ".join((binding.type, *binding.flags))),
        [div(f"{MONO}font-size:11px;", text) for text in subspans[:4]]
        or div(SMALL, no_subspan(export)),
        div(SMALL, f"and {len(subspans) - 4} more") if len(subspans) > 4 else None,
        div("margin-top:3px;", _places({abi: _place(export, binding, abi) for abi in abis})),
        link=f"binding-{index}",
    )


def _constant_card(export: ExportFacts, constant: Constant, abis: tuple[str, ...]) -> Markup:
    return card(
        None,
        div("font-weight:bold;", f"constant {constant.ordinal}"),
        div("font-size:12px;max-width:170px;", meaning(export, constant)),
        _places({abi: _constant_place(constant, abi) for abi in abis}),
        link=f"constant-{constant.ordinal}",
    )


def layout_cards(export: ExportFacts, abis: tuple[str, ...] = ABIS) -> Markup:
    layout = export.layout
    constants = [
        _constant_card(export, constant, abis) for constant in export.constants[:_MOST_CONSTANTS]
    ]
    more = (
        note(f"and {layout.constants - len(constants):,} more")
        if layout.constants > len(constants)
        else None
    )
    rows = [
        _row(
            "constants",
            f"{layout.constants * CONSTANT_BYTES} bytes",
            [constants or div(f"{MUTED}padding:5px 0 22px;", "none"), more],
        )
    ]
    for descriptor_set in sorted(layout.sets, key=lambda descriptor_set: descriptor_set.ordinal):
        cards = [
            _binding_card(export, binding, abis)
            for binding in layout.bindings
            if binding.set == descriptor_set.ordinal
        ]
        rows.append(
            _row(
                f"set {descriptor_set.ordinal}" if export.has_sets else "bindings",
                "|".join(descriptor_set.flags),
                cards,
            )
        )
    if "Vulkan" in abis and uses_addresses(export.op.parent_op()):
        rows.append(
            note(
                "On Vulkan these have no descriptors: the shader reads their 64-bit device addresses from a table."
            )
        )
    return join(rows)


def layout_picture(export: ExportFacts) -> Picture:
    return Picture(
        layout_text(export),
        frame("layout", f"@{export.name}", summary(export), layout_cards(export)),
    )
