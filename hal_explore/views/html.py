"""HTML whose text is always escaped, and whose look survives in an untrusted notebook.

Such a notebook keeps only literal inline styles, so there is no style sheet. Every colour is
either inherited, translucent, or a mid-tone that reads on both of JupyterLab's themes.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

from markupsafe import Markup

Child = str | Iterable["Child"] | None

MONO = "font-family:Menlo,Consolas,monospace;font-size:12px;"
MUTED = "color:#808690;"
SMALL = f"{MUTED}font-size:11px;"
LINE = "rgba(128,134,144,0.45)"
WARNING = "#d9534f"
_BINDING_COLOURS = (
    "#2f86d6",
    "#e0801a",
    "#1fa378",
    "#c765a8",
    "#8a72d9",
    "#b39b12",
    "#2fb0c4",
    "#d1604f",
)


def binding_colour(flat_index: int) -> str:
    return _BINDING_COLOURS[flat_index % len(_BINDING_COLOURS)]


def tint(colour: str, opacity: float = 0.18) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def join(*children: Child) -> Markup:
    pieces: list[str] = []
    for child in children:
        if isinstance(child, str):
            pieces.append(child if isinstance(child, Markup) else escape(child, quote=False))
        elif child is not None:
            pieces.append(join(*child))
    return Markup("".join(pieces))


def tag(name: str, style: str, *children: Child, **attributes: str | None) -> Markup:
    """An element. `data_link=` is the attribute `data-link`, and a None attribute is left out."""
    given = {"style": style or None, **attributes}
    text = "".join(
        f' {key.replace("_", "-")}="{escape(value)}"'
        for key, value in given.items()
        if value is not None
    )
    return Markup(f"<{name}{text}>{join(*children)}</{name}>")


def div(style: str, *children: Child, **attributes: str | None) -> Markup:
    return tag("div", style, *children, **attributes)


def span(style: str, *children: Child, **attributes: str | None) -> Markup:
    return tag("span", style, *children, **attributes)


def frame(kind: str, name: str, facts: Iterable[str], *children: Child) -> Markup:
    """A picture under its heading."""
    heading = div(
        "margin-bottom:8px;",
        span(f"{SMALL}text-transform:uppercase;letter-spacing:1px;margin-right:8px;", kind),
        span(
            f"{MONO}font-size:13px;font-weight:bold;margin-right:10px;word-break:break-all;", name
        ),
        " ",
        span(MUTED, " · ".join(filter(None, facts))),
    )
    return div(
        "font-size:13px;line-height:1.45;width:100%;max-width:1100px;padding:4px 0;",
        heading,
        *children,
    )


def section(title: str, *children: Child, is_open: bool = True) -> Markup:
    summary = tag("summary", f"{MUTED}cursor:pointer;", title)
    return tag("details", "margin-top:8px;", summary, *children, open="" if is_open else None)


def note(text: str) -> Markup:
    return div(f"{SMALL}margin:4px 0;", text)


def card(colour: str | None, *children: Child, link: str | None = None) -> Markup:
    paint = f"border:1px solid {colour or LINE};background-color:{tint(colour or '#808690', 0.13 if colour else 0.06)};"
    box = "display:inline-block;vertical-align:top;border-radius:6px;padding:5px 9px;margin:0 6px 6px 0;"
    box += "box-sizing:border-box;max-width:98%;"
    return div(paint + box, *children, data_link=link, tabindex=link and "0")


def table(headings: Iterable[str], rows: Iterable[Iterable[Child]]) -> Markup:
    cell = "text-align:left;padding:2px 14px 2px 0;vertical-align:top;"
    line = f"background-color:transparent;border-bottom:1px solid {LINE};"
    head = tag(
        "tr", line, (tag("th", f"{cell}{SMALL}font-weight:normal;", text) for text in headings)
    )
    body = (tag("tr", line, (tag("td", cell, content) for content in row)) for row in rows)
    return tag(
        "table", "border-collapse:collapse;margin:6px 0;font-size:12px;color:inherit;", head, body
    )


def error_box(error: Exception | str) -> Markup:
    style = (
        f"{MONO}white-space:pre-wrap;margin:6px 0;padding:4px 8px;border-left:3px solid {WARNING};"
    )
    return div(f"{style}background-color:{tint(WARNING, 0.1)};", str(error), role="alert")


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit * 2 // 3]}…{text[-(limit // 3 - 1) :]}"


def short_size(size: int) -> str:
    """A size in bytes, rounded to about three digits."""
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    number = size / 1024**power
    return (
        f"{number:{'.0f' if number >= 100 else '.3g'}} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"
    )


def size_text(size: int) -> str:
    """An exact size, in the largest unit that needs at most two decimals."""
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= scale and size * 100 % scale == 0:
            return f"{size / scale:g} {unit}"
    return f"{size:,} B"


@dataclass(frozen=True)
class Picture:
    """What a cell shows. The text carries all the facts, for terminals and for nbval."""

    text: str
    html: str

    def bundle(self) -> dict[str, str]:
        return {"text/plain": self.text, "text/html": str(self.html)}
