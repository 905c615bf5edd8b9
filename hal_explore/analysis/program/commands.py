"""A call as a list of commands on buffers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xdsl.ir import Operation

from hal_explore.analysis.kernel.outline import ExportFacts


@dataclass(frozen=True)
class RecordedBuffer:
    """An allocation. Its `lifetime` is "argument", "constant", or the stream dialect's word."""

    name: str
    lifetime: str
    size: int


class ByteRange(NamedTuple):
    buffer: RecordedBuffer
    offset: int
    length: int

    @property
    def end(self) -> int:
        return self.offset + self.length

    def __str__(self) -> str:
        return f"{self.buffer.name}[{self.offset}:{self.end}]"


@dataclass(frozen=True)
class CommandFacts:
    """A dispatch, under its export's name, or a "fill" or a "copy"."""

    name: str
    constants: tuple[int, ...]
    reads: tuple[ByteRange, ...]
    writes: tuple[ByteRange, ...]
    is_exact: bool
    """False where the constants do not settle which bytes of these ranges are touched."""
    line: int | None
    number: int
    """Its place in the recording."""
    export: ExportFacts | None = field(repr=False, compare=False)
    op: Operation = field(repr=False, compare=False)
    workload: tuple[int, ...] = ()
    bindings: tuple[ByteRange, ...] = ()
    """What it claims, by flat index."""
    unknown: tuple[ByteRange, ...] = ()
    """What it gives to ops that we do not know, which may read or write it."""


def merged(ranges: Sequence[ByteRange]) -> tuple[ByteRange, ...]:
    joined: list[ByteRange] = []
    for each in sorted(
        (each for each in ranges if each.length > 0),
        key=lambda each: (each.buffer.name, each.offset),
    ):
        if joined and joined[-1].buffer == each.buffer and each.offset <= joined[-1].end:
            joined[-1] = joined[-1]._replace(
                length=max(joined[-1].end, each.end) - joined[-1].offset
            )
        else:
            joined.append(each)
    return tuple(joined)


def add_ranges(
    known: dict[RecordedBuffer, tuple[ByteRange, ...]], ranges: Sequence[ByteRange]
) -> None:
    for buffer in {each.buffer for each in ranges}:
        known[buffer] = merged([*known.get(buffer, ()), *(x for x in ranges if x.buffer == buffer)])


def _shared(first: Sequence[ByteRange], second: Sequence[ByteRange]) -> Iterator[ByteRange]:
    """Both are `merged`."""
    rest: Any = iter(second)
    b: ByteRange | None = next(rest, None)
    for a in first:
        while b is not None and (b.buffer.name, b.offset) < (a.buffer.name, a.end):
            if a.buffer == b.buffer and (start := max(a.offset, b.offset)) < min(a.end, b.end):
                yield ByteRange(a.buffer, start, min(a.end, b.end) - start)
            if a.buffer == b.buffer and b.end > a.end:
                break
            b = next(rest, None)


def covers(whole: Sequence[ByteRange], parts: Sequence[ByteRange]) -> bool:
    """Both are `merged`."""
    return sum(each.length for each in _shared(parts, whole)) == sum(each.length for each in parts)
