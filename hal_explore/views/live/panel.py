"""The widgets that every live view is made of."""

# pyright: reportUnknownMemberType=false

from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any

import anywidget
import ipywidgets
import traitlets

from hal_explore.views.html import Picture

_WIDGETS = files("hal_explore.widgets")


class Panel(anywidget.AnyWidget):
    """Shows HTML, and lights up the elements whose `data-link` or `data-lit-by` is `selected`."""

    _esm = (_WIDGETS / "panel.js").read_text(encoding="utf-8")
    _css = (_WIDGETS / "panel.css").read_text(encoding="utf-8")

    html = traitlets.Unicode().tag(sync=True)
    selected = traitlets.Unicode().tag(sync=True)
    found = traitlets.List(traitlets.Int()).tag(sync=True)
    """The lines to mark as matches. The first is scrolled to."""
    line = traitlets.Int(-1).tag(sync=True)
    """A line on another page of the listing, while the browser waits for that page."""
    dragged = traitlets.List(traitlets.Unicode()).tag(sync=True)
    """The `data-cell`s at which the last drag began and ended."""


class Explorer(ipywidgets.VBox):
    """Controls above a panel. Where there is no kernel, it shows a static picture instead."""

    def __init__(
        self, picture: Callable[[], Picture], controls: Sequence[Any], panel: Panel
    ) -> None:
        row = ipywidgets.HBox(
            list(controls), layout={"flex_flow": "row wrap", "align_items": "center"}
        )
        self._parts: list[Any] = [*controls, row, panel]
        super().__init__([row, panel] if controls else [panel])
        self._picture = picture
        self.controls = tuple(controls)
        self.panel = panel

    def close(self) -> None:
        """ipywidgets holds each open widget, and through its callbacks the data that it shows."""
        for each in self._parts:
            each.close()
        super().close()

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        live: Any = super()._repr_mimebundle_(**kwargs)
        return live | self._picture().bundle()

    def __repr__(self) -> str:
        return self._picture().text


def on_change(controls: Sequence[Any], update: Callable[[], None], name: str = "value") -> None:
    """Call `update` now, and whenever one of the controls changes."""

    def changed(_: Any) -> None:
        update()

    for control in controls:
        control.observe(changed, name)
    update()
