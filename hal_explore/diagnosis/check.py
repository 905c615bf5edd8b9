"""Runs the stages of a trace, and finds the first whose results differ from its input's."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from hal_explore.abi.packing import is_array
from hal_explore.abi.perturbation import Perturbation
from hal_explore.abi.tolerance import Tolerance, Values
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.backends.base import Backend
from hal_explore.backends.cpu.backend import perturbed_cpu
from hal_explore.diagnosis.bisection import Outcome, Search, scan
from hal_explore.diagnosis.differences import Difference, difference_between
from hal_explore.diagnosis.kernel_call import OPTIONS, KernelCall
from hal_explore.diagnosis.rounding import Rounding
from hal_explore.diagnosis.sources import TraceSource
from hal_explore.errors import Error, InternalError, listed, suggest
from hal_explore.execution.dispatches import CheckedDispatch, UnsuitedStage
from hal_explore.execution.launch_options import launch_options
from hal_explore.execution.loaded_module import LoadedModule
from hal_explore.execution.names import NamedExport
from hal_explore.interpreter.commands import Dispatch
from hal_explore.runtime.buffer import Buffer, View
from hal_explore.runtime.views import as_view, host_copy, view_of_bytes

Load = Callable[[ModuleOp], LoadedModule]
Inspect = Callable[[int | None], CheckedDispatch]


class StageCall(NamedTuple):
    """What to run in a stage, and on what."""

    name: str | None
    """The export or host function, which may be left out if there is one."""
    inputs: Sequence[object]
    options: Mapping[str, Any]
    backend: Backend
    dispatch: Dispatch | None = None
    """If the inputs are those of a recorded command, that command with its bytes."""

    def of_kernel(self, source: ExportFacts, blank: int = 0) -> KernelCall:
        if self.dispatch:
            return KernelCall.of_dispatch(source, self.dispatch)
        return KernelCall.of_inputs(source, self.inputs, self.options, blank)


def run_stage(first: LoadedModule, stage: LoadedModule, call: StageCall) -> Sequence[object]:
    """An export takes and gives what it does in the first stage, whatever its subspans are now."""
    name = _name_in(first, call)
    callee, original = stage[name], first[name]
    known = OPTIONS if isinstance(callee, NamedExport) else ()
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


def _name_in(first: LoadedModule, call: StageCall) -> str:
    names = [*first.functions] or [*first.exports]
    if call.name is None and len(names) != 1:
        every = listed((*first.exports, *first.functions))
        raise Error("say what to run, with name=", hint=f"choose from {every}")
    return call.name or names[0]


class CallJudge:
    """Compares calls in other modules with that in the first. Errors in them are the caller's to judge."""

    def __init__(
        self,
        first: Callable[[], LoadedModule],
        call: StageCall,
        tolerance: Tolerance,
        *,
        against_iree: bool = False,
    ) -> None:
        """`first` gives a module in which nothing has run."""
        self._first, self._call, self._tolerance = first, call, tolerance
        self._signatures = first()
        self.expected = self.results(first(), call.backend)
        self._rounding = Rounding(self._rerun, against_iree=against_iree)

    def difference(self, stage: LoadedModule) -> Difference | None:
        return self.difference_of(self.results(stage, self._call.backend))

    def difference_of(self, results: Sequence[View]) -> Difference | None:
        return difference_between(self.expected, results, self._tolerance, self._rounding)

    def results(self, stage: LoadedModule, backend: Backend) -> list[View]:
        """On new inputs, which no earlier call has changed."""
        inputs = [*map(_copy_of, self._call.inputs)]
        call = self._call._replace(inputs=inputs, backend=backend)
        if results := run_stage(self._signatures, stage, call):
            return [*map(as_result, results)]
        # Then all that it gives is what it writes to its arguments.
        return [argument for argument in inputs if isinstance(argument, View)]

    def _rerun(self, perturbation: Perturbation) -> list[Values]:
        backend = perturbed_cpu(self._call.backend, perturbation)
        return [*map(np.asarray, self.results(self._first(), backend))]


class LoweringRunner:
    """Runs the stages of our own passes, each of which is a whole module."""

    def __init__(self, source: TraceSource, load: Load) -> None:
        self._source, self._load = source, load
        self._loaded = cache(self._fresh)

    def _fresh(self, number: int) -> LoadedModule:
        if obstacle := self._source.obstacle(number):
            raise obstacle
        return self._load(self._source.runnable(number))

    def run(self, number: int, call: StageCall) -> Sequence[object]:
        stage = self._loaded(number)
        return run_stage(self._loaded(0), stage, call)

    def inspect(self, number: int, call: StageCall) -> Inspect:
        stage, first = self._loaded(number), self._loaded(0)
        if call.name is None and len(first.exports) != 1:
            raise Error("say which kernel, with name=", hint=f"choose from {listed(first.exports)}")
        name = call.name or next(iter(first.exports))
        return partial(call.of_kernel(first.exports[name].facts).inspect, stage.exports[name].facts)

    def check(self, call: StageCall, tolerance: Tolerance, *, every: bool) -> Search:
        """There are few stages, so every one runs. Our own passes must leave none that fails."""
        source, judge = self._source, CallJudge(partial(self._fresh, 0), call, tolerance)

        def outcome(number: int) -> Outcome:
            if failure := source.failure(number):
                return Difference(f"it fails: {failure}")
            if obstacle := source.obstacle(number):
                return obstacle
            if not (source.stages.changed(number) or source.obstacle(number - 1)):
                return None
            try:
                return judge.difference(self._fresh(number))
            except InternalError:
                raise
            except UnsuitedStage as obstacle:
                return obstacle
            except Error as error:
                return Difference(f"it stops with an error: {error}")

        return scan(range(len(source.stages.dumps)), outcome)


def as_result(result: object) -> View:
    if isinstance(result, Buffer):
        return view_of_bytes(result)
    return result if isinstance(result, View) else as_view(np.asarray(result))


def _copy_of(given: object) -> object:
    """An array or view as a new view. Anything else is left for the call to read."""
    return host_copy(as_view(given)) if isinstance(given, View) or is_array(given) else given
