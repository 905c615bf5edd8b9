"""Calls of functions and exports on real IREE."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NoReturn, cast

import numpy as np

from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import launch_ranges, placed
from hal_explore.analysis.kernel.workgroups import workload_of
from hal_explore.backends.base import Backend
from hal_explore.backends.iree.compiled import BoundRange, CompiledModule, with_fences
from hal_explore.backends.iree.dispatch_functions import workload_size
from hal_explore.backends.iree.runtime import LoadedProgram, Value
from hal_explore.backends.kernels import kernel_function
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.origin import error_at
from hal_explore.errors import Error, counted
from hal_explore.execution.call_layout import CallLayout
from hal_explore.execution.dispatches import CheckedDispatch, PreparedDispatch, WholeBindings
from hal_explore.execution.launch_options import LaunchOptions
from hal_explore.execution.raw_bindings import RawBindings
from hal_explore.interpreter.values import HostValue
from hal_explore.runtime.buffer import Allocator, Buffer, View
from hal_explore.runtime.launch import Bound, overlapping_groups, places_in_group
from hal_explore.runtime.memory import on_host


def call_in_iree(
    program: LoadedProgram,
    function: Function,
    given: Sequence[HostValue],
    outputs: Collection[int] = (),
) -> list[HostValue]:
    """Run IREE's own host code. Of the arguments, only those that `outputs` numbers are changed."""
    arguments = [float(value.item()) if isinstance(value, np.generic) else value for value in given]
    passed = with_fences(cast(list[Value], arguments), function.function_type.inputs.data)
    if any(isinstance(value, Allocator | str) for value in cast(list[object], passed)):
        raise error_at(function, "IREE cannot be given an allocator or a device from here")
    results = program.call(function.sym_name.data, passed, outputs=outputs)
    return [
        np.float64(value) if isinstance(value, float) else cast(HostValue, value)
        for value in results
    ]


@dataclass(frozen=True)
class IreeDispatch:
    """A `PreparedDispatch` of the kernel that IREE compiles for an export."""

    module: CompiledModule
    export: ExportFacts
    options: LaunchOptions
    is_alone: bool
    """Whether the export is called on its own, and not by a host program."""

    def call(
        self, inputs: Sequence[object], backend: Backend, like: PreparedDispatch | None = None
    ) -> list[View]:
        kernel_function(self.export.op)  # It raises if there are no subspans to go by.
        subspans = placed(self.export.subspans, launch_ranges(self.options.words))
        call_layout = CallLayout(self.export.layout, subspans)
        bound = call_layout.bind(self.export.name, inputs, backend)
        bindings = [*map(_from_its_start, bound)]
        self._run(bindings)
        return call_layout.results([Bound(binding.buffer.data) for binding in bindings])

    def run_in_place(self, bindings: WholeBindings, backend: Backend) -> None:
        layout = self.export.layout
        if not self.is_alone:
            self._run(_in_their_allocations(cast(list[Buffer], [*bindings.values()])))
            return
        subspans = placed(self.export.subspans, launch_ranges(self.options.words))
        slots = [layout.bindings[number].slot for number in self._written]
        raw = RawBindings(layout, subspans, bindings, slots)
        copies = _copied_together(raw.bound)
        self._run(copies)
        for number in self._written:
            buffer, offset, length = copies[number]
            Buffer(raw.bound[number].data, 0, length).write(buffer.subspan(offset, length).data)
        raw.write_back()

    def launch_for(self, bindings: WholeBindings, backend: Backend) -> None:
        """It runs in IREE's process, and so is never one of a list of steps."""

    def inspect(self, inputs: Sequence[View], only: int | None) -> CheckedDispatch:
        raise _cannot_inspect()

    def inspect_copies(self, bindings: WholeBindings, only: int | None) -> CheckedDispatch:
        raise _cannot_inspect()

    def inspect_in_place(self, bindings: WholeBindings, only: int | None) -> NoReturn:
        raise _cannot_inspect()

    @property
    def _written(self) -> Collection[int]:
        if self.export.has_interface:
            return self.export.written
        bindings = enumerate(self.export.layout.bindings)
        return [number for number, binding in bindings if not binding.read_only]

    def _run(self, bindings: Sequence[BoundRange]) -> None:
        if self.export.as_written:
            raise Error(
                f"IREE has not yet made a kernel of @{self.export.name} at this phase",
                hint="hx.iree.sources(module) has the exports that it makes",
            )
        if self.options.workgroups:
            raise Error("IREE chooses the workgroup count itself", hint="leave workgroups= out")
        self.module.dispatch(
            self.export.op,
            bindings,
            self._workload(),
            self.options.words,
            written=self._written,
            alone=self.is_alone,
        )

    def _workload(self) -> Sequence[int]:
        wanted, function = workload_size(self.export.op), self.export.function
        if self.options.workload is not None:
            known = dict(enumerate(self.options.workload))
        else:
            known = workload_of(function, launch_ranges(self.options.words)) if function else {}
        if known.keys() != set(range(wanted)):
            raise error_at(
                self.export.op,
                f"IREE needs a workload of {counted(wanted, 'value')} to count the workgroups",
                "pass workload=",
            )
        return [known[ordinal] for ordinal in range(wanted)]


def _cannot_inspect() -> Error:
    return Error("IREE's compiled kernels have no checks", hint='inspect it on "cpu"')


def _new_buffer(size: int) -> Buffer:
    """IREE's drivers bind no empty buffer."""
    return Allocator().allocate(max(size, 4))


def _from_its_start(bound: Bound) -> BoundRange:
    """A call keeps no memory for the bytes before a binding's first subspan, and IREE needs them."""
    buffer = _new_buffer(bound.start + bound.data.size)
    if not bound.is_blank:
        buffer.subspan(bound.start, bound.data.size).write(on_host(bound.data))
    return BoundRange(buffer, 0, buffer.byte_length)


def _in_their_allocations(buffers: Sequence[Buffer]) -> list[BoundRange]:
    """IREE gets each whole allocation, so that offsets, aliases and neighbours are the program's."""
    wholes = {
        id(buffer.allocation): Buffer(buffer.allocation, 0, buffer.allocation.size)
        for buffer in buffers
    }
    return [
        BoundRange(wholes[id(buffer.allocation)], buffer.byte_offset, buffer.byte_length)
        for buffer in buffers
    ]


def _copied_together(bound: Sequence[Bound]) -> list[BoundRange]:
    """Copies, in one buffer for each group of bindings that share bytes."""
    ranges: dict[int, BoundRange] = {}
    for group in overlapping_groups(bound):
        places = places_in_group(bound, group)
        buffer = _new_buffer(max(place.stop for place in places))
        for number, place in zip(group, places, strict=True):
            data = on_host(bound[number].data)
            buffer.data[place] = data
            ranges[number] = BoundRange(buffer, place.start, data.size)
    return [ranges[number] for number in range(len(bound))]
