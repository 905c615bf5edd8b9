"""Loads and stores of a memref's elements, where the SPIR-V array behind it has another type.

A device may lack 8- or 16-bit storage, and an element may be misaligned. So an element is cut into
parts, and each part is shifted and masked into its unit: atomically, if others may write that unit.
"""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerType, VectorType, f64, i1, i32, i64
from xdsl.ir import Attribute, SSAValue

from hal_explore.dialects.shapes import integer_bits, stored_bits
from hal_explore.dialects.spirv.instructions import literal
from hal_explore.passes.spirv.builder import Number, SpirvBuilder

_TWO_WORDS = VectorType(i32, [2])


@dataclass(frozen=True)
class Memory:
    """An element is one or more *parts*, and a *unit* of the array holds one or more parts."""

    b: SpirvBuilder
    element: Attribute
    part_bits: int
    unit: Attribute
    first_part: Number
    address: Callable[[SSAValue], SSAValue]
    """Builds a pointer to the unit with a given index."""
    is_shared: bool
    """Whether another invocation may write the rest of a unit."""
    quad: Callable[[SSAValue], SSAValue] | None = None
    """As `address`, with four units as one."""

    def quad_number(self, index: SSAValue) -> SSAValue:
        """The index of the group of four elements that holds this one."""
        return self.b.op("ShiftRightLogical", self._positions(index)[0], 2)

    @property
    def _parts(self) -> int:
        return (stored_bits(self.element) or 0) // self.part_bits

    def _positions(self, index: SSAValue) -> list[SSAValue]:
        first = self.b.op("IAdd", self.b.op("IMul", index, self._parts), self.first_part)
        return [self.b.op("IAdd", first, part) for part in range(self._parts)]

    def _locate(self, position: SSAValue) -> tuple[SSAValue, SSAValue | None]:
        """The unit's address and, if it holds several parts, how far up in it this one is."""
        b = self.b
        per_unit = (stored_bits(self.unit) or 0) // self.part_bits
        if per_unit == 1:
            return self.address(position), None
        shift = b.op("IMul", b.op("BitwiseAnd", position, per_unit - 1), self.part_bits)
        return self.address(b.op("ShiftRightLogical", position, per_unit.bit_length() - 1)), shift

    def _load_part(self, position: SSAValue) -> SSAValue:
        b = self.b
        (address, shift) = self._locate(position)
        unit = b.load(address)
        if shift is not None:
            return b.op(
                "BitwiseAnd", b.op("ShiftRightLogical", unit, shift), (1 << self.part_bits) - 1
            )
        return b.cast("UConvert", unit, i32) if self.part_bits < 32 else unit

    def _store_part(self, position: SSAValue, part: SSAValue) -> None:
        b = self.b
        (address, shift) = self._locate(position)
        if shift is None:
            return b.store(
                address, b.cast("UConvert", part, self.unit) if self.part_bits < 32 else part
            )
        mask = (1 << self.part_bits) - 1
        others = b.op("Not", b.op("ShiftLeftLogical", mask, shift))
        own = b.op("ShiftLeftLogical", b.op("BitwiseAnd", part, mask), shift)
        if self.is_shared:
            b.atomic("And", address, others)
            b.atomic("Or", address, own)
            return None
        return b.store(address, b.op("BitwiseOr", b.op("BitwiseAnd", b.load(address), others), own))

    def load(self, index: SSAValue) -> SSAValue:
        """A float, a boolean, or an integer in the low bits of an i32 or i64."""
        b = self.b
        parts = [self._load_part(position) for position in self._positions(index)]
        words: list[SSAValue] = []
        for number, part in enumerate(parts):
            if shift := number * self.part_bits % 32:
                part = b.op("BitwiseOr", words.pop(), b.op("ShiftLeftLogical", part, shift))
            words.append(part)
        if self.element == i1:
            return b.op("INotEqual", words[0], 0)
        whole = words[0] if len(words) == 1 else b.op("CompositeConstruct", *words, type=_TWO_WORDS)
        return b.cast("Bitcast", whole, held_as(self.element))

    def store(self, index: SSAValue, value: SSAValue) -> None:
        """`value` has the type that `held_as` gives."""
        b = self.b
        positions = self._positions(index)
        if self.element == i1:
            words = [b.op("Select", value, b.value(1), b.value(0))]
        elif value.type == self.unit:
            words = [value]
        else:
            words = words_of(b, value)
        for number, position in enumerate(positions):
            word, shift = divmod(number * self.part_bits, 32)
            self._store_part(position, b.op("ShiftRightLogical", words[word], shift))


def held_as(element: Attribute) -> Attribute:
    """The type in which a shader computes with this element: integers have 32 or 64 bits."""
    bits = integer_bits(element)
    return element if bits in (None, 1) else i64 if (bits or 0) > 32 else i32


def words_of(b: SpirvBuilder, value: SSAValue) -> list[SSAValue]:
    """The bits of a scalar, low word first."""
    if value.type not in (i64, f64):
        return [b.cast("Bitcast", value, i32)]
    pair = b.cast("Bitcast", value, _TWO_WORDS)
    return [b.op("CompositeExtract", pair, type=i32, literals=literal(half)) for half in (0, 1)]


def stored_as(element: Attribute) -> Attribute:
    """A signless integer or float as wide as the element is in memory."""
    return IntegerType(stored_bits(element) or 0) if integer_bits(element) else element
