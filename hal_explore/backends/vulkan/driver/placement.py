"""Where a launch's bindings go in the device's memory."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hal_explore.abi.encoding import round_up
from hal_explore.runtime.memory import Memory, Resident, address_of
from hal_explore.runtime.steps import Base

ALIGNMENT = 256
"""No device asks more of a descriptor's offset."""
WIDEST_ACCESS = 16


def aligned(size: int, alignment: int = ALIGNMENT) -> int:
    return round_up(size, alignment)


class Transfer(NamedTuple):
    """Bytes of the host that a binding stands for, and their place in the arena."""

    base: int
    offset: int
    size: int
    is_blank: bool
    is_written: bool


def place_in_arena(
    memories: Sequence[Memory], bases: Sequence[Base], is_written: Mapping[int, bool]
) -> tuple[tuple[Transfer, ...], int]:
    """The transfers and the arena's size. Bases keep their alignment, and the bytes that they share.

    `is_written` has each base that a step uses.
    """
    hosted = sorted(
        (address_of(memories[base]), base)
        for base in is_written
        if not isinstance(memories[base], Resident)
    )
    transfers: list[Transfer] = []
    host_end, displacement, end = 0, 0, 0
    for address, base in hosted:
        size = memories[base].size
        if address >= host_end:
            displacement = aligned(end) + address % WIDEST_ACCESS - address
        host_end = max(host_end, address + size)
        # An empty one takes a byte, since it has a descriptor too.
        end = max(host_end, address + 1) + displacement
        is_blank = bases[base].is_blank
        transfers.append(Transfer(base, address + displacement, size, is_blank, is_written[base]))
    return tuple(sorted(transfers)), aligned(end)


def merged(transfers: Sequence[Transfer]) -> list[tuple[int, int]]:
    """The offsets and sizes that the transfers cover, with no byte twice."""
    runs: list[tuple[int, int]] = []
    for start, end in sorted((part.offset, part.offset + part.size) for part in transfers):
        if runs and start < runs[-1][1]:
            start, last = runs.pop()
            end = max(end, last)
        runs.append((start, end))
    return [(start, end - start) for start, end in runs]
