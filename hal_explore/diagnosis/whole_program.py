"""Compares the results of IREE's whole program with another device's.

Its dispatches may each be right while its host code, its runtime or an earlier phase is not.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hal_explore.abi.perturbation import Perturbation
from hal_explore.abi.tolerance import Tolerance, Values
from hal_explore.backends.base import Backend
from hal_explore.backends.cpu.backend import perturbed_cpu
from hal_explore.backends.iree.backend import IreeBackend
from hal_explore.backends.iree.failures import Failure
from hal_explore.diagnosis.compare import Differences
from hal_explore.diagnosis.differences import Difference, first_differing
from hal_explore.diagnosis.rounding import Rounding
from hal_explore.errors import Error, InternalError
from hal_explore.execution.caller import Caller
from hal_explore.execution.copies import copied_arguments
from hal_explore.execution.queue import RunningQueue
from hal_explore.execution.recording import RecordedCall
from hal_explore.interpreter.values import HostValue
from hal_explore.runtime.buffer import Buffer, View

_FROM_SOURCES = (
    "both sides start from IREE's executable sources, so its earlier phases are not checked"
)


@dataclass(frozen=True)
class WholeProgram:
    difference: Difference | None = None
    failure: Failure | None = None
    remark: str = ""
    """What is known of the cause or, with no difference, what was not looked at."""


class _Quiet(RunningQueue):
    runs_checks = False


def results_on(caller: Caller, arguments: Sequence[HostValue], backend: Backend) -> list[Values]:
    """From the module's first state, with our host code. On IREE, only the kernels are its own."""
    results = caller.run_on(_Quiet(caller.selectors, backend), copied_arguments(arguments))
    return [*map(values_of, results)]


def values_of(result: HostValue) -> Values:
    if isinstance(result, Buffer):
        return result.data
    return np.asarray(result) if isinstance(result, View | int | np.generic) else np.zeros(0)


def compare_whole(
    as_given: Caller,
    recorded: RecordedCall,
    backends: Sequence[Backend],
    tolerance: Tolerance,
    found: Differences,
) -> WholeProgram:
    """`recorded` is the call whose dispatches agreed: of the function as given, or of IREE's sources for it."""
    from hal_explore.execution.in_iree import call_in_iree

    sources, arguments = recorded.caller, recorded.arguments
    reference = as_given
    unseen = _FROM_SOURCES if as_given is sources else ""

    def results(backend: Backend) -> list[Values]:
        nonlocal reference, unseen
        if isinstance(backend, IreeBackend):
            program = sources.selectors.iree.on(backend).fresh_program()
            return [*map(values_of, call_in_iree(program, sources.function, arguments))]
        try:
            return results_on(reference, arguments, backend)
        except Error as error:
            if reference is sources or isinstance(error, InternalError):
                raise
            reference = sources
            unseen = f"{_FROM_SOURCES}: {error.message}"
            return results_on(sources, arguments, backend)

    def rerun(perturbation: Perturbation) -> list[Values]:
        return results_on(reference, arguments, perturbed_cpu(backends[0], perturbation))

    try:
        sides = [*map(results, backends)]
        one_by_one = [results_on(sources, arguments, backend) for backend in backends]
    except Failure as failure:
        return WholeProgram(failure=failure)
    # Rounding changes no bit between two runs of the same kernels.
    unlike = [
        backend
        for backend, whole, chained in zip(backends, sides, one_by_one, strict=True)
        if not are_identical(whole, chained)
    ]
    if not unlike and found.saw_every_byte and not tolerance.is_complete:
        return WholeProgram(remark=unseen)  # Only the dispatches' own rounding has added up.
    rounding = Rounding(rerun, against_iree=True)
    if (difference := first_differing(sides[0], sides[1], tolerance, rounding)) is None:
        return WholeProgram(remark=unseen)
    if any(isinstance(backend, IreeBackend) for backend in unlike):
        remark = (
            "IREE's kernels, run one at a time on zeroed memory, give another result than its program: "
            "suspect its host code, its runtime, a race, or memory that nothing wrote"
        )
    elif unlike:
        remark = (
            "IREE's executable sources give another result than this IR: suspect an earlier phase"
        )
    else:
        remark = "IREE's kernels give this when they are run one at a time too"
    return WholeProgram(difference, remark=remark)


def are_identical(first: Sequence[Values], second: Sequence[Values]) -> bool:
    return all(
        one.shape == other.shape and one.astype(other.dtype).tobytes() == other.tobytes()
        for one, other in zip(first, second, strict=True)
    )
