"""IREE's own files as recordings: a capture, whose values come from running its binaries, or a profile."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from hal_explore.analysis.kernel.findings import Finding, in_order
from hal_explore.analysis.program.commands import CommandFacts
from hal_explore.analysis.program.recording import RecordingFacts, Stop
from hal_explore.analysis.program.timing import Timing
from hal_explore.backends.cpu.backend import CPU
from hal_explore.backends.iree.backend import IreeBackend
from hal_explore.backends.iree.binaries import LoadedBinaries
from hal_explore.backends.iree.compiled import BoundRange
from hal_explore.errors import Error
from hal_explore.execution.loaded_module import LoadedModule
from hal_explore.execution.queue import RunningQueue
from hal_explore.execution.recorder import Recorder
from hal_explore.execution.snapshots import Snapshot, no_values, snapshot_around
from hal_explore.formats.capture import (
    Capture,
    CapturedCopy,
    CapturedDispatch,
    CapturedFill,
    HostWrite,
    NewBuffer,
    Range,
    Step,
    read_capture,
)
from hal_explore.formats.iree_profile import read_iree_profile
from hal_explore.interpreter.commands import Copy, Dispatch, Fill, Queue, QueuedCommand, Span
from hal_explore.interpreter.submissions import CompiledDispatch
from hal_explore.runtime.buffer import Buffer

_NO_OP = ModuleOp([])
"""These commands come from no line of IR."""


class CapturedCall:
    def __init__(self, path: Path, module: LoadedModule | None, backend: IreeBackend) -> None:
        """With the `module` that the capture's program was compiled from, its kernels are known."""
        self._capture: Capture = read_capture(path)
        self._module, self._backend = module, backend
        self._selectors = (module or LoadedModule(_NO_OP)).selectors
        self.facts = self._record(path.name)

    def _record(self, name: str) -> RecordingFacts:
        recorder, commands = Recorder(self._selectors, CPU, ()), list[CommandFacts]()
        for step, command in self._commands(recorder, lambda span, _: recorder.note_store(span)):
            # A capture has none of the host's waits, so it cannot show that two commands race.
            recorder.submit(command, _NO_OP, (1 << len(commands)) - 1)
            workgroups = tuple(step.workgroups) if isinstance(step, CapturedDispatch) else ()
            commands.append(replace(recorder.commands[-1], workgroups=workgroups))
        findings = in_order((*recorder.findings, *recorder.flow_findings))
        stop = self._capture.stop and Stop(self._capture.stop, len(commands))
        if stop:
            findings.insert(0, Finding("stopped", str(stop), None))
        buffers = tuple(recorder.buffers)
        return RecordingFacts(name, (), commands, buffers, findings, stop=stop, is_from_file=True)

    def _commands(
        self, queue: Queue, write: Callable[[Span, HostWrite], None]
    ) -> Iterator[tuple[Step, QueuedCommand]]:
        buffers: dict[int, Buffer] = {}

        def span(place: Range) -> Span:
            return Span(buffers[place.buffer], place.offset, place.length)

        for step in self._capture.steps:
            match step:
                case NewBuffer(number, size, is_imported):
                    lifetime = "transient" if number in self._capture.freed else "buffer"
                    buffers[number] = queue.allocate(size, "imported" if is_imported else lifetime)
                case HostWrite(target):
                    write(span(target), step)
                case CapturedFill(target, pattern):
                    yield step, Fill(span(target), pattern)
                case CapturedCopy(source, target):
                    yield step, Copy(span(source), span(target))
                case CapturedDispatch():
                    yield step, self._dispatch(step, [*map(span, step.bindings)])

    def _dispatch(self, step: CapturedDispatch, spans: Sequence[Span]) -> Dispatch:
        name = step.function.name
        if self._module is None:
            variant = step.binary.format
            return CompiledDispatch("", name, (), step.words, spans, variant, step.workgroups, None)
        export = self._module.exports[name].facts if name in self._module.exports else None
        counts = export and (export.layout.constants, len(export.layout.bindings))
        if not (export and export.has_interface) or counts != (len(step.words), len(spans)):
            raise Error(
                f"the capture dispatches {name}, and the module has no such kernel with its layout",
                hint="give the program at --compile-to=executable-sources, with the same flags",
            )
        return Dispatch(export.executable, name, (), step.words, spans)

    @cached_property
    def _binaries(self) -> LoadedBinaries:
        used = [step.binary for step in self._capture.steps if isinstance(step, CapturedDispatch)]
        return LoadedBinaries(used, self._backend)

    def _run(self, queue: RunningQueue, step: Step, command: QueuedCommand) -> None:
        if isinstance(step, CapturedDispatch):
            bindings = [BoundRange(*span) for span in command.spans]
            self._binaries.dispatch(
                step.binary, step.function, bindings, step.workgroups, step.words
            )
        else:
            queue.submit(command, _NO_OP, 0)

    def snapshot(self, number: int) -> Snapshot:
        self._capture.file.require_unchanged()
        queue = RunningQueue(self._selectors, CPU)
        commands = self._commands(queue, lambda span, step: span.buffer.write(step.read()))
        for earlier in range(number):
            step, command = next(commands)
            try:
                self._run(queue, step, command)
            except Error as error:
                raise no_values(number, earlier, error) from None
        step, command = next(commands)
        run, export = partial(self._run, queue, step, command), self.facts.commands[number].export
        return snapshot_around(run, command, export, self._selectors, self._backend)


@dataclass(frozen=True)
class ProfiledCall:
    """A profile on its own, which has only the names, workgroups and times of dispatches."""

    facts: RecordingFacts

    @staticmethod
    def read(path: Path) -> "ProfiledCall":
        dispatches, span = read_iree_profile(path)
        commands = [
            CommandFacts(
                name,
                constants=(),
                reads=(),
                writes=(),
                is_exact=False,
                line=None,
                number=number,
                export=None,
                op=_NO_OP,
                workgroups=workgroups,
                variant="IREE's device",
            )
            for number, (name, workgroups, _) in enumerate(dispatches)
        ]
        seconds = [dispatch.seconds for dispatch in dispatches]
        timing = Timing("IREE's kernels", f"of one run, {span}. Dispatches may overlap", seconds)
        facts = RecordingFacts(path.name, (), commands, (), [], timing=timing, is_from_file=True)
        return ProfiledCall(facts)

    def snapshot(self, number: int) -> Snapshot:
        raise Error("a profile has no values", hint="a capture, from --device_replay_output, has")
