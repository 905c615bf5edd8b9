"""Compiles and runs an export that is source.

A `SourceLauncher` keeps an export's kernels. A `SourceDispatch` keeps what follows from one set of
push constants: where the subspans lie, how a call lays out its inputs, and each kernel's launch.
"""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from xdsl.ir import Operation

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.shader_launch import Alignment
from hal_explore.abi.shadow import Shape
from hal_explore.analysis.kernel.footprint import always_stores, footprint
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import launch_ranges, placed
from hal_explore.analysis.kernel.workgroups import workgroup_count
from hal_explore.backends.base import Backend, Kernel, KernelOptions
from hal_explore.backends.cpu.backend import CPU
from hal_explore.backends.kernels import kernel_function
from hal_explore.caches import Cache
from hal_explore.errors import Error
from hal_explore.execution.bindings import check_access, check_fit, check_placement
from hal_explore.execution.call_layout import CallLayout
from hal_explore.execution.dispatches import (
    CheckedDispatch,
    KernelLaunch,
    PreparedDispatch,
    WholeBindings,
)
from hal_explore.execution.kernel_cache import BorrowedKernel, kernel_for
from hal_explore.execution.launch_options import LaunchOptions, workgroup_triple
from hal_explore.execution.raw_bindings import RawBindings
from hal_explore.execution.step_lists import ProgramStep, StepLists
from hal_explore.runtime.buffer import View
from hal_explore.runtime.launch import Bound, host_copies, places_of
from hal_explore.runtime.memory import address_of, on_host
from hal_explore.runtime.steps import FillStep, LaunchStep

if TYPE_CHECKING:
    from hal_explore.analysis.kernel.checked_run import AccessFacts
    from hal_explore.backends.cpu.checked import CheckedKernel


class SourceLauncher:
    def __init__(self, export: ExportFacts) -> None:
        self.export = export
        self.function = kernel_function(export.op)
        self.step_lists = StepLists()
        self._kernels: dict[tuple[Backend, KernelOptions], Kernel] = {}
        self._checked: dict[tuple[bool, tuple[Shape, ...]], CheckedKernel] = {}
        self._dispatches: Cache[LaunchOptions, SourceDispatch] = Cache("dispatches")

    def prepare(self, options: LaunchOptions) -> PreparedDispatch:
        return self._dispatches.get_or_make(options, lambda: SourceDispatch(self, options))

    def shader(self, device_info: DeviceInfo, backend: Backend | None) -> Operation:
        if backend is None:
            from hal_explore.backends.vulkan.compiler import shader_on_paper  # Loads the passes.

            return shader_on_paper(self.export.op, device_info)
        if not device_info.runs_spirv:
            raise Error(f"the device {backend.name} runs no SPIR-V", hint='use "vulkan"')
        return self.kernel(backend, KernelOptions()).ir

    def kernel(self, backend: Backend, options: KernelOptions) -> Kernel:
        if (backend, options) not in self._kernels:
            self._kernels[backend, options] = kernel_for(self.export.op, backend, options)
        return self._kernels[backend, options]

    def checked_kernel(self, shapes: tuple[Shape, ...], *, overlapping: bool) -> "CheckedKernel":
        from hal_explore.backends.cpu.checked import compile_checked  # Loads LLVM.

        if (overlapping, shapes) not in self._checked:
            self._checked[overlapping, shapes] = compile_checked(
                self.export.op, overlapping, shapes
            )
        return self._checked[overlapping, shapes]


