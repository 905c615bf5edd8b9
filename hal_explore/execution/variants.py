"""Picks the variant and the export that a call runs, by their conditions."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import launch_ranges
from hal_explore.analysis.kernel.workgroups import workload_of
from hal_explore.analysis.program.fit import Code, chosen_of, judge
from hal_explore.backends.base import Backend
from hal_explore.backends.iree.backend import IreeBackend
from hal_explore.dialects.hal.executable import ExportOp, VariantOp
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.spirv.environment import CONVERTED_FROM, shader_of, spirv_modules
from hal_explore.errors import Error, counted
from hal_explore.execution.dispatches import (
    CheckedDispatch,
    Launcher,
    PreparedDispatch,
    WholeBindings,
)
from hal_explore.execution.finished import FinishedLauncher
from hal_explore.execution.launch_options import LaunchOptions, launch_options
from hal_explore.execution.launcher import SourceLauncher
from hal_explore.execution.names import NamedExport, Names
from hal_explore.interpreter import holds
from hal_explore.interpreter.commands import Dispatch
from hal_explore.interpreter.submissions import CompiledDispatch
from hal_explore.runtime.parameters import Parameters

if TYPE_CHECKING:
    from hal_explore.backends.iree.compiled import CompiledModule


class Target(Protocol):
    """A back end or a profile."""

    @property
    def name(self) -> str: ...
    @property
    def device_info(self) -> DeviceInfo: ...


def _export_named(holder: Operation | None, name: str) -> ExportOp | None:
    ops = holder.regions[0].ops if holder else ()
    return next((op for op in ops if isinstance(op, ExportOp) and op.sym_name.data == name), None)


class IreeCompiles:
    """What real IREE makes of one module, on each device that is IREE."""

    def __init__(self, module: ModuleOp, parameters: Parameters) -> None:
        self._module, self._parameters = module, parameters
        self._compiles: dict[IreeBackend, CompiledModule] = {}

    def on(self, backend: IreeBackend) -> "CompiledModule":
        from hal_explore.backends.iree.compiled import CompiledModule

        new = CompiledModule(self._module, self._parameters, backend)
        return self._compiles.setdefault(backend, new)


class Selector:
    """Finds what a call of one export runs on a device: it, its twin in another variant, or a fallback."""

    def __init__(self, named: NamedExport, iree: IreeCompiles) -> None:
        self._iree = iree
        self._export, self._in_any_variant = named
        self._variants: dict[Hashable, ExportOp] = {}
        self._facts = {self._export.op: self._export}
        self._launchers: dict[ExportOp, Launcher] = {}

    def prepare(
        self, options: LaunchOptions, backend: Backend, *, is_alone: bool = True
    ) -> PreparedDispatch:
        """`is_alone` is false for one of a host program's dispatches."""
        if isinstance(backend, IreeBackend):
            from hal_explore.execution.in_iree import IreeDispatch

            return IreeDispatch(self._iree.on(backend), self._export, options, is_alone)
        op = _past_fallbacks(self._twin(backend), backend, options)
        return self.launcher_of(op).prepare(options)

    def likeliest(self, target: Target, options: LaunchOptions | None) -> ExportFacts:
        """The export that a call runs or, if it would be refused, the nearest that is known."""
        op = self._export.op
        with suppress(Error):
            op = self._twin(target) if len(self._twins) > 1 else op
            op = _past_fallbacks(op, target, options)
        return self._facts_of(op)

    def launcher_of(self, op: ExportOp) -> Launcher:
        if op not in self._launchers:
            self._launchers[op] = _launcher_for(self._facts_of(op))
        return self._launchers[op]

    def _facts_of(self, op: ExportOp) -> ExportFacts:
        return self._facts.get(op) or self._facts.setdefault(op, ExportFacts(op))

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

    def _twin(self, device: Target) -> ExportOp:
        if device not in self._variants:
            self._variants[device] = self._pick_variant(device)
        return self._variants[device]

    def _pick_variant(self, device: Target) -> ExportOp:
        own, has_no_choice = self._export.op, len(self._twins) == 1
        verdicts = [judge(op, device.device_info, quickly=has_no_choice) for op in self._twins]
        if all(verdict.code is Code.OTHER for verdict in verdicts):
            return own  # Its launcher says where the code is past running.
        own_can_run = any(verdict.op is own.parent_op() and verdict.can_run for verdict in verdicts)
        if own_can_run and not self._in_any_variant:
            return own
        if chosen := chosen_of(verdicts):
            return self._twins[chosen.op]
        cause = f"no variant of @{self._export.name} can run on {device.name}"
        reasons = (f"@{verdict.variant}: {'; '.join(verdict.reasons)}" for verdict in verdicts)
        hint = "module.fit(device) shows what each variant requires"
        raise error_at(own, "\n  ".join((cause, *reasons)), hint)


