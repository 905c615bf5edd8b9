"""A kernel's subspans: their shapes, offsets and access.

`subspans_of` describes them from the IR alone, with None for what depends on push constants.
`placed` fills that in for one launch, by range analysis.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import MemRefType, NoneAttr, StridedLayoutAttr
from xdsl.ir import Attribute, Operation

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import ViewType, bytes_for, shaped_name
from hal_explore.abi.layout import Slot
from hal_explore.abi.storage import StorageLayout
from hal_explore.analysis.kernel.effects import READS, UNKNOWN, WRITES, access_name, effects_of
from hal_explore.dialects.encoding_attributes import layout_of
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.interface import SubspanOp, called_by
from hal_explore.dialects.origin import line_of
from hal_explore.dialects.ranges import Ranges, known_constants
from hal_explore.dialects.shapes import element_of, stored_bits, stored_type
from hal_explore.dialects.syntax import int_of
from hal_explore.errors import Error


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
    """The alignment that the IR declares for the binding's start. It says nothing of `offset`."""
    line: int | None
    op: SubspanOp = field(repr=False, compare=False)
    effects: frozenset[str] = field(repr=False)
    offsets_differ: bool = field(repr=False)
    """Whether a memref's type gives another offset than the op does. `offset` is then the type's."""
    layout: StorageLayout | None = field(default=None, repr=False)
    """The tiles or padding that its encoding gives it."""
    why_unplaced: str = field(default="", repr=False)
    """If its encoding does not say where the elements lie, the reason."""

    @property
    def slot(self) -> Slot:
        return self.set, self.binding

    @property
    def reads(self) -> bool:
        """Whether a call takes an input for it: if it is read, or if nothing uses it."""
        return self.effects >= READS or not self.effects

    @property
    def writes(self) -> bool:
        return self.effects >= WRITES

    @property
    def has_unknown_use(self) -> bool:
        """If so, it may be read or written even where `reads` or `writes` is false."""
        return self.effects >= UNKNOWN

    @property
    def storage_shape(self) -> tuple[int | None, ...]:
        """The shape of its tiles, with their padding. Without a layout, that is `shape`."""
        if self.layout is None:
            return self.shape
        sizes = self.layout.storage_shape([extent or 0 for extent in self.shape])
        return tuple(
            None if axis.size is None and self.shape[axis.dimension] is None else size
            for axis, size in zip(self.layout.axes, sizes, strict=True)
        )

    @property
    def strides(self) -> tuple[int, ...] | None:
        """In elements. Tiles have none."""
        if self.why_unplaced or (self.layout and self.layout.is_tiled):
            return None
        if self.layout:
            return strides_of(None, self.storage_shape)
        return strides_of(self.op.result.type, self.shape)

    @property
    def is_row_major(self) -> bool | None:
        """Whether its elements lie in order with no gaps. None if its shape leaves that open."""
        if self.layout or self.why_unplaced:
            return False if self.layout else None
        if isinstance(_layout_of(self.op.result.type), NoneAttr):
            return True
        if None in self.shape:
            return None
        return self.strides == strides_of(None, self.shape)

    @property
    def element_bits(self) -> int:
        """The stored width of an element, or 8 if that is unknown."""
        return stored_bits(self.op.shaped or self.op.result.type) or 8

    @property
    def byte_length(self) -> int | None:
        """From its first element to the end of its last, with any gaps that its strides leave.

        Padding counts too.
        """
        if self.why_unplaced:
            return None
        bits = self.op.shaped and stored_bits(self.op.shaped)
        count = elements_spanned(self.op.result.type, self.storage_shape)
        return bytes_for(count, bits) if bits and count is not None else None

    @property
    def end(self) -> int | None:
        length = self.byte_length
        return None if self.offset is None or length is None else self.offset + length

    @property
    def view_type(self) -> ViewType:
        """Its type as a buffer view. Its shape and element type must be known."""
        assert self.element_type is not None
        shape = (extent or 0 for extent in self.shape)
        return ViewType.of_tensor(shape, self.element_type, self.layout)

    @property
    def type_name(self) -> str:
        shaped = self.op.shaped
        return shaped_name(self.shape, element_of(shaped)) if shaped else str(self.op.result.type)


