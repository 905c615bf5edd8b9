"""How one run's results differ from the reference's, by more than rounding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hal_explore.abi.tolerance import Mask, Tolerance, Values, differing, first_of
from hal_explore.analysis.kernel.findings import Finding
from hal_explore.diagnosis.rounding import Rounding
from hal_explore.errors import counted
from hal_explore.runtime.buffer import View


@dataclass(frozen=True)
class WrongElements:
    result: int
    where: Mask
    expected: Values
    actual: Values

    def __str__(self) -> str:
        at, share = first_of(self.where), f"{int(self.where.sum()):,} of {self.where.size:,}"
        values = f"{list(at)} is {self.actual[at]!s}, not {self.expected[at]!s}"
        return f"in result {self.result}, {share} elements; {values}"


@dataclass(frozen=True)
class Difference:
    reason: str
    elements: WrongElements | None = None
    findings: Sequence[Finding] = ()


def difference_between(
    expected: Sequence[View], results: Sequence[View], tolerance: Tolerance, rounding: Rounding
) -> Difference | None:
    if len(expected) != len(results):
        return Difference(f"it has {counted(len(results), 'result')}, not {len(expected)}")
    for number, (old, new) in enumerate(zip(expected, results, strict=True)):
        if old.type != new.type:
            return Difference(f"result {number} is {new.type}, not {old.type}")
        right, actual = np.asarray(old), np.asarray(new)
        where = differing(right, actual, old.type.element_type, tolerance, rounding.spreads(number))
        if where.any():
            elements = WrongElements(number, where, right, actual)
            return Difference(str(elements), elements)
    return None
