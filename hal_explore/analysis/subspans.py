"""What a kernel's subspans are, and where given push constants put them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Operation

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import ViewType, bytes_for, shaped_name
from hal_explore.abi.layout import Slot
from hal_explore.analysis.effects import access_of
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.interface import SubspanOp, called_by
from hal_explore.dialects.origin import line_of
from hal_explore.dialects.ranges import Ranges, known_constants
from hal_explore.dialects.shapes import element_of, stored_bits, stored_type
from hal_explore.dialects.syntax import int_of


@dataclass(frozen=True)
class Subspan:
    """The part of a binding that a kernel treats as one tensor or memref.

    An offset or extent is None if it is not known.
    """

    set: int
    binding: int
    access: str
    """`readonly`, `writeonly` or `readwrite`."""
    shape: tuple[int | None, ...]
    element_type: ElementType | None
    """None if the HAL has no such type."""
    offset: int | None
    """In bytes, from the start of the binding."""
    alignment: int | None
    """What the IR promises of the binding's start, not of the offset."""
    line: int | None
    op: SubspanOp = field(repr=False, compare=False)

    @property
    def slot(self) -> Slot:
        return self.set, self.binding

    @property
    def reads(self) -> bool:
        return self.access != "writeonly"

    @property
    def writes(self) -> bool:
        return self.access != "readonly"

    @property
    def element_bits(self) -> int:
        """A byte stands for an element of unknown size."""
        return stored_bits(self.op.shaped or self.op.result.type) or 8

    @property
    def byte_length(self) -> int | None:
        bits = self.op.shaped and stored_bits(self.op.shaped)
        extents = [each for each in self.shape if each is not None]
        return (
            bytes_for(math.prod(extents), bits)
            if bits and len(extents) == len(self.shape)
            else None
        )

    @property
    def end(self) -> int | None:
        length = self.byte_length
        return None if self.offset is None or length is None else self.offset + length

    @property
    def view_type(self) -> ViewType:
        """For one whose shape and element type are known."""
        assert self.element_type is not None
        return ViewType(tuple(each or 0 for each in self.shape), self.element_type)

    @property
    def type_name(self) -> str:
        shaped = self.op.shaped
        return shaped_name(self.shape, element_of(shaped)) if shaped else str(self.op.result.type)


def call_order(subspans: Sequence[Subspan]) -> tuple[list[list[Subspan]], list[Subspan]]:
    """A call's inputs and results. Read-only subspans at one offset share an input: any of the longest."""

    def known(number: int | None) -> float:
        return math.inf if number is None else number

    ordered = sorted(subspans, key=lambda each: (each.slot, known(each.offset)))
    groups: dict[object, list[Subspan]] = {}
    for each in (each for each in ordered if each.reads):
        is_alone = each.writes or each.offset is None
        groups.setdefault(id(each) if is_alone else (each.slot, each.offset), []).append(each)
    inputs = [
        [each for each in group if known(each.end) == max(known(x.end) for x in group)]
        for group in groups.values()
    ]
    return inputs, [each for each in ordered if each.writes]


def interface_ops(function: Function) -> Iterator[Operation]:
    """The ops of a function and of those that it calls, in IR order."""
    called = called_by(function)
    for each in function.parent.ops if function.parent and len(called) > 1 else called:
        if each in called:
            yield from each.walk()


def launch_ranges(constants: Sequence[int] | None) -> Ranges:
    """The ranges of a kernel's values, given its push constants as words."""
    return Ranges() if constants is None else Ranges(known_constants(constants))


def subspans_of(function: Function) -> tuple[Subspan, ...]:
    ranges = Ranges()
    return tuple(
        _describe(op, access_of(op), ranges)
        for op in interface_ops(function)
        if isinstance(op, SubspanOp)
    )


def placed(subspans: Sequence[Subspan], ranges: Ranges) -> tuple[Subspan, ...]:
    """The subspans with all that a launch's constants determine."""
    return tuple(
        each if each.end is not None else _describe(each.op, each.access, ranges)
        for each in subspans
    )


def _describe(op: SubspanOp, access: str, ranges: Ranges) -> Subspan:
    shape = tuple(map(ranges.exact, op.extents))
    element = stored_type(op.shaped) if op.shaped else None
    offset = ranges.exact(op.byte_offset or 0)
    return Subspan(*op.slot, access, shape, element, offset, int_of(op.alignment), line_of(op), op)
