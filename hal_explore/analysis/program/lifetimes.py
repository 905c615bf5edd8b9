"""When each transient byte holds something that a later command reads."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from hal_explore.analysis.program.commands import ByteRange, CommandFacts, RecordedBuffer


class Lifetime(NamedTuple):
    """From the command that writes some bytes to the last that reads them."""

    range: ByteRange
    first: int
    last: int
    reuses: bool
    """Whether the bytes have had an earlier life."""


def lifetimes_in(commands: Sequence[CommandFacts]) -> list[Lifetime]:
    touches: dict[RecordedBuffer, list[tuple[int, bool, ByteRange]]] = {}
    for number, command in enumerate(commands):
        for writes, ranges in enumerate((command.reads, command.writes)):
            for each in (*ranges, *command.unknown):  # What may be read or written may be alive.
                if each.buffer.lifetime == "transient":
                    touches.setdefault(each.buffer, []).append((number, bool(writes), each))
    found = (life for buffer, own in touches.items() for life in _of_buffer(buffer, own))
    return sorted(found, key=lambda each: (each.first, each.range.offset))


def _of_buffer(
    buffer: RecordedBuffer, touches: Sequence[tuple[int, bool, ByteRange]]
) -> Iterator[Lifetime]:
    edges = sorted({edge for *_, each in touches for edge in (each.offset, each.end)})
    place = {edge: number for number, edge in enumerate(edges)}
    # For the bytes between each two edges: the first and last command, and how many lives so far.
    state: Any = np.tile([-1, -1, 0], (len(edges) - 1, 1))
    ended: list[tuple[int, int, bool, int]] = []

    def end(pieces: Any) -> None:
        for piece, (first, last, lives) in zip(
            pieces.tolist(), state[pieces].tolist(), strict=True
        ):
            ended.extend([(first, last, lives > 1, piece)] * (lives > 0))

    for number, writes, each in touches:
        pieces: Any = np.arange(place[each.offset], place[each.end])
        if writes:  # An update in place goes on with the life that it reads.
            end(fresh := pieces[(state[pieces, 1] != number) | (state[pieces, 2] == 0)])
            state[fresh, 0], state[fresh, 2] = number, state[fresh, 2] + 1
        state[pieces, 1] = number
    end(np.arange(len(state)))
    lives: list[Lifetime] = []
    for first, last, reuses, piece in sorted(ended, key=lambda each: (*each[:2], each[3])):
        start = edges[piece]
        if lives and lives[-1][1:3] == (first, last) and lives[-1].range.end == start:
            start, reuses = lives[-1].range.offset, lives.pop().reuses or reuses
        lives.append(
            Lifetime(ByteRange(buffer, start, edges[piece + 1] - start), first, last, reuses)
        )
    return iter(lives)


def live_bytes(lifetimes: Sequence[Lifetime], commands: int) -> list[int]:
    changes = [0] * (commands + 1)
    for each in lifetimes:
        changes[each.first] += each.range.length
        changes[each.last + 1] -= each.range.length
    return [*accumulate(changes[:-1])]
