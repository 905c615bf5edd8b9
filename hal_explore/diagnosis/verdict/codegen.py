"""One dispatch's kernel through IREE's code generation, and then on the device."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from xdsl.dialects.builtin import UnitAttr

from hal_explore.analysis.kernel.checked_run import NOBODY
from hal_explore.analysis.kernel.findings import Finding
from hal_explore.analysis.kernel.outline import ExportFacts, exports_of
from hal_explore.analysis.logs.kernels import kernel_named
from hal_explore.analysis.program.fit import judge
from hal_explore.backends.base import Backend
from hal_explore.backends.cpu.backend import CPU
from hal_explore.backends.iree import dispatch_functions
from hal_explore.diagnosis.bisection import Outcome, bisect, outcome_of
from hal_explore.diagnosis.differences import Difference
from hal_explore.diagnosis.kernel_call import KernelCall, KernelJudge
from hal_explore.diagnosis.log_runner import LogRunner
from hal_explore.diagnosis.verdict.facts import SearchedLog, Suspect
from hal_explore.diagnosis.verdict.model import Model
from hal_explore.dialects.hal.executable import variants_in
from hal_explore.dialects.spirv.environment import spirv_modules
from hal_explore.dialects.spirv.structure import KEEPS_NON_WRITABLE
from hal_explore.dialects.syntax import index_attr
from hal_explore.reader.phases import SOURCES, TARGETS
from hal_explore.runtime.launch import word_padded


class CompiledKernel:
    """The log of compiling one export's executable alone, and a dispatch to try its stages on."""

    def __init__(self, model: Model, suspect: Suspect) -> None:
        self.model, self.suspect = model, suspect
        export, dispatch = suspect.command.export, suspect.dispatch
        assert export is not None
        self._log = model.log_of(dispatch_functions.dispatchable_alone(export.op), SOURCES, TARGETS)
        self._runner = LogRunner(self._log, model.load)
        self._kernel = kernel_named(self._log.kernels, export.full_name)
        self._call = KernelCall.of_dispatch(export, dispatch)
        self._judge = KernelJudge(self._call, CPU, model.tolerance)
        self._lengths = [span.length for span in dispatch.spans]

    @cached_property
    def searched(self) -> SearchedLog:
        def outcome(number: int) -> Outcome:
            return self._runner.kernel_outcome(self._kernel, self._judge, number)

        return SearchedLog(self._log, bisect(self._kernel.changes, outcome))

    def past_the_end(self) -> SearchedLog | None:
        """If IREE is right once each binding is whole words, the first stage to need that.

        The other searches give every stage such bindings, as a GPU that checks no bounds does.
        """
        if all(length == word_padded(length) for length in self._lengths):
            return None
        if self._on(self.model.iree, self._call.source) is not None:
            return None

        def outcome(number: int) -> Outcome:
            return outcome_of(lambda: self._overreach(self._runner.export_at(self._kernel, number)))

        search = bisect(self._kernel.changes, outcome)
        return None if search.first_wrong is None else SearchedLog(self._log, search)

    def _overreach(self, stage: ExportFacts) -> Difference | None:
        _, accesses = self._call.run_checked(stage)
        for binding, length in enumerate(self._lengths):
            padding = 8 * np.arange(length, word_padded(length))
            for verb, writes in (("reads", False), ("writes", True)):
                if (accesses.workgroups_at(binding, writes, padding) != NOBODY).any():
                    end = word_padded(length)
                    return Difference(
                        f"it {verb} bytes {end - 4:,} to {end:,} of binding {binding}, which has {length:,}"
                    )
        return None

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

    def finished_on(self, backend: Backend, *, keeps_non_writable: bool) -> Outcome:
        """Of its SPIR-V, on one of our own Vulkan devices."""
        export = self._finished()
        for module in spirv_modules(export.op.parent_op()) if keeps_non_writable else ():
            module.attributes[KEEPS_NON_WRITABLE] = UnitAttr()
        return self._on(backend, export)

    def _on(self, backend: Backend, stage: ExportFacts) -> Outcome:
        return outcome_of(lambda: self._judge.difference(self._call.run(stage, backend)))

    def at_subgroup_size(self, size: int) -> Outcome:
        """Of its last stage, on the CPU, with subgroups of another size than it was built for."""
        export = self._finished()
        export.op.subgroup_size = index_attr(size)
        return self._judge.outcome(export)

    def _finished(self) -> ExportFacts:
        return exports_of(self._kernel.module(self._kernel.changes[-1]))[self._kernel.name]