class SourceDispatch:
    def __init__(self, launcher: SourceLauncher, options: LaunchOptions) -> None:
        self._launcher, self._options, self._export = launcher, options, launcher.export
        self._layout = self._export.layout
        self._ranges = launch_ranges(options.words)
        self._subspans = placed(self._export.subspans, self._ranges)
        self._indices = [self._layout.flat_index(*subspan.slot) for subspan in self._subspans]
        self._launches: dict[tuple[Backend, KernelOptions], KernelLaunch] = {}
        self._checked_launches: dict[int, Hashable] = {}
        check_placement(self._subspans)

    @cached_property
    def _call_layout(self) -> CallLayout:
        return CallLayout(self._layout, self._subspans)

    def call(
        self, inputs: Sequence[object], backend: Backend, like: PreparedDispatch | None = None
    ) -> list[View]:
        original = like if isinstance(like, SourceDispatch) else self
        call_layout = original._call_layout
        bound = call_layout.bind(self._export.name, inputs, backend)
        if like:
            check_fit(
                self._layout, self._subspans, original._layout, bound, original._export.written
            )
        self._run(backend, bound, overlapping=call_layout.overlapping)
        return call_layout.results(bound)

    def run_in_place(self, bindings: WholeBindings, backend: Backend) -> None:
        raw = RawBindings(self._layout, self._subspans, bindings)
        self._run(backend, raw.bound, overlapping=raw.overlapping)
        raw.write_back()

    def launch_for(self, bindings: WholeBindings, backend: Backend) -> KernelLaunch | None:
        raw = RawBindings(self._layout, self._subspans, bindings)
        return self._launch(backend, raw.bound, overlapping=raw.overlapping)

    def _run(self, backend: Backend, bound: Sequence[Bound], *, overlapping: bool) -> None:
        found = self._launch(backend, bound, overlapping=overlapping)
        key = found.launch, *[(data.size, start, is_blank) for data, start, is_blank in bound]
        self._launcher.step_lists.run(
            backend, key, lambda: self._steps(found, bound), bound, self._export.written
        )

    def _steps(self, found: KernelLaunch, bound: Sequence[Bound]) -> list[ProgramStep]:
        kernel, launch = found
        op, places = self._export.op, places_of(bound)
        steps = [ProgramStep(LaunchStep(launch, places), op, kernel)]
        for place, binding in zip(places, bound, strict=True):
            # A result's memory has been used before, and what a kernel does not write must be zero.
            if binding.is_blank and not self._fills_results:
                steps.insert(-1, ProgramStep(FillStep(place, b"\0"), op))
        return steps

    @cached_property
    def _fills_results(self) -> bool:
        """Whether it is sure to write every byte of every subspan that it writes."""
        if self._options.workgroups or not always_stores(self._export):
            return False
        written_whole = {
            touch.subspan.op
            for touch in footprint(self._export, self._options.words)
            if touch.writes
            and touch.is_exact
            and touch.runs == [(touch.subspan.offset, touch.subspan.end)]
        }
        return all(subspan.op in written_whole for subspan in self._subspans if subspan.writes)

    def _launch(
        self, backend: Backend, bound: Sequence[Bound], *, overlapping: bool
    ) -> KernelLaunch:
        alignment = self._alignment(bound) if backend.minds_alignment else Alignment.QUAD
        options = KernelOptions(overlapping, alignment)
        if (known := self._launches.get((backend, options))) is None:
            check_access(self._layout, self._subspans)
            kernel = self._launcher.kernel(backend, options)
            try:
                known = self._launches[backend, options] = KernelLaunch(kernel, self._plan(kernel))
            except Error:
                if isinstance(kernel, BorrowedKernel):
                    self._plan(kernel.own)  # The same error, with this text's lines.
                raise
        return known

    def _plan(self, kernel: Kernel) -> Hashable:
        words, workload, count = self._options
        if count is None:
            workload = None if kernel.is_scheduled else workload
            count = workgroup_count(kernel.export, self._launcher.function, self._ranges, workload)
        return kernel.plan(words, workgroup_triple(count))

    def _alignment(self, bound: Sequence[Bound]) -> Alignment:
        """The least of any subspan."""
        found = Alignment.QUAD
        for subspan, index in zip(self._subspans, self._indices, strict=True):
            element_bytes = subspan.element_type.bytes if subspan.element_type else 1
            data, start, _ = bound[index]
            address = 1 if subspan.offset is None else address_of(data) + subspan.offset - start
            if address % element_bytes:
                return Alignment.BYTE
            if address % 16:
                found = Alignment.ELEMENT
        return found

    def inspect(self, inputs: Sequence[View], only: int | None) -> CheckedDispatch:
        bound = self._call_layout.bind(self._export.name, inputs, CPU)
        bound = [binding._replace(data=on_host(binding.data)) for binding in bound]
        for binding in bound:
            if binding.is_blank:
                on_host(binding.data)[:] = 0
        overlapping = self._call_layout.overlapping
        accesses = self._inspect(bound, only, overlapping=overlapping, is_call=True)
        return CheckedDispatch(accesses, self._call_layout.results(bound))

    def inspect_copies(self, bindings: WholeBindings, only: int | None) -> CheckedDispatch:
        raw = RawBindings(self._layout, self._subspans, bindings)
        bound = host_copies(self._call_layout.trimmed(raw.bound), self._export.written)
        accesses = self._inspect(bound, only, overlapping=raw.overlapping, is_call=False)
        return CheckedDispatch(accesses, self._call_layout.results(bound))

    def inspect_in_place(self, bindings: WholeBindings, only: int | None) -> "AccessFacts":
        raw = RawBindings(self._layout, self._subspans, bindings)
        bound = raw.bound
        if all(subspan.end is not None and subspan.element_type for subspan in self._subspans):
            bound = self._call_layout.trimmed(bound)  # Shadows are as large as what they cover.
        return self._inspect(bound, only, overlapping=raw.overlapping, is_call=False)

    def _inspect(
        self, bound: Sequence[Bound], only: int | None, *, overlapping: bool, is_call: bool
    ) -> "AccessFacts":
        from hal_explore.analysis.kernel.checked_run import (  # Loads LLVM.
            AccessFacts,
            shadow_shapes,
        )

        shapes = shadow_shapes(self._export, self._subspans, bound)
        checked = self._launcher.checked_kernel(shapes, overlapping=overlapping)
        if id(checked) not in self._checked_launches:
            self._checked_launches[id(checked)] = self._plan(checked.kernel)
        notes = checked.run(self._checked_launches[id(checked)], bound, only)
        return AccessFacts(self._export, self._subspans, notes, only, results_start_blank=is_call)
