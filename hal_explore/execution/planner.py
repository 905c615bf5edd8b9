"""Turns a call of a host function into a list of steps, if its course depends on shapes alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.ir import Operation

from hal_explore.analysis.kernel.footprint import always_stores
from hal_explore.analysis.program.argument_uses import ArgumentUses
from hal_explore.analysis.program.commands import ByteRange, RecordedBuffer, add_ranges, covers
from hal_explore.api.device import Device
from hal_explore.dialects.forms import form_of, has_form
from hal_explore.dialects.hal.executable import Function, function_named
from hal_explore.execution.arguments import from_host
from hal_explore.execution.planned_call import Allocation, PlannedCall, Result
from hal_explore.execution.queue import export_for
from hal_explore.execution.recorder import Recorder, phantom
from hal_explore.execution.value_semantics import call_by_value
from hal_explore.host import commands
from hal_explore.host.interpreter import Program
from hal_explore.runtime import steps
from hal_explore.runtime.buffer import Buffer, View
from hal_explore.runtime.memory import Resident, address_of, is_on

_MOST_COMMANDS, _MOST_ALLOCATIONS = 1 << 12, 64
_SEES_NO_VALUES = (
    *("affine.", "arith.", "cf.", "math.", "scf.", "func.return", "hal.fence.", "hal.devices.get"),
    *("hal.buffer_view.assert", "hal.buffer_view.dim", "hal.element_type", "hal.encoding_type"),
    *(
        "stream.cmd.",
        "stream.timepoint.",
        "stream.yield",
        "stream.tensor.import",
        "stream.tensor.export",
    ),
    *(
        "stream.resource.alloc",
        "stream.resource.dealloca",
        "stream.resource.size",
        "stream.resource.subview",
    ),
    *(
        "util.align",
        "util.assume.",
        "util.null",
        "util.optimization_barrier",
        "util.range.",
        "util.return",
        "util.status.",
    ),
)


class _CannotPlan(Exception):
    pass


def depends_on_shapes_alone(function: Function, program: Program) -> bool:
    """Whether it reads no buffer on the host, and neither changes nor depends on any state."""
    pending, seen = [function], {function}
    while pending:
        for op in pending.pop().body.walk():
            if op.name == "util.call" and has_form(op) and function.parent:
                if (callee := function_named(function.parent, form_of(op).symbol)) is None:
                    return False
                pending += {callee} - seen
                seen.add(callee)
            elif op.name == "util.global.load" and has_form(op):
                name = form_of(op).symbol
                if name not in program.declarations or program.is_mutable(name):
                    return False
            elif not op.name.startswith(_SEES_NO_VALUES):
                return False
    return True


def plan(
    function: Function,
    uses: ArgumentUses,
    exports: Mapping[str, Any],
    program: Program,
    device: Device,
    given: Sequence[Any],
) -> PlannedCall | None:
    """`given` is the arguments as the interpreter holds them. Nothing runs."""
    held = [each.buffer.allocation for each in given if isinstance(each, View)]
    residents = [each for each in held if isinstance(each, Resident)]
    if any(isinstance(each, Buffer) for each in given) or not all(
        is_on(x, device.driver) for x in residents
    ):
        return None
    stand_ins = [_stand_in(each) for each in given]
    try:
        planner = _Planner(exports, device, stand_ins)
        results = call_by_value(function, uses, stand_ins, program.with_queue(planner))
        return planner.finish(results, function.function_type.outputs.data, bool(residents))
    except _CannotPlan:
        return None


def _stand_in(value: Any) -> Any:
    """With the same rules and, on a device, the same alignment."""
    if not isinstance(value, View):
        return value
    buffer = value.buffer
    skew = address_of(buffer.memory) % 16 if isinstance(buffer.allocation, Resident) else 0
    allocation: Any = phantom(skew + buffer.byte_length).allocation
    return View(replace(buffer, allocation=allocation[skew:], byte_offset=0), value.type)


class _Planner(Recorder):
    def __init__(self, exports: Mapping[str, Any], device: Device, given: Sequence[Any]) -> None:
        super().__init__(exports, device, given)
        self._arguments = len(self.numbers)
        self._steps: list[tuple[steps.Step, Any]] = []
        self._written: dict[RecordedBuffer, tuple[ByteRange, ...]] = {}
        self._needs_zeros = set[RecordedBuffer]()
        self._made = set[int]()

    def allocate(self, size: int, lifetime: str) -> Buffer:
        if size < 0 or len(self._made) == _MOST_ALLOCATIONS:
            raise _CannotPlan
        made = super().allocate(size, lifetime)
        self._made.add(len(self.numbers) - 1)
        return made

    def _place(self, span: commands.Span) -> steps.Place:
        buffer, offset, length = self._range(span)
        return steps.Place(self.numbers[buffer], offset, length)

    def submit(self, command: commands.Command, op: Operation, after: int) -> int:
        super().submit(command, op, 0)
        recorded, kernel, is_sure = self.commands[-1], None, True
        if self.findings or len(self.commands) > _MOST_COMMANDS:
            raise _CannotPlan
        stored: list[Any]
        match command:
            case commands.Dispatch():
                export = export_for(self._exports, command)
                if (resolved := export.resolve(command, self._device)) is None:
                    raise _CannotPlan
                kernel, launch = resolved
                step = steps.Run(launch, [*map(self._place, command.spans)])
                facts = recorded.export
                assert facts is not None
                is_sure = recorded.is_exact and kernel.is_scheduled and always_stores(facts)
                stored = [command.spans[each] for each in facts.written]
            case commands.Copy(source, target):
                step, stored = steps.Copy(self._place(source), self._place(target)), [target]
            case commands.Fill(target, pattern):
                if target.length % len(pattern):
                    raise _CannotPlan
                step, stored = steps.Fill(self._place(target), pattern), [target]
        # A plan does not know where its arguments lie, so it cannot tell if an output overlaps one.
        if any(self._place(each).base < self._arguments for each in stored):
            raise _CannotPlan
        self._steps.append((step, kernel))
        self._need(recorded.reads)
        if is_sure:
            add_ranges(self._written, recorded.writes)
        return 0

    def fault(self, kind: str, message: str, op: Operation) -> None:
        raise _CannotPlan

    def _need(self, ranges: Sequence[ByteRange]) -> None:
        """Memory is used again, so what nothing is sure to have written must first be zeroed."""
        for buffer in {each.buffer for each in ranges} - self._needs_zeros:
            if not covers(self._written.get(buffer, ()), [x for x in ranges if x.buffer == buffer]):
                self._needs_zeros.add(buffer)

    def _result(self, value: Any, type: Any) -> Result:
        if not isinstance(value, View | int | np.generic):
            raise _CannotPlan
        if not isinstance(value, View):
            return Result(None, from_host(value, type), None)
        whole = self._range(commands.Span(value.buffer, 0, value.buffer.byte_length))
        if (base := self.numbers[whole.buffer]) not in self._made:
            raise _CannotPlan
        self._need([whole])
        return Result(base, value.type, value.buffer)

    def finish(self, values: Sequence[Any], types: Sequence[Any], stays: bool) -> PlannedCall:
        results = [*map(self._result, values, types)]
        returned, others = {each.base for each in results}, list[Any]()
        for number, (real, buffer) in enumerate(self.known[self._arguments :], self._arguments):
            if number in self._made:
                on_host = self._device.driver is None or (number in returned and not stays)
                others.append(Allocation(buffer.size, on_host))
                if buffer in self._needs_zeros:
                    self._steps.insert(
                        0, (steps.Fill(steps.Place(number, 0, buffer.size), b"\0"), None)
                    )
            elif self._device.driver is None or is_on(real.allocation, self._device.driver):
                others.append(real.allocation)
            else:
                raise _CannotPlan
        return PlannedCall(self._device.driver, self._steps, self._arguments, others, results)
