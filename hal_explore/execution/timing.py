"""Times each command of a call on one of our devices.

The call is run once, which compiles its kernels and keeps each command as a prepared step. Those are
then run again in order, from the same bytes, with no interpreter between them. So each finds the caches
as the commands before it leave them, and not as its own last run did.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from hal_explore.abi.packing import Bytes
from hal_explore.backends.base import Backend
from hal_explore.execution.caller import Caller
from hal_explore.execution.copies import copied_arguments
from hal_explore.execution.queue import RunningQueue
from hal_explore.execution.recorder import Recorder
from hal_explore.execution.recording import RecordedCall, run_recorded
from hal_explore.execution.step_lists import ProgramStep, StepList
from hal_explore.execution.variants import Selectors
from hal_explore.interpreter.commands import QueuedCommand
from hal_explore.interpreter.values import HostValue
from hal_explore.runtime.buffer import Buffer
from hal_explore.runtime.launch import Bound
from hal_explore.runtime.memory import Located, address_of, on_host
from hal_explore.runtime.steps import Base

_MOST_RUNS = 9
_SECONDS_ENOUGH = 0.5


class TimedCall(NamedTuple):
    recorded: RecordedCall
    times: Sequence[Sequence[float]]
    """Each command's seconds in each run. One that runs in a process of its own has none."""
    runs: int


class _Kept(NamedTuple):
    steps: StepList
    bases: Sequence[Located]

    def timed(self) -> float:
        fault, seconds = self.steps.runner.timed(self.bases)
        if fault:
            raise self.steps.error(fault)
        return seconds


class _KeepingQueue(RunningQueue):
    def __init__(self, selectors: Selectors, backend: Backend, commands: Sequence[object]) -> None:
        """`commands` is the recorder's list, whose last is the one that is being submitted."""
        super().__init__(selectors, backend)
        self._commands = commands
        self.kept: dict[int, _Kept] = {}
        self._first_bytes: dict[int, tuple[Buffer, Bytes]] = {}

    def run_step(
        self,
        command: QueuedCommand,
        step: ProgramStep,
        bases: Sequence[Bound],
        written_spans: Collection[int],
        written_bases: Collection[int],
    ) -> None:
        for span in written_spans:
            memory = command.spans[span].resource.allocation
            if id(memory) not in self._first_bytes:
                whole = Buffer(memory, 0, memory.size)
                self._first_bytes[id(memory)] = whole, on_host(memory).copy()
        steps = StepList(self.backend, [step], [Base()] * len(bases))
        kept = _Kept(steps, [(base.data, address_of(base.data)) for base in bases])
        kept.timed()
        self.kept[len(self._commands) - 1] = kept

    def run_again(self) -> list[float]:
        for buffer, data in self._first_bytes.values():
            buffer.write(data)
        return [kept.timed() for kept in self.kept.values()]


def time_call(caller: Caller, arguments: Sequence[HostValue], backend: Backend) -> TimedCall:
    kept = copied_arguments(arguments)
    own = copied_arguments(kept)
    recorder = Recorder(caller.selectors, backend, own)
    recorder.runner = queue = _KeepingQueue(caller.selectors, backend, recorder.commands)
    recorded = run_recorded(caller, kept, own, recorder)
    runs = [queue.run_again()]
    while len(runs) < _MOST_RUNS and sum(map(sum, runs)) < _SECONDS_ENOUGH:
        runs.append(queue.run_again())
    by_command = dict(zip(queue.kept, zip(*runs, strict=True), strict=True))
    times = [by_command.get(command.number, ()) for command in recorder.commands]
    return TimedCall(recorded, times, len(runs))
