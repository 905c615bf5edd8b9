"""What a kernel's subspans are, and where given push constants put them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import MemRefType, NoneAttr, StridedLayoutAttr
from xdsl.ir import Attribute, Operation

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import ViewType, bytes_for, shaped_name
from hal_explore.abi.layout import Slot
from hal_explore.analysis.kernel.effects import READS, UNKNOWN, WRITES, access_name, effects_of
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
    """`readonly`, `writeonly`, `readwrite`, or `unknown` if an op that we do not know takes it."""
    shape: tuple[int | None, ...]
    element_type: ElementType | None
    """None if the HAL has no such type."""
    offset: int | None
    """In bytes, from the start of the binding."""
    alignment: int | None
    """What the IR promises of the binding's start, not of the offset."""
    line: int | None
    op: SubspanOp = field(repr=False, compare=False)
    effects: frozenset[str] = field(repr=False)
    offsets_differ: bool = field(repr=False)
    """Whether a memref's type gives another offset than the op does. `offset` is then the type's."""

    @property
    def slot(self) -> Slot:
        return self.set, self.binding

    @property
    def reads(self) -> bool:
        """A call takes an input even for a subspan that nothing uses."""
        return self.effects >= READS or not self.effects

    @property
    def writes(self) -> bool:
        return self.effects >= WRITES

    @property
    def has_unknown_use(self) -> bool:
        """If so, it may be read or written even where `reads` or `writes` is false."""
        return self.effects >= UNKNOWN

    @property
    def strides(self) -> tuple[int, ...] | None:
        """In elements."""
        return strides_of(self.op.result.type, self.shape)

    @property
    def is_row_major(self) -> bool | None:
        """Whether its elements lie in order with no gaps. None if its shape leaves that open."""
        if isinstance(_layout_of(self.op.result.type), NoneAttr):
            return True
        if None in self.shape:
            return None
        return self.strides == strides_of(None, self.shape)

    @property
    def element_bits(self) -> int:
        """A byte stands for an element of unknown size."""
        return stored_bits(self.op.shaped or self.op.result.type) or 8

    @property
    def byte_length(self) -> int | None:
        """From its first element to the end of its last, with any gaps that its strides leave."""
        bits = self.op.shaped and stored_bits(self.op.shaped)
        count = elements_spanned(self.op.result.type, self.shape)
        return bytes_for(count, bits) if bits and count is not None else None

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


def _layout_of(type: Attribute | None) -> Attribute:
    return type.layout if isinstance(type, MemRefType) else NoneAttr()


def strides_of(type: Attribute | None, shape: Sequence[int | None]) -> tuple[int, ...] | None:
    """A stride that the type leaves open is row-major, as IREE takes it. None if any is unknown."""
    layout = _layout_of(type)
    if not isinstance(layout, NoneAttr | StridedLayoutAttr):
        return None
    given = layout.get_strides() if isinstance(layout, StridedLayoutAttr) else [None] * len(shape)
    if len(given) != len(shape):
        return None
    strides, dense = list[int](), 1
    for extent, stride in reversed([*zip(shape, given, strict=True)]):
        if extent is None:
            return None
        strides.insert(0, dense if stride is None else stride)
        dense = strides[0] * extent
    return tuple(strides)


def elements_spanned(type: Attribute, shape: Sequence[int | None]) -> int | None:
    """From the first element to the last, both included. None if that is unknown or runs backwards."""
    strides, extents = strides_of(type, shape), [extent or 0 for extent in shape]
    if strides is None:
        return None
    if isinstance(_layout_of(type), NoneAttr) or 0 in extents:
        return math.prod(extents)
    if any(stride < 0 for stride in strides):
        return None
    return 1 + sum((extent - 1) * stride for extent, stride in zip(extents, strides, strict=True))


def layout_offset(type: Attribute) -> int:
    """The elements that a memref's type puts before its first, or 0 if it does not say."""
    layout = _layout_of(type)
    return (layout.get_offset() or 0) if isinstance(layout, StridedLayoutAttr) else 0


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
        _describe(op, effects_of(op), ranges)
        for op in interface_ops(function)
        if isinstance(op, SubspanOp)
    )


def placed(subspans: Sequence[Subspan], ranges: Ranges) -> tuple[Subspan, ...]:
    """The subspans with all that a launch's constants determine."""
    return tuple(
        each if each.end is not None else _describe(each.op, each.effects, ranges)
        for each in subspans
    )


def _describe(op: SubspanOp, effects: frozenset[str], ranges: Ranges) -> Subspan:
    shape = tuple(map(ranges.exact, op.extents))
    element = stored_type(op.shaped) if op.shaped else None
    offset = ranges.exact(op.byte_offset or 0)
    # Bufferization repeats the byte offset in the type, in elements. The two do not add up.
    in_type = layout_offset(op.result.type) * (stored_bits(op.result.type) or 0) // 8
    offsets_differ = bool(in_type) and offset not in (None, in_type)
    return Subspan(
        *op.slot,
        access_name(effects),
        shape,
        element,
        in_type if offsets_differ else offset,
        int_of(op.alignment),
        line_of(op),
        op,
        effects,
        offsets_differ,
    )
