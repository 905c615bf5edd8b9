"""`CheckedRun`: what `export.inspect` gives."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hal_explore.abi.encoding import integers, linear_index
from hal_explore.analysis.kernel.checked_run import NOBODY, SEVERAL
from hal_explore.analysis.kernel.findings import Finding
from hal_explore.api.buffer_view import one_or_tuple
from hal_explore.api.display import Shown
from hal_explore.errors import Error
from hal_explore.execution.dispatches import CheckedDispatch
from hal_explore.execution.launch_options import Counts

if TYPE_CHECKING:
    from hal_explore.views.live.panel import Explorer


class CheckedRun(Shown):
    """Who touched which byte in one dispatch, and what was wrong with that. `export.inspect` makes one.

    Workgroups and threads are numbered with x fastest.

    Attributes:
        results: What a call would return.

    Example:
        >>> softmax = list(hx.example("mlp").exports.values())[2]
        >>> softmax.inspect("8x10xf32=1").findings
        []
    """

    NOBODY, SEVERAL = NOBODY, SEVERAL

    def __init__(
        self, inspect: Callable[[int | None], CheckedDispatch], only: int | None = None
    ) -> None:
        self._inspect = inspect
        self._accesses, results = inspect(only)
        self.results = one_or_tuple(results)

    @cached_property
    def findings(self) -> Sequence[Finding]:
        """Each has `.kind`, `.message`, `.line`, `.workgroup`, `.thread`, `.binding`, `.offset` and `.length`."""
        return self._accesses.findings

    @property
    def workgroups(self) -> tuple[int, int, int]:
        """How many there were along x, y and z."""
        return self._accesses.count

    def readers(self, binding: int, set: int = 0) -> NDArray[np.int32]:
        """For each byte of a binding, the number of the workgroup that read it, `NOBODY` or `SEVERAL`."""
        return self._bytes(set, binding, writes=False)

    def writers(self, binding: int, set: int = 0) -> NDArray[np.int32]:
        """As `readers`, for writes."""
        return self._bytes(set, binding, writes=True)

    def reading_threads(self, binding: int, set: int = 0) -> NDArray[np.int32]:
        """As `readers`, for the threads of workgroup 0, or of the one that `only` has run."""
        return self._bytes(set, binding, writes=False, of_threads=True)

    def writing_threads(self, binding: int, set: int = 0) -> NDArray[np.int32]:
        """As `reading_threads`, for writes."""
        return self._bytes(set, binding, writes=True, of_threads=True)

    def _bytes(
        self, set: int, binding: int, *, writes: bool, of_threads: bool = False
    ) -> NDArray[np.int32]:
        run, index = self._accesses, self._accesses.export.layout.flat_index(set, binding)
        ends = (subspan.end or 0 for subspan in run.subspans if subspan.slot == (set, binding))
        users_at = run.threads_at if of_threads else run.workgroups_at
        return users_at(index, writes, np.arange(max(ends, default=0)) * 8)

    def only(self, workgroup: Counts) -> "CheckedRun":
        """The run of one workgroup alone, given by its number or as (x, y, z)."""
        id, count = integers(workgroup, "a workgroup's coordinates"), self.workgroups
        limits = (math.prod(count),) if len(id) == 1 else count
        if len(id) > 3 or not all(
            0 <= index < limit for index, limit in zip(id, limits, strict=False)
        ):
            raise Error(f"there is no workgroup {workgroup} in a grid of {count}")
        return CheckedRun(self._inspect, linear_index(id[::-1], limits[: len(id)][::-1]))

    def __repr__(self) -> str:
        from hal_explore.views.checked_run import run_text

        return run_text(self._accesses, self.findings)

    def _html(self) -> str:
        from hal_explore.views.checked_run import run_picture

        return run_picture(self._accesses, self.findings).html

    def explore(self) -> "Explorer":
        """A widget that steps through the workgroups, showing what each touches on its own."""
        from hal_explore.views.live.checked_run import explore_run

        return explore_run(
            self._accesses, self.findings, lambda number: self._inspect(number).accesses
        )
