"""Which thread holds which element: a map of each memory that one workgroup's threads touch."""

import colorsys
from collections.abc import Iterator, Sequence

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from hal_explore.analysis.kernel.checked_run import NOBODY, SEVERAL, AccessFacts
from hal_explore.analysis.kernel.subspans import Subspan
from hal_explore.analysis.program.meanings import binding_name
from hal_explore.views.grid import Grid
from hal_explore.views.html import (
    MONO,
    SMALL,
    WARNING,
    binding_colour,
    card,
    div,
    note,
    section,
    tint,
)

PAST_THE_END, RACED, OUTSIDE = -3, -4, -5
_GOLDEN = 0.618034
_ROWS, _COLUMNS = 16, 16
_MOST_MEMORIES = 6
_MOST_ELEMENTS = 1 << 24


def look(value: int) -> tuple[str, str]:
    """The style and label of a square that a workgroup or a thread touched."""
    if value >= 0:
        # Hues come near each other again after 5, 8, 13 and 21 steps, so the other two differ there.
        hue = 0.1 + (0.6 + value * _GOLDEN) % 1 * 0.75
        channels = colorsys.hls_to_rgb(hue, (0.52, 0.72, 0.34)[value % 3], (0.8, 0.45)[value % 2])
        colour = f"#{bytes(int(255 * channel) for channel in channels).hex()}"
        return f"background-color:{tint(colour, 0.55)};", str(value)
    return {
        NOBODY: (f"background-color:{tint('#808690', 0.1)};", ""),
        SEVERAL: (f"background-color:{tint('#808690', 0.5)};", "*"),
        RACED: (f"background-color:{WARNING};color:#fff;", "!"),
        OUTSIDE: (f"background-color:{WARNING};color:#fff;", "×"),
        PAST_THE_END: ("", ""),
    }[value]


def _corner(shape: Sequence[int], threads: NDArray[np.int32]) -> Markup | None:
    """The first rows that are touched, from the first column that is, with a square to an element."""
    long = [extent for extent in shape if extent != 1]
    width = long[-1] if len(long) > 1 else min(max(threads.size, 1), _COLUMNS)
    table = np.pad(threads, (0, -threads.size % width), constant_values=PAST_THE_END)
    table = table.reshape(-1, width)
    is_touched = (table >= 0) | (table == SEVERAL)
    if not is_touched.any():
        return None
    if table.shape[0] <= _ROWS and width <= _COLUMNS:
        return Grid(table.size, *table.shape).html(table.astype(np.int64), look)
    rows = np.flatnonzero(is_touched.any(axis=1))[:_ROWS]
    columns = np.flatnonzero(is_touched[rows].any(axis=0))
    window = table[rows, columns[0] : min(columns[0] + _COLUMNS, columns[-1] + 1)]
    first = [int(index) for index in np.unravel_index(int(rows[0] * width + columns[0]), shape)]
    shown = np.count_nonzero((window >= 0) | (window == SEVERAL))
    caption = f"from {first}: {shown:,} of the {np.count_nonzero(is_touched):,} elements touched"
    if rows[-1] - rows[0] >= len(rows):
        caption += f", without the rows of {width:,} that have none"
    squares = Grid(window.size, *window.shape).html(window.astype(np.int64), look)
    return squares + div(SMALL, caption)


def _card(colour: str | None, title: str, what: str, drawn: Markup | None) -> Markup | None:
    heading = div("font-weight:bold;font-size:12px;", title)
    return drawn and card(colour, heading, div(f"{MONO}{SMALL}margin-bottom:3px;", what), drawn)


def _cards(run: AccessFacts, sides: Sequence[tuple[Subspan, bool]]) -> Iterator[Markup | None]:
    for subspan, writes in sides:
        shape = [extent or 0 for extent in subspan.shape]
        title = f"{binding_name(run.export, subspan.slot)} {'written' if writes else 'read'}"
        colour = binding_colour(run.export.layout.flat_index(*subspan.slot))
        if (count := Grid.of(shape).size) > _MOST_ELEMENTS:
            yield _card(colour, title, subspan.type_name, note("too large to map by thread"))
        else:
            threads = run.threads_of(subspan, writes, np.arange(count))
            yield _card(colour, title, subspan.type_name, _corner(shape, threads))
    memories = run.workgroup_memories
    for memory in memories[:_MOST_MEMORIES]:
        what = f"{'x'.join(map(str, (*memory.shape, memory.element)))}, line {memory.line}"
        for writes in (True, False):
            title = f"workgroup memory {'written' if writes else 'read'}"
            yield _card(None, title, what, _corner(memory.shape, memory.threads(writes=writes)))
    if len(memories) > _MOST_MEMORIES:
        yield note(f"{len(memories) - _MOST_MEMORIES:,} more of workgroup memory not shown.")


def threads_section(run: AccessFacts, sides: Sequence[tuple[Subspan, bool]]) -> Markup | None:
    if not run.has_threads:
        return None
    return section(
        f"Threads of workgroup {run.workgroup(run.only or 0)}",
        div("overflow-x:auto;", _cards(run, sides)),
        note("Each colour and number is a thread, counted with x fastest. Grey * is several."),
    )