def _launcher_for(export: ExportFacts) -> Launcher:
    if export.function or not spirv_modules(export.op.parent_op()):
        return SourceLauncher(export)
    if (shader := shader_of(export.op)) and CONVERTED_FROM in shader.attributes:
        from hal_explore.execution.own_shader import OwnShaderLauncher  # Loads the passes.

        return OwnShaderLauncher(shader)
    return FinishedLauncher(export)


class Selectors:
    """The selector of each of a module's exports, which keeps that export's kernels."""

    def __init__(self, names: Names[NamedExport], iree: IreeCompiles) -> None:
        self._names, self.iree = names, iree
        self._selectors: dict[tuple[ExportOp, bool], Selector] = {}

    @property
    def exports(self) -> list[ExportFacts]:
        return [named.facts for named in self._names.values()]

    def of(self, named: NamedExport) -> Selector:
        key = named.facts.op, named.in_any_variant
        return self._selectors.get(key) or self._selectors.setdefault(
            key, Selector(named, self.iree)
        )

    def export_for(self, command: Dispatch, backend: Backend) -> ExportFacts:
        """What a host program's dispatch runs on a back end."""
        return self.of(self._named(command)).likeliest(backend, _options_of(command))

    def prepare(
        self, command: Dispatch, backend: Backend
    ) -> tuple[PreparedDispatch, WholeBindings]:
        named = self._named(command)
        options = launch_options(named.facts, command.constants, command.workload)
        dispatch = self.of(named).prepare(options, backend, is_alone=False)
        return dispatch, _bindings_of(command, named.facts)

    def inspect(self, command: Dispatch, backend: Backend, only: int | None) -> CheckedDispatch:
        """A checked run, on copies of its bytes, of what a dispatch runs on a back end."""
        export = self.export_for(command, backend)
        launcher = self.of(self._named(command)).launcher_of(export.op)
        dispatch = launcher.prepare(_options_of(command))
        return dispatch.inspect_copies(_bindings_of(command, export), only)

    def _named(self, command: Dispatch) -> NamedExport:
        if isinstance(command, CompiledDispatch):
            raise Error(
                f"cannot run @{command.export}: at this phase it is compiled code for {command.variant}",
                hint="record lists its commands; to run them, use --compile-to=executable-sources",
            )
        named = self._names[f"{command.executable}::{command.export}"]
        if (wanted := len(named.facts.layout.bindings)) != len(command.spans):
            raise Error(
                f"@{named.facts.name} has {wanted} bindings, but the dispatch gives {len(command.spans)}"
            )
        return named


def _options_of(command: Dispatch) -> LaunchOptions:
    return LaunchOptions(command.words, tuple(command.workload))


def _bindings_of(command: Dispatch, export: ExportFacts) -> WholeBindings:
    return dict[object, object](command.buffers(export.layout).items())


def _past_fallbacks(op: ExportOp, device: Target, options: LaunchOptions | None) -> ExportOp:
    tried = set[ExportOp]()
    while op.condition.blocks and not holds(
        op.condition, device.device_info, _workload(op, options)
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


def _workload(op: ExportOp, options: LaunchOptions | None) -> Sequence[int]:
    wanted = len(op.condition.blocks[0].args) - 1
    if options and options.workload is not None:
        known = dict(enumerate(options.workload))
    else:
        words = options.words if options else None
        known = workload_of(op.function, launch_ranges(words)) if op.function else {}
    if wanted < 0 or not known.keys() >= set(range(wanted)):
        hint = f"pass workload= with {counted(wanted, 'value')}"
        raise error_at(
            op, "the condition takes the device and a workload that the constants do not give", hint
        )
    return [known[ordinal] for ordinal in range(wanted)]
