"""Runs a `spirv.module` that IREE made, if it is within the device's limits."""

from collections.abc import Mapping
from itertools import combinations

from xdsl.ir import Operation

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.layout import Slot
from hal_explore.abi.packing import Bytes
from hal_explore.abi.shader_launch import own_slots
from hal_explore.backends.kernels import RUN_FROM_SOURCE
from hal_explore.backends.vulkan.compiler import shader_of
from hal_explore.backends.vulkan.driver.adapter import Adapter
from hal_explore.backends.vulkan.driver.foreign import run_apart
from hal_explore.dialects.hal.executable import ExportOp
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.spirv import memory, structure
from hal_explore.dialects.spirv.environment import uses_addresses
from hal_explore.runtime.launch import Triple, slot_name
from hal_explore.runtime.memory import Memory, on_host, overlap


class FinishedShader:
    def __init__(
        self, export: ExportOp, module: Operation, device_info: DeviceInfo, adapter: Adapter
    ) -> None:
        assert isinstance(module, structure.ModuleOp)
        self._export, self._limits, self._adapter = export, device_info.limits, adapter
        self._shader = shader_of(module, export, device_info)
        self.slots = self._shader.slots
        layout = export.layout.layout
        needs_table = uses_addresses(export.parent_op()) and any(
            isinstance(op, memory.Access) for op in module.walk()
        )
        if needs_table or own_slots(layout)[0] in self.slots:
            cause = f"@{export.sym_name.data} expects a table from the runtime that compiled it"
            raise error_at(export, cause, RUN_FROM_SOURCE)
        writable = {
            (variable.bound_at[0], variable.bound_at[-1])
            for variable in module.bound_variables
            if "non_writable" not in variable.attributes
        }
        self.written = frozenset(slot for slot in writable if not layout.binding(*slot).read_only)

    def run(
        self, constants: tuple[int, ...], count: Triple, bindings: Mapping[Slot, Memory]
    ) -> Mapping[Slot, Bytes]:
        self._check_count(count)
        self._check_bindings(bindings)
        data = {slot: on_host(binding) for slot, binding in bindings.items()}
        return run_apart(self._adapter, self._shader, constants, count, data)

    def _check_count(self, count: Triple) -> None:
        limit = self._limits["workgroup_count"]
        if any(wanted > most for wanted, most in zip(count, limit, strict=True)):
            cause = f"{count} workgroups are over this device's limit of {limit}"
            raise error_at(self._export, cause)

    def _check_bindings(self, bindings: Mapping[Slot, Memory]) -> None:
        limit = self._limits["storage_range"]
        for slot, binding in bindings.items():
            if binding.size > limit:
                cause = f"{slot_name(slot)} is over this device's storage range of {limit:,} bytes"
                raise error_at(self._export, cause)
        for first, second in combinations(bindings, 2):
            if {first, second} & self.written and overlap(bindings[first], bindings[second]):
                cause = f"{slot_name(first)} and {slot_name(second)} share memory"
                raise error_at(self._export, cause, "give finished SPIR-V a copy for each")
