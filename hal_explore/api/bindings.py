"""The bytes behind a dispatch's bindings: the caller's own, or laid out from a call's inputs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from xdsl.ir import Operation

from hal_explore.abi.encoding import ViewType, integers
from hal_explore.abi.layout import PipelineLayout, Slot
from hal_explore.abi.memory import BufferUsage, MemoryAccess, MemoryType
from hal_explore.abi.packing import Bytes, is_array
from hal_explore.analysis.subspans import Subspan
from hal_explore.api.buffer_view import BufferView, as_view
from hal_explore.dialects.origin import error_at
from hal_explore.errors import Error, counted, listed
from hal_explore.runtime.buffer import (
    HOST_MEMORY,
    Allocator,
    Buffer,
    Resident,
    address_of,
    is_on,
    on_host,
    zeroed,
)
from hal_explore.runtime.launch import Bound
from hal_explore.runtime.spares import take

_UNBOUND = Bound(np.zeros(0, np.uint8))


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


def _require_dispatchable(buffer: Buffer, what: str, writes: bool) -> None:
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
        self.bound = [_UNBOUND] * len(layout.bindings)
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
            _require_dispatchable(view.buffer, slot_name(slot), slot in written)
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
        if (bound := self.bound[self._layout.flat_index(*slot)]) is _UNBOUND:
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


@dataclass(frozen=True)
class _Part:
    """A subspan whose place and type are all known."""

    subspan: Subspan
    index: int
    start: int
    end: int
    type: ViewType

    def describe(self) -> str:
        offset = f" at offset {self.start}" * bool(self.start)
        return f"{self.type} ({slot_name(self.subspan.slot)}{offset})"


class CallPlan:
    """For a call: which subspans are its inputs and results, and the bytes that each binding needs."""

    def __init__(self, layout: PipelineLayout, subspans: Sequence[Subspan]) -> None:
        parts = sorted(
            (_part(layout, each) for each in subspans), key=lambda part: (part.index, part.start)
        )
        self._count = len(layout.bindings)
        self._results = [part for part in parts if part.subspan.writes]
        groups: dict[object, list[_Part]] = {}
        for part in parts:
            if part.subspan.reads:
                groups.setdefault(
                    id(part) if part.subspan.writes else (part.index, part.start), []
                ).append(part)
        # Read-only subspans at one offset share an input, which must cover the longest of them.
        self._inputs = [
            [p for p in group if p.end == max(q.end for q in group)] for group in groups.values()
        ]
        by_binding = {part.index: [p for p in parts if p.index == part.index] for part in parts}
        self._spans = {
            index: (own[0].start, max(p.end for p in own)) for index, own in by_binding.items()
        }
        self._shared = {
            index for index in by_binding
            if sum(g[0].index == index for g in self._inputs) == 1 and all(p.index != index for p in self._results)
        }  # fmt: skip
        self._blank = by_binding.keys() - {group[0].index for group in self._inputs}
        self.overlapping = any(
            any_overlap([(p.start, p.end, p.subspan.writes) for p in own])
            for own in by_binding.values()
        )

    @property
    def parts(self) -> tuple[Sequence[_Part], Sequence[_Part]]:
        """The inputs and the results."""
        return [group[0] for group in self._inputs], self._results

    def bind(self, name: str, inputs: Sequence[Any], driver: Any) -> list[Bound]:
        """Results stay in `driver`'s memory if an input is there."""
        if len(inputs) != len(self._inputs):
            wanted = listed(group[0].describe() for group in self._inputs)
            raise Error(
                f"@{name} takes {counted(len(self._inputs), 'input')}, not {len(inputs)}",
                hint=f"in order: {wanted}",
            )
        views = [
            _checked(number, group, as_view(each))
            for number, (group, each) in enumerate(zip(self._inputs, inputs, strict=True))
        ]
        bound = [_UNBOUND] * self._count
        stays = driver and any(is_on(each.buffer.allocation, driver) for each in views)
        for index, (start, end) in self._spans.items():
            if index not in self._shared:
                is_blank = index in self._blank
                data = (
                    driver.allocate(end - start)
                    if stays and is_blank
                    else take(end - start, "a binding")[0]
                    if is_blank
                    else zeroed(end - start, "a binding")
                )
                bound[index] = Bound(data, start, is_blank)
        filled = [0] * self._count
        for number, ((part, *_), view) in enumerate(zip(self._inputs, views, strict=True)):
            given = view.buffer.memory[: part.end - part.start]
            if part.index in self._shared:
                bound[part.index] = Bound(given, part.start)
                continue
            data, (whole, start, _) = on_host(given), bound[part.index]
            place = on_host(whole)[part.start - start :][: data.size]
            shared = max(filled[part.index] - part.start, 0)
            if shared and not np.array_equal(place[:shared], data[:shared]):
                raise error_at(
                    part.subspan.op,
                    f"input {number} overlaps an earlier one in its binding, and their bytes differ",
                )
            place[:], filled[part.index] = data, max(filled[part.index], part.end)
        return bound

    def results(self, bound: Sequence[Bound]) -> list[BufferView]:
        views: list[BufferView] = []
        for part in self._results:
            data, start, _ = bound[part.index]
            where = MemoryType.DEVICE_LOCAL if isinstance(data, Resident) else HOST_MEMORY
            views.append(
                BufferView.of(
                    Buffer(data, part.start - start, part.end - part.start, where), part.type
                )
            )
        return views


def _part(layout: PipelineLayout, subspan: Subspan) -> _Part:
    if subspan.offset is None or subspan.end is None or subspan.element_type is None:
        cause = (
            "its element type has no buffer view"
            if subspan.element_type is None
            else "the constants do not settle its place"
        )
        raise error_at(
            subspan.op,
            f"a call cannot lay out this subspan: {cause}",
            "use dispatch, which takes whole bindings",
        )
    type = ViewType(tuple(each or 0 for each in subspan.shape), subspan.element_type)
    return _Part(subspan, layout.flat_index(*subspan.slot), subspan.offset, subspan.end, type)


def _checked(number: int, parts: Sequence[_Part], view: BufferView) -> BufferView:
    view.type.require_dense("layout that a kernel could read")
    _require_dispatchable(view.buffer, f"input {number}", False)
    element = view.element_type.signless
    if any(
        view.shape == part.type.shape and element == part.type.element_type.signless
        for part in parts
    ):
        return view
    wanted = parts[0].type
    if element != wanted.element_type.signless:
        hint = f"a call converts nothing; use .astype({wanted.element_type.dtype.name!r})"
    elif view.type.count == wanted.count:
        hint = f"use .reshape({wanted.shape})"
    else:
        hint = (
            "the push constants give its dynamic dimensions"
            if parts[0].subspan.op.dynamic_dims
            else None
        )
    raise error_at(
        parts[0].subspan.op,
        f"input {number} is {view.type}, but the kernel reads {parts[0].describe()}",
        hint,
    )
