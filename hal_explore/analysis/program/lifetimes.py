"""Live ranges of the bytes of transient buffers.

Each buffer is cut into pieces at the edges of the ranges that commands touch. A write starts a
lifetime for its pieces, and each read extends it. Adjacent pieces with one lifetime are then
joined.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hal_explore.analysis.program.commands import ByteRange, CommandFacts, RecordedBuffer


class Lifetime(NamedTuple):
    """From the command that writes some bytes to the last that reads them."""

    range: ByteRange
    first: int
    last: int
    reuses: bool
    """Whether the bytes held another value earlier."""


def lifetimes_in(commands: Sequence[CommandFacts]) -> list[Lifetime]:
    touches: dict[RecordedBuffer, list[tuple[int, bool, ByteRange]]] = {}
    for number, command in enumerate(commands):
        for writes, ranges in ((False, command.reads), (True, command.writes)):
            for byte_range in (
                *ranges,
                *command.unknown,
            ):  # What may be read or written may be alive.
                if byte_range.buffer.lifetime == "transient":
                    touches.setdefault(byte_range.buffer, []).append((number, writes, byte_range))
    found = (life for buffer, own in touches.items() for life in _of_buffer(buffer, own))
    return sorted(found, key=lambda life: (life.first, life.range.offset))


def _of_buffer(
    buffer: RecordedBuffer, touches: Sequence[tuple[int, bool, ByteRange]]
) -> Iterator[Lifetime]:
    edges = sorted(
        {edge for *_, byte_range in touches for edge in (byte_range.offset, byte_range.end)}
    )
    place = {edge: number for number, edge in enumerate(edges)}
    # For the bytes between each two edges: the first and last command, and how many lives so far.
    state = np.full((len(edges) - 1, 3), [-1, -1, 0], np.int64)
    ended: list[tuple[int, int, bool, int]] = []

    def end(pieces: NDArray[np.int64]) -> None:
        for piece, (first, last, lives) in zip(
            pieces.tolist(), state[pieces].tolist(), strict=True
        ):
            if lives > 0:
                ended.append((first, last, lives > 1, piece))

    for number, writes, byte_range in touches:
        pieces = np.arange(place[byte_range.offset], place[byte_range.end])
        if writes:  # An update in place continues the lifetime of what it read.
            end(fresh := pieces[(state[pieces, 1] != number) | (state[pieces, 2] == 0)])
            state[fresh, 0], state[fresh, 2] = number, state[fresh, 2] + 1
        state[pieces, 1] = number
    end(np.arange(len(state)))
    lives: list[Lifetime] = []
    for first, last, reuses, piece in sorted(ended, key=lambda life: (*life[:2], life[3])):
        start = edges[piece]
        if lives and lives[-1][1:3] == (first, last) and lives[-1].range.end == start:
            start, reuses = lives[-1].range.offset, lives.pop().reuses or reuses
        lives.append(
            Lifetime(ByteRange(buffer, start, edges[piece + 1] - start), first, last, reuses)
        )
    return iter(lives)


def live_bytes(lifetimes: Sequence[Lifetime], commands: int) -> list[int]:
    changes = [0] * (commands + 1)
    for life in lifetimes:
        changes[life.first] += life.range.length
        changes[life.last + 1] -= life.range.length
    return [*accumulate(changes[:-1])]
