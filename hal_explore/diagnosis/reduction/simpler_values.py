"""A move that gives a case inputs which are easier to read."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hal_explore.abi.tolerance import Values
from hal_explore.diagnosis.reduction.case import Case
from hal_explore.diagnosis.reduction.fewer_ops import Run


def simpler_values(case: Case, run: Run) -> Iterator[Case]:
    for number, array in enumerate(case.inputs):
        for simpler in _simple_arrays(array):
            if simpler.tobytes() == array.tobytes():
                break  # The rest are less simple.
            yield replace(case, inputs=[*case.inputs[:number], simpler, *case.inputs[number + 1 :]])


def _simple_arrays(like: Values) -> Iterator[Values]:
    """The simplest first."""
    counting = np.arange(like.size).reshape(like.shape) % 7 + 1
    for numbers in (0, 1, -1, counting, -counting):
        yield np.broadcast_to(numbers, like.shape).astype(like.dtype)
    if like.dtype.kind not in "biuc":
        yield np.round(like.astype(np.float64)).astype(like.dtype)
