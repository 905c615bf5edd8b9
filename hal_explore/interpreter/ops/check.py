"""The `check` dialect's expectations. A queue that only records skips them."""

import numpy as np
from numpy.typing import NDArray

from hal_explore.abi.element_text import format_elements
from hal_explore.abi.packing import unpack
from hal_explore.dialects import check
from hal_explore.errors import Error
from hal_explore.interpreter.core import Frame, Results, runs
from hal_explore.runtime.buffer import View

_ELEMENTS_SHOWN = 16


def _elements(view: View) -> NDArray[np.generic]:
    return unpack(view.buffer.read(), view.type).reshape(-1)


def _text(view: View, first: int = 0) -> str:
    """Its type and some of its elements, from `first` on."""
    elements, end = _elements(view), first + _ELEMENTS_SHOWN
    words = list(format_elements(elements[first:end], view.type.element_type))
    if first:
        words.insert(0, "...")
    if end < elements.size:
        words.append("...")
    return f"{view.type}={' '.join(words)}"


@runs(check.ExpectScalarOp)
def run_expect_scalar(frame: Frame, op: check.ExpectScalarOp) -> Results:
    value, wanted = frame.integer(op.operand), isinstance(op, check.ExpectTrueOp)
    if frame.program.queue.runs_checks and bool(value) != wanted:
        raise Error(f"{op.name} failed: the value is {value}")
    return ()


@runs(check.ExpectAllTrueOp)
def run_expect_all_true(frame: Frame, op: check.ExpectAllTrueOp) -> Results:
    view = frame.view(op.operand)
    if frame.program.queue.runs_checks and not _elements(view).all():
        raise Error(f"{op.name} failed: the value is {_text(view)}")
    return ()


@runs(check.ComparisonOp)
def run_comparison(frame: Frame, op: check.ComparisonOp) -> Results:
    actual, expected = frame.view(op.actual), frame.view(op.expected)
    if not frame.program.queue.runs_checks:
        return ()
    if actual.type != expected.type:
        raise Error(f"{op.name} failed: the types are {actual.type} and {expected.type}")
    agrees = _agreement(op, _elements(actual), _elements(expected))
    if not agrees.all():
        first = int(np.argmin(agrees))
        index = [int(position) for position in np.unravel_index(first, actual.type.shape)]
        start = first - first % _ELEMENTS_SHOWN
        raise Error(
            f"{op.name} failed at {index}\n"
            f"  actual:   {_text(actual, start)}\n"
            f"  expected: {_text(expected, start)}"
        )
    return ()


def _agreement(
    op: check.ComparisonOp, actual: NDArray[np.generic], expected: NDArray[np.generic]
) -> NDArray[np.bool_]:
    if not isinstance(op, check.ExpectAlmostEqOp):
        # IREE compares bytes, so -0 is not 0 and a NaN may equal itself.
        return actual.view(f"V{actual.itemsize}") == expected.view(f"V{expected.itemsize}")
    with np.errstate(all="ignore"):
        return np.isclose(
            actual.astype(complex),
            expected.astype(complex),
            rtol=op.rtol.value.data,
            atol=op.atol.value.data,
            equal_nan=True,
        )
