"""A list of steps that a device prepares once and then runs as a whole, on any memory of the same sizes."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Place(NamedTuple):
    """Bytes of one of the *bases* that a run is given. As a binding, they are those from `start` on."""

    base: int
    offset: int
    size: int
    start: int = 0


class Run(NamedTuple):
    launch: Any
    """The device's own description of a kernel with its constants and workgroups."""
    bindings: Sequence[Place]


class Fill(NamedTuple):
    target: Place
    pattern: bytes
    """Of 1, 2, 4 or 8 bytes."""


class Copy(NamedTuple):
    source: Place
    target: Place

    @property
    def overlaps(self) -> bool:
        source, target = self
        return source.base == target.base and abs(source.offset - target.offset) < target.size


Step = Run | Fill | Copy


class Fault(NamedTuple):
    """A check in a kernel failed."""

    step: int
    check: int
    values: Sequence[int]
