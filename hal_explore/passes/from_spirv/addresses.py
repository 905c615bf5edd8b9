"""Device addresses. Each must come from one binding's, which is found by following its operands."""

from xdsl.ir import Attribute, SSAValue

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.spirv.instructions import Instruction
from hal_explore.dialects.spirv.memory import LoadOp
from hal_explore.dialects.spirv.types import PointerType
from hal_explore.dialects.syntax import INDEX
from hal_explore.passes.from_spirv.memory import TABLE_ADDRESS, Memories, address_of_binding
from hal_explore.passes.from_spirv.pointers import AddressTable, Binding, Pointer, PushConstants
from hal_explore.passes.from_spirv.values import UnsupportedError

_POINTER_BYTES = 8


class Addresses:
    def __init__(self, b: Builder, memories: Memories) -> None:
        self._b, self._memories = b, memories
        self._sources: dict[SSAValue, Binding | AddressTable] = {}

    def note_load(self, op: LoadOp, pointer: Pointer) -> None:
        """Remember a loaded word that is the start of an address."""
        memory, interface = pointer.memory, self._memories.interface
        if pointer.steps:
            return
        if isinstance(memory, PushConstants) and interface.has_root and pointer.offset == 0:
            self._sources[op.result] = AddressTable(0)
        elif isinstance(memory, Binding) and (
            slot := interface.addresses.get((memory.slot, pointer.offset))
        ):
            self._sources[op.result] = Binding(slot, op)

    def load_pointer(self, op: LoadOp, entry: Pointer) -> Pointer:
        if not isinstance(entry.memory, AddressTable) or entry.steps:
            raise UnsupportedError("of a pointer that is not a binding's address")
        slot = entry.memory.set, entry.offset // _POINTER_BYTES
        return Pointer(self._memories.binding(slot, op), pointee_of(op.result.type))

    def to_integer(self, op: Instruction, pointer: Pointer) -> Term:
        b, memory = self._b, pointer.memory
        if not isinstance(memory, Binding | AddressTable):
            raise UnsupportedError("on memory that has no device address")
        self._sources[op.results[0]] = memory
        address = b.term(pointer.position(b, 1) + self._start_of(memory))
        return b.convert(address, op.results[0].type)

    def to_pointer(self, op: Instruction, address: Term) -> Pointer:
        b, memory = self._b, self._source_of(op.operands[0])
        distance = b.term(b.convert(address, INDEX, unsigned=True) - self._start_of(memory))
        known = b.ranges.exact(distance.value)
        pointee = pointee_of(op.results[0].type)
        return Pointer(memory, pointee).moved(distance if known is None else known, 1, pointee)

    def _start_of(self, memory: Binding | AddressTable) -> int:
        if isinstance(memory, AddressTable):
            return TABLE_ADDRESS
        return address_of_binding(self._memories.layout.flat_index(*memory.slot))

    def _source_of(self, address: SSAValue) -> Binding | AddressTable:
        seen, sources = [address], dict[int, Binding | AddressTable]()
        for value in seen:
            if (source := self._sources.get(value)) is not None:
                sources[self._start_of(source)] = source
            elif isinstance(value.owner, Instruction):
                seen += [operand for operand in value.owner.operands if operand not in seen]
        if len(sources) != 1:
            raise UnsupportedError("on an address that does not come from just one binding's")
        return sources.popitem()[1]


def pointee_of(type: Attribute) -> Attribute:
    if not isinstance(type, PointerType):
        raise UnsupportedError(f"with the result {type}, which is no pointer")
    return type.data.pointee
