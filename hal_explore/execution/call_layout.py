"""Lays out a call's inputs and results in the bytes of its bindings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hal_explore.abi.encoding import ViewType
from hal_explore.abi.layout import PipelineLayout
from hal_explore.abi.packing import pack, to_storage
from hal_explore.analysis.kernel.subspans import Subspan, call_order
from hal_explore.backends.base import Backend
from hal_explore.dialects.origin import error_at
from hal_explore.errors import Error, counted, listed
from hal_explore.execution.bindings import UNBOUND, Extent, any_overlap, require_dispatchable
from hal_explore.execution.transfers import memory_type_of
from hal_explore.runtime.buffer import Allocator, Buffer, View, unchecked_view
from hal_explore.runtime.launch import Bound, slot_name
from hal_explore.runtime.memory import Resident, on_host, zeroed
from hal_explore.runtime.spares import take
from hal_explore.runtime.views import as_view


@dataclass(frozen=True)
class _Part:
    """A subspan whose place and type are all known."""

    subspan: Subspan
    index: int
    start: int
    end: int
    type: ViewType

    def describe(self) -> str:
        offset = f" at offset {self.start}" if self.start else ""
        return f"{self.type} ({slot_name(self.subspan.slot)}{offset})"


class CallLayout:
    """For a call: which subspans are its inputs and results, and the bytes that each binding needs.

    An input that has a binding to itself is used where it is. Any other binding gets new memory, from
    its first subspan to its last, into which its inputs are copied.
    """

    def __init__(self, layout: PipelineLayout, subspans: Sequence[Subspan]) -> None:
        part_of = {subspan.op: _part(layout, subspan) for subspan in subspans}
        inputs, results = call_order(subspans)
        self._count = len(layout.bindings)
        self._inputs = [[part_of[subspan.op] for subspan in group] for group in inputs]
        self._results = [part_of[subspan.op] for subspan in results]
        by_binding: dict[int, list[_Part]] = {}
        for part in sorted(part_of.values(), key=lambda part: (part.index, part.start)):
            by_binding.setdefault(part.index, []).append(part)
        self._spans = {
            index: (parts[0].start, max(part.end for part in parts))
            for index, parts in by_binding.items()
        }
        input_counts = Counter(group[0].index for group in self._inputs)
        written = {part.index for part in self._results}
        self._used_in_place = {
            index for index, count in input_counts.items() if count == 1
        } - written
        self._blank = by_binding.keys() - input_counts.keys()
        self.overlapping = any(
            any_overlap([Extent(part.start, part.end, part.subspan.writes) for part in parts])
            for parts in by_binding.values()
        )

    @property
    def parts(self) -> tuple[Sequence[_Part], Sequence[_Part]]:
        """The inputs and the results."""
        return [group[0] for group in self._inputs], self._results

    def bind(self, name: str, inputs: Sequence[object], backend: Backend) -> list[Bound]:
        """Results stay in the back end's memory if an input is there."""
        if len(inputs) != len(self._inputs):
            wanted = listed(group[0].describe() for group in self._inputs)
            raise Error(
                f"@{name} takes {counted(len(self._inputs), 'input')}, not {len(inputs)}",
                hint=f"in order: {wanted}",
            )
        views = [
            _checked(number, group, as_view(given))
            for number, (group, given) in enumerate(zip(self._inputs, inputs, strict=True))
        ]
        bound = [UNBOUND] * self._count
        stays = backend.has_own_memory and any(
            backend.holds(view.buffer.allocation) for view in views
        )
        for index, (start, end) in self._spans.items():
            if index in self._used_in_place:
                continue
            if index not in self._blank:
                bound[index] = Bound(zeroed(end - start, "a binding"), start)
            elif stays:
                bound[index] = Bound(
                    backend.allocate(end - start, zeroed=False), start, is_blank=True
                )
            else:
                bound[index] = Bound(take(end - start, "a binding")[0], start, is_blank=True)
        filled = [0] * self._count
        for number, ((part, *_), view) in enumerate(zip(self._inputs, views, strict=True)):
            given = view.buffer.memory[: part.end - part.start]
            if part.index in self._used_in_place:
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

    def trimmed(self, whole: Sequence[Bound]) -> list[Bound]:
        """Of each whole binding, the bytes from its first subspan to its last."""
        bound = [UNBOUND] * self._count
        for index, (start, end) in self._spans.items():
            bound[index] = Bound(whole[index].data[start:end], start)
        return bound

    def results(self, bound: Sequence[Bound]) -> list[View]:
        views: list[View] = []
        for part in self._results:
            data, start, _ = bound[part.index]
            where = memory_type_of(is_on_host=not isinstance(data, Resident))
            views.append(
                unchecked_view(
                    View, Buffer(data, part.start - start, part.end - part.start, where), part.type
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
    index = layout.flat_index(*subspan.slot)
    return _Part(subspan, index, subspan.offset, subspan.end, subspan.view_type)


def _checked(number: int, parts: Sequence[_Part], view: View) -> View:
    view.type.require_located("layout that a kernel could read")
    require_dispatchable(view.buffer, f"input {number}", writes=False)
    element = view.type.element_type.signless
    fitting = [
        part.type
        for part in parts
        if view.type.shape == part.type.shape and element == part.type.element_type.signless
    ]
    if any(type.layout == view.type.layout for type in fitting):
        return view
    if fitting:
        return _laid_out(view, fitting[0])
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


def _laid_out(view: View, type: ViewType) -> View:
    """A copy of a view's elements, in the layout that the kernel reads."""
    values = np.asarray(view)
    data = pack(to_storage(values, type.layout) if type.layout else values, type.element_type)
    return View(Allocator().wrap(data), type)
