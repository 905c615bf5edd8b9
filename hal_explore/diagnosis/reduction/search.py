"""Tries the moves on a case, and keeps each that leaves it failing."""

import time
from collections.abc import Callable
from itertools import takewhile

from hal_explore.diagnosis.reduction.case import Case
from hal_explore.diagnosis.reduction.fewer_ops import (
    Run,
    bypassed_op,
    earlier_result,
    later_inputs,
    one_result,
)
from hal_explore.diagnosis.reduction.simpler_values import simpler_values
from hal_explore.diagnosis.reduction.smaller_shapes import smaller_shapes
from hal_explore.progress import working

_MOVES = (one_result, earlier_result, later_inputs, smaller_shapes, bypassed_op, simpler_values)
"""Those that save the most time for the others come first."""


def reduce_case(case: Case, fails: Callable[[Case], bool], run: Run, deadline: float) -> list[Case]:
    """The case and each smaller one that it became, until no move helps or `time.monotonic` says to stop."""
    history, tried = [case], set[object]()

    def is_progress(candidate: Case) -> bool:
        text, inputs = candidate.written
        key = text, *(array.tobytes() for array in inputs)
        if key in tried:
            return False
        tried.add(key)
        ops, elements = history[-1].size
        with working(f"{ops:,} ops and {elements:,} input elements are left"):
            return fails(candidate)

    length = 0
    while len(history) > length:
        length = len(history)
        for move in _MOVES:
            while time.monotonic() < deadline:
                candidates = takewhile(
                    lambda _: time.monotonic() < deadline, move(history[-1], run)
                )
                if (smaller := next(filter(is_progress, candidates), None)) is None:
                    break
                history.append(smaller)
    return history
