"""Packs slices of memory by their lifetimes."""

from collections.abc import Callable, Sequence
from typing import Any

from hal_explore.abi.encoding import round_up

SLICE_ALIGNMENT = 64


def pack_slices(
    lifetimes: Sequence[tuple[int, int]],
    sizes: Sequence[Any],
    maximum: Callable[[Any, Any], Any] = max,
) -> tuple[Any, list[Any]]:
    """The total length and each slice's offset. A lifetime includes both of its ends.

    Which slices share a place depends on lifetimes alone, so the sizes may be values that build IR.
    """
    places: list[list[int]] = []
    for slice in sorted(range(len(sizes)), key=lifetimes.__getitem__):
        free = (place for place in places if lifetimes[place[-1]][1] < lifetimes[slice][0])
        if (place := next(free, None)) is None:
            places.append(place := [])
        place.append(slice)
    total: Any = 0
    offsets: list[Any] = [0] * len(sizes)
    for place in places:
        start, longest = round_up(total, SLICE_ALIGNMENT), sizes[place[0]]
        for slice in place:
            offsets[slice], longest = start, maximum(longest, sizes[slice])
        total = start + longest
    return total, offsets
