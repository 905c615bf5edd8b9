"""Runs the stages of one of IREE's logs: one kernel at a time, or the whole program."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial

from hal_explore.abi.tolerance import Tolerance
from hal_explore.analysis.kernel.outline import ExportFacts, exports_of
from hal_explore.analysis.logs.kernels import LoggedKernel, kernel_named
from hal_explore.analysis.logs.programs import LoggedProgram, host_functions_in
from hal_explore.diagnosis.bisection import Outcome, Search, bisect, outcome_of, scan
from hal_explore.diagnosis.check import CallJudge, Inspect, Load, StageCall, run_stage
from hal_explore.diagnosis.kernel_call import LEFTOVER, KernelJudge
from hal_explore.diagnosis.logs import LogSource
from hal_explore.errors import Error, KernelFault, UnknownName, listed, suggest
from hal_explore.execution.loaded_module import LoadedModule
from hal_explore.progress import working

_STAGES_KEPT = 4


class LogRunner:
    def __init__(self, source: LogSource, load: Load) -> None:
        self._stages, self.kernels, self._load = source.stages, source.kernels, load
        self.export_at = lru_cache(_STAGES_KEPT)(self._export_at)

    @cached_property
    def _functions(self) -> list[str]:
        """Those of the first dump that has any, which are the user's own."""
        kernels = {kernel.name for kernel in self.kernels}
        for number, dump in enumerate(self._stages.dumps):
            names = host_functions_in(self._stages.root(number))
            if not dump.is_cut and (found := [name for name in names if name not in kernels]):
                return found
        return []

    def run(self, number: int, call: StageCall) -> Sequence[object]:
        subject = self.subject(call, number)
        if isinstance(subject, LoggedProgram):
            stage = self._load(subject.module(number))
            return run_stage(stage, stage, call._replace(name=subject.function))
        stage = self.export_at(subject, number)
        dispatch = call.of_kernel(self.export_at(subject, subject.source))
        return dispatch.results(dispatch.run(stage, call.backend))

    def inspect(self, number: int, call: StageCall) -> Inspect:
        kernel = self.subject(call, number)
        if isinstance(kernel, LoggedProgram):
            raise Error(f"@{kernel.function} is a host function, and inspect takes a kernel")
        stage = self.export_at(kernel, number)
        return partial(call.of_kernel(self.export_at(kernel, kernel.source)).inspect, stage)

    def check(self, call: StageCall, tolerance: Tolerance, *, every: bool) -> Search:
        subject, search = self.subject(call, None), scan if every else bisect
        if isinstance(subject, LoggedProgram):
            return search(*self._program_judge(subject, call, tolerance))
        dispatch = call.of_kernel(self.export_at(subject, subject.source), LEFTOVER)
        judge = KernelJudge(dispatch, call.backend, tolerance)
        return search(subject.changes, partial(self.kernel_outcome, subject, judge))

    def kernel_outcome(self, kernel: LoggedKernel, judge: KernelJudge, number: int) -> Outcome:
        with working(f"Running stage {number}, {self._stages.dumps[number].name}"):
            try:
                stage = self.export_at(kernel, number)
            except Error as obstacle:
                return obstacle
            return judge.outcome(stage)

    def subject(self, call: StageCall, number: int | None) -> LoggedKernel | LoggedProgram:
        """What a call names or, if it names nothing, the one thing that the stage or the log has."""
        shown = [kernel for kernel in self.kernels if number is None or number in kernel]
        if call.name is None and not shown:
            if len(self._functions) != 1:
                every = listed((*self._functions, *(kernel.name for kernel in self.kernels)))
                raise Error("say what to run, with name=", hint=f"choose from {every}")
            return LoggedProgram(self._stages, self._functions[0])
        if (name := str(call.name).removeprefix("@")) in self._functions:
            return LoggedProgram(self._stages, name)
        try:
            return kernel_named(shown, call.name)
        except UnknownName:
            pass
        try:
            return kernel_named(self.kernels, call.name)
        except UnknownName:
            names = [*self._functions, *(kernel.name for kernel in self.kernels)]
            cause = f"the log has no kernel or function {call.name!r}"
            raise UnknownName(cause, hint=suggest(name, names)) from None

    def _export_at(self, kernel: LoggedKernel, number: int) -> ExportFacts:
        dump = self._stages.dumps[number]
        if number not in kernel:
            cause = "is cut off" if dump.is_cut else "failed" if dump.failed else None
            raise Error(
                f"stage {number}, {dump.name}, {cause or f'does not show @{kernel.name}'}",
                hint=f"it has subspans from stage {kernel.source} on",
            )
        if kernel.last_lowering is not None and number >= kernel.last_lowering:
            raise Error(
                f"at stage {number}, @{kernel.name} has been lowered past the HAL's interface",
                hint=f"the last stage that can run is {kernel.changes[-1]}",
            )
        return exports_of(kernel.module(number))[kernel.name]

    def _program_judge(
        self, program: LoggedProgram, call: StageCall, tolerance: Tolerance
    ) -> tuple[Sequence[int], Callable[[int], Outcome]]:
        """The stages from the first that can run, which is the reference, and their judge."""
        call = call._replace(name=program.function)

        def loaded(number: int) -> LoadedModule:
            return self._load(program.module(number))

        obstacle = Error(f"no dump shows the whole module around @{program.function}")
        for place, first in enumerate(program.changes):
            try:
                judge = CallJudge(partial(loaded, first), call, tolerance, against_iree=True)
            except KernelFault:
                raise
            except Error as error:
                obstacle = error if place == 0 or error.place is None else obstacle
                if error.place is None:  # It is about the call, and no later stage will do better.
                    break
            else:
                return program.changes[place:], partial(_program_outcome, judge, loaded)
        raise obstacle


def _program_outcome(
    judge: CallJudge, loaded: Callable[[int], LoadedModule], number: int
) -> Outcome:
    with working(f"Running stage {number}"):
        return outcome_of(lambda: judge.difference(loaded(number)))
