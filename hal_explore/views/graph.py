"""Graphviz graphs as images, drawn to read on a light or a dark page."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false

import os
from base64 import b64encode
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from html import escape

import graphviz
from markupsafe import Markup

from hal_explore.views.html import div, note, shortened, tag

_INK, _FAINT, _EDGE = "#1f2430", "#5b6270", "#8a909b"
PLAIN = "#eef0f4"


def pale(colour: str) -> str:
    return "#" + "".join(
        f"{round(255 - (255 - part) * 0.3):02x}" for part in bytes.fromhex(colour[1:])
    )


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
                "margin": "0.1,0.04",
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

    def node(self, key: str, title: str, detail: str = "", colour: str | None = None) -> None:
        label = f"<B>{_text(title, 42)}</B>"
        if detail:
            below = f'<FONT POINT-SIZE="8.75" COLOR="{_FAINT}">{_text(detail, 56)}</FONT>'
            rows = f"<TR><TD>{label}</TD></TR><TR><TD>{below}</TD></TR>"
            label = f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="1">{rows}</TABLE>'
        self._dot.node(
            key, f"<{label}>", fillcolor=pale(colour) if colour else PLAIN, color=colour or _EDGE
        )

    def row(self, key: str, cells: Sequence[tuple[str, str, str]]) -> None:
        """A node of cells side by side, each with a title, a detail and a colour."""
        row = "".join(
            f'<TD BGCOLOR="{pale(colour)}" COLOR="{colour}" STYLE="rounded"><FONT POINT-SIZE="8.75">'
            f"<B>{_text(title, 24)}</B><BR/>{_text(detail, 24)}</FONT></TD>"
            for title, detail, colour in cells
        )
        table = f'<TABLE BORDER="0" CELLBORDER="1" CELLSPACING="3" CELLPADDING="3"><TR>{row}</TR></TABLE>'
        self._dot.node(key, f"<{table}>", shape="plain", style="")

    def edge(self, source: str, target: str, label: str = "") -> None:
        self._dot.edge(source, target, f"< {_text(label, 32)} >" if label else None)

    def _svg(self) -> bytes:
        # Imported only to draw: its wheel needs system libraries, and plain text must work without.
        import pygraphviz

        with _silenced_stderr():
            return pygraphviz.AGraph(string=self._dot.source).draw(format="svg", prog="dot")  # pyright: ignore[reportReturnType]

    def image(self, description: str) -> Markup:
        """The graph as an `<img>` or, if Graphviz does not load, a note that says why."""
        try:
            svg = self._svg()
        except ImportError as error:
            return note(
                f"The graph is left out, because pygraphviz does not load: {error}. "
                "On Linux it needs the system's glib, expat and X11 libraries."
            )
        source = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
        return div(
            "overflow:auto;margin:4px 0;",
            tag("img", "max-width:100%;margin:0;", src=source, alt=description),
        )
