"""One dispatch's kernel through IREE's code generation, and then on the device."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from hal_explore.analysis.kernel.findings import Finding
from hal_explore.analysis.kernel.outline import ExportFacts, exports_of
from hal_explore.analysis.logs.kernels import kernel_named
from hal_explore.analysis.program.fit import judge
from hal_explore.backends.base import Backend
from hal_explore.backends.cpu.backend import CPU
from hal_explore.backends.iree import dispatch_functions
from hal_explore.diagnosis.bisection import Outcome, bisect
from hal_explore.diagnosis.kernel_call import KernelCall, KernelJudge
from hal_explore.diagnosis.log_runner import LogRunner
from hal_explore.diagnosis.verdict.facts import SearchedLog, Suspect
from hal_explore.diagnosis.verdict.model import Model
from hal_explore.dialects.hal.executable import variants_in
from hal_explore.dialects.syntax import index_attr
from hal_explore.errors import Error
from hal_explore.execution.recording import RecordedCall, record
from hal_explore.interpreter.commands import Dispatch
from hal_explore.reader.phases import SOURCES, TARGETS


class CompiledKernel:
    """The log of compiling one export's executable alone, and a dispatch to try its stages on."""

    def __init__(self, model: Model, export: ExportFacts, dispatch: Dispatch) -> None:
        self._log = model.log_of(dispatch_functions.dispatchable_alone(export.op), SOURCES, TARGETS)
        self._runner = LogRunner(self._log, model.load)
        self._kernel = kernel_named(self._log.kernels, export.full_name)
        self._call = KernelCall.of_dispatch(export, dispatch)
        self._judge = KernelJudge(self._call, CPU, model.tolerance)

    @cached_property
    def searched(self) -> SearchedLog:
        def outcome(number: int) -> Outcome:
            return self._runner.kernel_outcome(self._kernel, self._judge, number)

        return SearchedLog(self._log, bisect(self._kernel.changes, outcome))

    @property
    def source_findings(self) -> Sequence[Finding]:
        return self._judge.source_findings

    @property
    def last_lowering(self) -> str | None:
        """The pass after which we cannot run it, if there is one."""
        number = self._kernel.last_lowering
        return None if number is None else self.searched.name(number)

    def misfits(self, backend: Backend) -> list[str]:
        """Why its finished variant does not fit a device."""
        module = self._log.module(len(self._log.stages.dumps) - 1)
        own = (op for op in variants_in(module) if op.sym_name.data == self._kernel.variant)
        return [reason for op in own for reason in judge(op, backend.device_info).reasons]

    def finished_on(self, backend: Backend) -> Outcome:
        """Of its last stage, on one of our own devices."""
        try:
            after = self._call.run(self._finished(), backend)
        except Error as obstacle:
            return obstacle
        return self._judge.difference(after)

    def at_subgroup_size(self, size: int) -> Outcome:
        """Of its last stage, on the CPU, with subgroups of another size than it was built for."""
        export = self._finished()
        export.op.subgroup_size = index_attr(size)
        return self._judge.outcome(export)

    def _finished(self) -> ExportFacts:
        return exports_of(self._kernel.module(self._kernel.changes[-1]))[self._kernel.name]


def distinct_dispatches(model: Model) -> tuple[RecordedCall, list[int]]:
    """A recording of the call, and the numbers of the dispatches whose export or constants are new."""
    recorded = record(model.sources, model.arguments)
    first: dict[object, int] = {}
    for command in recorded.facts.commands:
        if command.export:
            first.setdefault((command.export, command.constants), command.number)
    return recorded, list(first.values())


def suspect_at(recorded: RecordedCall, number: int) -> Suspect | None:
    """A command of a recording with the bytes that it had on the CPU, if it is a dispatch."""
    if number >= len(recorded.facts.commands):
        return None
    dispatch = replace(recorded, backend=CPU).snapshot(number).dispatch
    return dispatch and Suspect(recorded, recorded.facts.commands[number], dispatch)
