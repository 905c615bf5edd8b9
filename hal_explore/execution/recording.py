"""Records a call, and keeps what it takes to run it again up to any command."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from hal_explore.abi.view_text import parse_view_type
from hal_explore.analysis.kernel.findings import Finding, in_order
from hal_explore.analysis.program.recording import RecordingFacts, Stop
from hal_explore.backends.base import Backend
from hal_explore.backends.cpu.backend import CPU
from hal_explore.errors import Error, InternalError
from hal_explore.execution.arguments import argument_text, to_host
from hal_explore.execution.caller import Caller
from hal_explore.execution.copies import copied_arguments
from hal_explore.execution.recorder import NeedsValues, Recorder, phantom
from hal_explore.execution.snapshots import Snapshot, take_snapshot
from hal_explore.interpreter.values import HostValue
from hal_explore.runtime.buffer import Buffer, View


class Replayable(Protocol):
    """Commands, and a way to the values around each."""

    @property
    def facts(self) -> RecordingFacts: ...

    def snapshot(self, number: int) -> Snapshot: ...


@dataclass(frozen=True)
class RecordedCall:
    caller: Caller
    arguments: Sequence[HostValue]
    """As they were before the call."""
    backend: Backend
    facts: RecordingFacts

    def snapshot(self, number: int) -> Snapshot:
        return take_snapshot(self.caller, copied_arguments(self.arguments), self.backend, number)


def run_recorded(
    caller: Caller, kept: Sequence[HostValue], given: Sequence[HostValue], recorder: Recorder
) -> RecordedCall:
    """Run a function into a recorder that was made for `given`, which are copies of `kept`.

    If a command cannot be carried out, the recording stops there, and says so in its first finding.
    """
    stop = None
    try:
        recorder.check_results(caller.run_on(recorder, given), caller.function)
    except InternalError:
        raise
    except Error as error:
        if recorder.stopped_at is None:
            raise
        stop = Stop(error, recorder.stopped_at)
    findings = in_order((*recorder.findings, *recorder.flow_findings))
    if stop:
        number = stop.finished if stop.finished < len(recorder.commands) else None
        findings.insert(0, Finding("stopped", str(stop), stop.error.line, command=number))
    facts = RecordingFacts(
        caller.function.sym_name.data,
        [*filter(None, map(argument_text, kept))],
        tuple(recorder.commands),
        tuple(recorder.buffers),
        findings,
        tuple(recorder.events),
        stop,
    )
    return RecordedCall(caller, kept, recorder.backend, facts)


def record_run(caller: Caller, kept: Sequence[HostValue], backend: Backend) -> RecordedCall:
    """Record a call while running it, so that it stops where the call does."""
    own = copied_arguments(kept)
    return run_recorded(caller, kept, own, Recorder(caller.selectors, backend, own, runs=True))


def record(caller: Caller, arguments: Sequence[object], *, may_run: bool = True) -> RecordedCall:
    """Kernels run, on the CPU, only if they may and the program's course depends on what they compute."""
    phantoms: list[Buffer] = []

    def with_shape_as_view(argument: object) -> object:
        if not (isinstance(argument, str) and _is_shape(argument)):
            return argument
        type = parse_view_type(argument)
        phantoms.append(phantom(type.byte_length))
        return View(phantoms[-1], type)

    given = to_host(caller.function, [*map(with_shape_as_view, arguments)])
    kept = copied_arguments(given, shared=phantoms)

    own = copied_arguments(kept, shared=phantoms)
    try:
        return run_recorded(caller, kept, own, Recorder(caller.selectors, CPU, own))
    except NeedsValues:
        if phantoms or not may_run:
            raise
    return record_run(caller, kept, CPU)


def _is_shape(text: str) -> bool:
    """As "4x32xf32" or "f32" is, and neither "4xf32=1" nor the number "0x1f"."""
    return (
        not {"=", "@"} & set(text)
        and bool(re.search(r"\dx|^\s*[a-z]+\d+\s*$", text))
        and not re.fullmatch(r"0x[0-9a-fA-F]+", text)
    )
