"""The caller's own bytes as a dispatch's bindings."""

from collections.abc import Collection, Mapping, Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation

from hal_explore.abi.encoding import integers
from hal_explore.abi.layout import PipelineLayout, Slot
from hal_explore.analysis.kernel.subspans import Subspan
from hal_explore.dialects.origin import error_at, place_at, position_of
from hal_explore.errors import Error, KernelFault, counted
from hal_explore.execution.bindings import UNBOUND, Extent, any_overlap, require_dispatchable
from hal_explore.runtime.buffer import Allocator, Buffer, View
from hal_explore.runtime.launch import Bound, slot_name
from hal_explore.runtime.memory import Memory, address_of
from hal_explore.runtime.views import as_array, as_view, view_of_bytes


class RawBindings:
    """For `dispatch`: each of the caller's arrays is all of a binding."""

    def __init__(
        self,
        layout: PipelineLayout,
        subspans: Sequence[Subspan],
        given: Mapping[object, object],
        also_written: Collection[Slot] = (),
    ) -> None:
        if not isinstance(given, Mapping):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise Error(
                "dispatch takes a dict from (set, binding) to arrays",
                hint="write it like {(0, 0): x, (0, 1): y}",
            )
        self.bound = [UNBOUND] * len(layout.bindings)
        self._copies: list[tuple[NDArray[np.generic], View]] = []
        self._layout = layout
        written = {*also_written, *(subspan.slot for subspan in subspans if subspan.writes)}
        converted = {id(value): _converted(value) for value in given.values()}
        for key, value in given.items():
            slot, (array, view) = _slot(key), converted[id(value)]
            index = layout.flat_index(*slot)
            require_dispatchable(view.buffer, slot_name(slot), writes=slot in written)
            if (
                slot in written
                and array is not None
                and not np.may_share_memory(array, view.buffer.data)
            ):
                self._write_back_later(array, view, slot)
            self.bound[index] = Bound(view.buffer.memory[: view.byte_length])
        ranges = [self._range(subspan) for subspan in subspans]
        self.overlapping = any_overlap(ranges)

    def _write_back_later(self, array: NDArray[np.generic], view: View, slot: Slot) -> None:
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

    def given(self, slot: Slot, user: Operation) -> Memory:
        if (bound := self.bound[self._layout.flat_index(*slot)]) is UNBOUND:
            raise error_at(
                user,
                f"the kernel uses {slot_name(slot)}, which was not given",
                f"add {slot} to the dict",
            )
        return bound.data

    def _range(self, subspan: Subspan) -> Extent:
        data = self.given(subspan.slot, subspan.op)
        name, size, end = slot_name(subspan.slot), data.size, subspan.end
        if end is not None and end > size:
            raise KernelFault(
                f"the subspan is out of bounds: {subspan.type_name} at offset {subspan.offset} "
                f"needs {counted(end, 'byte')} of {name}, which has {size:,}",
                place_at(position_of(subspan.op)),
            )
        base = address_of(data)
        return Extent(
            base + (subspan.offset or 0), base + (size if end is None else end), subspan.writes
        )

    def write_back(self) -> None:
        """Update the arrays whose memory the kernel could not use directly."""
        for array, view in self._copies:
            array[...] = np.asarray(view)


def _slot(key: object) -> Slot:
    match integers(key, "a binding's set and ordinal"):  # pyright: ignore[reportArgumentType]
        case (binding,):
            return 0, binding
        case (set, binding):
            return set, binding
        case _:
            raise Error(f"a binding's key is (set, binding), not {key!r}")


def _converted(value: object) -> tuple[NDArray[np.generic] | None, View]:
    """The array that shares its memory, if it is a tensor of any kind, and its view, which may be a copy."""
    if isinstance(value, bytes | bytearray | memoryview):
        value = Allocator().wrap(cast(object, value))
    if isinstance(value, Buffer):
        return None, view_of_bytes(value)
    if isinstance(value, View | str):
        return None, as_view(value)
    return (array := as_array(value)), as_view(array)
