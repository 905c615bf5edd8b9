"""Lays out a call's inputs and results in the bytes of its bindings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hal_explore.abi.encoding import ViewType
from hal_explore.abi.layout import PipelineLayout
from hal_explore.abi.memory import MemoryType
from hal_explore.analysis.kernel.subspans import Subspan, call_order
from hal_explore.api.buffer_view import BufferView, as_view
from hal_explore.dialects.origin import error_at
from hal_explore.errors import Error, counted, listed
from hal_explore.execution.bindings import UNBOUND, any_overlap, require_dispatchable, slot_name
from hal_explore.runtime.buffer import HOST_MEMORY, Buffer
from hal_explore.runtime.launch import Bound
from hal_explore.runtime.memory import Resident, is_on, on_host, zeroed
from hal_explore.runtime.spares import take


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
        part_of = {each.op: _part(layout, each) for each in subspans}
        parts = sorted(part_of.values(), key=lambda part: (part.index, part.start))
        inputs, results = call_order(subspans)
        self._count = len(layout.bindings)
        self._inputs = [[part_of[each.op] for each in group] for group in inputs]
        self._results = [part_of[each.op] for each in results]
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
        bound = [UNBOUND] * self._count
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

    def trimmed(self, whole: Sequence[Bound]) -> list[Bound]:
        """Of each whole binding, the bytes from its first subspan to its last."""
        bound = [UNBOUND] * self._count
        for index, (start, end) in self._spans.items():
            bound[index] = Bound(whole[index].data[start:end], start)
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
    index = layout.flat_index(*subspan.slot)
    return _Part(subspan, index, subspan.offset, subspan.end, subspan.view_type)


def _checked(number: int, parts: Sequence[_Part], view: BufferView) -> BufferView:
    view.type.require_dense("layout that a kernel could read")
    require_dispatchable(view.buffer, f"input {number}", False)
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
