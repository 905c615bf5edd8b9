"""The one rule for "these elements differ".

`compare` and `check` add what rounding explains, from `diagnosis/rounding.py`. Expected outputs and
the `check` dialect give IREE's fixed thresholds.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hal_explore.abi.element_type import ElementType, Kind, float_info
from hal_explore.errors import Error

Values = NDArray[np.generic]
Distances = NDArray[np.float64]
Mask = NDArray[np.bool_]

_MARGIN = 4
"""How many spreads a float of 16 bits or more may be off. In a coarser type, one step is a whole spread."""
_HOPELESS = 100
"""An element that is off by this many tolerances will not be explained by a better estimate."""


class Spread(NamedTuple):
    """How far rounding can move each element."""

    distances: Distances
    is_settled: bool
    """Whether a better estimate could be only a little larger."""


@dataclass(frozen=True)
class Tolerance:
    """How far a float may be from the expected one: `atol + rtol * abs(expected)`.

    With both, that is all that is allowed. Otherwise it adds to what rounding explains.
    """

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for given in (self.rtol, self.atol):
            if given is not None and not (isinstance(given, Real) and float(given) >= 0):
                raise Error(f"rtol= and atol= take a number from 0 up, not {given!r:.40}")

    @property
    def is_complete(self) -> bool:
        return self.rtol is not None and self.atol is not None


def differing(
    expected: Values,
    actual: Values,
    type: ElementType,
    tolerance: Tolerance,
    spreads: Iterable[Spread] = (),
    slack: Distances | float = 0.0,
) -> Mask:
    """The elements that are further apart than the tolerance, rounding and `slack` together allow.

    `spreads` gives better and better estimates of how far rounding can move each element, and is
    read only while some element differs. NaN equals NaN, and -0 equals 0.
    """
    if not differing_bytes(expected, actual).any():  # The usual case, at a fraction of the cost.
        return np.zeros(expected.shape, bool)
    apart, margin = distances(expected, actual), 1
    allowed = np.zeros(apart.shape) + slack
    if type.is_float or type.kind == Kind.COMPLEX:
        info = float_info(type.dtype)
        rtol, atol = tolerance.rtol or 0.0, tolerance.atol or 0.0
        if not tolerance.is_complete:
            rtol, atol = rtol + float(info.eps), atol + float(info.smallest_subnormal)
        margin = _MARGIN if info.bits >= 16 else 1
        with np.errstate(all="ignore"):
            sizes = np.abs(_widened(expected))
            allowed = allowed + atol + rtol * np.where(np.isfinite(sizes), sizes, 0)
    where = np.asarray(apart > allowed)
    if where.any() and not tolerance.is_complete:
        for spread, is_settled in spreads:
            with np.errstate(over="ignore"):
                limit = allowed + margin * spread
                where = np.asarray(apart > limit)
                is_hopeless = is_settled and (apart > _HOPELESS * limit).any()
            if is_hopeless or not where.any():
                break
    return where


def differing_bytes(expected: Values, actual: Values) -> Mask:
    """IREE's exact comparison, in which -0 is not 0 and a NaN may equal itself."""
    as_bytes = f"{'u' if expected.itemsize <= 8 else 'V'}{expected.itemsize}"
    return np.asarray(expected.view(as_bytes) != actual.view(as_bytes))


def first_of(where: Mask) -> tuple[int, ...]:
    """The index of the first element that is marked."""
    return tuple(map(int, np.unravel_index(np.argmax(where), where.shape)))


def distances(first: Values, second: Values) -> Distances:
    """Zero between two NaNs, and infinite between a NaN and a number."""
    with np.errstate(all="ignore"):
        wide_first, wide_second = _widened(first), _widened(second)
        apart = np.nan_to_num(np.abs(wide_first - wide_second), nan=np.inf, posinf=np.inf)
        # Large integers that differ may be the same double.
        apart = np.where(apart == 0, 1, apart)
        are_same = (first == second) | (np.isnan(wide_first) & np.isnan(wide_second))
        return np.where(are_same, 0.0, apart)


def _widened(values: Values) -> NDArray[np.float64] | NDArray[np.complex128]:
    return values.astype(np.complex128) if values.dtype.kind == "c" else values.astype(np.float64)
