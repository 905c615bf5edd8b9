"""Wraps a converted function in a `spirv.module`, with its globals and entry point."""

from xdsl.dialects.builtin import (
    ArrayAttr,
    FunctionType,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
)
from xdsl.ir import Block, Operation, Region

from hal_explore.abi.shader_launch import INVOCATIONS
from hal_explore.dialects.hal.executable import ExportOp
from hal_explore.dialects.spirv import structure
from hal_explore.passes.editing import sweep
from hal_explore.passes.spirv.builder import SpirvBuilder
from hal_explore.passes.spirv.options import ShaderOptions
from hal_explore.passes.spirv.requirements import requirements_of


def shader_module(
    b: SpirvBuilder, export: ExportOp, name: StringAttr, options: ShaderOptions
) -> structure.ModuleOp:
    properties = {
        "sym_name": name,
        "function_type": FunctionType.from_lists((), ()),
        "control": StringAttr("None"),
    }
    main = structure.FuncOp.create(
        properties=properties, regions=[Region(b.entry)], location=b.location
    )
    sweep(main)
    bound = [
        variable
        for variable in b.globals.values()
        if variable.bound_at in {s.slot for s in export.layout.layout.bindings}
    ]
    for variable in bound:
        twins = sum(other.bound_at == variable.bound_at for other in bound) > 1
        if options.overlapping or twins:
            variable.attributes["aliased"] = UnitAttr()
    requires, modes = requirements_of(
        main,
        options.capabilities,
        special_float_widths=options.special_float_widths,
        subnormal_widths=options.subnormal_widths,
    )
    symbols = ArrayAttr(map(SymbolRefAttr, (name, "invocation")))
    body: list[Operation] = [
        *b.globals.values(),
        main,
        structure.EntryPointOp.create(
            properties={"model": StringAttr("GLCompute"), "symbols": symbols}
        ),
        structure.ExecutionModeOp.of(name, "LocalSize", INVOCATIONS, 1, 1),
        *(structure.ExecutionModeOp.of(name, *mode) for mode in modes),
    ]
    is_physical = "PhysicalStorageBufferAddresses" in requires.capabilities
    properties = {
        "addressing": StringAttr("PhysicalStorageBuffer64" if is_physical else "Logical"),
        "memory": StringAttr("GLSL450"),
        "requires": requires.attribute,
    }
    return structure.ModuleOp.create(
        properties=properties, regions=[Region(Block(body))], location=b.location
    )
