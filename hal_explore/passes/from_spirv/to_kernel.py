from collections.abc import Mapping
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from hal_explore.abi.layout import Slot
from hal_explore.dialects.hal.attributes import LayoutAttr, SpelledLayout
from hal_explore.dialects.hal.executable import ExportOp, exports_in
from hal_explore.dialects.spirv import environment, structure
from hal_explore.dialects.syntax import index_attr
from hal_explore.passes.editing import erase
from hal_explore.passes.from_spirv.memory import Interface
from hal_explore.passes.from_spirv.shader import raise_function


@dataclass(frozen=True)
class SpirvToKernel(ModulePass):
    """Each exported `spirv.func` is a kernel on flat memrefs, with a thread for each invocation.

    A shader does not say how long its bindings are, so each length is one more push constant.
    """

    name = "spirv-to-kernel"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        modules: dict[Operation, None] = {}
        for export in list(exports_in(op)):
            if (shader := environment.shader_of(export)) and (module := shader.parent_op()):
                raised, function = raise_shader(export, shader)
                Rewriter.replace_op(export, raised)
                Rewriter.insert_op(function, InsertPoint.before(module))
                modules[module] = None
        for module in modules:
            erase(module)


def raise_shader(
    export: ExportOp,
    shader: structure.FuncOp,
    addresses: Mapping[tuple[Slot, int], Slot] | None = None,
) -> tuple[ExportOp, func.FuncOp]:
    """A new export and its function. `addresses` is that of `Interface`."""
    raised, (layout, has_sets) = export.clone(), export.layout.data
    longer = replace(layout, constants=layout.constants + len(layout.bindings))
    raised.layout = LayoutAttr(SpelledLayout(longer, has_sets))
    size = environment.workgroup_size_of(shader) or export.size
    raised.workgroup_size = ArrayAttr(map(index_attr, size))
    if lanes := environment.subgroup_size_of(export, shader):
        raised.subgroup_size = index_attr(lanes)
    has_root = environment.has_address_root(export, shader)
    return raised, raise_function(shader, Interface(raised.layout, has_root, addresses or {}))
