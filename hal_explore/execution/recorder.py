"""A queue that writes each command down. Unless it is told to run them, nothing is allocated or run."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from xdsl.ir import Operation

from hal_explore.abi.memory import MemoryType
from hal_explore.abi.packing import Bytes
from hal_explore.analysis.kernel.findings import Finding, misalignment
from hal_explore.analysis.kernel.footprint import Touch, footprint
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.program.access_log import AccessLog
from hal_explore.analysis.program.commands import (
    Access,
    ByteRange,
    CommandFacts,
    RecordedBuffer,
    Touched,
    merged,
)
from hal_explore.analysis.program.events import RecordedEvent, runs_of_bits
from hal_explore.backends.base import Backend
from hal_explore.caches import Cache
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.origin import line_of
from hal_explore.errors import Error
from hal_explore.execution.compiled_dispatches import claimed_facts
from hal_explore.execution.queue import RunningQueue
from hal_explore.execution.value_semantics import buffer_of
from hal_explore.execution.variants import Selectors
from hal_explore.interpreter.commands import (
    Copy,
    Dispatch,
    Fill,
    ParameterLoad,
    QueuedCommand,
    Span,
)
from hal_explore.interpreter.submissions import CompiledDispatch, Event, Observer
from hal_explore.interpreter.values import HostValue
from hal_explore.runtime.buffer import Buffer, View
from hal_explore.runtime.memory import Resident
from hal_explore.runtime.parameters import ParameterName

_numbers = itertools.count(1)


class NeedsValues(Error):
    """Something read a buffer that has only a size."""


def _needs_values() -> NeedsValues:
    return NeedsValues(
        "this depends on values, and the call was given only shapes",
        hint="record it with real inputs",
    )


class _Nowhere:
    device = None

    def __init__(self) -> None:
        self.address = next(_numbers) << 64

    def read(self, offset: int, size: int) -> Bytes:
        raise _needs_values()

    def write(self, offset: int, data: Bytes) -> None:
        pass


def phantom(size: int) -> Buffer:
    """A buffer with no bytes."""
    return Buffer(Resident(_Nowhere(), 0, size), 0, size, MemoryType.DEVICE_LOCAL)


class Recorder(Observer):
    """A `Queue` that writes each command down and, if it `runs`, carries it out too."""

    runs_checks = False

    def __init__(
        self,
        selectors: Selectors,
        backend: Backend,
        given: Sequence[HostValue],
        *,
        runs: bool = False,
    ) -> None:
        self.selectors, self.backend = selectors, backend
        self.runner = RunningQueue(selectors, backend) if runs else None
        self.known: list[tuple[Buffer, RecordedBuffer]] = []
        """Each allocation as it was first seen, the arguments first."""
        self._by_allocation: dict[int, RecordedBuffer] = {}
        self._counts = Counter[str]()
        self._loads = Counter[ParameterName]()
        self.numbers: dict[RecordedBuffer, int] = {}
        self.commands: list[CommandFacts] = []
        self.findings: list[Finding] = []
        """Of one command or op alone: those that a run would stop for, and misalignments."""
        self.flow_findings: list[Finding] = []
        """Of how data flows between commands."""
        self.events: list[RecordedEvent] = []
        self.stopped_at: int | None = None
        """The number of the command that could not be carried out, or that the program did not reach."""
        self._unrun: set[RecordedBuffer] = set()
        """The buffers that a command would have written, had it been run."""
        self._unknowable: set[RecordedBuffer] = set()
        """The buffers that may hold what a compiled kernel computes."""
        self._accesses = AccessLog()
        self._footprints: Cache[Hashable, list[Touch]] = Cache("footprints")
        for number, argument in enumerate(given):
            if buffer := buffer_of(argument):
                self._add(buffer, "argument", number)

    @property
    def buffers(self) -> list[RecordedBuffer]:
        return list(self.numbers)

    def _add(self, buffer: Buffer, lifetime: str, label: int | str | None = None) -> RecordedBuffer:
        if id(buffer.allocation) not in self._by_allocation:
            name = f"{lifetime} {self._counts[lifetime] if label is None else label}"
            self._counts[lifetime] += 1
            recorded = RecordedBuffer(name, lifetime, buffer.allocation.size)
            self._by_allocation[id(buffer.allocation)] = recorded
            self.numbers[recorded] = len(self.known)
            self.known.append((buffer, recorded))
        return self._by_allocation[id(buffer.allocation)]

    def allocate(self, size: int, lifetime: str) -> Buffer:
        buffer = self.runner.allocate(size, lifetime) if self.runner else phantom(size)
        self._add(buffer, lifetime)
        return buffer

    def constant(self, data: Buffer) -> Buffer:
        buffer = self.runner.constant(data) if self.runner else phantom(data.byte_length)
        self._add(buffer, "constant")
        return buffer

    def parameter(self, load: ParameterLoad) -> Buffer:
        buffer = self.runner.parameter(load) if self.runner else phantom(load.length)
        self._loads[load.name] += 1
        count = self._loads[load.name]
        self._add(buffer, "parameter", str(load.name) if count == 1 else f"{load.name} ({count})")
        return buffer

    def _range(self, span: Span, start: int = 0, end: int | None = None) -> ByteRange:
        """The bytes of a span from `start` to `end`, or as many of them as it has."""
        resource, offset, length = span
        end = length if end is None else min(length, end)
        buffer = self._add(resource, "constant")
        return ByteRange(buffer, resource.byte_offset + offset + start, end - start)

    def submit(self, command: QueuedCommand, op: Operation, after: int) -> int:
        number = len(self.commands)
        try:
            return self._take(command, op, after)
        except Error:
            self.stopped_at = number
            raise

    def _take(self, command: QueuedCommand, op: Operation, after: int) -> int:
        number, findings = len(self.commands), list[Finding]()
        if isinstance(command, CompiledDispatch):
            facts = claimed_facts(command, op, [*map(self._range, command.spans)], number)
        elif isinstance(command, Dispatch):
            facts, findings = self._dispatch(command, op)
        else:
            facts = self._transfer(command, op)
        findings += _ranges_outside_resources(facts, command.spans)
        self.findings += [finding._replace(command=number) for finding in findings]
        self.commands.append(facts)
        self.flow_findings += self._accesses.add(facts, after)
        changed = {bytes.buffer for bytes in (*facts.writes, *facts.unknown)}
        if facts.variant or any(bytes.buffer in self._unknowable for bytes in facts.reads):
            self._unknowable |= changed
        elif not self.runner:
            self._unrun |= changed
        elif all(finding.kind == "misaligned" for finding in findings):
            self.runner.submit(command, op, after)
        return 1 << number

    def note(self, event: Event) -> None:
        ranges = tuple(map(self._range, event.spans))
        place = line_of(event.op), len(self.commands)
        waits_for = runs_of_bits(event.after)
        self.events.append(RecordedEvent(event.kind, *place, waits_for, ranges, event.is_reusable))

    def note_store(self, span: Span) -> None:
        if id(span.resource.allocation) in self._by_allocation:
            self._accesses.mark_written(self._range(span))

    def require_values(self, buffer: Buffer) -> None:
        recorded = self._by_allocation.get(id(buffer.allocation))
        if recorded and recorded in self._unknowable:
            self.stopped_at = len(self.commands)
            raise Error(
                f"the host reads {recorded.name}, which may hold what a compiled kernel computes",
                hint="with real inputs, --compile-to=executable-sources records past this",
            )
        if recorded in self._unrun:
            raise _needs_values()

    def fault(self, kind: str, message: str, op: Operation) -> None:
        self.findings.append(Finding(kind, message, line_of(op)))

    def check_results(self, results: Sequence[HostValue], function: Function) -> None:
        ending = function.body.blocks[-1].last_op or function
        for number, result in enumerate(results):
            if isinstance(result, View | Buffer) and (buffer := buffer_of(result)):
                whole = self._range(Span(buffer, 0, result.byte_length))
                if count := self._accesses.unwritten_bytes(whole):
                    message = f"result {number} is {whole}, of which nothing wrote {count:,} bytes"
                    self.flow_findings.append(Finding("unwritten-result", message, line_of(ending)))

    def _transfer(self, command: Fill | Copy, op: Operation) -> CommandFacts:
        *sources, target = map(self._range, command.spans)
        return CommandFacts(
            name="fill" if isinstance(command, Fill) else "copy",
            constants=(),
            reads=merged(sources),
            writes=merged([target]),
            is_exact=True,
            line=line_of(op),
            number=len(self.commands),
            export=None,
            op=op,
        )

    def _dispatch(self, command: Dispatch, op: Operation) -> tuple[CommandFacts, list[Finding]]:
        export, words = self.selectors.export_for(command, self.backend), command.words
        # A loop dispatches the same kernels with the same constants again and again.
        touches = self._footprints.get_or_make((export, words), lambda: [*footprint(export, words)])
        touched: list[Touched] = []
        ranges: dict[Access, list[ByteRange]] = {"read": [], "write": [], "unknown": []}
        findings: list[Finding] = []
        for touch in touches:
            binding = int(export.layout.flat_index(*touch.subspan.slot))
            access = "unknown" if touch.is_unknown else "write" if touch.writes else "read"
            own = [self._range(command.spans[binding], *run) for run in touch.runs]
            ranges[access] += own
            touched.append(Touched(access, own, binding, touch.subspan))
            findings += _faults_of(touch, export, command, binding, op)
        if not export.has_interface:  # A lowered kernel does not show which bytes it touches.
            for declared, span in zip(export.layout.bindings, command.spans, strict=False):
                ranges["read" if declared.read_only else "unknown"].append(self._range(span))
        facts = CommandFacts(
            name=command.export,
            constants=words,
            reads=merged(ranges["read"]),
            writes=merged(ranges["write"]),
            is_exact=export.has_interface and all(touch.is_exact for touch in touches),
            line=line_of(op),
            number=len(self.commands),
            export=export,
            op=op,
            workload=tuple(command.workload),
            bindings=tuple(map(self._range, command.spans)),
            unknown=merged(ranges["unknown"]),
            touched=tuple(touched),
        )
        return facts, findings


def _ranges_outside_resources(facts: CommandFacts, spans: Sequence[Span]) -> Iterator[Finding]:
    for resource, offset, length in spans:
        if offset + length > (size := resource.byte_length) or min(offset, length) < 0:
            message = f"{facts.name} names {length:,} bytes at {offset:,} of a resource of {size:,}"
            yield Finding("out-of-bounds", message, facts.line, offset=offset, length=length)


def _faults_of(
    touch: Touch, export: ExportFacts, command: Dispatch, binding: int, op: Operation
) -> Iterator[Finding]:
    subspan, span, name = touch.subspan, command.spans[binding], command.export
    yield from misalignment(subspan, binding, span.resource.byte_offset + span.offset)
    if (subspan.end or 0) > span.length:
        message = f"{name} has a subspan that ends at byte {subspan.end:,} of a binding of {span.length:,}"
        yield Finding(
            "out-of-bounds",
            message,
            line_of(op),
            binding=binding,
            offset=subspan.offset,
            length=subspan.byte_length,
        )
    if not touch.is_inside:
        message = f"{name} has a slice that is not inside its subspan of {subspan.type_name}"
        yield Finding("out-of-bounds", message, line_of(touch.op), binding=binding)
    if touch.writes and subspan.op.is_read_only_in(export.layout):
        message = f"{name} writes to binding {binding}, which is read-only"
        yield Finding("read-only-write", message, line_of(touch.op), binding=binding)
