"""The values around one command, from running the program again as far as that command."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from xdsl.ir import Operation

from hal_explore.analysis.kernel.outline import ExportFacts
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
                raise no_values(self._wanted, number, error) from None
        is_dispatch = isinstance(command, Dispatch)
        export = self.selectors.export_for(command, self.backend) if is_dispatch else None
        run = partial(super().submit, command, op, after)
        raise _Taken(snapshot_around(run, command, export, self.selectors, self.backend))


def no_values(wanted: int, failed: int, error: Error) -> Error:
    cause = f"command {wanted} has no values, since command {failed} did not run"
    return type(error)(f"{cause}: {error.message}", error.place, error.hint)


def snapshot_around(
    run: Callable[[], object],
    command: QueuedCommand,
    export: ExportFacts | None,
    selectors: Selectors,
    backend: Backend,
) -> Snapshot:
    """`run` carries the command out. `export` is its kernel, if it has one that is source."""
    inspect = before = None
    if export and isinstance(command, Dispatch):
        before = on_copies(command, export.written)
        inspect = partial(selectors.inspect, before, backend)
    read, written = _values_of(command, export)
    inputs, overwritten = _copies(read), _copies(written)
    try:
        run()
        outputs, error = _copies(written), None
    except Error as failure:
        outputs, error = [], failure
    return Snapshot(inputs, overwritten, outputs, error, backend.name, inspect, before)


def _values_of(
    command: QueuedCommand, export: ExportFacts | None
) -> tuple[list[BindingValue], list[BindingValue]]:
    """What it reads and what it writes, in the program's own memory. A binary may do both to any binding."""
    buffers = [span.buffer for span in command.spans]
    if export is None or not isinstance(command, Dispatch):
        whole = [BindingValue(i, 0, view_of_bytes(buffer)) for i, buffer in enumerate(buffers)]
        return (whole, whole) if isinstance(command, Dispatch) else (whole[:-1], whole[-1:])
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
