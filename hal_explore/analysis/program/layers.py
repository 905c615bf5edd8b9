"""Finds a model's layers: runs of commands that repeat back to back."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

_FEWEST_COMMANDS = 8
"""A shorter stretch is easier to read whole than folded."""
_LONGEST_LAYER, _LENGTHS_TRIED = 1024, 64


class Layers(NamedTuple):
    """From command `first`, the same `length` commands come `repeats` times."""

    first: int
    length: int
    repeats: int

    @property
    def size(self) -> int:
        return self.length * self.repeats


def repeated_layers(keys: Sequence[Hashable]) -> Iterator[Layers]:
    """`keys` has one for each command, and those of commands that count as the same are equal."""
    numbers: dict[Hashable, int] = {}
    codes = [numbers.setdefault(key, len(numbers)) for key in keys]
    first = 0
    while first < len(codes):
        # Of runs that cover as much, the one with the shortest layer comes first.
        best = max(_runs_from(codes, first), key=lambda layers: layers.size, default=None)
        if best and best.size >= _FEWEST_COMMANDS:
            yield best
            first += best.size
        else:
            first += 1


def _runs_from(codes: list[int], first: int) -> Iterator[Layers]:
    second = first
    for _ in range(_LENGTHS_TRIED):
        try:
            second = codes.index(codes[first], second + 1, first + _LONGEST_LAYER + 1)
        except ValueError:
            return
        length = second - first
        if second + length > len(codes) or codes[second - 1] != codes[second + length - 1]:
            continue
        layer, end = codes[first:second], second
        while codes[end : end + length] == layer:
            end += length
        if end > second:
            yield Layers(first, length, (end - first) // length)
