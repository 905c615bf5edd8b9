"""A call as a list of commands on buffers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from xdsl.ir import Operation

from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import Subspan
from hal_explore.dialects import util

Access = Literal["read", "write", "unknown"]


@dataclass(frozen=True)
class RecordedBuffer:
    """An allocation. `lifetime` is "argument", "constant", "parameter", or one of `stream`'s, such as "transient".

    The `hal` phase names no lifetimes. There, what is freed again is a "transient", and the rest a "buffer".
    """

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


class Touched(NamedTuple):
    """The bytes that one op of a kernel touches, through a subspan of the binding with this flat index."""

    access: Access
    ranges: Sequence[ByteRange]
    binding: int
    subspan: Subspan


@dataclass(frozen=True)
class CommandFacts:
    """One command. `name` is the export's name for a dispatch, or else "fill" or "copy"."""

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
    """The range that is bound to each binding, by flat index."""
    unknown: tuple[ByteRange, ...] = ()
    """The ranges that it may read or write: what a compiled kernel binds, or unknown ops are given."""
    workgroups: tuple[int, ...] = ()
    """The counts that a dispatch of a compiled kernel gives."""
    variant: str = ""
    """The variant that holds its kernel, if that is compiled."""
    touched: tuple[Touched, ...] = field(default=(), repr=False, compare=False)
    """What `reads`, `writes` and `unknown` are made of, before neighbouring tensors are joined."""

    @property
    def is_of_initializer(self) -> bool:
        """Whether it runs once, when the module is loaded, and not in each call."""
        op: Operation | None = self.op
        while op is not None and not isinstance(op, util.InitializerOp):
            op = op.parent_op()
        return op is not None

    @property
    def has_exact_bytes(self) -> bool:
        """If not, `bytes` is an upper bound. A kernel may load a whole table, and pick a few rows of it."""
        return self.is_exact and not (self.export and self.export.picks_elements)

    @property
    def bytes(self) -> int | None:
        """Those read plus those written, each counted once. See `has_exact_bytes`."""
        if self.unknown or self.variant:
            return None
        return sum(part.length for part in (*self.reads, *self.writes))


def merged(ranges: Sequence[ByteRange]) -> tuple[ByteRange, ...]:
    """Sort ranges by buffer and offset, and join those that overlap or touch."""
    joined: list[ByteRange] = []
    for part in sorted(
        (part for part in ranges if part.length > 0),
        key=lambda part: (part.buffer.name, part.offset),
    ):
        if joined and joined[-1].buffer == part.buffer and part.offset <= joined[-1].end:
            joined[-1] = joined[-1]._replace(
                length=max(joined[-1].end, part.end) - joined[-1].offset
            )
        else:
            joined.append(part)
    return tuple(joined)


def add_ranges(
    known: dict[RecordedBuffer, tuple[ByteRange, ...]], ranges: Sequence[ByteRange]
) -> None:
    for buffer in {part.buffer for part in ranges}:
        known[buffer] = merged(
            [*known.get(buffer, ()), *(part for part in ranges if part.buffer == buffer)]
        )


def _shared(first: Sequence[ByteRange], second: Sequence[ByteRange]) -> Iterator[ByteRange]:
    """The intersection of two lists of ranges, both of which must be `merged`."""
    rest = iter(second)
    b = next(rest, None)
    for a in first:
        while b is not None and (b.buffer.name, b.offset) < (a.buffer.name, a.end):
            if a.buffer == b.buffer and (start := max(a.offset, b.offset)) < min(a.end, b.end):
                yield ByteRange(a.buffer, start, min(a.end, b.end) - start)
            if a.buffer == b.buffer and b.end > a.end:
                break
            b = next(rest, None)


def covers(whole: Sequence[ByteRange], parts: Sequence[ByteRange]) -> bool:
    """Whether every byte of `parts` is in `whole`. Both must be `merged`."""
    return sum(overlap.length for overlap in _shared(parts, whole)) == sum(
        part.length for part in parts
    )
