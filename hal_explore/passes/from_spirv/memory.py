"""A shader's variables as subspans and allocations, and its loads and stores on them.

Each memref is flat and holds scalars. A binding has one subspan for each scalar type through which
the shader reaches it.
"""

from collections.abc import Mapping
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr, i32
from xdsl.ir import Attribute, Block, Operation, SSAValue

from hal_explore.abi.layout import CONSTANT_BYTES, Slot
from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.hal.attributes import LayoutAttr
from hal_explore.dialects.hal.interface import ConstantLoadOp, SubspanOp
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.shapes import element_of, is_vector, shape_of
from hal_explore.dialects.spirv.memory import GlobalVariableOp
from hal_explore.dialects.spirv.types import MatrixType, PointerType, StructType
from hal_explore.dialects.syntax import INDEX, index_attr
from hal_explore.dialects.upstream import gpu
from hal_explore.dialects.upstream.memref import AllocOp
from hal_explore.errors import Error
from hal_explore.passes.extents import load
from hal_explore.passes.from_spirv.groups import built_in
from hal_explore.passes.from_spirv.instructions import bitcast
from hal_explore.passes.from_spirv.pointers import (
    AddressTable,
    Allocation,
    Binding,
    BuiltIn,
    Pointer,
    PushConstants,
    scalars_in,
    size_of,
)
from hal_explore.passes.from_spirv.values import (
    UnsupportedError,
    Value,
    as_term,
    part_types,
    plain_type,
    vector_of,
)
from hal_explore.passes.structured import store

_TABLE_SET = 3
"""Where IREE binds the address table of each set, as the binding of that set's number."""
_ROOT_WORDS = 8
"""Under `vulkan-spirv-bda-v1` these push constants come first. Words 0 and 1 are the table's address."""
_ADDRESS_BITS = 40
TABLE_ADDRESS = 1 << _ADDRESS_BITS


def address_of_binding(flat_index: int) -> int:
    """The device address that a shader sees. It only has to be far from the others."""
    return flat_index + 2 << _ADDRESS_BITS


class Interface(NamedTuple):
    """How a shader gets its bindings and constants."""

    layout: LayoutAttr
    """The kernel's. Its last constants are the length in bytes of each binding."""
    has_root: bool
    """Whether it is `vulkan-spirv-bda-v1`."""
    addresses: Mapping[tuple[Slot, int], Slot]
    """By a binding and a byte offset, each other binding whose address starts there."""


