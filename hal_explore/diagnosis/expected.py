"""Whether a result is the one that a user or a trace expects, by IREE's thresholds."""

from dataclasses import dataclass

import numpy as np

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import ViewType
from hal_explore.abi.tolerance import Tolerance, differing, differing_bytes
from hal_explore.runtime.buffer import Buffer, View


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

    def tolerance(self, element: ElementType) -> Tolerance:
        real = {"f16": self.f16, "bf16": self.bf16, "f32": self.f32, "f64": self.f64}
        atol = (real | {"cf64": self.f32, "cf128": self.f64}).get(element.name, 0)
        return Tolerance(self.rtol, atol)


_IREES = Thresholds()


def difference(
    result: object, expected: View | Buffer, thresholds: Thresholds = _IREES
) -> str | None:
    """Why a result is not the expected one."""
    if not isinstance(result, View | Buffer):
        if isinstance(expected, Buffer) or not _could_hold(expected.type, result):
            wanted = "a buffer" if isinstance(expected, Buffer) else expected.type
            return f"it is {result!r:.40}, but {wanted} was expected"
    elif isinstance(result, Buffer) or isinstance(expected, Buffer) or not expected.type.is_located:
        return None if _bytes_of(result) == _bytes_of(expected) else "its bytes differ"
    elif (result.type.shape, result.type.element_type.signless) != (
        expected.type.shape,
        expected.type.element_type.signless,
    ):
        return f"it is {result.type}, but {expected.type} was expected"
    wanted, element = np.asarray(expected), expected.type.element_type
    with np.errstate(all="ignore"):
        actual = np.asarray(result).astype(wanted.dtype, casting="unsafe")
    if thresholds.is_exact:
        where = differing_bytes(wanted, actual)
    else:
        where = differing(wanted, actual, element, thresholds.tolerance(element))
    if not where.any():
        return None
    first = int(np.argmax(where))
    return f"element at index {first} ({actual.flat[first]}) does not match the expected ({wanted.flat[first]})"


def _bytes_of(value: View | Buffer) -> bytes:
    return value.read().tobytes() if isinstance(value, Buffer) else bytes(value)


def _could_hold(type: ViewType, scalar: object) -> bool:
    element = type.element_type
    if type.shape or not type.is_dense:
        return False
    if isinstance(scalar, int) and element.dtype == bool:
        return scalar in (0, 1)
    if isinstance(scalar, int) and element.is_integer:
        return -(1 << element.bits - 1) <= scalar < 1 << element.bits
    return isinstance(scalar, float) and element.is_float
