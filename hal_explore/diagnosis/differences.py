"""How one run's results differ from the reference's, by more than rounding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.tolerance import Mask, Tolerance, Values, differing, first_of
from hal_explore.analysis.kernel.findings import Finding
from hal_explore.diagnosis.rounding import Rounding
from hal_explore.errors import counted
from hal_explore.runtime.buffer import View


@dataclass(frozen=True)
class WrongElements:
    holder: str
    """Such as "result 0"."""
    where: Mask
    expected: Values
    actual: Values

    def __str__(self) -> str:
        at, share = first_of(self.where), f"{int(self.where.sum()):,} of {self.where.size:,}"
        values = f"{list(at)} is {self.actual[at]!s}, not {self.expected[at]!s}"
        return f"in {self.holder}, {share} elements; {values}"


@dataclass(frozen=True)
class Difference:
    reason: str
    elements: WrongElements | None = None
    findings: Sequence[Finding] = ()
    why_hidden: str = ""
    """If earlier stages cannot show this fault, why. Then its stage's pass is not the one to blame."""

    @property
    def kind(self) -> str:
        """That of its first finding, or "values" if wrong elements are all that it has, or "other"."""
        if self.findings:
            return self.findings[0].kind
        return "values" if self.reason == str(self.elements) else "other"


def first_differing(
    expected: Sequence[Values], actual: Sequence[Values], tolerance: Tolerance, rounding: Rounding
) -> Difference | None:
    """The first result that differs by more than rounding and flushed subnormals explain."""
    if len(expected) != len(actual):
        return Difference(f"it has {counted(len(actual), 'result')}, not {len(expected)}")
    for number, (right, given) in enumerate(zip(expected, actual, strict=True)):
        if right.shape != given.shape:
            return Difference(f"result {number} has the shape {given.shape}, not {right.shape}")
        given = given.astype(right.dtype, copy=False)  # IREE's VM holds numbers in 32 or 64 bits.
        element = ElementType.from_dtype(right.dtype)
        if not differing(right, given, element, tolerance, rounding.spreads(number)).any():
            continue
        moves = rounding.flushing_moves if not tolerance.is_complete else []
        slack = moves[number] if moves else 0.0
        where = differing(right, given, element, tolerance, rounding.spreads(number), slack)
        if where.any():
            elements = WrongElements(f"result {number}", where, right, given)
            return Difference(str(elements), elements)
    return None


def difference_between(
    expected: Sequence[View], results: Sequence[View], tolerance: Tolerance, rounding: Rounding
) -> Difference | None:
    """As `first_differing`, for views, which must have the same types too."""
    for number, (old, new) in enumerate(zip(expected, results, strict=False)):
        if old.type != new.type and len(expected) == len(results):
            return Difference(f"result {number} is {new.type}, not {old.type}")
    right, actual = ([*map(np.asarray, side)] for side in (expected, results))
    return first_differing(right, actual, tolerance, rounding)
