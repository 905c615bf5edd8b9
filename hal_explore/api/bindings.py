"""The caller's own bytes as a dispatch's bindings, and what any bindings are checked for."""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from xdsl.ir import Operation

from hal_explore.abi.encoding import integers
from hal_explore.abi.layout import PipelineLayout, Slot
from hal_explore.abi.memory import BufferUsage, MemoryAccess, MemoryType
from hal_explore.abi.packing import Bytes, is_array
from hal_explore.analysis.subspans import Subspan
from hal_explore.api.buffer_view import BufferView, as_view
from hal_explore.dialects.origin import error_at
from hal_explore.errors import Error, counted
from hal_explore.runtime.buffer import (
    Allocator,
    Buffer,
    Resident,
    address_of,
)
from hal_explore.runtime.launch import Bound

UNBOUND = Bound(np.zeros(0, np.uint8))


def slot_name(slot: Slot) -> str:
    return f"set {slot[0]}, binding {slot[1]}"


def check_placement(subspans: Sequence[Subspan]) -> None:
    """What can be wrong with subspans whatever buffers they get."""
    for each in subspans:
        if each.offset is not None and each.offset < 0:
            raise error_at(
                each.op, f"the subspan's offset is {each.offset}", "check the push constants"
            )
        if any(extent is not None and extent < 0 for extent in each.shape):
            raise error_at(
                each.op, f"the subspan's shape is {each.type_name}", "check the push constants"
            )


def check_access(layout: PipelineLayout, subspans: Sequence[Subspan]) -> None:
    for each in subspans:
        if each.writes and each.op.is_read_only_in(layout):
            raise error_at(
                each.op,
                f"the kernel writes {slot_name(each.slot)}, which is read-only",
                "drop its ReadOnly flag",
            )


def check_fit(
    layout: PipelineLayout,
    subspans: Sequence[Subspan],
    original: PipelineLayout,
    bound: Sequence[Bound],
    written: Collection[int],
) -> None:
    """A lowered kernel must keep to the bytes that were laid out for its original."""
    if len(layout.bindings) != len(original.bindings):
        raise Error("this stage has other bindings than the first")
    for each in subspans:
        data, start, _ = bound[index := layout.flat_index(*each.slot)]
        if (
            each.offset is None
            or each.end is None
            or not start <= each.offset <= each.end <= start + data.size
        ):
            raise error_at(each.op, "this subspan is not inside those of the first stage")
        if each.writes and index not in written:
            raise error_at(each.op, "this writes to a binding that the first stage only reads")


def any_overlap(ranges: Sequence[tuple[int, int, bool]]) -> bool:
    """Whether a range that is written shares a byte with another."""
    return any(
        (a[2] or b[2]) and max(a[0], b[0]) < min(a[1], b[1]) for a, b in combinations(ranges, 2)
    )


def require_dispatchable(buffer: Buffer, what: str, writes: bool) -> None:
    if writes and not buffer.access & MemoryAccess.WRITE:
        raise Error(
            f"the kernel writes {what}, but the array or view given for it is read-only",
            hint="pass a copy",
        )
    usage = BufferUsage.DISPATCH_STORAGE_WRITE if writes else BufferUsage.DISPATCH_STORAGE_READ
    buffer.require(
        what, MemoryType.DEVICE_VISIBLE, usage, MemoryAccess.WRITE if writes else MemoryAccess.READ
    )


class RawBindings:
    """For `dispatch`: each of the caller's arrays is all of a binding."""

    def __init__(
        self,
        layout: PipelineLayout,
        subspans: Sequence[Subspan],
        given: Mapping[Any, Any],
        also_written: Collection[Slot] = (),
    ) -> None:
        if not isinstance(given, Mapping):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise Error(
                "dispatch takes a dict from (set, binding) to arrays",
                hint="write it like {(0, 0): x, (0, 1): y}",
            )
        self.bound = [UNBOUND] * len(layout.bindings)
        self._copies: list[tuple[Any, BufferView]] = []
        self._layout = layout
        written, views = (
            {*also_written, *(each.slot for each in subspans if each.writes)},
            dict[int, BufferView](),
        )
        for key, value in given.items():
            slot = _slot(key)
            index = layout.flat_index(*slot)
            view = views[id(value)] = views.get(id(value)) or _raw_view(value)
            require_dispatchable(view.buffer, slot_name(slot), slot in written)
            if slot in written and _was_copied(value, view):
                self._write_back_later(value, view, slot)
            self.bound[index] = Bound(view.buffer.memory)
        ranges = [self._range(each) for each in subspans]
        self.overlapping = any_overlap(ranges)

    def _write_back_later(self, array: Any, view: BufferView, slot: Slot) -> None:
        if not array.flags.writeable:
            raise Error(
                f"the kernel writes {slot_name(slot)}, but the array given for it is read-only",
                hint="pass a copy",
            )
        if any(other is not array and np.shares_memory(other, array) for other, _ in self._copies):
            raise Error(
                f"{slot_name(slot)} is not contiguous and overlaps another binding that the kernel writes"
            )
        self._copies.append((array, view))

    def given(self, slot: Slot, user: Operation) -> Bytes | Resident:
        if (bound := self.bound[self._layout.flat_index(*slot)]) is UNBOUND:
            raise error_at(
                user,
                f"the kernel uses {slot_name(slot)}, which was not given",
                f"add {slot} to the dict",
            )
        return bound.data

    def _range(self, subspan: Subspan) -> tuple[int, int, bool]:
        data = self.given(subspan.slot, subspan.op)
        name, size, end = slot_name(subspan.slot), data.size, subspan.end
        if end is not None and end > size:
            raise error_at(
                subspan.op,
                f"the subspan is out of bounds: {subspan.type_name} at offset {subspan.offset} "
                f"needs {counted(end, 'byte')} of {name}, which has {size:,}",
            )
        base = address_of(data)
        return base + (subspan.offset or 0), base + (size if end is None else end), subspan.writes

    def write_back(self) -> None:
        """Update the arrays whose memory the kernel could not use directly."""
        for array, view in self._copies:
            array[...] = np.asarray(view)


def _slot(key: Any) -> Slot:
    ordinals = integers(key, "a binding's set and ordinal")
    if len(ordinals) not in (1, 2):
        raise Error(f"a binding's key is (set, binding), not {key!r}")
    return (0, *ordinals)[-2:]  # pyright: ignore[reportReturnType]


def _raw_view(value: Any) -> BufferView:
    if isinstance(value, Buffer):
        return BufferView.from_buffer(value, value.byte_length, "i8")
    if isinstance(value, bytes | bytearray | memoryview):
        return _raw_view(Allocator().wrap(value))
    return as_view(value)


def _was_copied(value: Any, view: BufferView) -> bool:
    return is_array(value) and not np.may_share_memory(value, view.buffer.data)
