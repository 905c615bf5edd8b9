"""Compiles one export for a checked run, and runs it."""

import itertools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hal_explore.abi import shadow
from hal_explore.abi.packing import Bytes
from hal_explore.backends.cpu.compiler import CpuKernel, kernel_of
from hal_explore.backends.cpu.driver.device import cpu_device
from hal_explore.backends.cpu.driver.launch import CpuLaunch
from hal_explore.backends.kernels import isolate
from hal_explore.dialects.hal.executable import ExportOp, exports_in
from hal_explore.errors import Error
from hal_explore.passes.checks.poison import Tracked
from hal_explore.passes.checks.reports import Site
from hal_explore.passes.checks.watch_accesses import (
    UNWRITTEN_WORKGROUP_MEMORY,
    SharedAllocation,
    Watched,
    watch_accesses,
)
from hal_explore.passes.pipelines import entry_point_passes, shared_front
from hal_explore.passes.running import run_passes
from hal_explore.runtime.launch import Bound, Triple, host_copies, places_in_group, places_of
from hal_explore.runtime.memory import address_of, on_host, zeroed
from hal_explore.runtime.spares import take
from hal_explore.runtime.steps import LaunchStep

_CELL_BYTES = 8 * shadow.Cell.SIZE


@dataclass(frozen=True)
class Shadow:
    """The stamps of a binding, from the one for granule number `first`."""

    stamps: NDArray[np.int32]
    first: int
    granule: int
    writes: bool


class Cells(NamedTuple):
    """A row of `shadow.Cell` words for each granule of a memory, from granule number `first`."""

    words: NDArray[np.int64]
    first: int = 0
    granule: int = 0


Report = tuple[Site, Sequence[int]]
"""A site that reported, with its row."""


class Notes(NamedTuple):
    """What a checked run wrote down."""

    workgroups: Triple
    reports: Sequence[Report]
    shadows: Mapping[tuple[int, bool], Shadow]
    cells: Sequence[tuple[int | SharedAllocation, Cells]]
    """For each binding or allocation that threads accessed."""
    lines: Sequence[int | None]
    poison: Tracked
    marks: Mapping[int, Shadow]
    """For each binding that poison may have reached."""


