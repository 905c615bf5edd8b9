"""What a checked run shows: its findings, and which workgroup touched each element."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hal_explore.abi import shadow
from hal_explore.analysis.findings import Finding, in_order, misalignment
from hal_explore.analysis.outline import ExportFacts
from hal_explore.analysis.subspans import Subspan
from hal_explore.compiler.checked import Shadow
from hal_explore.dialects.shapes import element_of, part_of, stored_bits
from hal_explore.passes.watch_accesses import Site
from hal_explore.runtime.launch import Triple

NOBODY, SEVERAL = -1, -2


def granules_of(export: ExportFacts, subspans: Sequence[Subspan]) -> tuple[int, ...]:
    """For each binding, the most bits that divide all its elements and the distances between them."""

    def bits(subspan: Subspan) -> int:
        type = subspan.op.shaped or subspan.op.result.type
        return math.gcd(
            stored_bits(part_of(element_of(type)) or type) or 8, 8 * (subspan.offset or 0)
        )

    return tuple(
        math.gcd(64, *(bits(each) for each in subspans if each.slot == binding.slot))
        for binding in export.layout.bindings
    )


@dataclass(frozen=True)
class Run:
    export: ExportFacts
    subspans: Sequence[Subspan]
    count: Triple
    reports: Sequence[tuple[Site, Sequence[int]]]
    shadows: Mapping[tuple[int, bool], Shadow]
    only: int | None

    def workgroup(self, number: int) -> Triple:
        x, y, _ = self.count
        return number % x, number // x % y, number // x // y

    def workgroups_at(self, binding: int, writes: bool, bits: NDArray[Any]) -> NDArray[np.int32]:
        """The number of the workgroup that touched each of these bits, or `NOBODY` or `SEVERAL`."""
        found = np.full(bits.shape, NOBODY, np.int32)
        if (own := self.shadows.get((binding, writes))) is not None:
            places = bits // own.granule - own.first
            inside = (places >= 0) & (places < own.stamps.size)
            stamps = own.stamps[places[inside]]
            found[inside] = np.where(stamps < 0, SEVERAL, (stamps >> shadow.SITE_BITS * writes) - 1)
        return found

    def elements(
        self, subspan: Subspan, writes: bool, positions: NDArray[Any]
    ) -> NDArray[np.int32]:
        """`workgroups_at`, for elements of a subspan by their place in row-major order."""
        bits = subspan.element_bits
        binding = self.export.layout.flat_index(*subspan.slot)
        return self.workgroups_at(binding, writes, positions * bits + 8 * (subspan.offset or 0))

    @property
    def findings(self) -> list[Finding]:
        return in_order((*self._misaligned(), *(self._finding(*each) for each in self.reports)))

    def _misaligned(self) -> Iterator[Finding]:
        for each in self.subspans:
            for found in misalignment(each, self.export.layout.flat_index(*each.slot)):
                first = np.arange(min(math.prod(n or 0 for n in each.shape), 1 << 16))
                users = np.concatenate([self.elements(each, side, first) for side in (True, False)])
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
        message = f"{', '.join(details)}: {message}" + f" ({count:,} times in all)" * (count > 1)
        return Finding(site.kind, message, site.line, self.workgroup(number), *where)
