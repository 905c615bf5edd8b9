"""Compiles one export for a checked run, and runs it."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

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
from hal_explore.passes.checks.watch_accesses import Site, Watched, watch_accesses
from hal_explore.passes.pipelines import entry_point_passes, shared_front
from hal_explore.passes.running import run_passes
from hal_explore.runtime.launch import Bound, Triple, places_in_group, places_of
from hal_explore.runtime.memory import address_of
from hal_explore.runtime.spares import take
from hal_explore.runtime.steps import LaunchStep


@dataclass(frozen=True)
class Shadow:
    """The stamps of a binding, from the one for granule number `first`."""

    stamps: NDArray[np.int32]
    first: int
    granule: int
    writes: bool


@dataclass(frozen=True)
class CheckedKernel:
    kernel: CpuKernel
    watched: Watched
    shapes: Sequence[shadow.Shape]

    def run(
        self, launch: Hashable, bound: Sequence[Bound], only: int | None
    ) -> tuple[Triple, list[tuple[Site, Sequence[int]]], dict[tuple[int, bool], Shadow]]:
        """Run the workgroups in turn, for their count, each site that reported with its row, and the shadows."""
        assert isinstance(launch, CpuLaunch)
        if math.prod(launch.workgroup_count) > shadow.MAX_WORKGROUPS:
            raise Error(f"a checked run has at most {shadow.MAX_WORKGROUPS:,} workgroups")
        table = np.zeros(shadow.row_start(len(self.watched.sites)), np.int64)
        table[shadow.ONLY_WORKGROUP] = 0 if only is None else only + 1
        added, shadows = [Bound(table.view(np.uint8))], dict[tuple[int, bool], Shadow]()
        stamps_of = self._blank_stamps(bound)
        for index, writes in self.watched.shadows:
            start, granule = bound[index].start, self.shapes[index].granule
            stamps = stamps_of[index, writes]
            first = start * 8 // granule
            added.append(Bound(stamps, first * shadow.STAMP_BYTES))
            shadows[index, writes] = Shadow(stamps.view(np.int32), first, granule, writes)
        every = [*bound, *added]
        step = LaunchStep(replace(launch, is_serial=True), places_of(every))
        runner = cpu_device().prepare([step], len(every))
        if fault := runner.run([(data, address_of(data)) for data, *_ in every]):
            raise self.kernel.error(fault)
        rows = table[shadow.row_start(0) :].reshape(-1, shadow.Column.SIZE).tolist()
        sites = zip(self.watched.sites, rows, strict=True)
        reports: list[tuple[Site, Sequence[int]]] = [
            (site, row) for site, row in sites if row[shadow.Column.COUNT]
        ]
        return launch.workgroup_count, reports, shadows

    def _blank_stamps(self, bound: Sequence[Bound]) -> dict[tuple[int, bool], Bytes]:
        """Those of each shadow, which overlap as the bindings do."""
        groups: dict[tuple[int, bool], list[int]] = {}
        for index, writes in sorted(
            self.watched.shadows, key=lambda key: address_of(bound[key[0]].data)
        ):
            groups.setdefault((self.shapes[index].group, writes), []).append(index)
        stamps_of: dict[tuple[int, bool], Bytes] = {}
        for (_, writes), group in groups.items():
            granule = self.shapes[group[0]].granule
            places = [
                slice(
                    *(
                        edge * 8 // granule * shadow.STAMP_BYTES
                        for edge in (place.start, place.stop)
                    )
                )
                for place in places_in_group(bound, group)
            ]
            stamps, _ = take(max(place.stop for place in places), "a checked run")
            stamps[:] = 0
            for index, place in zip(group, places, strict=True):
                stamps_of[index, writes] = stamps[place]
        return stamps_of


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
