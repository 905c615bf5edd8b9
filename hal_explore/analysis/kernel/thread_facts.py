"""Which thread of one workgroup read and wrote each element, as a checked run noted it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Attribute

from hal_explore.abi import shadow
from hal_explore.backends.cpu.checked import Cells
from hal_explore.dialects.shapes import element_of, shape_of
from hal_explore.passes.checks.watch_accesses import SharedAllocation

NOBODY, SEVERAL = -1, -2


def threads_in(cells: Cells, granules: NDArray[np.int64], *, writes: bool) -> NDArray[np.int32]:
    """The number of the thread that touched each of these granules, or `NOBODY` or `SEVERAL`."""
    found = np.full(granules.shape, NOBODY, np.int32)
    places = granules - cells.first
    inside = (places >= 0) & (places < len(cells.words))
    # A cell has 0 for nobody and -1 for several.
    found[inside] = (
        cells.words[places[inside], shadow.Cell.WRITER if writes else shadow.Cell.READER] - 1
    )
    return found


class WorkgroupMemory(NamedTuple):
    """An allocation that the source placed in workgroup memory."""

    shape: tuple[int, ...]
    element: Attribute
    line: int | None
    cells: Cells

    def threads(self, *, writes: bool) -> NDArray[np.int32]:
        """`threads_in`, for each element in row-major order."""
        count = math.prod(self.shape)
        lanes = len(self.cells.words) // max(count, 1)
        return threads_in(self.cells, np.arange(count) * lanes, writes=writes)


def workgroup_memories(
    cells: Sequence[tuple[int | SharedAllocation, Cells]],
) -> Iterator[WorkgroupMemory]:
    for owner, own in cells:
        if isinstance(owner, SharedAllocation) and (type := owner.declared) is not None:
            shape = shape_of(type) if min(shape_of(type), default=0) >= 0 else (owner.elements,)
            yield WorkgroupMemory(shape, element_of(type), owner.line, own)
