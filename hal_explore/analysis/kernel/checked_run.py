"""What a checked run shows: its findings, and which workgroup touched each element."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hal_explore.abi import shadow
from hal_explore.abi.packing import from_storage
from hal_explore.analysis.kernel.findings import Finding, in_order, misalignment
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import Subspan
from hal_explore.backends.cpu.checked import Shadow
from hal_explore.dialects.shapes import element_of, is_vector, part_of, stored_bits
from hal_explore.passes.checks.watch_accesses import Site
from hal_explore.runtime.launch import Bound, Triple, overlapping_groups, places_in_group

NOBODY, SEVERAL = -1, -2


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
    count: Triple
    reports: Sequence[tuple[Site, Sequence[int]]]
    shadows: Mapping[tuple[int, bool], Shadow]
    only: int | None
    results_start_blank: bool
    """True for a call of an export. In a program, other commands may write the rest of a result."""

    def workgroup(self, number: int) -> Triple:
        x, y, _ = self.count
        return number % x, number // x % y, number // x // y

    def workgroups_at(
        self, binding: int, writes: bool, bits: NDArray[np.int64]
    ) -> NDArray[np.int32]:
        """The number of the workgroup that touched each of these bits, or `NOBODY` or `SEVERAL`."""
        found = np.full(bits.shape, NOBODY, np.int32)
        if (own := self.shadows.get((binding, writes))) is not None:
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
        if subspan.layout and (type := subspan.view_type).count:
            positions = np.asarray(
                type.position(np.unravel_index(positions % type.count, type.shape))
            )
        bits = subspan.element_bits
        binding = self.export.layout.flat_index(*subspan.slot)
        return self.workgroups_at(binding, writes, positions * bits + 8 * (subspan.offset or 0))

    @property
    def findings(self) -> list[Finding]:
        found = in_order(
            (*self._misaligned(), *(self._finding(*report) for report in self.reports))
        )
        # A fault may have ended a workgroup before its stores.
        return found or in_order(self._unwritten_results())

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
        writers = self.shadows.get((self.export.layout.flat_index(*subspan.slot), True))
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
        count, number, offset, length, *values = row
        message = site.message
        if "{workgroup}" in message:
            other = (
                f"workgroup {self.workgroup(values[0] - 1)}" if values[0] else "another workgroup"
            )
            message = message.replace("workgroup {workgroup}", other)
        for value in values:
            message = message.replace("{}", str(value), 1)
        details = [f"workgroup {self.workgroup(number)}"]
        if length:
            holder = "" if site.binding is None else f" of binding {site.binding}"
            details.append(f"bytes {offset:,} to {offset + length:,}{holder}")
        where = (site.binding, offset, length) if length else (None, None, None)
        message = f"{', '.join(details)}: {message}"
        if count > 1:
            message += f" ({count:,} times in all)"
        return Finding(site.kind, message, site.line, self.workgroup(number), *where)
