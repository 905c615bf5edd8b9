"""Dispatches an export whose variant is SPIR-V already, and so says nothing of its shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from xdsl.ir import Operation

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.workgroups import workgroup_count
from hal_explore.backends.base import Backend
from hal_explore.backends.kernels import RUN_FROM_SOURCE
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.ranges import Ranges
from hal_explore.dialects.spirv import structure
from hal_explore.dialects.spirv.environment import spirv_modules
from hal_explore.errors import Error
from hal_explore.execution.dispatches import CheckedDispatch, PreparedDispatch, WholeBindings
from hal_explore.execution.launch_options import LaunchOptions, workgroup_triple
from hal_explore.execution.raw_bindings import RawBindings
from hal_explore.runtime.buffer import Buffer, View
from hal_explore.runtime.launch import Triple


class FinishedLauncher:
    def __init__(self, export: ExportFacts) -> None:
        self.export, self._module = export, _module_with(export)

    def prepare(self, options: LaunchOptions) -> PreparedDispatch:
        words, workload, count = options
        count = count or workgroup_count(self.export.op, None, Ranges(), workload)
        return _FinishedDispatch(self.export, self._module, words, workgroup_triple(count))

    def shader(self, device_info: DeviceInfo, backend: Backend | None) -> Operation:
        return self._module


def _module_with(export: ExportFacts) -> structure.ModuleOp:
    for module in spirv_modules(export.op.parent_op()):
        for op in module.body.ops:
            if isinstance(op, structure.FuncOp) and op.sym_name.data == export.name:
                return module
    raise error_at(
        export.op, f"@{export.name} cannot run: its variant has no function of that name"
    )


@dataclass(frozen=True)
class _FinishedDispatch:
    export: ExportFacts
    module: structure.ModuleOp
    words: tuple[int, ...]
    count: Triple

    def call(
        self, inputs: Sequence[object], backend: Backend, like: PreparedDispatch | None = None
    ) -> list[View]:
        if inputs or self.module.bound_variables:
            cause = (
                f"@{self.export.name} is SPIR-V already, which does not say what shapes it takes"
            )
            raise error_at(self.export.op, cause, f"use dispatch, or {RUN_FROM_SOURCE}")
        self.run_in_place({}, backend)
        return []

    def run_in_place(self, bindings: WholeBindings, backend: Backend) -> None:
        binary = backend.load_binary(self.export.op, self.module)
        raw = RawBindings(self.export.layout, (), bindings, binary.written)
        memories = {slot: raw.given(slot, self.export.op) for slot in binary.slots}
        after = binary.run(self.words, self.count, memories)
        for slot in binary.written:
            Buffer(memories[slot], 0, memories[slot].size).write(after[slot])
        raw.write_back()

    def launch_for(self, bindings: WholeBindings, backend: Backend) -> None:
        """It has no checks, so it runs in a process of its own."""

    def inspect(self, inputs: Sequence[View], only: int | None) -> CheckedDispatch:
        raise self._cannot_inspect()

    def inspect_copies(self, bindings: WholeBindings, only: int | None) -> CheckedDispatch:
        raise self._cannot_inspect()

    def inspect_in_place(self, bindings: WholeBindings, only: int | None) -> NoReturn:
        raise self._cannot_inspect()

    def _cannot_inspect(self) -> Error:
        return error_at(self.export.op, f"@{self.export.name} is SPIR-V already", RUN_FROM_SOURCE)
