"""`Recording`: what one call asks of its device."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from hal_explore.abi.view_text import parse_view_type
from hal_explore.analysis.kernel.findings import Finding, in_order
from hal_explore.analysis.program.commands import RecordedBuffer
from hal_explore.analysis.program.lifetimes import Lifetime
from hal_explore.analysis.program.recording import RecordingFacts
from hal_explore.api.buffer_view import BufferView
from hal_explore.api.command import Command
from hal_explore.api.device import Device, device
from hal_explore.api.display import Shown
from hal_explore.api.function import Function
from hal_explore.errors import Error
from hal_explore.execution.arguments import argument_text, copied_apart
from hal_explore.execution.recorder import NeedsValues, Recorder, phantom
from hal_explore.execution.snapshots import Snapshot, SnapshotQueue
from hal_explore.runtime.buffer import Buffer

if TYPE_CHECKING:
    from hal_explore.views.live.panel import Explorer


class Recording(Shown):
    """The commands of a call, after those of its module's initializers."""

    def __init__(
        self, function: Function, given: Sequence[Any], recorder: Recorder, on: Device
    ) -> None:
        """`given` is the arguments as they were before the call."""
        self._function = function
        commands = tuple(recorder.commands)
        found = in_order((*recorder.findings, *recorder.flow_findings))
        shapes = [*filter(None, map(argument_text, given))]
        self.facts = RecordingFacts(function.name, shapes, commands, tuple(recorder.buffers), found)
        snapshot = _snapshots(function, given, on)
        self.commands: Sequence[Command] = tuple(
            Command(number, each, function.exports, snapshot)
            for number, each in enumerate(commands)
        )

    @property
    def buffers(self) -> Sequence[RecordedBuffer]:
        """Each allocation, with `.name`, `.lifetime` and `.size`."""
        return self.facts.buffers

    @property
    def findings(self) -> Sequence[Finding]:
        """Each has `.kind`, `.message`, `.line` and the number of its `.command`."""
        return self.facts.findings

    @property
    def lifetimes(self) -> Sequence[Lifetime]:
        """Each transient `.range`, from the `.first` command, which writes it, to the `.last` that reads it."""
        return self.facts.lifetimes

    @property
    def peak_bytes(self) -> int:
        """The most transient bytes that are alive at one command."""
        return self.facts.peak_bytes

    def __repr__(self) -> str:
        from hal_explore.views.recording import recording_text

        return recording_text(self.facts)

    def _html(self) -> str:
        from hal_explore.views.recording import recording_picture

        return recording_picture(self.facts).html

    def explore(self) -> "Explorer":
        """A widget with a box for each argument's shape. Click a command for its constants, kernel and values."""
        from hal_explore.views.live.recording import explore_recording

        return explore_recording(self, lambda texts: record(self._function, texts))


def _snapshots(function: Function, given: Sequence[Any], on: Device) -> Callable[[int], Snapshot]:
    def snapshot(number: int) -> Snapshot:
        try:
            function.run_on(SnapshotQueue(function.exports, on, number), copied_apart(given))
        except Snapshot as taken:
            return taken.with_traceback(None)
        raise Error(f"on a second run the program ended before command {number}")

    return snapshot


def _is_shape(value: Any) -> bool:
    return (
        isinstance(value, str)
        and not {"=", "@"} & set(value)
        and bool(re.search(r"\dx|^\s*[a-z]+\d+\s*$", value))
        and not re.fullmatch(r"0x[0-9a-fA-F]+", value)
    )


def record(function: Function, arguments: Sequence[Any]) -> Recording:
    phantoms: list[Buffer] = []

    def passed(argument: Any) -> Any:
        if not _is_shape(argument):
            return argument
        type = parse_view_type(argument)
        phantoms.append(phantom(type.byte_length))
        return BufferView.of(phantoms[-1], type)

    given = function.host_arguments([*map(passed, arguments)])
    kept = copied_apart(given, shared=phantoms)

    def recorded(runs: bool) -> Recording:
        own = copied_apart(kept, shared=phantoms)
        recorder = Recorder(function.exports, device(), own, runs)
        recorder.check_results(function.run_on(recorder, own), function.op)
        return Recording(function, kept, recorder, device())

    try:
        return recorded(runs=False)
    except NeedsValues:
        if phantoms:
            raise
    return recorded(runs=True)
