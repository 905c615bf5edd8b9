"""Graphviz graphs as images, drawn to read on a light or a dark page."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false

import os
from base64 import b64encode
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from html import escape
from xml.etree import ElementTree

import graphviz
from markupsafe import Markup

from hal_explore.views.html import div, note, shortened, tag

_INK, _FAINT, _EDGE, _PLAIN = "#1f2430", "#5b6270", "#8a909b", "#eef0f4"
_DARK_PAGE, _DARK_COLOURS = "#1b1d22", {_INK: "#e6e8ec", _FAINT: "#b4bac5", _PLAIN: "#2b2f37"}
_WIDEST = 760


def _washed(colour: str, page: str) -> str:
    """The opaque colour that a little of `colour` makes on a page."""
    pairs = zip(bytes.fromhex(colour[1:]), bytes.fromhex(page[1:]), strict=True)
    return "#" + bytes(round(0.3 * own + 0.7 * behind) for own, behind in pairs).hex()


def _text(text: str, limit: int) -> str:
    """Escape users' text for an HTML label. Graphviz expands backslashes even there."""
    printable = "".join(char if char.isprintable() else "\ufffd" for char in shortened(text, limit))
    return escape(printable).replace("\\", "\\\\") or " "


@contextmanager
def _silenced_stderr() -> Generator[None]:
    """Hide the warnings that the Fontconfig in Graphviz's wheel prints about newer config files."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


class Graph:
    def __init__(self, direction: str) -> None:
        # Graphviz measures text here and the browser draws it. Only monospaced fonts all agree.
        font = {"fontname": "monospace", "fontsize": "10"}
        self._in_the_dark = dict(_DARK_COLOURS)
        self._dot = graphviz.Digraph(
            graph_attr={
                "rankdir": direction,
                "bgcolor": "transparent",
                "nodesep": "0.16",
                "ranksep": "0.26",
                "pad": "0.05",
            },
            node_attr={
                "shape": "box",
                "style": "rounded,filled",
                "margin": "0.14,0.06",
                "height": "0.2",
                "fontcolor": _INK,
                **font,
            },
            edge_attr={
                "color": _EDGE,
                "fontcolor": _EDGE,
                "arrowsize": "0.6",
                **font,
                "fontsize": "8.75",
            },
        )

    def _fill(self, colour: str) -> str:
        light = _washed(colour, "#ffffff")
        self._in_the_dark[light] = _washed(colour, _DARK_PAGE)
        return light

    def node(self, key: str, title: str, detail: str = "", colour: str | None = None) -> None:
        label = f"<B>{_text(title, 42)}</B>"
        if detail:
            below = f'<FONT POINT-SIZE="8.75" COLOR="{_FAINT}">{_text(detail, 56)}</FONT>'
            rows = f"<TR><TD>{label}</TD></TR><TR><TD>{below}</TD></TR>"
            label = f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="1">{rows}</TABLE>'
        self._dot.node(
            key,
            f"<{label}>",
            fillcolor=self._fill(colour) if colour else _PLAIN,
            color=colour or _EDGE,
        )

    def row(self, key: str, cells: Sequence[tuple[str, str, str]]) -> None:
        """A node of cells side by side, each with a title, a detail and a colour."""
        row = "".join(
            f'<TD BGCOLOR="{self._fill(colour)}" COLOR="{colour}" STYLE="rounded"><FONT POINT-SIZE="8.75">'
            f"<B>{_text(title, 24)}</B><BR/>{_text(detail, 24)}</FONT></TD>"
            for title, detail, colour in cells
        )
        table = f'<TABLE BORDER="0" CELLBORDER="1" CELLSPACING="3" CELLPADDING="5"><TR>{row}</TR></TABLE>'
        self._dot.node(key, f"<{table}>", shape="plain", style="")

    def edge(self, source: str, target: str, label: str = "") -> None:
        self._dot.edge(source, target, f"< {_text(label, 32)} >" if label else None)

    def _svg(self) -> bytes:
        # Imported only to draw: its wheel needs system libraries, and plain text must work without.
        import pygraphviz

        with _silenced_stderr():
            return pygraphviz.AGraph(string=self._dot.source).draw(format="svg", prog="dot")  # pyright: ignore[reportReturnType]

    def _themed(self, svg: bytes) -> bytes:
        """An image follows the colour scheme of the page that it is on, which JupyterLab's theme sets."""
        rules = "".join(
            f'[fill="{light}"]{{fill:{dark}}}' for light, dark in self._in_the_dark.items()
        )
        style = f"<style>@media (prefers-color-scheme:dark){{{rules}}}</style>"
        return svg.replace(b"</svg>", f"{style}</svg>".encode())

    def image(self, description: str) -> Markup:
        """The graph as an `<img>` or, if Graphviz does not load, a note that says why."""
        try:
            svg = self._themed(self._svg())
        except ImportError as error:
            return note(
                f"The graph is left out, because pygraphviz does not load: {error}. "
                "On Linux it needs the system's glib, expat and X11 libraries."
            )
        source = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
        # On a narrow page it shrinks only as far as it can be read, and then scrolls.
        points = float(ElementTree.fromstring(svg).attrib["width"].removesuffix("pt"))
        return div(
            "overflow:auto;margin:4px 0;",
            tag(
                "img",
                f"max-width:100%;min-width:{min(points, _WIDEST):.0f}px;margin:0;",
                src=source,
                alt=description,
            ),
        )
