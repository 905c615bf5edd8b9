"""Where two devices disagree: a map of the result, with the elements at fault marked."""

from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup

from hal_explore.diagnosis.rounding import MarkedElements
from hal_explore.views.export import export_picture
from hal_explore.views.grid import Grid
from hal_explore.views.html import MONO, WARNING, Picture, div, frame, join, tint
from hal_explore.views.live.panel import Explorer, Panel


def _sentences(title: str, spot: MarkedElements | None, devices: Sequence[str]) -> list[str]:
    if spot is None:
        return [f"{title}: none"]
    share = f"{int(spot.where.sum()):,} of {spot.where.size:,}"
    values = ", ".join(
        f"{each[spot.first]!s} on {name}" for name, each in zip(devices, spot.values, strict=True)
    )
    lines = [
        f"{title}: command {spot.command.number}, {spot.command.name}, line {spot.command.line}",
        f"  binding {spot.binding}, {share} elements; {list(spot.first)} is {values}",
    ]
    return [*lines, f"  {spot.remark}"] if spot.remark else lines


def _map(spot: MarkedElements) -> Markup:
    grid = Grid.of(spot.where.shape)
    squares = np.where(grid.sampled().max(2) < 0, 0, 1)
    squares[grid.square_of(np.flatnonzero(spot.where))] = 2
    looks = (
        ("", ""),
        (f"background-color:{tint('#808690')};", ""),
        (f"background-color:{WARNING};color:#fff;", "!"),
    )
    return div("margin-top:4px;", grid.html(squares, looks.__getitem__))


def comparison_picture(
    name: str, devices: Sequence[str], spots: Mapping[str, MarkedElements | None]
) -> Picture:
    parts = [(_sentences(title, spot, devices), spot) for title, spot in spots.items()]
    text = "\n  ".join(
        (
            f"Comparison of @{name} on {' and '.join(devices)}",
            *(line for lines, _ in parts for line in lines),
        )
    )
    body = (
        div("margin-bottom:8px;", (div(MONO, line) for line in lines), spot and _map(spot))
        for lines, spot in parts
    )
    return Picture(text, frame("comparison", f"@{name}", [" and ".join(devices)], body))


def explore_comparison(
    name: str, devices: Sequence[str], spots: Mapping[str, MarkedElements | None]
) -> Explorer:
    picture, panel = comparison_picture(name, devices, spots), Panel()
    spot = next(filter(None, spots.values()), None)
    export = spot and spot.command.export
    panel.html = join(Markup(picture.html), export and Markup(export_picture(export).html))
    return Explorer(lambda: picture, [], panel)