class Memories:
    def __init__(self, b: Builder, entry: Block, interface: Interface) -> None:
        self._b, self.interface = b, interface
        self.layout = interface.layout.layout
        self._constants = self.layout.constants - len(self.layout.bindings)
        entry.add_op(anchor := arith.ConstantOp(index_attr(0)))
        self._prologue = Builder(entry).before(anchor)
        self._subspans: dict[tuple[Slot, Attribute], SSAValue] = {}

    def declare(self, op: GlobalVariableOp) -> Pointer:
        pointee, storage = op.pointer.data
        if op.built_in:
            return Pointer(BuiltIn(op.built_in.data), pointee)
        if storage == "PushConstant":
            return Pointer(PushConstants(), pointee)
        if storage in ("Workgroup", "Private"):
            return self.allocate(op, pointee, is_shared=storage == "Workgroup")
        if len(op.bound_at) != 2 or storage not in ("StorageBuffer", "Uniform"):
            raise UnsupportedError(f"of a variable in {storage} that is bound to no buffer")
        set, binding = op.bound_at
        if set == _TABLE_SET and _holds_pointers(pointee):
            return Pointer(AddressTable(binding), pointee)
        return Pointer(self.binding((set, binding), op), pointee)

    def binding(self, slot: Slot, declared_by: Operation) -> Binding:
        try:
            self.layout.binding(*slot)
        except Error as error:
            raise error_at(declared_by, error.message, error.hint) from None
        return Binding(slot, declared_by)

    def allocate(self, op: Operation, type: Attribute, *, is_shared: bool) -> Pointer:
        scalar, *others = scalars_in(type) or [i32]
        if others:
            raise UnsupportedError("for a variable whose parts have different scalar types")
        space = gpu.WORKGROUP if is_shared else NoneAttr()
        memref = MemRefType(scalar, [size_of(type) // size_of(scalar)], memory_space=space)
        kind = OPS["memref.alloc" if is_shared else "memref.alloca"]
        assert issubclass(kind, AllocOp)
        self._prologue.location = op.location
        made = self._prologue.insert(kind.build(operands=[[], []], result_types=[memref]))
        return Pointer(Allocation(made.results[0]), type)

    def place(self, pointer: Pointer, scalar: Attribute) -> tuple[SSAValue, Extent]:
        """The memref and the index that a pointer names. A binding is taken to hold `scalar`."""
        match pointer.memory:
            case Binding() as binding:
                memref = self._subspan(binding, scalar)
            case Allocation(memref):
                pass
            case _:
                raise UnsupportedError("on memory that is read-only")
        return memref, pointer.position(self._b, size_of(element_of(memref.type)))

    def load(self, pointer: Pointer) -> Value:
        b = self._b
        if parts := part_types(pointer.pointee):
            return tuple(self.load(pointer.part(b, index)) for index in range(len(parts)))
        type = _stored_type(pointer)
        if isinstance(pointer.memory, BuiltIn | PushConstants):
            if is_vector(type):
                parts = (pointer.part(b, index) for index in range(shape_of(type)[0]))
                return vector_of(b, [as_term(self.load(part)) for part in parts])
            return self._input(pointer, type)
        memref, index = self.place(pointer, element_of(type))
        if not is_vector(type):
            return load(b, memref, [index])
        op = OPS["vector.load"].create(operands=[memref, b.value(index)], result_types=[type])
        return b.term(b.insert(op).results[0])

    def store(self, pointer: Pointer, value: Value) -> None:
        b = self._b
        if not isinstance(value, Term):
            for index, part in enumerate(value):
                self.store(pointer.part(b, index), part)
            return
        memref, index = self.place(pointer, element_of(_stored_type(pointer)))
        if is_vector(value.type):
            b.insert(OPS["vector.store"].create(operands=[value.value, memref, b.value(index)]))
        else:
            store(b, value, memref, [index])

    def _input(self, pointer: Pointer, type: Attribute) -> Term:
        b, position = self._b, pointer.position(self._b, size_of(type))
        if not isinstance(position, int):
            raise UnsupportedError("at an index that is not constant")
        if isinstance(pointer.memory, BuiltIn):
            return b.convert(b.term(built_in(b, pointer.memory.name, position)), type)
        count = size_of(type) // CONSTANT_BYTES
        if not count:
            raise UnsupportedError(f"of a push constant of type {type}")
        words = [self._push_constant(position * count + half) for half in range(count)]
        return bitcast(b, words[0] if count == 1 else vector_of(b, words), type)

    def _push_constant(self, word: int) -> Term:
        ordinal = word - _ROOT_WORDS if self.interface.has_root else word
        if word >= 0 and ordinal < 0:
            return self._b.term(TABLE_ADDRESS >> 32 if word == 1 else 0, i32)
        if not 0 <= ordinal < self._constants:
            raise UnsupportedError(f"of push constant {ordinal}: the layout has {self._constants}")
        return self._constant_word(self._b, ordinal)

    def _constant_word(self, b: Builder, ordinal: int) -> Term:
        layout = self.interface.layout
        return b.op(ConstantLoadOp.name, type=i32, layout=layout, ordinal=index_attr(ordinal))

    def _subspan(self, binding: Binding, scalar: Attribute) -> SSAValue:
        slot, b = binding.slot, self._prologue
        if (slot, scalar) not in self._subspans:
            b.location = binding.declared_by.location
            length = self._constant_word(b, self._constants + self.layout.flat_index(*slot))
            count = b.convert(length, INDEX, unsigned=True) // size_of(scalar)
            op = SubspanOp.build(
                operands=[None, [b.value(count)]],
                properties={
                    "layout": self.interface.layout,
                    "set": index_attr(slot[0]) if self.interface.layout.data.has_sets else None,
                    "binding": index_attr(slot[1]),
                },
                result_types=[MemRefType(scalar, [DYNAMIC_INDEX])],
            )
            self._subspans[slot, scalar] = b.insert(op).result
        return self._subspans[slot, scalar]


def _stored_type(pointer: Pointer) -> Attribute:
    if isinstance(pointer.pointee, MatrixType):
        raise UnsupportedError("on a matrix in an array")
    return plain_type(pointer.pointee)


def _holds_pointers(type: Attribute) -> bool:
    members = type.data.members if isinstance(type, StructType) else None
    return bool(members) and all(isinstance(member.type, PointerType) for member in members)
