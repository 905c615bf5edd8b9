"""Packs slices of memory by their lifetimes."""

from collections.abc import Callable, Sequence

from hal_explore.abi.encoding import Number, round_up

SLICE_ALIGNMENT = 64


def pack_slices(
    lifetimes: Sequence[tuple[int, int]],
    sizes: Sequence[Number],
    maximum: Callable[[Number, Number], Number] = max,
) -> tuple[Number | int, list[Number | int]]:
    """The total length and each slice's offset. A lifetime includes both of its ends.

    Slices are taken in the order in which they start, and each goes in the first place whose last
    slice has ended. That depends on lifetimes alone, so the sizes may be values that build IR.
    """
    places: list[list[int]] = []
    for slice in sorted(range(len(sizes)), key=lifetimes.__getitem__):
        free = (place for place in places if lifetimes[place[-1]][1] < lifetimes[slice][0])
        if (place := next(free, None)) is None:
            places.append(place := [])
        place.append(slice)
    total: Number | int = 0
    offsets: list[Number | int] = [0] * len(sizes)
    for place in places:
        start = round_up(total, SLICE_ALIGNMENT)
        longest = sizes[place[0]]
        for slice in place:
            offsets[slice] = start
            longest = maximum(longest, sizes[slice])
        total = start + longest
    return total, offsets
