"""The values around one command of a running program."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from xdsl.ir import Operation

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import ViewType
from hal_explore.analysis.kernel.subspans import launch_ranges, placed
from hal_explore.api.buffer_view import BufferView
from hal_explore.api.device import Device
from hal_explore.errors import Error
from hal_explore.execution.call_layout import CallPlan
from hal_explore.execution.queue import RunningQueue, export_for, facts_for, on_copies
from hal_explore.host.commands import Command, Dispatch, Span
from hal_explore.runtime.buffer import Allocator

if TYPE_CHECKING:
    from hal_explore.api.checked_run import CheckedRun


class BindingValue(NamedTuple):
    """A copy of what is at an offset of a binding."""

    binding: int
    offset: int
    view: BufferView


@dataclass(frozen=True)
class Snapshot(Exception):
    """It is raised, since the rest of the program need not run."""

    inputs: Sequence[BindingValue]
    overwritten: Sequence[BindingValue]
    """What the outputs held before."""
    outputs: Sequence[BindingValue]
    error: Error | None
    device: str
    """The name of the device that it ran on."""
    inspect: Callable[[], "CheckedRun"] | None
    """Of a dispatch: gives its checked run, on the bytes that it had."""


class SnapshotQueue(RunningQueue):
    runs_checks = False

    def __init__(self, exports: Mapping[str, Any], device: Device, number: int) -> None:
        super().__init__(exports, device)
        self._before = number

    def submit(self, command: Command, op: Operation, after: int) -> int:
        self._before -= 1
        if self._before >= 0:
            return super().submit(command, op, after)
        spans, inspect = command.spans, None
        if isinstance(command, Dispatch):
            facts = facts_for(self._exports, command, self._device)
            before = on_copies(command, facts.written)
            inspect = partial(
                export_for(self._exports, command).inspect_command, before, self._device
            )
            plan = CallPlan(facts.layout, placed(facts.subspans, launch_ranges(command.words)))
            read, written = (
                [(part.index, part.start, part.type) for part in parts] for parts in plan.parts
            )
        else:
            byte = ElementType.parse("i8")
            every = [(i, 0, ViewType((each.length,), byte)) for i, each in enumerate(spans)]
            read, written = every[:-1], every[-1:]
        inputs, overwritten = ([_held(spans, *each) for each in side] for side in (read, written))
        try:
            super().submit(command, op, after)
        except Error as error:
            raise Snapshot(inputs, overwritten, (), error, self._device.name, inspect) from None
        outputs = [_held(spans, *each) for each in written]
        raise Snapshot(inputs, overwritten, outputs, None, self._device.name, inspect)


def _held(spans: Sequence[Span], binding: int, offset: int, type: ViewType) -> BindingValue:
    data = spans[binding].buffer.subspan(offset, type.byte_length).data
    return BindingValue(binding, offset, BufferView.of(Allocator().clone(data), type))
