"""Runs a host program's commands on a back end, each as it comes."""

import threading
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from xdsl.ir import Block, Operation

from hal_explore.abi.memory import MemoryAccess
from hal_explore.analysis.program.argument_uses import Writes
from hal_explore.backends.base import Backend
from hal_explore.errors import Error
from hal_explore.execution.command_steps import step_for, written_spans
from hal_explore.execution.step_lists import ProgramStep, StepLists
from hal_explore.execution.transfers import new_buffer, uploaded
from hal_explore.execution.variants import Selectors
from hal_explore.interpreter import Program
from hal_explore.interpreter.commands import Dispatch, ParameterLoad, QueuedCommand, Span
from hal_explore.runtime.buffer import Allocator, Buffer
from hal_explore.runtime.launch import Bound
from hal_explore.runtime.memory import address_of
from hal_explore.runtime.parameters import Parameters
from hal_explore.runtime.steps import Place


class RunningQueue:
    runs_checks = True

    def __init__(self, selectors: Selectors, backend: Backend) -> None:
        self.selectors, self.backend = selectors, backend
        self._step_lists = StepLists()

    def allocate(self, size: int, lifetime: str) -> Buffer:
        return new_buffer(self.backend, size, zeroed=True)

    def constant(self, data: Buffer) -> Buffer:
        """A copy, since IREE lets a dispatch write to a constant that nothing else uses."""
        return uploaded(self.backend, data.data)

    def parameter(self, load: ParameterLoad) -> Buffer:
        """On the CPU, the user's own bytes, unless the program may write them."""
        data, writable = load.read(), load.writable
        if not isinstance(writable, bool):
            writable = self._writes.may_reach(writable)
        if writable:
            return uploaded(self.backend, data)
        # A file may put a tensor at any byte, but kernels take their words to be aligned.
        if self.backend.has_own_memory or address_of(data) % 4:
            return replace(uploaded(self.backend, data), access=MemoryAccess.READ)
        return Allocator().wrap(data, access=MemoryAccess.READ)

    @cached_property
    def _writes(self) -> Writes:
        return Writes(self.selectors.exports)

    def submit(self, command: QueuedCommand, op: Operation, after: int) -> int:
        bases, places = _as_bases(command.spans)
        step = step_for(command, op, places, self.backend, self.selectors)
        if step is None:
            assert isinstance(command, Dispatch)
            dispatch, bindings = self.selectors.prepare(command, self.backend)
            dispatch.run_in_place(bindings, self.backend)
        else:
            spans = written_spans(command, self.backend, self.selectors)
            self.run_step(command, step, bases, spans, {places[span].base for span in spans})
        return 0

    def run_step(
        self,
        command: QueuedCommand,
        step: ProgramStep,
        bases: Sequence[Bound],
        written_spans: Collection[int],
        written_bases: Collection[int],
    ) -> None:
        key = step.step, step.op
        self._step_lists.run(self.backend, key, lambda: [step], bases, written_bases)

    def fault(self, kind: str, message: str, op: Operation) -> None:
        raise Error(message)


def _as_bases(spans: Sequence[Span]) -> tuple[list[Bound], list[Place]]:
    """A base for each allocation, from the first byte that a span has of it to the last."""
    starts = [span.resource.byte_offset + span.offset for span in spans]
    by_allocation: dict[int, list[int]] = {}
    for number, span in enumerate(spans):
        by_allocation.setdefault(id(span.resource.allocation), []).append(number)
    bases, places = list[Bound](), dict[int, Place]()
    for numbers in by_allocation.values():
        first = min(starts[number] for number in numbers)
        end = max(starts[number] + spans[number].length for number in numbers)
        for number in numbers:
            places[number] = Place(len(bases), starts[number] - first, spans[number].length)
        bases.append(Bound(spans[numbers[0]].resource.allocation[first:end]))
    return bases, [places[number] for number in range(len(spans))]


class Programs:
    """A module's globals on each back end. Its initializers run when they are first needed there."""

    def __init__(self, selectors: Selectors, parameters: Parameters) -> None:
        self.selectors, self.parameters = selectors, parameters
        self._programs: dict[tuple[Block, Backend], Program] = {}
        self._initializing = threading.RLock()

    def on(self, backend: Backend, symbols: Block) -> Program:
        with self._initializing:
            if (symbols, backend) not in self._programs:
                queue = RunningQueue(self.selectors, backend)
                self._programs[symbols, backend] = Program(symbols, queue, self.parameters)
        return self._programs[symbols, backend]
