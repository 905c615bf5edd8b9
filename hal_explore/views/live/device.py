"""Widgets with a switch for each feature: of a device, a fit, or a SPIR-V type."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import ipywidgets
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.features import FEATURES, bits_of, features_in
from hal_explore.analysis.program.fit import judge
from hal_explore.dialects.opaque import OpaqueAttr
from hal_explore.dialects.spirv.conversion import EXPLICIT_LAYOUT, ConvertedType, convert_memref
from hal_explore.errors import Error
from hal_explore.views.device import device_picture
from hal_explore.views.fit import fit_picture
from hal_explore.views.html import Picture, note
from hal_explore.views.live.panel import Explorer, Panel, on_change
from hal_explore.views.spirv_type import type_picture

_STORAGE_CLASSES = (*EXPLICIT_LAYOUT, "Workgroup", "Private", "Function", "Input", "Output")
_SUBGROUP_SIZES = (4, 8, 16, 32, 64, 128)
_WIDE_LABEL = {"description_width": "initial"}


def _switch(label: str, *, is_on: bool) -> ipywidgets.Checkbox:
    return ipywidgets.Checkbox(
        is_on, description=label, indent=False, layout={"width": "auto", "margin": "0 12px 0 0"}
    )


def _explorer(draw: Callable[[], Picture], controls: Sequence[ipywidgets.Widget]) -> Explorer:
    panel = Panel()

    def show() -> None:
        panel.html = draw().html

    on_change(controls, show)
    return Explorer(draw, controls, panel)


def _explore_features(device_info: DeviceInfo, draw: Callable[[DeviceInfo], Picture]) -> Explorer:
    switches = {
        feature: _switch(feature.label, is_on=feature in features_in(device_info.bits))
        for feature in FEATURES
    }
    own = device_info.limits.get("subgroup_size", 0)
    sizes = [(str(lanes or "any"), lanes) for lanes in sorted({own, *_SUBGROUP_SIZES})]
    size = ipywidgets.Dropdown(
        options=sizes,
        value=own,
        description="subgroup size",
        style=_WIDE_LABEL,
        layout={"width": "170px"},
    )

    def current() -> Picture:
        bits = bits_of(feature for feature, switch in switches.items() if switch.value)
        return draw(
            replace(
                device_info,
                bits=bits,
                limits={
                    **device_info.limits,
                    **({"subgroup_size": size.value} if size.value else {}),
                },
            )
        )

    return _explorer(current, [*switches.values(), size])


def explore_device(kind: str, name: str, device_info: DeviceInfo) -> Explorer:
    return _explore_features(device_info, lambda now: device_picture(kind, name, now))


def explore_fit(variants: Sequence[Operation], device_info: DeviceInfo) -> Explorer:
    return _explore_features(
        device_info, lambda now: fit_picture([judge(variant, now) for variant in variants], now)
    )


def explore_type(
    memref: MemRefType[Attribute], converted: ConvertedType, capabilities: Sequence[str]
) -> Explorer:
    classes = list(dict.fromkeys((*_STORAGE_CLASSES, converted.storage)))
    storage = ipywidgets.Dropdown(
        options=classes, value=converted.storage, description="storage class", style=_WIDE_LABEL
    )
    relevant = (
        convert_memref(memref, storage_class, ("Int64", "Float64")).capability
        for storage_class in classes
    )
    switches = {name: _switch(name, is_on=name in capabilities) for name in relevant if name}

    def draw() -> Picture:
        space = OpaqueAttr(f"#spirv.storage_class<{storage.value}>")
        shown = MemRefType(memref.element_type, memref.shape, memref.layout, space)
        try:
            return type_picture(
                shown,
                convert_memref(
                    shown,
                    storage.value,
                    [name for name, switch in switches.items() if switch.value],
                ),
            )
        except Error as error:
            return Picture(error.message, note(error.message))

    return _explorer(draw, [storage, *switches.values()])
