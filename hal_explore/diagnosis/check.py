"""Runs a trace's stages, and finds the first whose results differ from its input's."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from hal_explore.abi.packing import is_array
from hal_explore.abi.perturbation import Perturbation
from hal_explore.abi.tolerance import Tolerance, Values, differing, first_of
from hal_explore.backends.base import Backend
from hal_explore.backends.cpu.backend import perturbed_cpu
from hal_explore.diagnosis.rounding import Rounding
from hal_explore.diagnosis.sources import TraceSource
from hal_explore.errors import Error, InternalError, counted, listed, suggest
from hal_explore.execution.launch_options import launch_options
from hal_explore.execution.loaded_module import LoadedModule
from hal_explore.execution.names import NamedExport
from hal_explore.runtime.buffer import Buffer, View
from hal_explore.runtime.views import as_view, host_copy, view_of_bytes

_OPTIONS_OF_AN_EXPORT = ("constants", "workload", "workgroups")


class StageCall(NamedTuple):
    """What to run in a stage, and on what."""

    name: str | None
    """The export or host function, which may be left out if there is one."""
    inputs: Sequence[object]
    options: Mapping[str, Any]
    backend: Backend


class CheckResult(NamedTuple):
    """Stages by their numbers."""

    checked: Sequence[int]
    unchecked: Sequence[int]
    first_difference: int | None = None
    reason: str = ""


def run_stage(first: LoadedModule, stage: LoadedModule, call: StageCall) -> Sequence[object]:
    """An export takes and gives what it does in the first stage, whatever its subspans are now."""
    names = [*first.functions] or [*first.exports]
    if call.name is None and len(names) != 1:
        every = listed((*first.exports, *first.functions))
        raise Error("say what to run, with name=", hint=f"choose from {every}")
    name = call.name or names[0]
    callee, original = stage[name], first[name]
    known = _OPTIONS_OF_AN_EXPORT if isinstance(callee, NamedExport) else ()
    for option in call.options.keys() - known:
        raise Error(f"@{name} takes no option {option}=", hint=suggest(option, ("device", *known)))
    if not isinstance(callee, NamedExport):
        return stage.caller(callee).call(call.inputs, call.backend)
    assert isinstance(original, NamedExport)
    own, like = (
        module.selector(export).prepare(launch_options(export.facts, **call.options), call.backend)
        for module, export in ((stage, callee), (first, original))
    )
    return own.call(call.inputs, call.backend, like)


def check(
    source: TraceSource,
    call: StageCall,
    tolerance: Tolerance,
    load: Callable[[ModuleOp], LoadedModule],
) -> CheckResult:
    if obstacle := source.obstacle(0):
        raise obstacle
    first = load(source.module(0))

    def run(number: int, backend: Backend) -> list[View]:
        """In a new module and on new inputs, which no earlier call has changed."""
        inputs = [*map(_copy_of, call.inputs)]
        stage = load(source.module(number))
        results = run_stage(first, stage, call._replace(inputs=inputs, backend=backend))
        if not results:  # Then all that it gives is what it writes to its arguments.
            return [argument for argument in inputs if isinstance(argument, View)]
        return [*map(_as_view, results)]

    def rerun(perturbation: Perturbation) -> list[Values]:
        return [*map(np.asarray, run(0, perturbed_cpu(call.backend, perturbation)))]

    expected, rounding = run(0, call.backend), Rounding(rerun)
    checked, unchecked = [0], list[int]()
    for number in range(1, len(source.stages.dumps)):
        if failure := source.failure(number):
            return CheckResult(checked, unchecked, number, f"it fails: {failure}")
        if source.obstacle(number):
            unchecked.append(number)
            continue
        is_same = checked[-1] == number - 1 and not source.stages.changed(number)
        checked.append(number)
        try:
            results = expected if is_same else run(number, call.backend)
            reason = _difference(expected, results, tolerance, rounding)
        except InternalError:
            raise
        except Error as error:
            reason = f"it stops with an error: {error}"
        if reason:
            return CheckResult(checked, unchecked, number, reason)
    return CheckResult(checked, unchecked)


def _as_view(result: object) -> View:
    if isinstance(result, Buffer):
        return view_of_bytes(result)
    return result if isinstance(result, View) else as_view(np.asarray(result))


def _copy_of(given: object) -> object:
    """An array or view as a new view. Anything else is left for the call to read."""
    return host_copy(as_view(given)) if isinstance(given, View) or is_array(given) else given


def _difference(
    expected: Sequence[View], results: Sequence[View], tolerance: Tolerance, rounding: Rounding
) -> str:
    if len(expected) != len(results):
        return f"it has {counted(len(results), 'result')}, not {len(expected)}"
    for number, (old, new) in enumerate(zip(expected, results, strict=True)):
        if old.type != new.type:
            return f"result {number} is {new.type}, not {old.type}"
        right, actual = np.asarray(old), np.asarray(new)
        where = differing(right, actual, old.type.element_type, tolerance, rounding.spreads(number))
        if where.any():
            at, share = first_of(where), f"{int(where.sum()):,} of {where.size:,} elements"
            return f"in result {number}, {share}; {list(at)} is {actual[at]!s}, not {right[at]!s}"
    return ""
