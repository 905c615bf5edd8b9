"""Turns a call of a host function into a list of steps, if its course depends on shapes alone.

The interpreter runs the function once on *stand-ins*, buffers that have a size and no bytes, with a
`_Planner` as its queue. The planner makes a step of each command, and numbers each allocation that
it meets as a base: first the arguments, then the memory that the function allocates and the
constants that it uses. The `PlannedCall` that results replays those steps on real memory.

Memory is used again from call to call, so the planner also follows which bytes each step is sure to
write. An allocation that is read or returned before that gets a first step that zeroes it.

Anything unusual, such as a finding or a write to an argument, gives no plan. The interpreter then
runs the call, and reports what is wrong.
"""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import Attribute, Operation

from hal_explore.analysis.kernel.footprint import always_stores
from hal_explore.analysis.program.argument_uses import ArgumentUses
from hal_explore.analysis.program.commands import (
    ByteRange,
    CommandFacts,
    RecordedBuffer,
    add_ranges,
    covers,
)
from hal_explore.backends.base import Backend
from hal_explore.dialects.hal.executable import Function
from hal_explore.execution.arguments import from_host
from hal_explore.execution.command_steps import step_for, written_spans
from hal_explore.execution.planned_call import Allocation, PlannedCall, ViewResult
from hal_explore.execution.recorder import Recorder, phantom
from hal_explore.execution.step_lists import ProgramStep
from hal_explore.execution.transfers import memory_type_of
from hal_explore.execution.value_semantics import call_by_value
from hal_explore.execution.variants import Selectors
from hal_explore.interpreter import Program
from hal_explore.interpreter.commands import QueuedCommand, Span
from hal_explore.interpreter.values import HostValue
from hal_explore.runtime.buffer import Buffer, View
from hal_explore.runtime.memory import Memory, Resident, address_of
from hal_explore.runtime.steps import FillStep, Place

_MOST_COMMANDS, _MOST_ALLOCATIONS = 1 << 12, 64


class _CannotPlan(Exception):
    pass


def plan(
    function: Function,
    uses: ArgumentUses,
    selectors: Selectors,
    program: Program,
    backend: Backend,
    given: Sequence[HostValue],
) -> PlannedCall | None:
    """`given` is the arguments as the interpreter holds them. Nothing runs."""
    memories = [argument.buffer.allocation for argument in given if isinstance(argument, View)]
    residents = [memory for memory in memories if isinstance(memory, Resident)]
    has_raw_buffer = any(isinstance(argument, Buffer) for argument in given)
    if has_raw_buffer or not all(map(backend.holds, residents)):
        return None
    stand_ins = [*map(_stand_in, given)]
    try:
        planner = _Planner(selectors, backend, stand_ins)
        results = call_by_value(function, uses, stand_ins, program.with_queue(planner))
        return planner.finish(function, results, results_stay=bool(residents))
    except _CannotPlan:
        return None


def _stand_in(value: HostValue) -> HostValue:
    """With the same rules and, on a device, the same alignment."""
    if not isinstance(value, View):
        return value
    buffer = value.buffer
    skew = address_of(buffer.memory) % 16 if isinstance(buffer.allocation, Resident) else 0
    allocation = phantom(skew + buffer.byte_length).allocation[skew:]
    return View(replace(buffer, allocation=allocation, byte_offset=0), value.type)


class _Planner(Recorder):
    def __init__(self, selectors: Selectors, backend: Backend, given: Sequence[HostValue]) -> None:
        super().__init__(selectors, backend, given)
        self._argument_count = len(self.known)
        self._steps: list[ProgramStep] = []
        self._surely_written: dict[RecordedBuffer, tuple[ByteRange, ...]] = {}
        self._needs_zeros = set[RecordedBuffer]()
        self._allocated = set[int]()
        """The numbers of the bases that the function allocates."""

    def allocate(self, size: int, lifetime: str) -> Buffer:
        if size < 0 or len(self._allocated) == _MOST_ALLOCATIONS:
            raise _CannotPlan
        self._allocated.add(len(self.known))
        return super().allocate(size, lifetime)

    def submit(self, command: QueuedCommand, op: Operation, after: int) -> int:
        super().submit(command, op, after=-1)  # Steps run in order, so there is no hazard to find.
        if self.findings or len(self.commands) > _MOST_COMMANDS:
            raise _CannotPlan
        places = [*map(self._place, command.spans)]
        step = step_for(command, op, places, self.backend, self.selectors)
        written = written_spans(command, self.backend, self.selectors)
        if step is None or any(places[span].base < self._argument_count for span in written):
            raise _CannotPlan
        self._steps.append(step)
        facts = self.commands[-1]
        self._note_reads(facts.reads)
        if _writes_all_its_ranges(facts, step):
            add_ranges(self._surely_written, facts.writes)
        return 0

    def fault(self, kind: str, message: str, op: Operation) -> None:
        raise _CannotPlan

    def _place(self, span: Span) -> Place:
        buffer, offset, length = self._range(span)
        return Place(self.numbers[buffer], offset, length)

    def _note_reads(self, ranges: Sequence[ByteRange]) -> None:
        for buffer in {read.buffer for read in ranges} - self._needs_zeros:
            reads = [read for read in ranges if read.buffer == buffer]
            if not covers(self._surely_written.get(buffer, ()), reads):
                self._needs_zeros.add(buffer)

    def finish(
        self, function: Function, values: Sequence[HostValue], *, results_stay: bool
    ) -> PlannedCall:
        """`results_stay` says that results are left in the device's memory."""
        results_are_on_host = not (results_stay and self.backend.has_own_memory)
        results = [
            self._result(value, type, is_on_host=results_are_on_host)
            for value, type in zip(values, function.function_type.outputs, strict=True)
        ]
        returned = {result.base for result in results if isinstance(result, ViewResult)}
        others, zeroing = list[Allocation | Memory](), list[ProgramStep]()
        for base in range(self._argument_count, len(self.known)):
            real, buffer = self.known[base]
            if base not in self._allocated:
                if not self.backend.holds(real.allocation):
                    raise _CannotPlan
                others.append(real.allocation)
                continue
            is_on_host = (
                results_are_on_host if base in returned else not self.backend.has_own_memory
            )
            others.append(Allocation(buffer.size, is_on_host))
            if buffer in self._needs_zeros:
                zeroing.append(ProgramStep(FillStep(Place(base, 0, buffer.size), b"\0"), function))
        steps = [*zeroing, *self._steps]
        return PlannedCall(self.backend, steps, self._argument_count, others, results)

    def _result(
        self, value: HostValue, type: Attribute, *, is_on_host: bool
    ) -> ViewResult | int | float:
        if isinstance(number := from_host(value, type), int | float):
            return number
        if not isinstance(value, View):
            raise _CannotPlan
        buffer = value.buffer
        whole = self._range(Span(buffer, 0, buffer.byte_length))
        if (base := self.numbers[whole.buffer]) not in self._allocated:
            raise _CannotPlan
        self._note_reads([whole])
        memory_type = memory_type_of(is_on_host=is_on_host)
        place = Buffer(buffer.allocation, buffer.byte_offset, buffer.byte_length, memory_type)
        return ViewResult(base, place, value.type)


def _writes_all_its_ranges(facts: CommandFacts, step: ProgramStep) -> bool:
    """Whatever the data. A fill or a copy does."""
    if facts.export is None or step.kernel is None:
        return True
    return facts.is_exact and step.kernel.is_scheduled and always_stores(facts.export)
