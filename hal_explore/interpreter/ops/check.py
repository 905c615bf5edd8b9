"""The `check` dialect's expectations. A queue that only records skips them."""

import numpy as np
from numpy.typing import NDArray

from hal_explore.abi.element_text import format_elements
from hal_explore.abi.packing import unpack
from hal_explore.abi.tolerance import Mask, Tolerance, differing, differing_bytes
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
    if (where := _differing(op, actual, expected)).any():
        first = int(np.argmax(where))
        index = [int(position) for position in np.unravel_index(first, actual.type.shape)]
        start = first - first % _ELEMENTS_SHOWN
        raise Error(
            f"{op.name} failed at {index}\n"
            f"  actual:   {_text(actual, start)}\n"
            f"  expected: {_text(expected, start)}"
        )
    return ()


def _differing(op: check.ComparisonOp, actual: View, expected: View) -> Mask:
    if not isinstance(op, check.ExpectAlmostEqOp):
        return differing_bytes(_elements(expected), _elements(actual))
    tolerance = Tolerance(op.rtol.value.data, op.atol.value.data)
    return differing(_elements(expected), _elements(actual), actual.type.element_type, tolerance)
