"""How many bytes of workgroup memory an export declares."""

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from hal_explore.abi.encoding import bytes_for, round_up
from hal_explore.analysis.kernel.subspans import interface_ops
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.shapes import element_of, integer_bits, is_vector, shape_of, stored_bits
from hal_explore.dialects.spirv import memory, structure
from hal_explore.dialects.spirv.conversion import is_workgroup_memory
from hal_explore.dialects.spirv.types import ArrayType, StructType


class _Layout(NamedTuple):
    size: int
    alignment: int


def bytes_in_shader(entry: structure.FuncOp) -> int | None:
    """The size of the `Workgroup` variables that an entry point uses, or None if it is unknown."""
    siblings = list(entry.parent.ops) if entry.parent else []
    has_calls = any(op.name == "spirv.FunctionCall" for op in entry.walk())
    used = {
        op.variable.root_reference
        for function in (siblings if has_calls else [entry])
        for op in function.walk()
        if isinstance(op, memory.AddressOfOp)
    }
    block = _one_after_another(
        op.pointer.data.pointee
        for op in siblings
        if isinstance(op, memory.GlobalVariableOp)
        and op.pointer.data.storage == "Workgroup"
        and op.sym_name in used
    )
    return block.size if block else None


def _one_after_another(types: Iterable[Attribute]) -> _Layout | None:
    size, alignment = 0, 1
    for type in types:
        if (member := _layout_of(type)) is None:
            return None
        size = round_up(size, member.alignment) + member.size
        alignment = max(alignment, member.alignment)
    return _Layout(size, alignment)


def _layout_of(type: Attribute) -> _Layout | None:
    """Vulkan counts workgroup memory as if it were a storage buffer, with 32 bits for a boolean."""
    if isinstance(type, StructType):
        members = type.data.members
        inner = _one_after_another(member.type for member in members) if members else None
        return inner and _Layout(round_up(inner.size, inner.alignment), inner.alignment)
    if isinstance(type, ArrayType):
        if (element := _layout_of(type.data.element)) is None:
            return None
        stride = round_up(element.size, element.alignment)
        return _Layout(stride * (type.data.length or 0), element.alignment)
    scalar = element_of(type)
    if not (bits := 32 if integer_bits(scalar) == 1 else stored_bits(scalar)):
        return None
    width, lanes = bytes_for(1, bits), prod(shape_of(type)) if is_vector(type) else 1
    return _Layout(width * lanes, width * (4 if lanes == 3 else max(lanes, 1)))


def bytes_in_source(function: Function) -> int | None:
    """The size of a kernel's workgroup allocations. None if it has none yet, or one of unknown size."""
    sizes = [_bytes_of(op) for op in interface_ops(function) if _allocates(op)]
    return sum(filter(None, sizes)) if sizes and None not in sizes else None


def _allocates(op: Operation) -> bool:
    if op.name not in ("memref.alloc", "memref.alloca") or not op.results:
        return False
    type = op.results[0].type
    return isa(type, MemRefType) and is_workgroup_memory(type)


def _bytes_of(allocation: Operation) -> int | None:
    type = allocation.results[0].type
    shape, bits = shape_of(type), stored_bits(type)
    return bytes_for(prod(shape), bits) if bits and DYNAMIC_INDEX not in shape else None