def _layout_of(type: Attribute | None) -> Attribute:
    return type.layout if isinstance(type, MemRefType) else NoneAttr()


def strides_of(type: Attribute | None, shape: Sequence[int | None]) -> tuple[int, ...] | None:
    """A memref's strides in elements, or None if unknown. A dynamic stride is row-major, as in IREE."""
    layout = _layout_of(type)
    if not isinstance(layout, NoneAttr | StridedLayoutAttr):
        return None
    given = layout.get_strides() if isinstance(layout, StridedLayoutAttr) else [None] * len(shape)
    if len(given) != len(shape):
        return None
    strides: list[int] = []
    dense = 1
    for extent, stride in reversed([*zip(shape, given, strict=True)]):
        if extent is None:
            return None
        strides.insert(0, dense if stride is None else stride)
        dense = strides[0] * extent
    return tuple(strides)


def elements_spanned(type: Attribute, shape: Sequence[int | None]) -> int | None:
    """How many elements of memory a memref spans, gaps included. None if unknown, or if a stride is
    negative.
    """
    strides, extents = strides_of(type, shape), [extent or 0 for extent in shape]
    if strides is None:
        return None
    if isinstance(_layout_of(type), NoneAttr) or 0 in extents:
        return math.prod(extents)
    if any(stride < 0 for stride in strides):
        return None
    return 1 + sum((extent - 1) * stride for extent, stride in zip(extents, strides, strict=True))


def layout_offset(type: Attribute) -> int:
    """The static offset in a memref's layout, in elements, or else 0."""
    layout = _layout_of(type)
    return (layout.get_offset() or 0) if isinstance(layout, StridedLayoutAttr) else 0


def call_order(subspans: Sequence[Subspan]) -> tuple[list[list[Subspan]], list[Subspan]]:
    """The subspans that are a call's inputs, and those that are its results, in order.

    Read-only subspans at one offset share an input, so each input is a list: the longest subspans
    at that offset, any of whose types it may have.
    """

    def known(number: int | None) -> float:
        return math.inf if number is None else number

    ordered = sorted(subspans, key=lambda subspan: (subspan.slot, known(subspan.offset)))
    groups: dict[object, list[Subspan]] = {}
    for subspan in (subspan for subspan in ordered if subspan.reads):
        is_alone = subspan.writes or subspan.offset is None
        groups.setdefault(id(subspan) if is_alone else (subspan.slot, subspan.offset), []).append(
            subspan
        )
    inputs = [
        [
            subspan
            for subspan in group
            if known(subspan.end) == max(known(other.end) for other in group)
        ]
        for group in groups.values()
    ]
    return inputs, [subspan for subspan in ordered if subspan.writes]


def interface_ops(function: Function) -> Iterator[Operation]:
    """The ops of a function and of those that it calls, in IR order."""
    called = called_by(function)
    for candidate in function.parent.ops if function.parent and len(called) > 1 else called:
        if candidate in called:
            yield from candidate.walk()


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
    """The subspans again, with the offsets and extents that a launch's constants determine."""
    return tuple(
        subspan if subspan.end is not None else _describe(subspan.op, subspan.effects, ranges)
        for subspan in subspans
    )


def _describe(op: SubspanOp, effects: frozenset[str], ranges: Ranges) -> Subspan:
    shape = tuple(map(ranges.exact, op.extents))
    element = stored_type(op.shaped) if op.shaped else None
    offset = ranges.exact(op.byte_offset or 0)
    # Bufferization repeats the byte offset in the type, in elements. The two do not add up.
    in_type = layout_offset(op.result.type) * (stored_bits(op.result.type) or 0) // 8
    offsets_differ = bool(in_type) and offset not in (None, in_type)
    layout, why_unplaced = None, ""
    try:
        layout = layout_of(op.shaped)
    except Error as error:
        why_unplaced = error.message
    return Subspan(
        *op.slot,
        access=access_name(effects),
        shape=shape,
        element_type=element,
        offset=in_type if offsets_differ else offset,
        alignment=int_of(op.alignment),
        line=line_of(op),
        op=op,
        effects=effects,
        offsets_differ=offsets_differ,
        layout=layout,
        why_unplaced=why_unplaced,
    )
