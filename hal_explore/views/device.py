"""A device or profile: the bits of each query, and its limits."""

from collections.abc import Iterable

from markupsafe import Markup

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.features import FEATURES, KEYS, features_in
from hal_explore.errors import listed
from hal_explore.views.html import (
    LINE,
    MONO,
    MUTED,
    SMALL,
    WARNING,
    Child,
    Picture,
    div,
    frame,
    span,
    tint,
)

MET = "#1fa378"


def limit_text(value: int | Iterable[int]) -> str:
    return f"{value:,}" if isinstance(value, int) else " × ".join(f"{extent:,}" for extent in value)


def columns(widths: Iterable[int], *cells: Child, style: str = "") -> Markup:
    """A row of cells, which shrink alike and wrap their text if the page is narrow."""
    row = (
        div(
            f"flex-basis:{width}px;min-width:0;overflow-wrap:break-word;",
            div("padding-right:6px;", cell),
        )
        for width, cell in zip(widths, cells, strict=True)
    )
    return div(f"display:flex;padding:2px 0;{style}", row)


def chips(key: str, mask: int, *, lacking: int = 0, shown: int = -1) -> list[Markup]:
    """A chip for each bit of `key` in `shown`: green if in `mask`, red if in `lacking`, else dashed."""
    made: list[Markup] = []
    for feature in features_in({key: shown}):
        colour = WARNING if feature.bit & lacking else MET
        is_marked = feature.bit & (mask | lacking)
        paint = (
            f"border:1px solid {colour};background-color:{tint(colour)};"
            if is_marked
            else f"border:1px dashed {LINE};{MUTED}"
        )
        mark = "✓" if feature.bit & mask else "✗"
        made.append(
            span(
                f"{paint}font-size:11px;border-radius:9px;padding:0 7px;margin:1px 4px 1px 0;display:inline-block;",
                f"{mark} {feature.label}",
                title=f"bit value {feature.bit}",
            )
        )
    return made


def device_text(kind: str, name: str, device_info: DeviceInfo) -> str:
    lines = [f"{kind.title()} {': '.join(filter(None, (name, device_info.name)))}".strip()]
    for key in KEYS:
        mask = device_info.bits.get(key, 0)
        lines.append(
            f"  {key} = {mask}: {listed(feature.label for feature in features_in({key: mask}))}"
        )
    return "\n".join(
        (*lines, *(f"  {key}: {limit_text(value)}" for key, value in device_info.limits.items()))
    )


def device_html(kind: str, name: str, device_info: DeviceInfo) -> Markup:
    keys = [
        columns(
            (170, 70, 320),
            span(MONO, key),
            span(MONO, f"{mask} ", span(MUTED, f"0b{mask:0{width}b}")),
            chips(key, mask),
        )
        for key in KEYS
        for mask, width in [
            (device_info.bits.get(key, 0), sum(feature.key == key for feature in FEATURES))
        ]
    ]
    limits = [
        columns(
            (170, 170),
            span(f"{MUTED}font-size:12px;", key.replace("_", " ")),
            span(MONO, limit_text(value)),
        )
        for key, value in device_info.limits.items()
    ]
    half = "display:inline-block;vertical-align:top;max-width:100%;margin-bottom:6px;"
    return frame(
        kind,
        name or device_info.name,
        [device_info.name if name else ""],
        div(f"{half}width:560px;", div(SMALL, "hal.dispatch queries"), keys),
        div(f"{half}width:340px;", div(SMALL, "limits"), limits or "none"),
    )


def device_picture(kind: str, name: str, device_info: DeviceInfo) -> Picture:
    return Picture(device_text(kind, name, device_info), device_html(kind, name, device_info))
