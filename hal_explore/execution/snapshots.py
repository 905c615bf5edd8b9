"""The values around one command, from running the program again as far as that command."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from xdsl.ir import Operation

from hal_explore.analysis.kernel.subspans import launch_ranges, placed
from hal_explore.backends.base import Backend
from hal_explore.errors import Error
from hal_explore.execution.call_layout import CallLayout
from hal_explore.execution.caller import Caller
from hal_explore.execution.copies import on_copies
from hal_explore.execution.dispatches import CheckedDispatch
from hal_explore.execution.queue import RunningQueue
from hal_explore.execution.variants import Selectors
from hal_explore.interpreter.commands import Dispatch, QueuedCommand
from hal_explore.interpreter.values import HostValue
from hal_explore.runtime.buffer import Allocator, View
from hal_explore.runtime.views import view_of_bytes


class BindingValue(NamedTuple):
    """A tensor at a byte offset of a binding."""

    binding: int
    offset: int
    view: View


@dataclass(frozen=True)
class Snapshot:
    inputs: Sequence[BindingValue]
    overwritten: Sequence[BindingValue]
    """What the outputs held before."""
    outputs: Sequence[BindingValue]
    error: Error | None
    device: str
    """The name of the device that it ran on."""
    inspect: Callable[[int | None], CheckedDispatch] | None
    """Of a dispatch: a checked run on the bytes that it had, of every workgroup or of one."""
    dispatch: Dispatch | None
    """It, on copies of the bytes that it had."""


class Recorded(ABC):
    """A command that users hold, whose values may stand for a call's inputs."""

    @cached_property
    @abstractmethod
    def _snapshot(self) -> Snapshot: ...


def snapshot_of(command: Recorded) -> Snapshot:
    return command._snapshot  # pyright: ignore[reportPrivateUsage]


def take_snapshot(
    caller: Caller, given: Sequence[HostValue], backend: Backend, number: int
) -> Snapshot:
    try:
        caller.run_on(_SnapshotQueue(caller.selectors, backend, number), given)
    except _Taken as taken:
        return taken.snapshot
    raise Error(f"on a second run the program ended before command {number}")


class _Taken(Exception):
    """Ends the program, whose other commands need not run."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot


class _SnapshotQueue(RunningQueue):
    runs_checks = False

    def __init__(self, selectors: Selectors, backend: Backend, number: int) -> None:
        super().__init__(selectors, backend)
        self._wanted, self._count = number, 0

    def submit(self, command: QueuedCommand, op: Operation, after: int) -> int:
        number = self._count
        self._count += 1
        if number < self._wanted:
            try:
                return super().submit(command, op, after)
            except Error as error:
                cause = f"command {self._wanted} has no values, since command {number} did not run"
                raise type(error)(f"{cause}: {error.message}", error.place, error.hint) from None
        inspect = before = None
        if isinstance(command, Dispatch):
            written = self.selectors.export_for(command, self.backend).written
            before = on_copies(command, written)
            inspect = partial(self.selectors.inspect, before, self.backend)
        read, written = self._values_of(command)
        inputs, overwritten = _copies(read), _copies(written)
        try:
            super().submit(command, op, after)
            outputs, error = _copies(written), None
        except Error as failure:
            outputs, error = [], failure
        raise _Taken(
            Snapshot(inputs, overwritten, outputs, error, self.backend.name, inspect, before)
        )

    def _values_of(self, command: QueuedCommand) -> tuple[list[BindingValue], list[BindingValue]]:
        """What it reads and what it writes, in the program's own memory."""
        buffers = [span.buffer for span in command.spans]
        if not isinstance(command, Dispatch):
            *read, target = (
                BindingValue(number, 0, view_of_bytes(buffer))
                for number, buffer in enumerate(buffers)
            )
            return read, [target]
        export = self.selectors.export_for(command, self.backend)
        layout = CallLayout(export.layout, placed(export.subspans, launch_ranges(command.words)))
        read, written = (
            [
                BindingValue(
                    part.index,
                    part.start,
                    View(buffers[part.index].subspan(part.start, part.type.byte_length), part.type),
                )
                for part in parts
            ]
            for parts in layout.parts
        )
        return read, written


def _copies(values: Sequence[BindingValue]) -> list[BindingValue]:
    return [
        value._replace(view=View(Allocator().clone(value.view.buffer.data), value.view.type))
        for value in values
    ]
