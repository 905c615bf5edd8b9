"""Replaces exported functions with `spirv.module`s. `pipelines.ToSpirv` is the pass."""

from xdsl.dialects.builtin import ModuleOp

from hal_explore.abi import spirv_grammar
from hal_explore.dialects.hal.executable import ExportOp, exports_in
from hal_explore.dialects.spirv.environment import uses_addresses
from hal_explore.passes.editing import erase
from hal_explore.passes.spirv.options import ShaderOptions
from hal_explore.passes.spirv.shader import Converted, convert_export

_FOR_ADDRESSES = {"PhysicalStorageBufferAddresses", "Int64"}


def convert_exports(module: ModuleOp, options: ShaderOptions) -> None:
    for name in options.capabilities:
        spirv_grammar.number("Capability", name)
    for export in exports_in(module):
        if (function := export.function) and function.parent and function.body.blocks:
            function.parent.insert_op_before(to_shader(export, options).module, function)
            erase(function)


def to_shader(export: ExportOp, options: ShaderOptions) -> Converted:
    """The shader for one export, whose function is left where it is."""
    assert export.function is not None
    can_use_addresses = _FOR_ADDRESSES.issubset(options.capabilities)
    by_address = uses_addresses(export.parent_op()) and can_use_addresses
    return convert_export(export, export.function, options, uses_addresses=by_address)
