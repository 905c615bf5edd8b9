"""A queue that writes each command down. Unless it is told to run them, nothing is allocated or run."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from xdsl.ir import Operation

from hal_explore.abi.memory import MemoryType
from hal_explore.abi.packing import Bytes
from hal_explore.analysis.kernel.findings import Finding, misalignment
from hal_explore.analysis.kernel.footprint import Touch, footprint
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.program.access_log import AccessLog
from hal_explore.analysis.program.commands import (
    ByteRange,
    CommandFacts,
    RecordedBuffer,
    merged,
)
from hal_explore.api.device import Device
from hal_explore.dialects.origin import line_of
from hal_explore.errors import Error
from hal_explore.execution.queue import RunningQueue, facts_for
from hal_explore.execution.value_semantics import buffer_of
from hal_explore.host.commands import Command, Dispatch, Span
from hal_explore.runtime.buffer import Buffer, View
from hal_explore.runtime.memory import Resident

_numbers = itertools.count(1)
_FOOTPRINTS_KEPT = 1 << 10
"""A loop dispatches the same kernels with the same constants again and again."""


class NeedsValues(Error):
    """Something read a buffer that has only a size."""


class _Nowhere:
    device = None

    def __init__(self) -> None:
        self.address = next(_numbers) << 64

    def read(self, offset: int, size: int) -> Bytes:
        raise NeedsValues(
            "this depends on values, and the call was given only shapes",
            hint="record it with real inputs",
        )

    def write(self, offset: int, data: Bytes) -> None:
        pass


def phantom(size: int) -> Buffer:
    """A buffer with no bytes."""
    return Buffer(Resident(_Nowhere(), 0, size), 0, size, MemoryType.DEVICE_LOCAL)


def _touches(export: ExportFacts, words: tuple[int, ...]) -> list[Touch]:
    return list(footprint(export, words))


class Recorder:
    runs_checks = False

    def __init__(
        self, exports: Mapping[str, Any], device: Device, given: Sequence[Any], runs: bool = False
    ) -> None:
        self._exports, self._device = exports, device
        self._runner = RunningQueue(exports, device) if runs else None
        self._known: dict[int, tuple[Buffer, RecordedBuffer]] = {}
        self._counts, self.numbers = Counter[str](), dict[RecordedBuffer, int]()
        self.commands: list[CommandFacts] = []
        self.findings: list[Finding] = []
        """Of one command or op alone: those that a run would stop for, and misalignments."""
        self.flow_findings: list[Finding] = []
        """Of how data flows between commands."""
        self._accesses = AccessLog()
        self._footprint = lru_cache(_FOOTPRINTS_KEPT)(_touches)
        for number, each in enumerate(given):
            if isinstance(each, View):
                self.add(each.buffer, "argument", number)

    @property
    def buffers(self) -> list[RecordedBuffer]:
        return [each for _, each in self._known.values()]

    @property
    def known(self) -> list[tuple[Buffer, RecordedBuffer]]:
        return [*self._known.values()]

    def add(self, buffer: Buffer, lifetime: str, number: int | None = None) -> Buffer:
        if id(buffer.allocation) not in self._known:
            name = f"{lifetime} {self._counts[lifetime] if number is None else number}"
            self._counts[lifetime] += 1
            self._known[id(buffer.allocation)] = (
                buffer,
                RecordedBuffer(name, lifetime, buffer.allocation.size),
            )
            self.numbers[self._known[id(buffer.allocation)][1]] = len(self.numbers)
        return buffer

    def allocate(self, size: int, lifetime: str) -> Buffer:
        return self.add(
            self._runner.allocate(size, lifetime) if self._runner else phantom(size), lifetime
        )

    def constant(self, data: Buffer) -> Buffer:
        return self.add(
            self._runner.constant(data) if self._runner else phantom(data.byte_length), "constant"
        )

    def _range(self, span: Span, start: int = 0, end: int | None = None) -> ByteRange:
        resource, offset, length = span
        _, buffer = self._known[id(self.add(resource, "constant").allocation)]
        return ByteRange(
            buffer,
            resource.byte_offset + offset + start,
            min(length, length if end is None else end) - start,
        )

    def submit(self, command: Command, op: Operation, after: int) -> int:
        line, number = line_of(op), len(self.commands)
        if isinstance(command, Dispatch):
            recorded, found = self._dispatch(command, op, number)
        else:
            *reads, target = map(self._range, command.spans)
            name, found = type(command).__name__.lower(), list[Finding]()
            recorded = CommandFacts(
                name, (), merged(reads), merged([target]), True, line, number, None, op
            )
        for resource, offset, length in command.spans:
            if offset + length > (size := resource.byte_length) or min(offset, length) < 0:
                message = f"{recorded.name} names {length:,} bytes at {offset:,} of a resource of {size:,}"
                found.append(Finding("out-of-bounds", message, line, offset=offset, length=length))
        self.findings += [each._replace(command=number) for each in found]
        if self._runner and all(each.kind == "misaligned" for each in found):
            self._runner.submit(command, op, after)
        self.commands.append(recorded)
        self.flow_findings += self._accesses.add(recorded, after)
        return 1 << number

    def fault(self, kind: str, message: str, op: Operation) -> None:
        self.findings.append(Finding(kind, message, line_of(op)))

    def check_results(self, results: Sequence[Any], op: Operation) -> None:
        for number, result in enumerate(results):
            if buffer := buffer_of(result):
                whole = self._range(Span(buffer, 0, result.byte_length))
                if count := self._accesses.unwritten_bytes(whole):
                    message = f"result {number} is {whole}, of which nothing wrote {count:,} bytes"
                    self.flow_findings.append(Finding("unwritten-result", message, line_of(op)))

    def _dispatch(
        self, command: Dispatch, op: Operation, number: int
    ) -> tuple[CommandFacts, list[Finding]]:
        facts, name = facts_for(self._exports, command, self._device), command.export
        words = command.words
        reads, writes, found, is_exact = list[ByteRange](), list[ByteRange](), list[Finding](), True
        unknown: list[ByteRange] = []
        for touch in self._footprint(facts, words):
            subspan, user = touch.subspan, touch.op
            index = int(facts.layout.flat_index(*subspan.slot))
            span = command.spans[index]
            touched = unknown if touch.is_unknown else writes if touch.writes else reads
            touched.extend(self._range(span, *run) for run in touch.runs)
            is_exact &= touch.is_exact
            found += misalignment(subspan, index, span.resource.byte_offset + span.offset)
            if (subspan.end or 0) > span.length:
                message = f"{name} has a subspan that ends at byte {subspan.end:,} of a binding of {span.length:,}"
                found.append(
                    Finding(
                        "out-of-bounds",
                        message,
                        line_of(op),
                        None,
                        index,
                        subspan.offset,
                        subspan.byte_length,
                    )
                )
            if not touch.is_inside:
                message = (
                    f"{name} has a slice that is not inside its subspan of {subspan.type_name}"
                )
                found.append(Finding("out-of-bounds", message, line_of(user), binding=index))
            if touch.writes and subspan.op.is_read_only_in(facts.layout):
                message = f"{name} writes to binding {index}, which is read-only"
                found.append(Finding("read-only-write", message, line_of(user), binding=index))
        claimed = tuple(map(self._range, command.spans))
        ranges = merged(reads), merged(writes)
        return CommandFacts(
            name,
            words,
            *ranges,
            is_exact,
            line_of(op),
            number,
            facts,
            op,
            tuple(command.workload),
            claimed,
            merged(unknown),
        ), found
