"""Finds hazards and reads of unwritten bytes as commands are recorded.

Each buffer is cut into pieces at the edges of the ranges seen so far. A piece knows its last
writer and its readers since, which are all that a new command can conflict with first. So the
work and the findings grow with the commands, not with their pairs.
"""

from collections.abc import Iterator
from typing import NamedTuple

from hal_explore.analysis.kernel.findings import Finding
from hal_explore.analysis.program.commands import ByteRange, CommandFacts, RecordedBuffer
from hal_explore.analysis.program.pieces import Pieces

_STARTS_UNWRITTEN = ("transient", "external", "variable", "buffer")
"""The lifetimes of the memory that a program allocates and only commands write."""


class _Readers(NamedTuple):
    """A linked list, so that the halves of a piece that is cut can share it."""

    latest: CommandFacts
    earlier: "_Readers | None"


class _Piece(NamedTuple):
    is_written: bool = False
    """Whether any command may have written it, even one whose ranges are not exact."""
    writer: CommandFacts | None = None
    readers: _Readers | None = None


class AccessLog:
    def __init__(self) -> None:
        self._buffers: dict[RecordedBuffer, Pieces[_Piece]] = {}

    def add(self, command: CommandFacts, finished: int) -> list[Finding]:
        """Record a command, and return at most one finding of each kind.

        `finished` is a bit set of the numbers of the commands that are ordered before it.
        """
        findings: list[Finding | None] = []
        if command.is_exact:
            findings = [self._unwritten_read(command), self._hazard(command, finished)]
        self._note(command)
        return [finding for finding in findings if finding]

    def mark_written(self, bytes: ByteRange) -> None:
        """Note a write that can make no hazard: the host's, or one that is not exact."""
        known = self._pieces_of(bytes.buffer)
        for index in known.covering(bytes):
            known.pieces[index] = known.pieces[index]._replace(is_written=True)

    def unwritten_bytes(self, bytes: ByteRange) -> int:
        if bytes.buffer.lifetime not in _STARTS_UNWRITTEN:
            return 0
        return sum(part.length for part, piece in self._split(bytes) if not piece.is_written)

    def _pieces_of(self, buffer: RecordedBuffer) -> Pieces[_Piece]:
        if buffer not in self._buffers:
            self._buffers[buffer] = Pieces(_Piece())
        return self._buffers[buffer]

    def _split(self, bytes: ByteRange) -> Iterator[tuple[ByteRange, _Piece]]:
        return self._pieces_of(bytes.buffer).split(bytes)

    def _unwritten_read(self, command: CommandFacts) -> Finding | None:
        for read in command.reads:
            if count := self.unwritten_bytes(read):
                message = f"{command.name} reads {read}, of which nothing wrote {count:,} bytes"
                return Finding("uninitialized-read", message, command.line, command=command.number)
        return None

    def _hazard(self, command: CommandFacts, finished: int) -> Finding | None:
        for earlier, part in self._conflicts(command):
            if not finished >> earlier.number & 1:
                other = f"command {earlier.number}, {earlier.name} (line {earlier.line})"
                message = f"{command.name} may run with {other}, and one writes {part}"
                return Finding("hazard", message, command.line, command=command.number)
        return None

    def _conflicts(self, command: CommandFacts) -> Iterator[tuple[CommandFacts, ByteRange]]:
        """The earlier commands that it must wait for, each with some bytes that they share."""
        for bytes in (*command.writes, *command.reads):
            for part, piece in self._split(bytes):
                if piece.writer:
                    yield piece.writer, part
        for bytes in command.writes:
            for part, piece in self._split(bytes):
                readers = piece.readers
                while readers:
                    yield readers.latest, part
                    readers = readers.earlier

    def _note(self, command: CommandFacts) -> None:
        for bytes in command.reads if command.is_exact else ():
            known = self._pieces_of(bytes.buffer)
            for index in known.covering(bytes):
                piece = known.pieces[index]
                known.pieces[index] = piece._replace(readers=_Readers(command, piece.readers))
        for bytes in (*command.writes, *command.unknown):
            if command.is_exact:
                self._pieces_of(bytes.buffer).replace(bytes, _Piece(True, command))
            else:
                self.mark_written(bytes)
