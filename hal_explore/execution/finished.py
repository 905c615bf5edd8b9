"""Dispatches an export whose variant is SPIR-V already, and so says nothing of its shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from xdsl.ir import Operation

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.workgroups import workgroup_count
from hal_explore.backends.base import Backend
from hal_explore.backends.cpu.backend import CpuBackend
from hal_explore.backends.kernels import RUN_FROM_SOURCE
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.ranges import Ranges
from hal_explore.dialects.spirv import structure
from hal_explore.dialects.spirv.environment import shader_of
from hal_explore.errors import Error
from hal_explore.execution.dispatches import CheckedDispatch, PreparedDispatch, WholeBindings
from hal_explore.execution.launch_options import LaunchOptions, workgroup_triple
from hal_explore.execution.raw_bindings import RawBindings
from hal_explore.runtime.buffer import Buffer, View
from hal_explore.runtime.launch import Triple

if TYPE_CHECKING:
    from hal_explore.analysis.kernel.checked_run import AccessFacts
    from hal_explore.execution.raised import RaisedShader


class FinishedLauncher:
    def __init__(self, export: ExportFacts) -> None:
        function = shader_of(export.op)
        if function is None or not isinstance(module := function.parent_op(), structure.ModuleOp):
            cause = f"@{export.name} cannot run: its variant has no function of that name"
            raise error_at(export.op, cause)
        self.export, self.function, self.module = export, function, module

    def prepare(self, options: LaunchOptions) -> PreparedDispatch:
        count = options.workgroups or workgroup_count(
            self.export.op, None, Ranges(), options.workload
        )
        return _FinishedDispatch(self, options.words, workgroup_triple(count))

    def shader(self, device_info: DeviceInfo, backend: Backend | None) -> Operation:
        return self.module

    @cached_property
    def raised(self) -> "RaisedShader":
        from hal_explore.execution.raised import RaisedShader  # Loads the passes.

        return RaisedShader(self.export.op, self.function)


@dataclass(frozen=True)
class _FinishedDispatch:
    launcher: FinishedLauncher
    words: tuple[int, ...]
    count: Triple

    @property
    def _options(self) -> LaunchOptions:
        return LaunchOptions(self.words, workgroups=self.count)

    def call(
        self, inputs: Sequence[object], backend: Backend, like: PreparedDispatch | None = None
    ) -> list[View]:
        if inputs or self.launcher.module.bound_variables:
            raise self._has_no_shapes()
        self.run_in_place({}, backend)
        return []

    def run_in_place(self, bindings: WholeBindings, backend: Backend) -> None:
        if isinstance(backend, CpuBackend):
            self.launcher.raised.run(self._options, bindings, backend)
            return
        export = self.launcher.export
        binary = backend.load_binary(export.op, self.launcher.module)
        raw = RawBindings(export.layout, (), bindings, binary.written)
        memories = {slot: raw.given(slot, export.op) for slot in binary.slots}
        after = binary.run(self.words, self.count, memories)
        for slot in binary.written:
            Buffer(memories[slot], 0, memories[slot].size).write(after[slot])
        raw.write_back()

    def launch_for(self, bindings: WholeBindings, backend: Backend) -> None:
        """On Vulkan it runs in a process of its own, and on the CPU its bindings may need padding."""

    def inspect(self, inputs: Sequence[View], only: int | None) -> CheckedDispatch:
        raise self._has_no_shapes()

    def inspect_copies(self, bindings: WholeBindings, only: int | None) -> CheckedDispatch:
        return self.launcher.raised.inspect_copies(self._options, bindings, only)

    def inspect_in_place(self, bindings: WholeBindings, only: int | None) -> "AccessFacts":
        return self.launcher.raised.inspect_in_place(self._options, bindings, only)

    def _has_no_shapes(self) -> Error:
        export = self.launcher.export
        cause = f"@{export.name} is SPIR-V already, which does not say what shapes it takes"
        return error_at(export.op, cause, f"use dispatch, or {RUN_FROM_SOURCE}")
