"""Joins an export's analysis, its compiled kernels and a device, and remembers all that repeats."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

from hal_explore.abi.shader_launch import Alignment
from hal_explore.abi.shadow import Shape
from hal_explore.analysis.kernel.footprint import always_stores, footprint
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import launch_ranges, placed
from hal_explore.analysis.kernel.workgroups import workgroup_count
from hal_explore.api.buffer_view import BufferView
from hal_explore.api.device import Device
from hal_explore.backends.cpu.compiler import compile_for_cpu
from hal_explore.backends.kernels import kernel_function, runner_for
from hal_explore.errors import Error
from hal_explore.execution.bindings import check_access, check_fit, check_placement
from hal_explore.execution.call_layout import CallPlan
from hal_explore.execution.kernel_cache import Borrowed, kernel_for
from hal_explore.execution.launch_options import Counts, workgroup_triple, workload_values
from hal_explore.execution.raw_bindings import RawBindings
from hal_explore.runtime.launch import Bound, Triple, brought_to, host_copies, places_of
from hal_explore.runtime.memory import Resident, address_of, on_host
from hal_explore.runtime.steps import Fill, Run

_REMEMBERED_DISPATCHES, _REMEMBERED_JOBS = 256, 8


class Launcher:
    def __init__(self, export: ExportFacts) -> None:
        self.export = export
        self.function = kernel_function(export.op)
        self._kernels: dict[tuple[Any, ...], Any] = {}
        self._dispatch = lru_cache(_REMEMBERED_DISPATCHES)(lambda *key: Dispatch(self, *key))  # pyright: ignore

    def prepare(
        self, words: tuple[int, ...], workload: Counts | None, workgroups: Counts | None
    ) -> "Dispatch":
        work = workload_values(workload)
        return self._dispatch(
            words, work, None if workgroups is None else workgroup_triple(workgroups)
        )

    def kernel(
        self, device: Device, overlapping: bool = False, alignment: Alignment = Alignment.QUAD
    ) -> Any:
        key = device, overlapping, alignment if device.driver else None

        def compile() -> Any:
            if device.driver is None:
                return compile_for_cpu(self.export.op, overlapping, device.perturbation)
            from hal_explore.backends.vulkan.compiler import compile_for_vulkan

            return compile_for_vulkan(
                self.export.op, device.driver, device.device_info, overlapping, alignment
            )

        if key not in self._kernels:
            self._kernels[key] = kernel_for(self.export.op, key, compile)
        return self._kernels[key]

    def checked(self, overlapping: bool, shapes: tuple[Shape, ...]) -> Any:
        from hal_explore.backends.cpu.checked import compile_checked

        if (overlapping, shapes) not in self._kernels:
            self._kernels[overlapping, shapes] = compile_checked(
                self.export.op, overlapping, shapes
            )
        return self._kernels[overlapping, shapes]


class Dispatch:
    """An export with its constants and workgroups, which may run on any buffers."""

    def __init__(
        self,
        launcher: Launcher,
        words: tuple[int, ...],
        workload: Sequence[int] | None,
        count: Triple | None,
    ) -> None:
        self._launcher, self._words, self._workload, self._count = launcher, words, workload, count
        self._layout = launcher.export.layout
        self._ranges = launch_ranges(words)
        self._subspans = placed(launcher.export.subspans, self._ranges)
        self._launches: dict[Any, Any] = {}
        self._jobs: dict[Any, Any] = {}
        self._indices = [self._layout.flat_index(*each.slot) for each in self._subspans]
        self._written = launcher.export.written
        check_placement(self._subspans)

    @cached_property
    def _plan(self) -> CallPlan:
        return CallPlan(self._layout, self._subspans)

    def call(
        self, inputs: Sequence[Any], device: Device, like: "Dispatch | None" = None
    ) -> list[BufferView]:
        """`like` lays out the inputs and results in place of this one, which must then fit in them."""
        plan = (like or self)._plan
        bound = plan.bind(self._launcher.export.name, inputs, device.driver)
        if like:
            check_fit(self._layout, self._subspans, like._layout, bound, like._written)
        self._run(device, bound, plan.overlapping)
        return plan.results(bound)

    def run_in_place(self, given: Mapping[Any, Any], device: Device) -> None:
        bindings = RawBindings(self._layout, self._subspans, given)
        self._run(device, bindings.bound, bindings.overlapping)
        bindings.write_back()

    def _run(self, device: Device, bound: Sequence[Bound], overlapping: bool) -> None:
        if any(isinstance(each.data, Resident) for each in bound):
            with brought_to(device.driver, bound, self._written) as brought:
                return self._launch(device, brought, overlapping)
        return self._launch(device, bound, overlapping)

    def _launch(self, device: Device, bound: Sequence[Bound], overlapping: bool) -> None:
        kernel, launch = self._resolved(device, bound, overlapping)
        runner, key = (
            runner_for(device.driver),
            (id(launch), *((x.data.size, *x[1:]) for x in bound)),
        )
        if (job := self._jobs.get(key)) is None:
            places = places_of(bound)
            zeros = [
                Fill(place, b"\0")
                for place, x in zip(places, bound, strict=True)
                if x.is_blank and not self._fills_results
            ]
            job = runner.prepare([*zeros, Run(launch, places)], len(bound))
            self._jobs = {**dict([*self._jobs.items()][-_REMEMBERED_JOBS:]), key: job}
        if fault := runner.run(
            job, bound if device.driver else [address_of(x.data) for x in bound]
        ):
            raise kernel.error(fault)

    @cached_property
    def _fills_results(self) -> bool:
        """Whether it is sure to write every byte of every subspan that it writes, and to read none of them."""
        export = self._launcher.export
        if self._count or not always_stores(export):
            return False
        whole = {
            x.subspan.op
            for x in footprint(export, self._words)
            if x.writes and x.is_exact and x.runs == [(x.subspan.offset, x.subspan.end)]
        }
        return all(each.op in whole for each in self._subspans if each.writes)

    def resolve(self, given: Mapping[Any, Any], device: Device) -> tuple[Any, Any]:
        """The kernel and the launch for bindings of these sizes and places."""
        bindings = RawBindings(self._layout, self._subspans, given)
        return self._resolved(device, bindings.bound, bindings.overlapping)

    def _resolved(
        self, device: Device, bound: Sequence[Bound], overlapping: bool
    ) -> tuple[Any, Any]:
        alignment = self._alignment(bound) if device.driver else Alignment.ELEMENT
        if (key := (device, overlapping, alignment)) not in self._launches:
            check_access(self._layout, self._subspans)
            kernel = self._launcher.kernel(*key)
            try:
                self._launches[key] = kernel, self._planned(kernel)
            except Error:
                if isinstance(kernel, Borrowed):
                    self._planned(kernel.own)
                raise
        return self._launches[key]

    def _planned(self, kernel: Any) -> Any:
        workload = None if kernel.is_scheduled else self._workload
        count = self._count or workgroup_count(
            kernel.export, self._launcher.function, self._ranges, workload
        )
        return kernel.plan(self._words, workgroup_triple(count))

    def inspect(
        self, inputs: Sequence[BufferView], only: int | None
    ) -> tuple[Any, list[BufferView]]:
        bound = self._plan.bind(self._launcher.export.name, inputs, None)
        bound = [binding._replace(data=on_host(binding.data)) for binding in bound]
        for binding in bound:
            if binding.is_blank:
                on_host(binding.data)[:] = 0
        return self._inspect(bound, only, overlapping=self._plan.overlapping, is_call=True)

    def inspect_copies(
        self, given: Mapping[Any, Any], only: int | None
    ) -> tuple[Any, list[BufferView]]:
        """A checked run on copies of whole bindings, which share bytes where those do."""
        bindings = RawBindings(self._layout, self._subspans, given)
        bound = host_copies(self._plan.trimmed(bindings.bound), self._written)
        return self._inspect(bound, only, overlapping=bindings.overlapping, is_call=False)

    def _inspect(
        self, bound: Sequence[Bound], only: int | None, *, overlapping: bool, is_call: bool
    ) -> tuple[Any, list[BufferView]]:
        from hal_explore.analysis.kernel.checked_run import Run, shadow_shapes

        export = self._launcher.export
        checked = self._launcher.checked(overlapping, shadow_shapes(export, self._subspans, bound))
        if id(checked) not in self._launches:
            self._launches[id(checked)] = self._planned(checked.kernel)
        launch = self._launches[id(checked)]
        reports, shadows = checked.run(launch, bound, only)
        run = Run(export, self._subspans, launch.workgroup_count, reports, shadows, only, is_call)
        return run, self._plan.results(bound)

    def _alignment(self, bound: Sequence[Bound]) -> Alignment:
        """The least of any subspan."""
        found = Alignment.QUAD
        for each, index in zip(self._subspans, self._indices, strict=True):
            size, (data, start, _) = (
                each.element_type.bytes if each.element_type else 1,
                bound[index],
            )
            address = 1 if each.offset is None else address_of(data) + each.offset - start
            if address % size:
                return Alignment.BYTE
            found = Alignment.ELEMENT if address % 16 else found
        return found
