from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from hal_explore.abi import spirv_grammar
from hal_explore.abi.machine import GPU
from hal_explore.dialects.hal.executable import ExportOp, exports_in
from hal_explore.dialects.spirv.environment import uses_addresses
from hal_explore.passes.editing import erase
from hal_explore.passes.expand_for_spirv import ExpandForSpirv
from hal_explore.passes.front import shared_front
from hal_explore.passes.spirv.shader import Converted, ShaderOptions, convert_export
from hal_explore.passes.unroll_vectors import UnrollVectors

_FOR_ADDRESSES = {"PhysicalStorageBufferAddresses", "Int64"}


@dataclass(frozen=True)
class ToSpirv(ModulePass, ShaderOptions):
    """Each exported function is a `spirv.module`, in which an invocation is one of its workgroups.

    Bindings are descriptors, or device addresses if the target asks for them and `capabilities`
    allows.
    """

    name = "convert-to-spirv"

    prepare: bool = True
    """Whether to run the passes that must come first."""

    def preparation(self) -> list[ModulePass]:
        # Vulkan lets a device flush subnormal f16 values, so narrow floats always compute in f32.
        front = shared_front(GPU, (), self.overlapping, has_phases=True)
        return [*front, UnrollVectors(), ExpandForSpirv("Float64" in self.capabilities)]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for name in self.capabilities:
            spirv_grammar.number("Capability", name)
        for each in self.preparation() if self.prepare else ():
            each.apply(ctx, op)
        for export in exports_in(op):
            if (function := export.function) and function.parent and function.body.blocks:
                function.parent.insert_op_before(self.convert(export).module, function)
                erase(function)

    def convert(self, export: ExportOp) -> Converted:
        assert export.function is not None
        by_address = uses_addresses(export.parent_op()) and _FOR_ADDRESSES.issubset(
            self.capabilities
        )
        return convert_export(export, export.function, self, by_address)
