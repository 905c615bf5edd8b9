"""One dispatch of a kernel, to make again with each of its stages.

Later stages flatten and retype their subspans, so only the source says what the inputs and results
are. A stage gets whole bindings, as it does from IREE's runtime.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from hal_explore.abi.perturbation import Perturbation
from hal_explore.abi.tolerance import Tolerance, Values
from hal_explore.analysis.kernel.findings import Finding
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import launch_ranges, placed
from hal_explore.analysis.kernel.workgroups import workload_of
from hal_explore.backends.base import Backend
from hal_explore.backends.cpu.backend import CPU, perturbed_cpu
from hal_explore.diagnosis.bisection import Outcome
from hal_explore.diagnosis.differences import Difference, difference_between
from hal_explore.diagnosis.rounding import Rounding
from hal_explore.dialects import threads
from hal_explore.errors import Error, KernelFault, counted, suggest
from hal_explore.execution.bindings import check_placement
from hal_explore.execution.call_layout import CallLayout
from hal_explore.execution.dispatches import CheckedDispatch, PreparedDispatch, WholeBindings
from hal_explore.execution.launch_options import LaunchOptions, launch_options
from hal_explore.execution.names import NamedExport
from hal_explore.execution.variants import IreeCompiles, Selector
from hal_explore.interpreter.commands import Dispatch
from hal_explore.runtime.buffer import View
from hal_explore.runtime.launch import (
    Bound,
    copy_of_group,
    host_copies,
    in_whole_words,
    overlapping_groups,
    places_in_group,
    word_padded,
)
from hal_explore.runtime.memory import on_host, zeroed
from hal_explore.runtime.parameters import NO_PARAMETERS

if TYPE_CHECKING:
    from hal_explore.analysis.kernel.checked_run import AccessFacts

OPTIONS = ("constants", "workload", "workgroups")
LEFTOVER = 0x4B
"""A byte for memory that a kernel should not read. In each type it is far from zero, and finite."""
_UNSHARED = (
    "No pass shares this kernel's work among the threads of a workgroup, so each does all of it. "
    "Only SPIR-V shows that, since earlier stages may yet be distributed."
)


@dataclass(frozen=True)
class KernelCall:
    source: ExportFacts
    options: LaunchOptions
    bindings: Sequence[Bound]
    """Whole, and as they are before the dispatch."""
    _selectors: dict[ExportFacts, Selector] = field(default_factory=dict[ExportFacts, Selector])

    @staticmethod
    def of_inputs(
        source: ExportFacts, inputs: Sequence[object], options: Mapping[str, Any], blank: int = 0
    ) -> "KernelCall":
        """Laid out as for a call of the source. Results start with the byte `blank`."""
        for option in options.keys() - OPTIONS:
            hint = suggest(option, ("device", *OPTIONS))
            raise Error(f"@{source.name} takes no option {option}=", hint=hint)
        launch = _with_workload(source, launch_options(source, **options))
        bindings: list[Bound] = []
        for data, start, is_blank in _layout_of(source, launch).bind(source.name, inputs, CPU):
            whole = zeroed(word_padded(start + data.size), "a binding")
            whole[start : start + data.size] = blank if is_blank else on_host(data)
            bindings.append(Bound(whole))
        return KernelCall(source, launch, bindings)

    @staticmethod
    def of_dispatch(source: ExportFacts, dispatch: Dispatch) -> "KernelCall":
        """On the bytes that a program's dispatch had, with its bindings sharing what they did."""
        wanted = len(source.layout.bindings)
        if (wanted, source.layout.constants) != (len(dispatch.spans), len(dispatch.words)):
            raise Error(
                f"@{source.name} has {counted(wanted, 'binding')} and "
                f"{counted(source.layout.constants, 'push constant')} here, but the command gives "
                f"{len(dispatch.spans)} and {len(dispatch.words)}",
                hint="record the sources of the same compile, with the same flags",
            )
        bindings = [Bound(on_host(span.buffer.memory)) for span in dispatch.spans]
        options = LaunchOptions(dispatch.words, tuple(dispatch.workload))
        return KernelCall(source, options, in_whole_words(bindings))

    @cached_property
    def _layout(self) -> CallLayout:
        return _layout_of(self.source, self.options)

    def run(self, stage: ExportFacts, backend: Backend) -> list[Bound]:
        """Copies of the bindings, after the stage has run on them."""
        dispatch, after = self._prepared(stage, backend)
        dispatch.run_in_place(self._by_slot(stage, after), backend)
        return after

    def run_checked(
        self, stage: ExportFacts, only: int | None = None
    ) -> tuple[list[Bound], "AccessFacts"]:
        dispatch, after = self._prepared(stage, CPU)
        return after, dispatch.inspect_in_place(self._by_slot(stage, after), only)

    def inspect(self, stage: ExportFacts, only: int | None) -> CheckedDispatch:
        after, accesses = self.run_checked(stage, only)
        return CheckedDispatch(accesses, self.results(after))

    def results(self, after: Sequence[Bound]) -> list[View]:
        return self._layout.results(after)

    def stray_writes(self, after: Sequence[Bound]) -> str:
        """Which bytes that belong to no result have changed, if any."""
        for group in overlapping_groups(self.bindings):
            if all(after[index].data is self.bindings[index].data for index in group):
                continue
            changed = copy_of_group(self.bindings, group) != copy_of_group(after, group)
            places = dict(zip(group, places_in_group(after, group), strict=True))
            for part in self._layout.parts[1]:
                if part.index in places:
                    changed[places[part.index]][part.start : part.end] = False
            for index, place in places.items():
                if (where := np.flatnonzero(changed[place])).size:
                    count = counted(where.size, "byte")
                    return f"it changes {count} outside its results, from byte {where[0]:,} of binding {index}"
        return ""

    def _prepared(
        self, stage: ExportFacts, backend: Backend
    ) -> tuple[PreparedDispatch, list[Bound]]:
        if len(stage.layout.bindings) != len(self.bindings):
            raise Error("this stage has other bindings than the first")
        if stage not in self._selectors:
            module = cast(ModuleOp, stage.op.get_toplevel_object())
            self._selectors[stage] = Selector(
                NamedExport(stage), IreeCompiles(module, NO_PARAMETERS)
            )
        dispatch = self._selectors[stage].prepare(self.options, backend)
        # SPIR-V does not say which bindings it writes, and a wrong stage may write any.
        layout = stage.layout.bindings
        writable = {index for index, binding in enumerate(layout) if not binding.read_only}
        return dispatch, host_copies(self.bindings, writable | self.source.written | stage.written)

    def _by_slot(self, stage: ExportFacts, bindings: Sequence[Bound]) -> WholeBindings:
        pairs = zip(stage.layout.bindings, bindings, strict=True)
        return {binding.slot: bound.data for binding, bound in pairs}