@dataclass(frozen=True)
class CheckedKernel:
    kernel: CpuKernel
    watched: Watched
    shapes: Sequence[shadow.Shape]

    def run(self, launch: Hashable, bound: Sequence[Bound], only: int | None) -> Notes:
        """Run the workgroups in turn."""
        assert isinstance(launch, CpuLaunch)
        if math.prod(launch.workgroup_count) > shadow.MAX_WORKGROUPS:
            raise Error(f"a checked run has at most {shadow.MAX_WORKGROUPS:,} workgroups")
        if not any(map(_is_doubtful, self.watched.sites)):
            return self._run(launch, bound, only)
        written = [index for index, writes in self.watched.shadows if writes]
        start = host_copies(bound, written)
        notes = self._run(launch, bound, only)

        def changes_results(line: int) -> bool:
            spoiled = host_copies(start, written)
            try:
                self._run(launch, spoiled, only, spoiled_line=line)
            except Error:
                return True
            pairs = ((on_host(bound[i].data), on_host(spoiled[i].data)) for i in written)
            return not all(np.array_equal(*pair) for pair in pairs)

        return notes._replace(reports=self._confirmed(notes.reports, changes_results))

    def _confirmed(
        self, reports: Sequence[Report], changes_results: Callable[[int], bool]
    ) -> list[Report]:
        """Drop the reads of unwritten workgroup memory that do no harm, such as those of padding.

        A read is harmless if junk in place of what it reads changes no result.
        """
        lines = {site.line for site, _ in reports if _is_doubtful(site)}
        # In a race, the write may be yet to come.
        has_race = any(site.kind == "race" for site, _ in reports)
        if has_race or (lines and not changes_results(shadow.EVERY_LINE)):
            lines.clear()
        if len(lines) > 1:
            numbers = {line: number for number, line in enumerate(self.watched.lines)}
            ordered = sorted(lines, key=lambda line: line or 0)
            guilty = (line for line in ordered if changes_results(numbers.get(line, 0)))
            lines = set(itertools.islice(guilty, 1)) or lines
        return [
            (site, row) for site, row in reports if not _is_doubtful(site) or site.line in lines
        ]

    def _run(
        self,
        launch: CpuLaunch,
        bound: Sequence[Bound],
        only: int | None,
        spoiled_line: int = shadow.NO_LINE,
    ) -> Notes:
        table = np.zeros(shadow.row_start(len(self.watched.sites)), np.int64)
        table[shadow.ONLY_WORKGROUP] = 0 if only is None else only + 1
        table[shadow.SPOILED_LINE] = spoiled_line
        added, shadows = [Bound(table.view(np.uint8))], dict[tuple[int, bool], Shadow]()
        stamps_of: dict[bool, dict[int, Bytes]] = {}
        for side in (False, True):
            indices = [index for index, writes in self.watched.shadows if writes == side]
            stamps_of[side] = self._blank(bound, indices, shadow.STAMP_BYTES, _reused_zeros)

        def bind(index: int, stamps: Bytes, *, writes: bool) -> Shadow:
            granule = self.shapes[index].granule
            first = bound[index].start * 8 // granule
            added.append(Bound(stamps, first * shadow.STAMP_BYTES))
            return Shadow(stamps.view(np.int32), first, granule, writes)

        for index, writes in self.watched.shadows:
            shadows[index, writes] = bind(index, stamps_of[writes][index], writes=writes)
        tracked, marks = self.watched.poison, dict[int, Shadow]()
        blanks = self._blank(bound, tracked.bindings, shadow.STAMP_BYTES, zeroed)
        for index in tracked.bindings:
            marks[index] = bind(index, blanks[index], writes=True)
        cells = self._blank_cells(bound)
        added += [
            Bound(own.words.view(np.uint8).ravel(), own.first * _CELL_BYTES) for _, own in cells
        ]
        every = [*bound, *added]
        step = LaunchStep(replace(launch, is_serial=True), places_of(every))
        runner = cpu_device().prepare([step], len(every))
        if fault := runner.run([(data, address_of(data)) for data, *_ in every]):
            raise self.kernel.error(fault)
        rows = table[shadow.row_start(0) :].reshape(-1, shadow.Column.SIZE).tolist()
        sites = zip(self.watched.sites, rows, strict=True)
        reports: list[Report] = [(site, row) for site, row in sites if row[shadow.Column.COUNT]]
        return Notes(
            launch.workgroup_count, reports, shadows, cells, self.watched.lines, tracked, marks
        )

    def _blank_cells(self, bound: Sequence[Bound]) -> list[tuple[int | SharedAllocation, Cells]]:
        indices = [owner for owner in self.watched.cells if isinstance(owner, int)]
        # Most cells are never touched, and fresh pages cost nothing until they are.
        of_bindings = self._blank(bound, indices, _CELL_BYTES, zeroed)

        def cells_of(owner: int | SharedAllocation) -> Cells:
            if not isinstance(owner, int):
                return Cells(np.zeros((owner.elements, shadow.Cell.SIZE), np.int64))
            words = of_bindings[owner].view(np.int64).reshape(-1, shadow.Cell.SIZE)
            granule = self.shapes[owner].granule
            return Cells(words, bound[owner].start * 8 // granule, granule)

        return [(owner, cells_of(owner)) for owner in self.watched.cells]

    def _blank(
        self,
        bound: Sequence[Bound],
        indices: Sequence[int],
        size: int,
        zeros: Callable[[int, str], Bytes],
    ) -> dict[int, Bytes]:
        """For each of these bindings, `size` zero bytes a granule. They overlap as the bindings do."""
        groups: dict[int, list[int]] = {}
        for index in sorted(indices, key=lambda index: address_of(bound[index].data)):
            groups.setdefault(self.shapes[index].group, []).append(index)
        blanks: dict[int, Bytes] = {}
        for group in groups.values():
            granule = self.shapes[group[0]].granule
            places = [
                slice(place.start * 8 // granule * size, place.stop * 8 // granule * size)
                for place in places_in_group(bound, group)
            ]
            memory = zeros(max(place.stop for place in places), "a checked run")
            blanks |= {index: memory[place] for index, place in zip(group, places, strict=True)}
        return blanks


def _reused_zeros(size: int, purpose: str) -> Bytes:
    memory, _ = take(size, purpose)
    memory[:] = 0
    return memory


def _is_doubtful(site: Site) -> bool:
    return site.message == UNWRITTEN_WORKGROUP_MEMORY


def compile_checked(
    export: ExportOp, overlapping: bool, shapes: Sequence[shadow.Shape]
) -> CheckedKernel:
    device, module = cpu_device(), isolate(export)
    run_passes(
        module,
        shared_front(device.machine, device.narrow_floats, overlapping=overlapping, checked=True),
    )
    watched = watch_accesses(next(exports_in(module)), shapes)
    run_passes(module, entry_point_passes())
    return CheckedKernel(kernel_of(export, module), watched, shapes)
