"""Compiles one export for Vulkan, and launches it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from xdsl.dialects import scf
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.layout import CONSTANT_BYTES
from hal_explore.abi.shader_launch import (
    INVOCATIONS,
    MAX_BINDING_BYTES,
    MAX_WORKGROUPS,
    Alignment,
    own_slots,
)
from hal_explore.backends.base import KernelOptions
from hal_explore.backends.kernels import isolate, most_bytes, tile_count
from hal_explore.backends.vulkan.driver import dispatch
from hal_explore.backends.vulkan.driver.adapter import Adapter
from hal_explore.backends.vulkan.driver.pipeline import Shader
from hal_explore.backends.vulkan.driver.placement import ALIGNMENT
from hal_explore.backends.vulkan.emitter import serialize
from hal_explore.dialects import kernel
from hal_explore.dialects.hal.executable import ExportOp, exports_in
from hal_explore.dialects.hal.interface import WorkgroupOp
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.ranges import Interval, Ranges, known_constants
from hal_explore.dialects.shapes import stored_bits
from hal_explore.dialects.spirv import structure
from hal_explore.errors import Error
from hal_explore.passes.editing import ops_in
from hal_explore.passes.pipelines import spirv_preparation, vulkan_pipeline
from hal_explore.passes.running import run_passes
from hal_explore.passes.spirv.loops import iterations_in
from hal_explore.passes.spirv.options import ShaderOptions
from hal_explore.passes.spirv.shader import Converted, grid, phases_of
from hal_explore.passes.spirv.to_spirv import to_shader
from hal_explore.runtime.launch import Triple, Usage
from hal_explore.runtime.steps import Fault

_MOST_BATCHES, _MOST_GROUPS = 4096, 65535
_SCRATCH_WANTED = 1 << 28
_HIGHEST_BINDING = 4095
"""Drivers keep arrays that binding numbers index."""


@dataclass(frozen=True)
class ShaderKernel:
    device_info: DeviceInfo
    export: ExportOp
    is_scheduled: bool
    converted: Converted
    shader: Shader

    @property
    def _uses_addresses(self) -> bool:
        return self.converted.module.addressing.data != "Logical"

    @property
    def ir(self) -> structure.ModuleOp:
        return self.converted.module

    def _ranges(self, constants: Sequence[int], count: Sequence[Interval | int]) -> Ranges:
        pushed, launched = known_constants(constants), grid(self.export, count)

        def known(value: SSAValue) -> Interval | int | None:
            return launched(value) if (word := pushed(value)) is None else word

        return Ranges(known)

    def plan(self, constants: tuple[int, ...], count: Triple) -> dispatch.ShaderLaunch:
        converted, layout = self.converted, self.export.layout.layout
        limit = self.device_info.limits["storage_range"]
        count, batches, starts, scratch_bytes = self._batches(constants, count)
        # An element's number within its binding must fit in a word.
        narrowest = min([8, *(stored_bits(op.result.type) or 8 for op in converted.subspans)])
        addressable = MAX_BINDING_BYTES * narrowest // 8 - ALIGNMENT
        slots = dict.fromkeys(op.slot for op in converted.subspans)
        return dispatch.ShaderLaunch(
            shader=self.shader,
            usages=tuple(
                Usage(layout.flat_index(*slot), slot, slot in converted.written) for slot in slots
            ),
            own_slots=own_slots(layout),
            uses_addresses=self._uses_addresses,
            constants=constants,
            count=count,
            batches=batches,
            scratch_bytes=max(scratch_bytes, 4),
            fuel=iterations_in(converted.source, self._ranges(constants, count)).fuel,
            most_binding_bytes=addressable if self._uses_addresses else min(limit, addressable),
            ending=np.array(starts, np.uint32).tobytes() + converted.tables,
            bindings=len(layout.bindings),
            can_fail=bool(converted.checks),
        )

    def _batches(
        self, constants: Sequence[int], count: Triple
    ) -> tuple[Triple, list[int], Sequence[int], int]:
        """The count, each dispatch's workgroups, each allocation's first word, and the scratch's size."""
        tiles: list[int] = []
        allocations, phases = self.converted.allocations, phases_of(self.converted.source)
        if self.is_scheduled and all(count):
            count = max(tiles := self._tiles(constants, phases)), phases or 1, 1
        ranges, limit = self._ranges(constants, count), self.device_info.limits["storage_range"]
        *starts, words = (
            0,
            *accumulate(-(-most_bytes(op, op.dynamic_sizes, ranges) // 4) for op in allocations),
        )
        if 4 * words > limit:
            cause = f"this needs {4 * words:,} bytes of scratch memory, but the device's storage range is {limit:,}"
            raise error_at(allocations[-1], cause)
        at_once = _MOST_GROUPS * INVOCATIONS
        if phases:
            width = min(count[0], at_once)
            batches = [min(in_phase, width) for in_phase in tiles]
            return (width, count[1], count[2]), batches, starts, 4 * words
        batch = max(
            min(math.prod(count), at_once, min(limit, _SCRATCH_WANTED) // max(4 * words, 1)), 1
        )
        most = min(batch * _MOST_BATCHES, MAX_WORKGROUPS)
        if self.is_scheduled:
            count = min(count[0], batch if batch == at_once else most), count[1], count[2]
        elif math.prod(count) > most:
            raise error_at(
                self.export,
                f"on Vulkan this kernel runs at most {most:,} workgroups, not {math.prod(count):,}",
            )
        total = math.prod(count)
        return (
            count,
            [min(batch, total - n) for n in range(0, total, batch)],
            starts,
            4 * words * batch,
        )

    def _tiles(self, constants: Sequence[int], phases: int) -> list[int]:
        """For each phase. Any count gives the same result, and one invocation for each tile is the fastest."""
        source, any_count = self.converted.source, Interval(1, MAX_WORKGROUPS)
        ranges = self._ranges(constants, (any_count, 1, 1))
        if not phases:
            return [min(tile_count(source, ranges), MAX_WORKGROUPS)]
        return [
            max(
                (
                    1,
                    *(
                        ranges[op.ub].high
                        for op in ops_in(phase)
                        if isinstance(op, scf.ForOp) and isinstance(op.step.owner, WorkgroupOp)
                    ),
                )
            )
            for phase in source.body.ops
            if kernel.PHASES in phase.attributes
        ]

    def error(self, fault: Fault) -> Error:
        return self.converted.checks[fault.check].error(fault.values)


def shader_of(module: structure.ModuleOp, export: ExportOp, device_info: DeviceInfo) -> Shader:
    """The binary, if its interface is within the device's limits."""
    slots = tuple(sorted({(op.bound_at[0], op.bound_at[-1]) for op in module.bound_variables}))
    constants = export.layout.layout.constants
    needs = (
        (
            "descriptor sets",
            max((set + 1 for set, _ in slots), default=0),
            device_info.limits["sets"],
        ),
        ("storage buffers", len(slots), device_info.limits["bindings"]),
        (
            "bytes of push constants",
            constants * CONSTANT_BYTES,
            device_info.limits["push_constant_bytes"],
        ),
        (
            "binding numbers",
            max((binding + 1 for _, binding in slots), default=0),
            _HIGHEST_BINDING + 1,
        ),
    )
    for what, needed, offered in needs:
        if needed > offered:
            raise error_at(
                export,
                f"@{export.sym_name.data} needs {needed:,} {what}, but {device_info.name} has {offered:,}",
            )
    return Shader(serialize(module), export.sym_name.data, slots, constants)


def shader_options(
    device_info: DeviceInfo, adapter: Adapter | None, options: KernelOptions
) -> ShaderOptions:
    """`adapter` is None for a device on paper."""
    overlapping, alignment = options
    return ShaderOptions(
        device_info.capabilities,
        overlapping=overlapping,
        misaligned=alignment == Alignment.BYTE,
        may_cut_loops=bool(adapter and adapter.may_cut_loops),
        has_quads=alignment == Alignment.QUAD,
        special_float_widths=adapter.special_float_widths if adapter else (),
        subnormal_widths=adapter.subnormal_widths if adapter else (),
    )


def convert(export: ExportOp, options: ShaderOptions) -> tuple[ExportOp, Converted]:
    """The export after the pipeline, and its shader."""
    run_passes(module := isolate(export), spirv_preparation(options))
    (lowered,) = exports_in(module)
    return lowered, to_shader(lowered, options)


def pipeline(device_info: DeviceInfo, adapter: Adapter | None) -> list[ModulePass]:
    return vulkan_pipeline(shader_options(device_info, adapter, KernelOptions()))


def shader_on_paper(export: ExportOp, device_info: DeviceInfo) -> structure.ModuleOp:
    """What an export would run as on a profile."""
    return convert(export, shader_options(device_info, None, KernelOptions()))[1].module


def compile_for_vulkan(
    export: ExportOp, device_info: DeviceInfo, adapter: Adapter, options: KernelOptions
) -> ShaderKernel:
    lowered, converted = convert(export, shader_options(device_info, adapter, options))
    return shader_kernel(lowered, converted, device_info)


def shader_kernel(lowered: ExportOp, converted: Converted, device_info: DeviceInfo) -> ShaderKernel:
    is_scheduled = kernel.SCHEDULED in converted.source.attributes
    shader = shader_of(converted.module, lowered, device_info)
    return ShaderKernel(device_info, lowered, is_scheduled, converted, shader)