class KernelJudge:
    """Compares a kernel's stages with its source."""

    def __init__(self, call: KernelCall, backend: Backend, tolerance: Tolerance) -> None:
        self._call, self._backend, self._tolerance = call, backend, tolerance
        self._expected = call.results(call.run(call.source, backend))
        self._rounding = Rounding(self._rerun, against_iree=True)

    def outcome(self, stage: ExportFacts) -> Outcome:
        findings: Sequence[Finding] = ()
        why_hidden = ""
        try:
            if self._backend is CPU:
                after, accesses = self._call.run_checked(stage)
                findings = self._new(accesses.findings)
                if threads.ALIKE in accesses.export.code.attributes:
                    has_race = any(
                        finding.kind == "race" and finding.thread for finding in findings
                    )
                    why_hidden = _UNSHARED if has_race else ""
            else:
                after = self._call.run(stage, self._backend)
        except KernelFault as fault:
            return Difference(f"it stops with an error: {fault}")
        except Error as obstacle:
            return obstacle
        difference = self.difference(after)
        if findings:
            return Difference(
                str(findings[0]), difference and difference.elements, findings, why_hidden
            )
        return difference

    def difference(self, after: Sequence[Bound]) -> Difference | None:
        """Between the source's results and what some run has left in the bindings."""
        results = self._call.results(after)
        if found := difference_between(self._expected, results, self._tolerance, self._rounding):
            return found
        stray = self._call.stray_writes(after)
        return Difference(stray) if stray else None

    @cached_property
    def source_findings(self) -> Sequence[Finding]:
        return self._call.run_checked(self._call.source)[1].findings

    def _new(self, findings: Sequence[Finding]) -> list[Finding]:
        """A kind of fault that the source has too is no pass's doing."""
        known = {finding.kind for finding in self.source_findings} if findings else set[str]()
        return [finding for finding in findings if finding.kind not in known]

    def _rerun(self, perturbation: Perturbation) -> list[Values]:
        after = self._call.run(self._call.source, perturbed_cpu(self._backend, perturbation))
        return [*map(np.asarray, self._call.results(after))]


def _layout_of(source: ExportFacts, options: LaunchOptions) -> CallLayout:
    subspans = placed(source.subspans, launch_ranges(options.words))
    check_placement(subspans)
    return CallLayout(source.layout, subspans)


def _with_workload(source: ExportFacts, options: LaunchOptions) -> LaunchOptions:
    """Only the source says how the workload follows from the constants."""
    if options.workload is not None or source.function is None:
        return options
    known = workload_of(source.function, launch_ranges(options.words))
    if not known or sorted(known) != list(range(len(known))):
        return options
    return options._replace(workload=tuple(known[ordinal] for ordinal in sorted(known)))
