"""What a call returns, and whether that is what was expected."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hal_explore.abi.element_type import ElementType, Kind
from hal_explore.api.buffer_view import BufferView
from hal_explore.runtime.buffer import Buffer


@dataclass(frozen=True)
class Thresholds:
    """How far a float may be from the expected one. The defaults are `iree-run-module`'s."""

    f16: float = 1e-3
    bf16: float = 1e-2
    f32: float = 1e-4
    f64: float = 1e-4
    rtol: float = 1e-5
    is_exact: bool = False
    """Whether to compare bytes, so that -0 is not 0."""

    def agree(self, actual: NDArray[Any], wanted: NDArray[Any], element: ElementType) -> Any:
        """A mask of the elements that are near enough."""
        if self.is_exact:
            as_bytes = f"V{wanted.itemsize}"
            return actual.view(as_bytes) == wanted.view(as_bytes)
        if not (element.is_float or element.kind == Kind.COMPLEX):
            return actual == wanted
        real = {"f16": self.f16, "bf16": self.bf16, "f32": self.f32, "f64": self.f64}
        atol = (real | {"cf64": self.f32, "cf128": self.f64}).get(element.name, 0)
        return np.isclose(
            actual.astype(complex), wanted.astype(complex), self.rtol, atol, equal_nan=True
        )


_IREES = Thresholds()


def one_or_tuple(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def results_of(returned: Any) -> list[Any]:
    return [] if returned is None else [*returned] if type(returned) is tuple else [returned]


def difference(
    result: Any, expected: BufferView | Buffer, thresholds: Thresholds = _IREES
) -> str | None:
    """Why a result is not the expected one."""
    if not isinstance(result, BufferView | Buffer):
        if isinstance(expected, Buffer) or not _could_hold(expected, result):
            wanted = "a buffer" if isinstance(expected, Buffer) else expected.type
            return f"it is {result!r:.40}, but {wanted} was expected"
    elif isinstance(result, Buffer) or isinstance(expected, Buffer) or not expected.type.is_dense:
        ours, theirs = (
            each.read().tobytes() if isinstance(each, Buffer) else bytes(each)
            for each in (result, expected)
        )
        return None if ours == theirs else "its bytes differ"
    elif (result.shape, result.element_type.signless) != (
        expected.shape,
        expected.element_type.signless,
    ):
        return f"it is {result.type}, but {expected.type} was expected"
    wanted, element = np.asarray(expected), expected.element_type
    with np.errstate(all="ignore"):
        actual = np.asarray(result).astype(wanted.dtype, casting="unsafe")
        agrees = thresholds.agree(actual, wanted, element)
    if np.all(agrees):
        return None
    first = int(np.argmin(agrees))
    return f"element at index {first} ({actual.flat[first]}) does not match the expected ({wanted.flat[first]})"


def _could_hold(expected: BufferView, scalar: Any) -> bool:
    element = expected.element_type
    if expected.shape or not expected.type.is_dense:
        return False
    if isinstance(scalar, int) and element.dtype == bool:
        return scalar in (0, 1)
    if isinstance(scalar, int) and element.is_integer:
        return -(1 << element.bits - 1) <= scalar < 1 << element.bits
    return isinstance(scalar, float) and element.is_float
