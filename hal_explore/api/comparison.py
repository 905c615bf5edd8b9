"""`compare`: finds the first dispatch on which two devices disagree."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.ir import Operation

from hal_explore.abi.packing import unpack
from hal_explore.analysis.differences import Spot, check_tolerances, differing
from hal_explore.analysis.subspans import Subspan, launch_ranges, placed
from hal_explore.api.command import Command as Step
from hal_explore.api.device import Device, as_device
from hal_explore.api.display import Shown
from hal_explore.api.function import Function
from hal_explore.api.host_values import copied
from hal_explore.api.queue import RunningQueue, facts_for
from hal_explore.api.recorder import Recorder
from hal_explore.api.recording import Recording
from hal_explore.errors import Error
from hal_explore.host.commands import Command, Dispatch
from hal_explore.progress import working
from hal_explore.runtime.buffer import Buffer

if TYPE_CHECKING:
    from hal_explore.views.panel import Explorer


class Comparison(Shown):
    """Where two devices first disagree, and where a NaN first appears."""

    def __init__(
        self,
        recording: Recording,
        devices: Sequence[str],
        difference: Spot | None,
        nan: Spot | None,
    ) -> None:
        self._parts = recording.facts.name, devices, difference, nan
        self.recording = recording
        self.first_difference, self.first_nan = map(self._command_of, (difference, nan))

    def _command_of(self, spot: Spot | None) -> Step | None:
        return spot and next(each for each in self.recording.commands if each.facts is spot.command)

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


class _Lockstep(Recorder):
    """Both devices run each dispatch on the same bytes, so rounding never adds up along the program."""

    def __init__(
        self,
        exports: Mapping[str, Any],
        devices: Sequence[Device],
        rtol: float | None,
        atol: float | None,
        given: Sequence[Any],
    ) -> None:
        super().__init__(exports, devices[0], given, runs=True)
        self._devices = devices
        self._other, self._tolerances = RunningQueue(exports, devices[1]), (rtol, atol)
        self.difference: Spot | None = None
        self.nan: Spot | None = None

    def submit(self, command: Command, op: Operation, after: int) -> int:
        if not isinstance(command, Dispatch):
            return self._record(command, op, after)
        facts, other = (facts_for(self._exports, command, each) for each in self._devices)
        twin = _on_copies(command, facts.written | other.written)
        subspans = placed(facts.subspans, launch_ranges(command.words))
        results = [
            (each, index, _values(twin.spans[index].buffer, each))
            for each in subspans
            if each.writes and each.end is not None and each.element_type
            for index in [int(facts.layout.flat_index(*each.slot))]
        ]
        done = self._record(command, op, after)
        self._other.submit(twin, op, after)
        for each, index, before in results:
            a, b = (_values(run.spans[index].buffer, each) for run in (command, twin))
            type: Any = each.element_type
            if not self.difference and (where := differing(a, b, type, *self._tolerances)).any():
                self.difference = Spot(self.commands[-1], index, where, (a, b))
            # What a kernel leaves alone may be the bytes of an earlier tensor of another type.
            if (
                not self.nan
                and (where := np.asarray(((a != a) | (b != b)) & (before == before))).any()
            ):
                self.nan = Spot(self.commands[-1], index, where, (a, b))
        return done

    def _record(self, command: Command, op: Operation, after: int) -> int:
        done = super().submit(command, op, after)
        if fault := next((each for each in self.findings if each.kind != "misaligned"), None):
            raise Error(fault.message)
        return done


def _on_copies(command: Dispatch, written: Collection[int]) -> Dispatch:
    """Bindings that share an allocation share its copy. One that is only read needs none."""
    resources = [span.resource for span in command.spans]
    changed = {id(resources[index].allocation) for index in written}
    copies = copied(resources, shared=[x for x in resources if id(x.allocation) not in changed])
    pairs = zip(command.spans, copies, strict=True)
    return replace(command, spans=[span._replace(resource=copy) for span, copy in pairs])


def _values(binding: Buffer, subspan: Subspan) -> Any:
    type = subspan.view_type
    return unpack(binding.subspan(subspan.offset or 0, type.byte_length).data, type).copy()


@working("Comparing")
def compare(
    function: Function,
    *arguments: Any,
    devices: Sequence[str | Device] = ("cpu", "vulkan"),
    rtol: float | None = None,
    atol: float | None = None,
) -> Comparison:
    """Run a program on the first device, and each of its dispatches on the second too.

    By default the tolerances follow the element type and the median size of the result.
    """
    if not isinstance(function, Function):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise Error(
            f"compare takes a host function, not {type(function).__name__}",
            hint='such as module["main"]',
        )
    if isinstance(devices, str) or not isinstance(devices, Collection) or len(devices) != 2:  # pyright: ignore
        raise Error("devices= takes two devices", hint='such as ("cpu", "vulkan")')
    check_tolerances(rtol, atol)
    pair = [as_device(each) for each in devices]
    given = copied(kept := copied(function.host_arguments(arguments)))
    function.run_on(queue := _Lockstep(function.exports, pair, rtol, atol, given), given)
    recording = Recording(function, kept, queue, pair[0])
    return Comparison(recording, [each.name for each in pair], queue.difference, queue.nan)
