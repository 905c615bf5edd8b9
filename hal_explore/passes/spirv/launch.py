"""A shader's side of the launch record (`abi/shader_launch.py`).

The record is a buffer of words that the host fills for each dispatch. From it an invocation learns
its workgroup and where its bindings and scratch memory lie. The first invocation to fail a check
writes the check's number and values back to it.
"""

from collections.abc import Collection, Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, VectorType, i8, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.abi.encoding import bytes_for
from hal_explore.abi.layout import PipelineLayout
from hal_explore.abi.shader_launch import BindingWord, Word, binding_word, own_slots
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.kernel import Check
from hal_explore.dialects.origin import position_of
from hal_explore.dialects.shapes import element_of, shape_of, stored_bits
from hal_explore.dialects.spirv.conversion import convert_memref
from hal_explore.dialects.spirv.instructions import literal
from hal_explore.dialects.spirv.types import PointerType, pointer_to
from hal_explore.passes.spirv.builder import Number, SpirvBuilder
from hal_explore.passes.spirv.memory import Memory, stored_as, words_of

MOST_PRIVATE_BYTES = 256
"""A larger allocation would not stay in registers, so it goes in the scratch buffer."""
_NARROW_ARITHMETIC = ("Int8", "Int16", "Float16")


def is_private(type: Attribute) -> bool:
    (count,) = shape_of(type)
    return (
        count != DYNAMIC_INDEX
        and 0 < bytes_for(count, stored_bits(type) or 0) <= MOST_PRIVATE_BYTES
    )


