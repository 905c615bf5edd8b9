"""A map of a tensor, with a square for each element or for each block of them."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from hal_explore.views.html import SMALL, div, join, span

_ROWS, _COLUMNS, _WRAP = 24, 48, 32
_LARGE_UP_TO, _LARGE_IF_NARROW_UP_TO = (16, 32), (16, 12)
_SAMPLES = 4
"""How many elements are sampled along each side of a block."""

_Position = TypeVar("_Position", int, NDArray[np.int64])


class Grid(NamedTuple):
    """A tensor of `size` elements, laid out in rows and columns.

    The last dimension runs across, and a tensor with only one dimension wraps. If there are too
    many rows or columns to draw, each square stands for a block of elements.
    """

    size: int
    rows: int
    columns: int

    @staticmethod
    def of(shape: Sequence[int]) -> "Grid":
        count = math.prod(shape)
        long = [extent for extent in shape if extent != 1]
        width = min(count, _WRAP * -(-count // (_WRAP * _ROWS)))
        columns = max(long[-1] if len(long) > 1 else width, 1)
        return Grid(count, -(-count // columns), columns)

    @property
    def block(self) -> tuple[int, int]:
        """The rows and columns of elements that one square stands for."""
        return -(-self.rows // _ROWS) or 1, -(-self.columns // _COLUMNS)

    def sampled(self) -> NDArray[np.int64]:
        """For each square, the flat indices of a sample of its elements, or -1 past the end."""
        axes: list[NDArray[np.int64]] = []
        for extent, size in zip((self.rows, self.columns), self.block, strict=True):
            within = np.unique(np.linspace(0, size - 1, _SAMPLES).astype(int))
            axes.append(np.minimum(np.arange(0, extent, size)[:, None] + within, extent - 1))
        places = axes[0][:, None, :, None] * self.columns + axes[1][None, :, None, :]
        places = places.reshape(*places.shape[:2], math.prod(places.shape[2:]))
        return np.where(places < self.size, places, -1)

    def square_of(self, place: _Position) -> tuple[_Position, _Position]:
        """The row and column of the square that holds a flat index, or each of an array of them."""
        return place // self.columns // self.block[0], place % self.columns // self.block[1]

    def html(
        self,
        squares: NDArray[np.int64],
        look: Callable[[int], tuple[str, str]],
        *,
        is_narrow: bool = False,
    ) -> Markup:
        """`look` gives the style and the label of a square with a value."""
        limits = _LARGE_IF_NARROW_UP_TO if is_narrow else _LARGE_UP_TO
        is_large = all(n <= most for n, most in zip(squares.shape, limits, strict=True))
        side = 19 if is_large else 9

        def run(value: int, length: int) -> Markup:
            style, label = look(value)
            box = f"display:inline-block;vertical-align:top;height:{side}px;margin:0 1px 1px 0;text-align:center;"
            width = f"width:{length * (side + 1) - 1}px;"
            return span(box + width + style, label if is_large else "", title=label or None)

        rows = (
            [(value, 1) for value in row] if is_large else [(k, len([*g])) for k, g in groupby(row)]
            for row in squares.tolist()
        )
        text = f"font-size:10px;line-height:{side}px;white-space:nowrap;"
        down, across = self.block
        scale = f"a square is {down:,} × {across:,} elements" if down * across > 1 else ""
        return join(
            div(
                text,
                (
                    div(f"height:{side + 1}px;", (run(*squares_alike) for squares_alike in row))
                    for row in rows
                ),
            ),
            div(SMALL, scale),
        )
