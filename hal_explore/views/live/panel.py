"""The widgets that every live view is made of."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import TypedDict

import anywidget
import ipywidgets
import traitlets

from hal_explore.views.html import Picture


def browser_file(name: str) -> str:
    return (files("hal_explore.widgets") / name).read_text(encoding="utf-8")


class TextChange(TypedDict):
    """What traitlets passes to the observer of a trait that holds a string."""

    owner: ipywidgets.Widget
    new: str


class Panel(anywidget.AnyWidget):
    """Shows HTML, and lights up the elements whose `data-link` or `data-lit-by` is `selected`."""

    _esm = browser_file("panel.js")
    _css = browser_file("panel.css")

    html = traitlets.Unicode().tag(sync=True)
    selected = traitlets.Unicode().tag(sync=True)
    found = traitlets.List(traitlets.Int()).tag(sync=True)
    """The lines to mark as matches. The first is scrolled to."""
    sought = traitlets.Unicode().tag(sync=True)
    """The text that those lines match. A fold that hides it is opened."""
    line = traitlets.Int(-1).tag(sync=True)
    """A line on another page of the listing, while the browser waits for that page."""
    dragged = traitlets.List(traitlets.Unicode()).tag(sync=True)
    """The `data-cell`s at which the last drag began and ended."""


class Explorer(ipywidgets.VBox):
    """Controls above a panel. Where there is no kernel, it shows a static picture instead."""

    def __init__(
        self,
        picture: Callable[[], Picture],
        controls: Sequence[ipywidgets.Widget],
        panel: anywidget.AnyWidget,
        height: str | None = None,
    ) -> None:
        row = ipywidgets.HBox(
            list(controls),
            layout={"flex_flow": "row wrap", "align_items": "center", "flex": "none"},
        )
        self._parts: list[ipywidgets.Widget] = [*controls, row, panel]
        super().__init__([row, panel] if controls else [panel], layout={"height": height})
        self._picture = picture
        self.controls = tuple(controls)
        self.panel = panel

    def close(self) -> None:
        """Close the child widgets too. ipywidgets keeps an open widget alive, and its data with it."""
        for widget in self._parts:
            widget.close()
        super().close()

    def _repr_mimebundle_(self, **kwargs: object) -> dict[str, object]:
        picture = self._picture()
        # By this mark, our JupyterLab extension knows to show the picture once the widget is gone.
        marked = replace(picture, html=f"<div data-hal-explore>{picture.html}</div>")
        return {**super()._repr_mimebundle_(**kwargs), **marked.bundle()}

    def __repr__(self) -> str:
        return self._picture().text


def on_change(
    controls: Sequence[ipywidgets.Widget], update: Callable[[], None], name: str = "value"
) -> None:
    """Call `update` now, and whenever one of the controls changes."""

    def changed(_: object) -> None:
        update()

    for control in controls:
        control.observe(changed, name)
    update()
