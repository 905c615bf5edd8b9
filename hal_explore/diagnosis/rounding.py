"""Estimates how far rounding can move each element of a result, for `abi/tolerance.py`'s rule.

That depends on what a kernel does: on the length and size of its
sums, on what cancels, and on what it then divides by or compares. So the reference is run again
on the CPU, with each rounding and each sum made a little worse than a device may make it. An
element may differ by a few times the most that any such trial moves it. Trials run only while
some difference is left to explain.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from hal_explore.abi.perturbation import UNDISTURBED, Perturbation
from hal_explore.abi.tolerance import Distances, Spread, Values, distances
from hal_explore.errors import Error, InternalError

_TRIALS, _TRIALS_TO_SETTLE = 16, 4
MAY_FLUSH = ("bf16", "f32", "f64")
"""The types whose subnormal values a device may take for zero."""


class Rounding:
    """How far rounding can move each element of a computation's results."""

    def __init__(
        self, rerun: Callable[[Perturbation], Sequence[Values]], *, against_iree: bool = False
    ) -> None:
        """`rerun` gives the results on the CPU, from the same inputs each time."""
        self._rerun, self._trials, self._against_iree = rerun, 0, against_iree
        self._spreads: list[Distances] = []

    @cached_property
    def _undisturbed(self) -> Sequence[Values] | None:
        return self._attempt(UNDISTURBED)

    @property
    def is_known(self) -> bool:
        """False if the computation cannot run on the CPU."""
        return self._undisturbed is not None

    @cached_property
    def flushing_moves(self) -> list[Distances]:
        """How far each element moves if all subnormal values are taken for zero."""
        return self.moves(Perturbation(flushed=MAY_FLUSH))

    def spreads(self, result: int) -> Iterator[Spread]:
        """The most that each element has moved, after more and more trials."""
        if self._spreads:
            yield Spread(self._spreads[result], self._trials >= _TRIALS_TO_SETTLE)
        while self._trials < _TRIALS and self.is_known:
            moves = self.moves(Perturbation(self._trials, as_iree_may=self._against_iree))
            self._trials += 1
            if moves:
                self._spreads = [*map(np.maximum, moves, self._spreads or moves)]
                yield Spread(self._spreads[result], self._trials >= _TRIALS_TO_SETTLE)

    def moves(self, perturbation: Perturbation) -> list[Distances]:
        """How far one run is from the undisturbed one. Empty if that changes the program's course."""
        before, after = self._undisturbed or (), self._attempt(perturbation) or ()
        if [values.shape for values in before] != [values.shape for values in after]:
            return []
        return [*map(distances, before, after)]

    def _attempt(self, perturbation: Perturbation) -> Sequence[Values] | None:
        try:
            return self._rerun(perturbation)
        except InternalError:
            raise
        except Error:  # A disturbed value may well be an index that is now out of bounds.
            return None
