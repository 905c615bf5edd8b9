"""`compare`: finds the first dispatch on which two devices disagree."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from xdsl.ir import Operation

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import ViewType
from hal_explore.abi.packing import unpack
from hal_explore.abi.perturbation import Perturbation
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import Subspan, launch_ranges, placed
from hal_explore.api.command import Command as Step
from hal_explore.api.device import Device, as_device, perturbed_cpu
from hal_explore.api.display import Shown
from hal_explore.api.function import Function
from hal_explore.api.recording import Recording
from hal_explore.diagnosis.rounding import (
    MarkedElements,
    Mask,
    Rounding,
    Tolerance,
    Values,
    differing,
)
from hal_explore.errors import Error, listed
from hal_explore.execution.arguments import copied, copied_apart
from hal_explore.execution.queue import RunningQueue, export_for, facts_for, on_copies
from hal_explore.execution.recorder import Recorder
from hal_explore.host.commands import Command, Dispatch
from hal_explore.progress import working

if TYPE_CHECKING:
    from hal_explore.views.live.panel import Explorer

_MAY_FLUSH = ("bf16", "f32", "f64")


class Comparison(Shown):
    """Where two devices first disagree, and where a NaN first appears."""

    def __init__(
        self,
        recording: Recording,
        devices: Sequence[str],
        difference: MarkedElements | None,
        flushed: MarkedElements | None,
        nan: MarkedElements | None,
    ) -> None:
        spots = {"first difference": difference or flushed}
        if difference and flushed:
            spots = {"first difference by flushing": flushed, "first other difference": difference}
        self._parts = recording.facts.name, devices, spots | {"first NaN": nan}
        self.recording = recording
        self.first_difference = self._command_of(difference or flushed)
        self.first_nan = self._command_of(nan)

    def _command_of(self, spot: MarkedElements | None) -> Step | None:
        return spot and self.recording.commands[spot.command.number]

    def __repr__(self) -> str:
        from hal_explore.views.comparison import comparison_picture

        return comparison_picture(*self._parts).text

    def _html(self) -> str:
        from hal_explore.views.comparison import comparison_picture

        return comparison_picture(*self._parts).html

    def explore(self) -> "Explorer":
        """A widget with the same picture, above the kernel at fault."""
        from hal_explore.views.comparison import explore_comparison

        return explore_comparison(*self._parts)


class _Result(NamedTuple):
    """A subspan that a dispatch writes or, if its type or place is not known, its whole binding."""

    binding: int
    subspan: Subspan | None
    type: ViewType

    def values(self, command: Dispatch) -> Values:
        offset = self.subspan.offset or 0 if self.subspan else 0
        data = command.spans[self.binding].buffer.subspan(offset, self.type.byte_length).data
        return unpack(data, self.type)


def _results_of(export: ExportFacts, command: Dispatch) -> list[_Result]:
    results: list[_Result] = []
    for subspan in placed(export.subspans, launch_ranges(command.words)):
        binding = int(export.layout.flat_index(*subspan.slot))
        if subspan.writes and subspan.end is not None and subspan.element_type:
            results.append(_Result(binding, subspan, subspan.view_type))
        elif subspan.writes:
            whole = ViewType((command.spans[binding].length,), ElementType.parse("ui8"))
            results.append(_Result(binding, None, whole))
    return results


class _Lockstep(Recorder):
    """Both devices run each dispatch on the same bytes, so rounding never adds up along the program."""

    def __init__(
        self,
        exports: Mapping[str, Any],
        devices: Sequence[Device],
        tolerance: Tolerance,
        given: Sequence[Any],
    ) -> None:
        super().__init__(exports, devices[0], given, runs=True)
        self._devices, self._tolerance = devices, tolerance
        self._other = RunningQueue(exports, devices[1])
        self.difference: MarkedElements | None = None
        self.flushed: MarkedElements | None = None
        """The first difference that comes of a device taking subnormal values for zero."""
        self.nan: MarkedElements | None = None

    def submit(self, command: Command, op: Operation, after: int) -> int:
        if not isinstance(command, Dispatch):
            return self._record(command, op, after)
        facts, other = (facts_for(self._exports, command, device) for device in self._devices)
        written = facts.written | other.written
        before, twin = on_copies(command, written), on_copies(command, written)
        done = self._record(command, op, after)
        self._other.submit(twin, op, after)
        results = _results_of(facts, command)

        def rerun(perturbation: Perturbation) -> list[Values]:
            again, device = on_copies(before, written), perturbed_cpu(self._device, perturbation)
            RunningQueue(self._exports, device).submit(again, op, after)
            return [result.values(again) for result in results]

        rounding = Rounding(rerun)
        for number, result in enumerate(results):
            values = result.values(command), result.values(twin)
            if not self.difference:
                self._look_for_difference(result, values, rounding, number)
            if not self.nan:
                self._look_for_nan(result, values, before)
        return done

    def _look_for_difference(
        self, result: _Result, values: tuple[Values, Values], rounding: Rounding, number: int
    ) -> None:
        def beyond(slack: Values | float) -> Mask:
            element, spreads = result.type.element_type, rounding.spreads(number)
            return differing(*values, element, self._tolerance, spreads, slack)

        if not (where := beyond(0.0)).any():
            return
        spot = self._spot(result, where, values)
        flushed = tuple(name for name in _MAY_FLUSH if self._flushing(name))
        moves = rounding.moves(Perturbation(flushed=flushed)) if flushed else []
        if moves and not beyond(moves[number]).any():
            names = {name: None for type in flushed for name in self._flushing(type)}
            remark = f"cause: {listed(names)} may take subnormal values for zero, which gives this"
            self.flushed = self.flushed or replace(spot, remark=remark)
        elif self._tolerance.is_complete or rounding.is_known:
            self.difference = spot
        else:
            remark = (
                "this kernel does not run on the CPU, so it is unknown if rounding explains this"
            )
            self.difference = replace(spot, remark=remark)

    def _flushing(self, type: str) -> list[str]:
        element = ElementType.parse(type)
        return [device.name for device in self._devices if not device.keeps_subnormals(element)]

    def _look_for_nan(
        self, result: _Result, values: tuple[Values, Values], before: Dispatch
    ) -> None:
        nans = [np.asarray(side != side) for side in values]
        where = np.asarray(nans[0] | nans[1])
        if not where.any() or result.subspan is None:
            return
        # Bytes that look like a NaN may be left from an earlier tensor of another type.
        old = result.values(before)
        if np.any(where & (old != old)):
            checked = export_for(self._exports, before).inspect_command(before, self._device)
            where = np.asarray(where & (checked.written_elements(result.subspan) | (old == old)))
        if where.any():
            self.nan = self._spot(result, where, values)

    def _spot(self, result: _Result, where: Mask, values: Sequence[Values]) -> MarkedElements:
        return MarkedElements(
            self.commands[-1], result.binding, where, tuple(side.copy() for side in values)
        )

    def _record(self, command: Command, op: Operation, after: int) -> int:
        known = len(self.findings)
        done = super().submit(command, op, after)
        for finding in self.findings[known:]:
            if finding.kind != "misaligned":
                raise Error(finding.message)
        return done

    def fault(self, kind: str, message: str, op: Operation) -> None:
        raise Error(message)


@working("Comparing")
def compare(
    function: Function,
    *arguments: Any,
    devices: Sequence[str | Device] = ("cpu", "vulkan"),
    rtol: float | None = None,
    atol: float | None = None,
) -> Comparison:
    """Run a program on the first device, and each of its dispatches on the second too.

    Results may differ by what rounding explains, given the length and size of each dispatch's sums.
    `rtol=` or `atol=` allows more. With both, they are all that is allowed.
    """
    if not isinstance(function, Function):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise Error(
            f"compare takes a host function, not {type(function).__name__}",
            hint='such as module["main"]',
        )
    if isinstance(devices, str) or not isinstance(devices, Collection) or len(devices) != 2:  # pyright: ignore
        raise Error("devices= takes two devices", hint='such as ("cpu", "vulkan")')
    tolerance, pair = Tolerance(rtol, atol), [as_device(device) for device in devices]
    given = copied(kept := copied_apart(function.host_arguments(arguments)))
    queue = _Lockstep(function.exports, pair, tolerance, given)
    queue.check_results(function.run_on(queue, given), function.op)
    recording = Recording(function, kept, queue, pair[0])
    names = [device.name for device in pair]
    return Comparison(recording, names, queue.difference, queue.flushed, queue.nan)
