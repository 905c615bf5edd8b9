"""Whether two results of one kernel differ by more than rounding."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hal_explore.abi.element_type import ElementType, float_info
from hal_explore.analysis.commands import RecordedCommand

_EPSILONS = {8: 1, 16: 4, 32: 1024, 64: 1024}
"""By width. Narrow floats compute in f32 and round once, while a long sum of wide ones drifts."""


@dataclass(frozen=True)
class Spot:
    """The elements of one subspan that stand out after a command."""

    command: RecordedCommand
    binding: int
    where: NDArray[np.bool_]
    values: tuple[NDArray[Any], ...]
    """One for each device that has a say."""

    @property
    def first(self) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(np.argmax(self.where), self.where.shape)))


def differing(
    a: NDArray[Any], b: NDArray[Any], type: ElementType, rtol: float | None, atol: float | None
) -> NDArray[np.bool_]:
    if not type.is_float:
        return np.asarray(a != b)
    with np.errstate(all="ignore"):
        x, y, info = a.astype(float), b.astype(float), float_info(type.dtype)
        rounding = float(info.eps) * _EPSILONS.get(type.bits, 1)
        sizes = np.abs(x[np.isfinite(x)])
        scale = float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0
        least = max(rounding * scale, float(info.tiny))
        return ~np.asarray(
            np.isclose(
                y, x, rounding if rtol is None else rtol, least if atol is None else atol, True
            )
        )
