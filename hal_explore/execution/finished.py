"""Dispatches an export whose variant is SPIR-V already."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from hal_explore.abi.shader_launch import own_slots
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.workgroups import workgroup_count
from hal_explore.api.device import Device
from hal_explore.backends.vulkan.compiler import shader_of
from hal_explore.backends.vulkan.driver.foreign import run_apart
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.ranges import Ranges
from hal_explore.dialects.spirv import memory, structure
from hal_explore.dialects.spirv.environment import spirv_modules, uses_addresses
from hal_explore.execution.bindings import any_overlap, slot_name
from hal_explore.execution.launch_options import Counts, workgroup_triple, workload_values
from hal_explore.execution.raw_bindings import RawBindings
from hal_explore.runtime.buffer import Buffer
from hal_explore.runtime.launch import Triple
from hal_explore.runtime.memory import address_of, on_host

_FROM_SOURCE = "run it from IR that still has its subspans, such as --compile-to=executable-sources"


class FinishedLauncher:
    def __init__(self, export: ExportFacts) -> None:
        self.export = export
        for module in spirv_modules(export.op.parent_op()):
            if any(
                isinstance(op, structure.FuncOp) and op.sym_name.data == export.name
                for op in module.body.ops
            ):
                self.module = module
                return
        raise error_at(
            export.op, f"@{export.name} cannot run: its variant has no function of that name"
        )

    def prepare(
        self, words: tuple[int, ...], workload: Counts | None, workgroups: Counts | None
    ) -> "_Dispatch":
        work = workload_values(workload)
        if workgroups is None:
            workgroups = workgroup_count(self.export.op, None, Ranges(), work)
        return _Dispatch(self.export, self.module, words, workgroup_triple(workgroups))


@dataclass(frozen=True)
class _Dispatch:
    export: ExportFacts
    module: structure.ModuleOp
    words: tuple[int, ...]
    count: Triple

    def call(self, inputs: Sequence[Any], device: Device) -> list[Any]:
        if inputs or self.module.bound_variables:
            cause = (
                f"@{self.export.name} is SPIR-V already, which does not say what shapes it takes"
            )
            raise error_at(self.export.op, cause, f"use dispatch, or {_FROM_SOURCE}")
        self.run_in_place({}, device)
        return []

    def inspect(self, inputs: Any, only: int | None) -> Any:
        raise error_at(self.export.op, f"@{self.export.name} is SPIR-V already", _FROM_SOURCE)

    inspect_copies = inspect

    def run_in_place(self, given: Mapping[Any, Any], device: Device) -> None:
        op, layout, limits = self.export.op, self.export.layout, device.limits
        shader = shader_of(self.module, op, device.device_info)
        needs_table = uses_addresses(op.parent_op()) and any(
            isinstance(each, memory.Access) for each in self.module.walk()
        )
        if needs_table or own_slots(layout)[0] in shader.slots:
            raise error_at(
                op,
                f"@{self.export.name} expects a table from the runtime that compiled it",
                _FROM_SOURCE,
            )
        if any(
            count > most for count, most in zip(self.count, limits["workgroup_count"], strict=True)
        ):
            raise error_at(
                op,
                f"{self.count} workgroups are over this device's limit of {limits['workgroup_count']}",
            )
        written = {
            (each.bound_at[0], each.bound_at[-1])
            for each in self.module.bound_variables
            if "non_writable" not in each.attributes
        }
        written = {slot for slot in written if not layout.binding(*slot).read_only}
        bindings = RawBindings(layout, (), given, written)
        data = {slot: bindings.given(slot, op) for slot in shader.slots}
        for slot, each in data.items():
            if each.size > limits["storage_range"]:
                raise error_at(
                    op,
                    f"{slot_name(slot)} is over this device's storage range of {limits['storage_range']:,} bytes",
                )
        ranges = {
            slot: (address_of(each), address_of(each) + each.size, slot in written)
            for slot, each in data.items()
        }
        for a, b in combinations(ranges, 2):
            if any_overlap([ranges[a], ranges[b]]):
                raise error_at(
                    op,
                    f"{slot_name(a)} and {slot_name(b)} share memory",
                    "give finished SPIR-V a copy for each",
                )
        assert device.driver is not None
        after = run_apart(
            device.driver.adapter,
            shader,
            self.words,
            self.count,
            {slot: on_host(each) for slot, each in data.items()},
        )
        for slot in written:
            Buffer(data[slot], 0, data[slot].size).write(after[slot])
        bindings.write_back()
