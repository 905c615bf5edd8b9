"""Facts about a kernel whose `hal.interface` ops have been lowered away."""

import re

from xdsl.dialects.builtin import IntegerAttr, StringAttr, i32
from xdsl.ir import Operation, SSAValue

from hal_explore.dialects import vm
from hal_explore.dialects.hal.executable import ExportOp, Function, is_entry_point
from hal_explore.dialects.opaque import OpaqueOp, name_of
from hal_explore.dialects.spirv import memory, structure
from hal_explore.dialects.spirv.types import ArrayType, PointerType, StructType
from hal_explore.reader.lexer import STRING

_SYMBOL = re.compile(rf"@({STRING}|[\w$.\-]+)")


def symbol_of(op: Operation | None) -> str:
    """An op's symbol name. An opaque op, such as `llvm.func`, has it only in its text."""
    if isinstance(op, OpaqueOp):
        match = _SYMBOL.search(str(op.pieces[0])) if op.pieces else None
        return match[1].strip('"') if match else ""
    name = op and op.properties.get("sym_name")
    return name.data if isinstance(name, StringAttr) else ""


def is_lowered(function: Function) -> bool:
    return isinstance(function, vm.FuncOp) or is_entry_point(function)


def lowered_function(export: ExportOp) -> Operation | None:
    """The export's `spirv.func`, `llvm.func`, `vm.func` or VMVX entry point, if that is what it has."""
    if function := export.function:
        return function if is_lowered(function) else None
    modules: list[Operation] = [export.inner_module] if export.inner_module else []
    for module in modules:
        for op in (op for region in module.regions for block in region.blocks for op in block.ops):
            if name_of(op).endswith(".module"):
                modules.append(op)
            elif name_of(op).endswith(".func") and symbol_of(op) == export.sym_name.data:
                return op
    return None


def constants_loaded_by(function: structure.FuncOp, count: int) -> set[int] | None:
    """The ordinals of the push constants that a shader loads.

    None unless its push constant block is an array of `count` i32s, which it indexes by constants.
    """
    loaded = set[int]()
    for op in function.walk():
        if name_of(op) == "spirv.FunctionCall":
            return None
        if not isinstance(op, memory.AddressOfOp) or not isinstance(op.result.type, PointerType):
            continue
        pointee, storage = op.result.type.data
        if storage != "PushConstant":
            continue
        members = (pointee.data.members or ()) if isinstance(pointee, StructType) else ()
        words = members[0].type if len(members) == 1 and not members[0].offset else None
        if not isinstance(words, ArrayType):
            return None
        if (words.data.element, words.data.length) != (i32, count):
            return None
        for use in op.result.uses:
            chain = use.operation
            is_word = isinstance(chain, memory.AccessChainOp) and len(chain.indices) == 2
            if not is_word or (ordinal := _fixed(chain.operands[-1])) is None:
                return None
            loaded.add(ordinal)
    return loaded


def _fixed(index: SSAValue) -> int | None:
    value = index.owner.value if isinstance(index.owner, memory.ConstantOp) else None
    return int(value.value.data) if isinstance(value, IntegerAttr) else None
