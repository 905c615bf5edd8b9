"""A roofline: each dispatch's rate against its FLOPs for each byte, on logarithmic axes.

It is SVG in an image, which an untrusted notebook keeps. Its colours read on both themes.
"""

import math
from base64 import b64encode
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup

from hal_explore.analysis.program.timing import Roof
from hal_explore.views.html import Child, binding_colour, tag
from hal_explore.views.units import prefixed

_WIDTH, _HEIGHT = 640, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 84, 625, 12, 262
_GREY, _DOT, _ROOF = "#808690", binding_colour(0), binding_colour(1)
_LABELLED = 12


class Point(NamedTuple):
    command: int
    intensity: float
    rate: float
    seconds: float
    is_exact: bool
    """If not, it may touch fewer bytes, and so lie further right."""


class _Axis(NamedTuple):
    """From one power of ten to another, between two pixels."""

    low: int
    high: int
    start: float
    end: float

    @staticmethod
    def around(values: Sequence[float], start: float, end: float) -> "_Axis":
        powers = [*map(math.log10, values)]
        return _Axis(math.floor(min(powers) - 0.1), math.ceil(max(powers) + 0.15), start, end)

    def at(self, value: float) -> float:
        share = (math.log10(value) - self.low) / (self.high - self.low)
        return self.start + share * (self.end - self.start)

    @property
    def ticks(self) -> list[float]:
        return [10.0**power for power in range(self.low, self.high + 1)]


def _shape(name: str, *children: Child, **attributes: float | str) -> Markup:
    texts = {key: x if isinstance(x, str) else f"{x:.1f}" for key, x in attributes.items()}
    return tag(name, "", *children, **texts)


def _text(x: float, y: float, text: str, anchor: str = "middle", colour: str = _GREY) -> Markup:
    return _shape("text", text, x=x, y=y, text_anchor=anchor, fill=colour)


def _grid(across: _Axis, up: _Axis) -> Iterator[Markup]:
    for tick in across.ticks:
        x = across.at(tick)
        yield _shape("line", x1=x, x2=x, y1=_TOP, y2=_BOTTOM, stroke=_GREY, opacity=0.2)
        yield _text(x, _BOTTOM + 15, f"{tick:g}")
    for tick in up.ticks:
        y = up.at(tick)
        yield _shape("line", x1=_LEFT, x2=_RIGHT, y1=y, y2=y, stroke=_GREY, opacity=0.2)
        yield _text(_LEFT - 6, y + 4, prefixed(tick, "FLOP/s"), "end")
    yield _text((_LEFT + _RIGHT) / 2, _HEIGHT - 5, "FLOPs for each byte read or written")


def _slopes(roof: Roof) -> dict[str, float]:
    is_faster = roof.cached_bytes_per_second > roof.bytes_per_second
    return {"": roof.bytes_per_second} | (
        {" in cache": roof.cached_bytes_per_second} if is_faster else {}
    )


def _roof(roof: Roof, across: _Axis, up: _Axis) -> Iterator[Markup]:
    top = roof.flops_per_second
    yield _text(_RIGHT - 4, up.at(top) - 5, prefixed(top, "FLOP/s"), "end", _ROOF)
    for label, slope in _slopes(roof).items():
        start = max(10.0**across.low, 10.0**up.low / slope)
        corners = (start, start * slope), (top / slope, top), (10.0**across.high, top)
        points = " ".join(f"{across.at(x):.1f},{up.at(y):.1f}" for x, y in corners)
        dashes = "5 4" if label else "none"
        yield _shape(
            "polyline",
            points=points,
            fill="none",
            stroke=_ROOF,
            stroke_dasharray=dashes,
            stroke_width=1.5,
        )
        text = prefixed(slope, "B/s") + label
        if label:
            yield _text(across.at(top / slope) - 16, up.at(top), text, "end", _ROOF)
        else:
            yield _text(across.at(start) + 30, up.at(start * slope) - 3, text, "start", _ROOF)


def _dots(points: Sequence[Point], across: _Axis, up: _Axis) -> Iterator[Markup]:
    slowest_first = sorted(points, key=lambda point: -point.seconds)
    labels: list[tuple[float, float]] = []
    for point in slowest_first:
        x, y = across.at(point.intensity), up.at(point.rate)
        radius = 2.5 + 6 * math.sqrt(point.seconds / slowest_first[0].seconds)
        fill = _DOT if point.is_exact else "none"
        yield _shape("circle", cx=x, cy=y, r=radius, fill=fill, fill_opacity=0.4, stroke=_DOT)
        is_clear = all(abs(x - at_x) > 26 or abs(y - at_y) > 12 for at_x, at_y in labels)
        if is_clear and len(labels) < _LABELLED:
            labels.append((x, y))
            yield _text(x + radius + 3, y + 4, str(point.command), "start")


def roofline(points: Sequence[Point], roof: Roof | None) -> Markup:
    intensities, rates = [point.intensity for point in points], [point.rate for point in points]
    if roof:
        intensities += [roof.flops_per_second / slope for slope in _slopes(roof).values()]
        rates.append(roof.flops_per_second)
    across, up = _Axis.around(intensities, _LEFT, _RIGHT), _Axis.around(rates, _BOTTOM, _TOP)
    svg = _shape(
        "svg",
        _grid(across, up),
        roof and _roof(roof, across, up),
        _dots(points, across, up),
        xmlns="http://www.w3.org/2000/svg",
        width=_WIDTH,
        height=_HEIGHT,
        font_family="sans-serif",
        font_size=11,
    )
    source = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
    return tag("img", "max-width:100%;", src=source, alt="A roofline of the dispatches")
