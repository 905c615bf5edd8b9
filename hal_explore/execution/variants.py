"""Picks the variant and the export that a call runs, by their conditions."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from xdsl.ir import Operation

from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import launch_ranges
from hal_explore.analysis.kernel.workgroups import workload_of
from hal_explore.analysis.program.fit import Code, chosen_of, judge
from hal_explore.api.device import Device
from hal_explore.api.profile import Profile
from hal_explore.dialects.hal.executable import ExportOp, VariantOp
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.spirv.environment import spirv_modules
from hal_explore.errors import Error, counted
from hal_explore.execution.launch_options import Counts, workload_values
from hal_explore.execution.launcher import Launcher
from hal_explore.host.interpreter import holds


def _export_named(holder: Operation | None, name: str) -> ExportOp | None:
    ops = holder.regions[0].ops if holder else ()
    return next((op for op in ops if isinstance(op, ExportOp) and op.sym_name.data == name), None)


class Selector:
    def __init__(self, export: ExportFacts, in_any_variant: bool) -> None:
        self._export, self._in_any_variant = export, in_any_variant
        self._variants: dict[Device | Profile, ExportOp] = {}
        self._facts = {export.op: export}
        self._launchers: dict[ExportOp, Any] = {}

    def _facts_of(self, op: ExportOp) -> ExportFacts:
        return self._facts.get(op) or self._facts.setdefault(op, ExportFacts(op))

    def launcher_of(self, op: ExportOp) -> Any:
        if op not in self._launchers:
            facts = self._facts_of(op)
            if spirv_modules(op.parent_op()) and not facts.function:
                from hal_explore.execution.finished import FinishedLauncher

                self._launchers[op] = FinishedLauncher(facts)
            else:
                self._launchers[op] = Launcher(facts)
        return self._launchers[op]

    def launcher(self, device: Device, words: Sequence[int], workload: Counts | None) -> Any:
        return self.launcher_of(_past_fallbacks(self._twin(device), device, words, workload))

    def likeliest(
        self, device: Device | Profile, words: Sequence[int] | None, workload: Counts | None
    ) -> ExportFacts:
        """The export that a call runs or, if it would be refused, the nearest that is known."""
        op = self._export.op
        with suppress(Error):
            op = self._twin(device) if len(self._twins) > 1 else op
            op = _past_fallbacks(op, device, words, workload)
        return self._facts_of(op)

    @cached_property
    def _twins(self) -> dict[Operation, ExportOp]:
        """The export of this name in each variant that has one."""
        variant = self._export.op.parent_op()
        ops = variant.parent.ops if isinstance(variant, VariantOp) and variant.parent else ()
        return {
            op: twin
            for op in ops
            if isinstance(op, VariantOp) and (twin := _export_named(op, self._export.name))
        }

    def _twin(self, device: Device | Profile) -> ExportOp:
        if device not in self._variants:
            self._variants[device] = self._pick_variant(device)
        return self._variants[device]

    def _pick_variant(self, device: Device | Profile) -> ExportOp:
        own, has_no_choice = self._export.op, len(self._twins) == 1
        verdicts = [judge(op, device.device_info, quickly=has_no_choice) for op in self._twins]
        if all(verdict.code is Code.OTHER for verdict in verdicts):
            return own  # Its launcher says where the code is past running.
        own_can_run = any(each.op is own.parent_op() and each.can_run for each in verdicts)
        if own_can_run and not self._in_any_variant:
            return own
        if chosen := chosen_of(verdicts):
            return self._twins[chosen.op]
        cause = f"no variant of @{self._export.name} can run on {device.name}"
        reasons = (f"@{each.variant}: {'; '.join(each.reasons)}" for each in verdicts)
        hint = "module.fit(device) shows what each variant requires"
        raise error_at(own, "\n  ".join((cause, *reasons)), hint)


def _past_fallbacks(
    op: ExportOp, device: Device | Profile, words: Sequence[int] | None, workload: Counts | None
) -> ExportOp:
    tried = set[ExportOp]()
    while op.condition.blocks and not holds(
        op.condition, device.device_info, _workload(op, words, workload)
    ):
        tried.add(op)
        name = op.condition_fallback
        fallback = name and _export_named(op.parent_op(), name.root_reference.data)
        if not fallback or fallback in tried or fallback.layout.layout != op.layout.layout:
            lacks = (
                f"its fallback {name} is missing, has another layout or was tried"
                if name
                else "it has no fallback"
            )
            raise error_at(
                op, f"the condition of @{op.sym_name.data} is false on {device.name}, and {lacks}"
            )
        op = fallback
    return op


def _workload(op: ExportOp, words: Sequence[int] | None, given: Counts | None) -> Sequence[int]:
    wanted = len(op.condition.blocks[0].args) - 1
    if (values := workload_values(given)) is not None:
        known = dict(enumerate(values))
    else:
        known = workload_of(op.function, launch_ranges(words)) if op.function else {}
    if wanted < 0 or not known.keys() >= set(range(wanted)):
        hint = f"pass workload= with {counted(wanted, 'value')}"
        raise error_at(
            op, "the condition takes the device and a workload that the constants do not give", hint
        )
    return [known[each] for each in range(wanted)]
