"""The caller's own bytes as a dispatch's bindings."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation

from hal_explore.abi.encoding import integers
from hal_explore.abi.layout import PipelineLayout, Slot
from hal_explore.abi.packing import Bytes
from hal_explore.analysis.kernel.subspans import Subspan
from hal_explore.api.buffer_view import BufferView, as_array, as_view
from hal_explore.dialects.origin import error_at
from hal_explore.errors import Error, counted
from hal_explore.execution.bindings import UNBOUND, any_overlap, require_dispatchable, slot_name
from hal_explore.runtime.buffer import Allocator, Buffer
from hal_explore.runtime.launch import Bound
from hal_explore.runtime.memory import Resident, address_of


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
        written = {*also_written, *(each.slot for each in subspans if each.writes)}
        converted = {id(each): _converted(each) for each in given.values()}
        for key, value in given.items():
            slot, (array, view) = _slot(key), converted[id(value)]
            index = layout.flat_index(*slot)
            require_dispatchable(view.buffer, slot_name(slot), slot in written)
            if slot in written and not (
                array is None or np.may_share_memory(array, view.buffer.data)
            ):
                self._write_back_later(array, view, slot)
            self.bound[index] = Bound(view.buffer.memory[: view.byte_length])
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


def _converted(value: Any) -> tuple[Any, BufferView]:
    """The array that shares its memory, if it is a tensor of any kind, and its view, which may be a copy."""
    if isinstance(value, bytes | bytearray | memoryview):
        value = Allocator().wrap(value)
    if isinstance(value, Buffer):
        return None, BufferView.from_buffer(value, value.byte_length, "i8")
    if isinstance(value, BufferView | str):
        return None, as_view(value)
    return (array := as_array(value)), BufferView(array)
