"""Where a launch's bindings go in the device's memory."""

from collections.abc import Sequence
from typing import NamedTuple

from hal_explore.abi.encoding import round_up
from hal_explore.runtime.launch import Bound, Usage
from hal_explore.runtime.memory import Resident, address_of

ALIGNMENT = 256
"""No device asks more of a descriptor's offset."""
_WIDEST_ACCESS = 16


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
    bound: Sequence[Bound], usages: Sequence[Usage]
) -> tuple[tuple[Transfer, ...], int]:
    """The transfers and the arena's size. Bindings keep their alignment, and the bytes they share."""
    hosted = [
        (address_of(data), data, each)
        for each in usages
        if not isinstance(data := bound[each.flat_index].data, Resident)
    ]
    transfers: list[Transfer] = []
    host_end, displacement, end = 0, 0, 0
    for address, data, usage in sorted(hosted, key=lambda each: each[0]):
        is_blank = bound[usage.flat_index].is_blank
        if address >= host_end:
            displacement = aligned(end) + address % _WIDEST_ACCESS - address
        host_end = max(host_end, address + data.size)
        end = max(
            host_end + displacement, address + displacement + 1
        )  # An empty one has a descriptor too.
        transfers.append(
            Transfer(usage.flat_index, address + displacement, data.size, is_blank, usage.writes)
        )
    return tuple(sorted(transfers)), aligned(end)


def merged(transfers: Sequence[Transfer]) -> list[tuple[int, int]]:
    """The offsets and sizes that the transfers cover, with no byte twice."""
    runs: list[tuple[int, int]] = []
    for start, end in sorted((each.offset, each.offset + each.size) for each in transfers):
        if runs and start < runs[-1][1]:
            start, last = runs.pop()
            end = max(end, last)
        runs.append((start, end))
    return [(start, end - start) for start, end in runs]