class Launch:
    def __init__(
        self,
        b: SpirvBuilder,
        layout: PipelineLayout,
        capabilities: Collection[str],
        allocations: int,
    ) -> None:
        self.b = b
        self.layout = layout
        self.capabilities = set(capabilities).difference(_NARROW_ARITHMETIC)
        self.checks: list[Check] = []
        self.tables = bytearray()
        self._first_allocation = binding_word(len(layout.bindings))
        self._first_table = self._first_allocation + allocations
        self._record = b.variable(
            "launch", self._array(i32, "StorageBuffer")[0], own_slots(layout)[0]
        )
        ids = b.variable(
            "invocation", pointer_to(VectorType(i32, [3]), "Input"), built_in="GlobalInvocationId"
        )
        self._invocation, number = (
            b.op("CompositeExtract", b.load(ids), type=i32, literals=literal(axis))
            for axis in (0, 1)
        )
        batch = self.word(Word.BATCH)
        self.workgroup = b.op("IAdd", b.op("IMul", number, batch), self._invocation)
        for position, end in ((self._invocation, batch), (self.workgroup, self.word(Word.TOTAL))):
            b.branch(b.op("UGreaterThanEqual", position, end), b.leave)

    def _array(
        self, element: Attribute, storage: str, count: int = DYNAMIC_INDEX
    ) -> tuple[PointerType, Attribute]:
        converted = convert_memref(MemRefType(element, [count]), storage, self.capabilities)
        return converted.pointer, converted.array.element

    def word(self, position: int, *, is_volatile: bool = False) -> SSAValue:
        return self.b.load(self.b.element(self._record, position), is_volatile=is_volatile)

    def push_constant(self, ordinal: int) -> SSAValue:
        type, _ = self._array(i32, "PushConstant", self.layout.constants)
        return self.b.load(self.b.element(self.b.variable("constants", type), ordinal))

    def workgroup_id(self, axis: int) -> SSAValue:
        id = self.workgroup
        for inner in range(axis):
            id = self.b.op("UDiv", id, self.word(Word.COUNT + inner))
        return self.b.op("UMod", id, self.word(Word.COUNT + axis))

    def fail_if(
        self, condition: SSAValue, op: Operation, message: str, values: Sequence[SSAValue] = ()
    ) -> None:
        b = self.b
        self.checks.append(Check(message, position_of(op)))

        def report() -> None:
            for number, value in enumerate(values):
                words = words_of(
                    b, value if value.type == i64 else b.op("ShiftRightArithmetic", value, 31)
                )
                for half, word in enumerate([value, *words][-2:]):
                    b.store(b.element(self._record, Word.FAULT_VALUES + 2 * number + half), word)

        def fail() -> None:
            earlier = b.atomic(
                "CompareExchange", b.element(self._record, Word.STOP), len(self.checks), 0
            )
            if values:
                b.branch(b.op("IEqual", earlier, 0), report)
            b.leave()

        b.branch(condition, fail)

    def binding_length(self, op: SubspanOp) -> SSAValue:
        return self._long(op, BindingWord.LENGTH)

    def _own_word(self, op: SubspanOp, which: int) -> SSAValue:
        return self.word(binding_word(self.layout.flat_index(*op.slot)) + which)

    def _long(self, op: SubspanOp, which: int) -> SSAValue:
        halves = [self._own_word(op, which + half) for half in (0, 1)]
        return self.b.cast(
            "Bitcast", self.b.op("CompositeConstruct", *halves, type=VectorType(i32, [2])), i64
        )

    def hidden(self, number: int, type: Attribute = i32) -> SSAValue:
        """A constant that a driver cannot fold."""
        return self.b.op(
            "BitwiseXor", self.b.cast("UConvert", self.word(Word.TWO), type), number ^ 2
        )

    def varying_zero(self) -> SSAValue:
        """A zero that a driver must take to differ from one invocation to the next."""
        return self.b.op("IMul", self._invocation, self.hidden(0))

    def subspan(
        self, op: SubspanOp, offset: Number, *, uses_addresses: bool, is_misaligned: bool
    ) -> Memory:
        """A subspan's memory. Descriptors start at aligned offsets, so indices add the remainder."""
        b = self.b
        element = element_of(op.result.type)
        part = i8 if is_misaligned and (stored_bits(element) or 0) > 8 else stored_as(element)
        type, unit = self._array(
            part, "PhysicalStorageBuffer" if uses_addresses else "StorageBuffer"
        )
        name = f"set{op.slot[0]}_binding{op.slot[1]}_{unit}"
        start = (
            b.op("ConvertUToPtr", self._long(op, BindingWord.ADDRESS), type=type)
            if uses_addresses
            else None
        )

        def address(index: SSAValue) -> SSAValue:
            return b.element(start or b.variable(name, type, op.slot), index)

        def quad(index: SSAValue) -> SSAValue:
            wide, _ = self._array(VectorType(unit, [4]), "StorageBuffer")
            return b.element(b.variable(f"{name}x4", wide, op.slot), index)

        bits = stored_bits(part) or 8
        byte = b.op("IAdd", self._own_word(op, BindingWord.SHIFT), offset)
        first = (
            b.op("IMul", byte, 8 // bits)
            if bits < 8
            else b.op("ShiftRightLogical", byte, (bits // 8).bit_length() - 1)
        )
        return Memory(b, element, bits, unit, first, address, is_shared=True, quad=quad)

    def private(self, type: Attribute) -> Memory:
        b = self.b
        element = element_of(type)
        part = stored_as(element)
        pointer, unit = self._array(part, "Function", *shape_of(type))
        base = b.local(pointer)
        return Memory(
            b,
            element,
            stored_bits(part) or 8,
            unit,
            0,
            lambda index: b.element(base, index),
            is_shared=False,
        )

    def scratch(self, element: Attribute, number: int, *, is_shared: bool) -> Memory:
        """An allocation in the scratch buffer. Private ones are interleaved, so accesses coalesce."""
        b = self.b
        base = b.variable(
            "scratch", self._array(i32, "StorageBuffer")[0], own_slots(self.layout)[1]
        )
        start, batch = self.word(self._first_allocation + number), self.word(Word.BATCH)

        def address(index: SSAValue) -> SSAValue:
            if is_shared:
                return b.element(base, b.op("IAdd", start, index))
            return b.element(
                base,
                b.op("IAdd", b.op("IMul", b.op("IAdd", start, index), batch), self._invocation),
            )

        return Memory(
            b, element, min(stored_bits(element) or 8, 32), i32, 0, address, is_shared=is_shared
        )

    def table(self, element: Attribute, data: bytes) -> Memory:
        b = self.b
        start = self._first_table + len(self.tables) // 4
        self.tables += data + bytes(-len(data) % 4)
        bits = min(stored_bits(element) or 8, 32)
        return Memory(
            b,
            element,
            bits,
            i32,
            0,
            lambda index: b.element(self._record, b.op("IAdd", index, start)),
            is_shared=False,
        )
