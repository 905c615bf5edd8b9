"""The one rule for "these results differ by more than rounding".

How far rounding can move a result depends on what a kernel does: on the length and size of its
sums, on what cancels, and on what it then divides by or compares. So the reference is run again
on the CPU, with each rounding and each sum made a little worse than a device may make it. An
element may differ by a few times the most that any such trial moves it. Trials run only while
some difference is left to explain.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hal_explore.abi.element_type import ElementType, Kind, float_info
from hal_explore.abi.perturbation import UNDISTURBED, Perturbation
from hal_explore.analysis.program.commands import CommandFacts
from hal_explore.errors import Error, InternalError

Values = NDArray[Any]
Mask = NDArray[np.bool_]

_TRIALS = 16
_MARGIN = 4
"""For floats of 16 bits and more. In a coarser type, one step is the whole of a trial's error."""


@dataclass(frozen=True)
class MarkedElements:
    """The elements of one subspan that stand out after a command."""

    command: CommandFacts
    binding: int
    where: Mask
    values: tuple[Values, ...]
    """On each of the two devices."""
    remark: str = ""
    """What is known of the cause."""

    @property
    def first(self) -> tuple[int, ...]:
        return first_of(self.where)


def first_of(where: Mask) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(where), where.shape)))


@dataclass(frozen=True)
class Tolerance:
    """What the user allows. With both, it is all that is allowed; otherwise it adds to rounding."""

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for given in (self.rtol, self.atol):
            if given is not None and not (isinstance(given, Real) and float(given) >= 0):
                raise Error(f"rtol= and atol= take a number from 0 up, not {given!r:.40}")

    @property
    def is_complete(self) -> bool:
        return self.rtol is not None and self.atol is not None


class Rounding:
    """How far rounding can move each element of a computation's results."""

    def __init__(self, rerun: Callable[[Perturbation], Sequence[Values]]) -> None:
        """`rerun` gives the results on the CPU, from the same inputs each time."""
        self._rerun, self._trials = rerun, 0
        self._spreads: list[Values] = []

    @cached_property
    def _undisturbed(self) -> Sequence[Values] | None:
        return self._attempt(UNDISTURBED)

    @property
    def is_known(self) -> bool:
        """False if the computation cannot run on the CPU."""
        return self._undisturbed is not None

    def spreads(self, result: int) -> Iterator[Values]:
        """The most that each element has moved, after more and more trials."""
        if self._spreads:
            yield self._spreads[result]
        while self._trials < _TRIALS and self.is_known:
            moves = self.moves(Perturbation(self._trials))
            self._trials += 1
            if moves:
                self._spreads = [*map(np.maximum, moves, self._spreads or moves)]
                yield self._spreads[result]

    def moves(self, perturbation: Perturbation) -> list[Values]:
        """How far one run is from the undisturbed one. Empty if that changes the program's course."""
        before, after = self._undisturbed or (), self._attempt(perturbation) or ()
        if [values.shape for values in before] != [values.shape for values in after]:
            return []
        return [*map(_distance, before, after)]

    def _attempt(self, perturbation: Perturbation) -> Sequence[Values] | None:
        try:
            return self._rerun(perturbation)
        except InternalError:
            raise
        except Error:  # A disturbed value may well be an index that is now out of bounds.
            return None


def differing(
    expected: Values,
    actual: Values,
    type: ElementType,
    tolerance: Tolerance,
    spreads: Iterable[Values] = (),
    slack: Values | float = 0.0,
) -> Mask:
    """The elements that are further apart than the tolerance, rounding and `slack` together allow.

    NaN equals NaN, and -0 equals 0.
    """
    distance, margin = _distance(expected, actual), 1
    allowed = np.zeros(distance.shape) + slack
    if type.is_float or type.kind == Kind.COMPLEX:
        info = float_info(type.dtype)
        rtol, atol = tolerance.rtol or 0.0, tolerance.atol or 0.0
        if not tolerance.is_complete:
            rtol, atol = rtol + float(info.eps), atol + float(info.smallest_subnormal)
        margin = _MARGIN if info.bits >= 16 else 1
        with np.errstate(all="ignore"):
            sizes = np.abs(_widened(expected))
            allowed = allowed + atol + rtol * np.where(np.isfinite(sizes), sizes, 0)
    where = np.asarray(distance > allowed)
    if where.any() and not tolerance.is_complete:
        for spread in spreads:
            with np.errstate(over="ignore"):
                where = np.asarray(distance > allowed + margin * spread)
            if not where.any():
                break
    return where


def _widened(values: Values) -> Values:
    return values.astype(complex if values.dtype.kind == "c" else float)


def _distance(a: Values, b: Values) -> Values:
    """Zero between two NaNs, and infinite between a NaN and a number."""
    with np.errstate(all="ignore"):
        x, y = _widened(a), _widened(b)
        distance = np.nan_to_num(np.abs(x - y), nan=np.inf, posinf=np.inf)
        # Large integers that differ may be the same double.
        distance = np.where(distance == 0, 1, distance)
        return np.where((a == b) | (np.isnan(x) & np.isnan(y)), 0, distance)
