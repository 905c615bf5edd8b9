"""Runs what `convert-to-spirv` gives, perhaps edited, on the CPU.

Our shaders need a launch record, and only the kernel that they came from says what goes in it. So a
stage that is to run has that kernel attached to each `spirv.func`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

from xdsl.dialects.builtin import ModuleOp

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.layout import Binding, DescriptorSet, PipelineLayout
from hal_explore.abi.shader_launch import (
    INVOCATIONS,
    MAX_BINDING_BYTES,
    BindingWord,
    binding_word,
    own_slots,
)
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.backends.base import Backend
from hal_explore.backends.cpu.backend import CPU
from hal_explore.backends.vulkan.compiler import ShaderKernel, shader_kernel
from hal_explore.backends.vulkan.driver.dispatch import ShaderLaunch, fault_in, place_binding
from hal_explore.dialects.hal.attributes import LayoutAttr, SpelledLayout
from hal_explore.dialects.hal.executable import exports_in
from hal_explore.dialects.opaque import OpaqueAttr
from hal_explore.dialects.origin import error_at, placed_at
from hal_explore.dialects.spirv import structure
from hal_explore.dialects.spirv.environment import CONVERTED_FROM, shader_of
from hal_explore.execution.bindings import check_access
from hal_explore.execution.dispatches import (
    KernelLaunch,
    PreparedDispatch,
    UnsuitedStage,
    WholeBindings,
)
from hal_explore.execution.launch_options import LaunchOptions
from hal_explore.execution.launcher import SourceDispatch, SourceLauncher
from hal_explore.execution.raised import RaisedShader
from hal_explore.passes.from_spirv.memory import address_of_binding
from hal_explore.passes.spirv.options import ShaderOptions
from hal_explore.passes.spirv.to_spirv import to_shader
from hal_explore.runtime.buffer import Buffer
from hal_explore.runtime.launch import Bound
from hal_explore.runtime.memory import zeroed

_QUAD_BYTES = 16
_NO_LIMITS = DeviceInfo(
    "the CPU",
    {},
    dict.fromkeys(("sets", "bindings", "push_constant_bytes", "storage_range"), MAX_BINDING_BYTES),
)


@dataclass(frozen=True)
class _Origin(OpaqueAttr):
    kernel: ShaderKernel


def attach_kernels(stage: ModuleOp, prepared: ModuleOp, options: ShaderOptions) -> None:
    """`prepared` is what `convert-to-spirv` turned into `stage`, or into a stage before it."""
    sources = {ExportFacts(export).full_name: export for export in exports_in(prepared)}
    for export in exports_in(stage):
        source, shader = sources.get(ExportFacts(export).full_name), shader_of(export)
        if source and source.function and shader:
            kernel = shader_kernel(source, to_shader(source, options), _NO_LIMITS)
            shader.attributes[CONVERTED_FROM] = _Origin("unit", kernel)


class OwnShaderLauncher(SourceLauncher):
    def __init__(self, shader: structure.FuncOp) -> None:
        origin = shader.attributes[CONVERTED_FROM]
        if not isinstance(origin, _Origin):
            raise error_at(shader, f"the attribute {CONVERTED_FROM} is reserved")
        super().__init__(ExportFacts(origin.kernel.export))
        self.converted = origin.kernel
        export, layout = origin.kernel.export.clone(), self.export.layout
        self.layout = _with_own_slots(layout)
        export.layout = LayoutAttr(SpelledLayout(self.layout, has_sets=True))
        addresses = {
            (own_slots(layout)[0], 4 * (binding_word(index) + BindingWord.ADDRESS)): binding.slot
            for index, binding in enumerate(layout.bindings)
        }
        # The rows of workgroups stand for dispatches, which share scratch memory and may be phases.
        self.raised = RaisedShader(export, shader, addresses, is_serial=True)

    def prepare(self, options: LaunchOptions) -> PreparedDispatch:
        return _OwnShaderDispatch(self, options)


def _with_own_slots(layout: PipelineLayout) -> PipelineLayout:
    own = tuple(Binding(*slot) for slot in own_slots(layout))
    sets = {descriptor_set.ordinal: descriptor_set for descriptor_set in layout.sets}
    first = sets.get(own[0].set, DescriptorSet(own[0].set, ()))
    sets[first.ordinal] = replace(first, bindings=(*first.bindings, *own))
    return replace(layout, sets=tuple(sets.values()))


class _OwnShaderDispatch(SourceDispatch):
    def __init__(self, launcher: OwnShaderLauncher, options: LaunchOptions) -> None:
        super().__init__(launcher, options)
        self._own = launcher

    def launch_for(self, bindings: WholeBindings, backend: Backend) -> KernelLaunch | None:
        """It is no step of any device's."""

    def _run(self, backend: Backend, bound: Sequence[Bound], *, overlapping: bool) -> None:
        check_access(self._layout, self._subspans)
        for subspan, index in zip(self._subspans, self._indices, strict=True):
            if subspan.offset is None or (subspan.offset - bound[index].start) % _QUAD_BYTES:
                cause = "the shader of this stage is for subspans that are aligned to 16 bytes"
                raise placed_at(subspan.op, UnsuitedStage(cause))
        launch = self._plan(self._own.converted)
        assert isinstance(launch, ShaderLaunch)
        launch.fill_record(record := zeroed(launch.record_bytes, "a launch record"))
        given: dict[object, object] = {
            launch.own_slots[0]: record,
            launch.own_slots[1]: zeroed(launch.scratch_bytes, "scratch memory"),
        }
        for index, slot, _ in launch.usages:
            data, start, is_blank = bound[index]
            given[slot] = buffer = Buffer(data, 0, data.size)
            if is_blank:
                buffer.write(zeroed(data.size, "a binding"))
            address = address_of_binding(self._own.layout.flat_index(*slot))
            place_binding(record, index, shift=-start, length=start + data.size, address=address)
        count = -(-max(launch.batches, default=0) // INVOCATIONS), len(launch.batches), 1
        self._own.raised.run(LaunchOptions(launch.constants, workgroups=count), given, CPU)
        if fault := fault_in(record, 0):
            raise self._own.converted.error(fault)

    def _inspect(
        self, bound: Sequence[Bound], only: int | None, *, overlapping: bool, is_call: bool
    ) -> NoReturn:
        cause = "our own shaders cannot be inspected, since a workgroup there is one invocation"
        raise error_at(self._export.op, cause, "inspect the stage before convert-to-spirv")
