"""A shader's pointers, which exist only while it is raised: each is a place in one known memory."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.abi.layout import Slot
from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.shapes import element_of, is_vector, shape_of, stored_bits
from hal_explore.dialects.spirv.types import AnyArrayType, PointerType, StructType
from hal_explore.passes.from_spirv.values import UnsupportedError, plain_type


class Binding(NamedTuple):
    slot: Slot
    declared_by: Operation


class Allocation(NamedTuple):
    memref: SSAValue


class BuiltIn(NamedTuple):
    name: str


class AddressTable(NamedTuple):
    """IREE's runtime fills it with the address of each binding of a set."""

    set: int


class PushConstants:
    pass


Memory = Binding | Allocation | BuiltIn | AddressTable | PushConstants


@dataclass(frozen=True)
class Pointer:
    """It is `offset` bytes into its memory, and then each of `steps` times its stride further."""

    memory: Memory
    pointee: Attribute
    offset: int = 0
    steps: tuple[tuple[Term, int], ...] = ()

    def moved(self, count: Extent, stride: int, pointee: Attribute) -> "Pointer":
        if isinstance(count, int):
            return replace(self, pointee=pointee, offset=self.offset + count * stride)
        return replace(self, pointee=pointee, steps=(*self.steps, (count, stride)))

    def part(self, b: Builder, index: Extent) -> "Pointer":
        """One step of an access chain."""
        type = self.pointee
        if isinstance(type, AnyArrayType):
            element, _, stride = type.data
            return self.moved(index, stride or size_of(element), element)
        if is_vector(type):
            return self.moved(index, size_of(element_of(type)), element_of(type))
        members = type.data.members if isinstance(type, StructType) else None
        if members is None or not isinstance(index, int) or not 0 <= index < len(members):
            raise UnsupportedError(f"with this index into {type}")
        offset = members[index].offset
        if offset is None:
            offset = sum(size_of(member.type) for member in members[:index])
        return self.moved(offset, 1, members[index].type)

    def position(self, b: Builder, unit: int) -> Extent:
        """How many times `unit` bytes it is into its memory."""
        if all(bytes % unit == 0 for bytes in (self.offset, *(step[1] for step in self.steps))):
            return sum(
                (count * (stride // unit) for count, stride in self.steps), self.offset // unit
            )
        byte = self.position(b, 1)
        b.check(b.compare("eq", byte % unit, 0), f"byte {{}} is not aligned to {unit}", byte)
        return byte // unit


def size_of(type: Attribute) -> int:
    """In bytes. Where a type declares no stride or offsets, its parts have no gaps."""
    if isinstance(type, AnyArrayType) and type.data.length is not None:
        return type.data.length * (type.data.stride or size_of(type.data.element))
    if isinstance(type, StructType) and type.data.members is not None:
        end = 0
        for member in type.data.members:
            end = (end if member.offset is None else member.offset) + size_of(member.type)
        return end
    if isinstance(type, PointerType):
        return 8
    if not (bits := stored_bits(plain_type(type))) or bits % 8:
        raise UnsupportedError(f"on {type} in memory")
    return bits // 8 * math.prod(shape_of(type))


def scalars_in(type: Attribute) -> set[Attribute]:
    if isinstance(type, AnyArrayType):
        return scalars_in(type.data.element)
    if isinstance(type, StructType):
        return {scalar for member in type.data.members or () for scalar in scalars_in(member.type)}
    return {element_of(plain_type(type))}
