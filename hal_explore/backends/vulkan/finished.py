"""Runs a `spirv.module` that IREE made, if it is within the device's limits."""

from collections.abc import Iterator, Mapping

from xdsl.ir import Operation

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.layout import Slot
from hal_explore.abi.packing import Bytes
from hal_explore.abi.shader_launch import own_slots
from hal_explore.backends.kernels import RUN_FROM_SOURCE
from hal_explore.backends.vulkan.compiler import shader_of
from hal_explore.backends.vulkan.driver.adapter import Adapter
from hal_explore.backends.vulkan.driver.foreign import BoundBuffer, run_apart
from hal_explore.dialects.hal.executable import ExportOp
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.spirv import memory, structure
from hal_explore.dialects.spirv.environment import uses_addresses
from hal_explore.runtime.launch import (
    Bound,
    Triple,
    copy_of_group,
    overlapping_groups,
    places_in_group,
    slot_name,
)
from hal_explore.runtime.memory import Memory, on_host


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
        buffers = list(self._buffers_for(bindings))
        return run_apart(self._adapter, self._shader, constants, count, buffers)

    def _buffers_for(self, bindings: Mapping[Slot, Memory]) -> Iterator[BoundBuffer]:
        """Bindings that overlap share a buffer if one is written. Others need no alignment."""
        shared: set[Slot] = set()
        slots = [slot for slot, binding in bindings.items() if binding.size]
        bound = [Bound(bindings[slot]) for slot in slots]
        for group in overlapping_groups(bound):
            sharing = [slots[number] for number in group]
            if len(sharing) == 1 or self.written.isdisjoint(sharing):
                continue
            places = dict(zip(sharing, places_in_group(bound, group), strict=True))
            self._check_alignment(sharing[0], places)
            shared.update(sharing)
            yield BoundBuffer(copy_of_group(bound, group), places)
        for slot, binding in bindings.items():
            if slot not in shared:
                yield BoundBuffer(on_host(binding), {slot: slice(0, binding.size)})

    def _check_alignment(self, first: Slot, places: Mapping[Slot, slice]) -> None:
        alignment = self._limits["offset_alignment"]
        for slot, place in places.items():
            if place.start % alignment:
                cause = (
                    f"{slot_name(slot)} starts {place.start:,} bytes after {slot_name(first)} in "
                    f"the same memory, and this device needs a multiple of {alignment}"
                )
                raise error_at(self._export, cause)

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
