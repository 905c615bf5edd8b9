"""What a checked run shows: its findings, and which workgroup and thread touched each element."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hal_explore.abi import poison, shadow
from hal_explore.abi.encoding import bytes_for
from hal_explore.abi.packing import from_storage
from hal_explore.analysis.kernel.findings import Finding, in_order, misalignment
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import Subspan
from hal_explore.analysis.kernel.thread_facts import NOBODY as NOBODY
from hal_explore.analysis.kernel.thread_facts import SEVERAL as SEVERAL
from hal_explore.analysis.kernel.thread_facts import WorkgroupMemory, threads_in, workgroup_memories
from hal_explore.backends.cpu.checked import Notes, Report
from hal_explore.dialects.shapes import element_of, is_vector, part_of, stored_bits
from hal_explore.passes.checks.reports import Site
from hal_explore.runtime.launch import Bound, Triple, overlapping_groups, places_in_group

_PLACEHOLDER = re.compile(r"workgroup \{workgroup\}|thread \{thread\}|\{line\}|\{\}")


def shadow_shapes(
    export: ExportFacts, subspans: Sequence[Subspan], bound: Sequence[Bound]
) -> tuple[shadow.Shape, ...]:
    """Choose each binding's granule: how many bits one entry of its shadow memory covers.

    Overlapping bindings share a shadow, so the granule divides the sizes and offsets of all their
    elements, and the distances between the bindings.
    """

    def bits(subspan: Subspan) -> int:
        type = subspan.op.shaped or subspan.op.result.type
        # A kernel's memory is flattened to the parts of complex numbers, and the lanes of vectors.
        element = element_of(type)
        scalar = part_of(element) or (element_of(element) if is_vector(element) else type)
        return math.gcd(stored_bits(scalar) or 8, 8 * (subspan.offset or 0))

    shapes: dict[int, shadow.Shape] = {}
    for group in overlapping_groups(bound):
        slots = [export.layout.bindings[index].slot for index in group]
        sizes = [bits(subspan) for subspan in subspans if subspan.slot in slots]
        distances = [8 * place.start for place in places_in_group(bound, group)]
        granule = math.gcd(64, *sizes, *distances)
        shapes |= dict.fromkeys(group, shadow.Shape(granule, min(group)))
    return tuple(shapes[index] for index in range(len(bound)))


@dataclass(frozen=True)
class AccessFacts:
    """What one checked run wrote down."""

    export: ExportFacts
    subspans: Sequence[Subspan]
    notes: Notes
    only: int | None
    results_start_blank: bool
    """True for a call of an export. In a program, other commands may write the rest of a result."""

    @property
    def count(self) -> Triple:
        return self.notes.workgroups

    @property
    def has_threads(self) -> bool:
        return bool(self.notes.cells)

    @property
    def workgroup_memories(self) -> list[WorkgroupMemory]:
        return list(workgroup_memories(self.notes.cells))

    def workgroup(self, number: int) -> Triple:
        return _coordinates(number, self.count)

    def thread(self, number: int) -> Triple:
        return _coordinates(number, self.export.op.size)

    def threads_at(self, binding: int, writes: bool, bits: NDArray[np.int64]) -> NDArray[np.int32]:
        """As `workgroups_at`, for the threads of the first workgroup that ran."""
        for owner, cells in self.notes.cells:
            if owner == binding:
                return threads_in(cells, bits // cells.granule, writes=writes)
        return np.full(bits.shape, NOBODY, np.int32)

    def workgroups_at(
        self, binding: int, writes: bool, bits: NDArray[np.int64]
    ) -> NDArray[np.int32]:
        """The number of the workgroup that touched each of these bits, or `NOBODY` or `SEVERAL`."""
        found = np.full(bits.shape, NOBODY, np.int32)
        if (own := self.notes.shadows.get((binding, writes))) is not None:
            places = bits // own.granule - own.first
            inside = (places >= 0) & (places < own.stamps.size)
            stamps = own.stamps[places[inside]]
            site_bits = shadow.SITE_BITS if writes else 0
            found[inside] = np.where(stamps < 0, SEVERAL, (stamps >> site_bits) - 1)
        return found

    def elements(
        self, subspan: Subspan, writes: bool, positions: NDArray[np.int64]
    ) -> NDArray[np.int32]:
        """`workgroups_at`, for elements of a subspan by their place in row-major order."""
        binding = self.export.layout.flat_index(*subspan.slot)
        return self.workgroups_at(binding, writes, _bits_of(subspan, positions))

    def threads_of(
        self, subspan: Subspan, writes: bool, positions: NDArray[np.int64]
    ) -> NDArray[np.int32]:
        """As `elements`, for the threads of the first workgroup that ran."""
        binding = self.export.layout.flat_index(*subspan.slot)
        return self.threads_at(binding, writes, _bits_of(subspan, positions))

    def raced(self, subspan: Subspan, positions: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Whether each element is written by one workgroup, and read or written by another."""
        writers, readers = (self.elements(subspan, side, positions) for side in (True, False))
        return (writers == SEVERAL) | ((writers >= 0) & (readers != NOBODY) & (readers != writers))

    def races_with(self, alone: "AccessFacts") -> list[Finding]:
        """The races between workgroups on the bindings where one of them, run alone, has a part."""
        involved: set[int] = set()
        for subspan in self.subspans:
            places = np.arange(math.prod(extent or 0 for extent in subspan.shape))
            own = [alone.elements(subspan, side, places) != NOBODY for side in (True, False)]
            if self.raced(subspan, places[own[0] | own[1]]).any():
                involved.add(self.export.layout.flat_index(*subspan.slot))
        return [
            self._finding(site, row)
            for site, row in self.notes.reports
            if site.binding in involved and "{workgroup}" in site.message
        ]

    @property
    def findings(self) -> list[Finding]:
        reports = (*self.notes.reports, *self._poisoned())
        found = in_order((*self._misaligned(), *(self._finding(*report) for report in reports)))
        # A fault may have ended a workgroup before its stores.
        return found or in_order(self._unwritten_results())

    def _poisoned(self) -> Iterator[Report]:
        """For each store whose poison is still in a binding, the first such element."""
        tracked = self.notes.poison
        for subspan in self.subspans:
            binding = self.export.layout.flat_index(*subspan.slot)
            own = self.notes.marks.get(binding)
            if own is None or subspan.access == "readonly" or not own.stamps.any():
                continue
            start, bits = 8 * (subspan.offset or 0), subspan.element_bits
            first, step = start // own.granule - own.first, bits // own.granule
            marks = own.stamps[first : first + subspan.view_type.storage.count * step]
            marks = marks.reshape(-1, step).max(axis=1)
            places = np.flatnonzero(marks)
            stores = marks[places] >> poison.STORE_SHIFT
            for store in np.unique(stores):
                stored = places[stores == store]
                mark = poison.Mark.of(int(marks[stored[0]]))
                is_known = mark.origin < poison.MOST_ORIGINS and tracked.origins[mark.origin - 1]
                origin = f" from line {tracked.origins[mark.origin - 1]}" if is_known else ""
                line = tracked.stores[mark.store - 1] if mark.store else None
                site = Site("poison", f"poison{origin} is stored here, and stays", line, binding)
                # Even if several workgroups wrote it, the stamp names the last.
                stamp = int(self.notes.shadows[binding, True].stamps[first + stored[0] * step])
                workgroup = ((stamp & ~shadow.SEVERAL) >> shadow.SITE_BITS) - 1
                where = (start + int(stored[0]) * bits) // 8, bytes_for(1, bits)
                yield site, [stored.size, workgroup, mark.thread - 1, *where]

    def _unwritten_results(self) -> Iterator[Finding]:
        """Report results that are never written. Writing only part, as a concatenation does, is fine."""
        if not self.results_start_blank or self.only is not None:
            return
        for subspan in self.subspans:
            is_result = subspan.access == "writeonly" and subspan.byte_length
            if is_result and not self.written_elements(subspan).any():
                binding = self.export.layout.flat_index(*subspan.slot)
                message = f"nothing writes the result {subspan.type_name} of binding {binding}"
                where = binding, subspan.offset, subspan.byte_length
                yield Finding("unwritten-result", message, subspan.line, None, *where)

    def written_elements(self, subspan: Subspan) -> NDArray[np.bool_]:
        """Whether any workgroup wrote each element of a subspan, in its shape."""
        type = subspan.view_type
        writers = self.notes.shadows.get((self.export.layout.flat_index(*subspan.slot), True))
        if writers is None:
            return np.zeros(type.shape, bool)
        first = 8 * (subspan.offset or 0) // writers.granule - writers.first
        step = subspan.element_bits // writers.granule
        stored = (writers.stamps[first::step][: type.storage.count] != 0).reshape(
            type.storage.shape
        )
        return from_storage(stored, type.layout, type.shape) if type.layout else stored

    def _misaligned(self) -> Iterator[Finding]:
        for subspan in self.subspans:
            for found in misalignment(subspan, self.export.layout.flat_index(*subspan.slot)):
                first = np.arange(min(math.prod(n or 0 for n in subspan.shape), 1 << 16))
                users = np.concatenate(
                    [self.elements(subspan, side, first) for side in (True, False)]
                )
                yield found._replace(workgroup=self.workgroup(int([*users[users >= 0][:1], 0][0])))

    def _finding(self, site: Site, row: Sequence[int]) -> Finding:
        count, number, thread_number, offset, length, *values = row
        unused = iter(values)
        message = _PLACEHOLDER.sub(
            lambda match: self._filled(match[0], next(unused, 0)), site.message
        )
        details = [f"workgroup {self.workgroup(number)}"]
        if thread := self.thread(thread_number) if thread_number >= 0 else None:
            details.append(f"thread {thread}")
        if length:
            holder = "" if site.binding is None else f" of binding {site.binding}"
            details.append(f"bytes {offset:,} to {offset + length:,}{holder}")
        where = (site.binding, offset, length) if length else (None, None, None)
        message = f"{', '.join(details)}: {message}"
        if count > 1:
            message += f" ({count:,} times in all)"
        return Finding(site.kind, message, site.line, self.workgroup(number), *where, thread=thread)

    def _filled(self, placeholder: str, value: int) -> str:
        match placeholder:
            case "workgroup {workgroup}":
                return f"workgroup {self.workgroup(value - 1)}" if value else "another workgroup"
            case "thread {thread}":
                return f"thread {self.thread(value - 1)}" if value else "another thread"
            case "{line}":
                return f" at line {line}" if (line := self.notes.lines[value]) else ""
            case _:
                return str(value)


def _coordinates(number: int, size: Triple) -> Triple:
    x, y, _ = size
    return number % x, number // x % y, number // x // y


def _bits_of(subspan: Subspan, positions: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where in their binding elements start, given their places in row-major order."""
    if subspan.layout and (type := subspan.view_type).count:
        positions = np.asarray(type.position(np.unravel_index(positions % type.count, type.shape)))
    return positions * subspan.element_bits + 8 * (subspan.offset or 0)
