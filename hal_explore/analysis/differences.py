"""Whether two results of one kernel differ by more than rounding."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hal_explore.abi.element_type import ElementType, Kind, float_info
from hal_explore.analysis.commands import RecordedCommand
from hal_explore.errors import Error

_EPSILONS = {8: 1, 16: 4, 32: 1024, 64: 1024}
"""By width. Narrow floats compute in f32 and round once, while a long sum of wide ones drifts."""


@dataclass(frozen=True)
class Spot:
    """The elements of one subspan that stand out after a command."""

    command: RecordedCommand
    binding: int
    where: NDArray[np.bool_]
    values: tuple[NDArray[Any], ...]
    """On each of the two devices."""

    @property
    def first(self) -> tuple[int, ...]:
        return first_of(self.where)


def first_of(where: NDArray[np.bool_]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(where), where.shape)))


def check_tolerances(*tolerances: Any) -> None:
    for each in tolerances:
        if each is not None and not (isinstance(each, Real) and float(each) >= 0):
            raise Error(f"rtol= and atol= take a number from 0 up, not {each!r:.40}")


def differing(
    a: NDArray[Any], b: NDArray[Any], type: ElementType, rtol: float | None, atol: float | None
) -> NDArray[np.bool_]:
    is_complex = type.kind == Kind.COMPLEX
    if not (type.is_float or is_complex):
        return np.asarray(a != b)
    with np.errstate(all="ignore"):
        x, y = (each.astype(complex if is_complex else float) for each in (a, b))
        info = float_info(type.dtype)
        rounding = float(info.eps) * _EPSILONS.get(info.bits, 1)
        sizes = np.abs(x[np.isfinite(x)])
        scale = float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0
        least = max(rounding * scale, float(info.tiny))
        return ~np.asarray(
            np.isclose(
                y, x, rounding if rtol is None else rtol, least if atol is None else atol, True
            )
        )
