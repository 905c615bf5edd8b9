"""What a back end runs: a list of steps, prepared once, on any memory of the same sizes.

A step names no address. It names a `Place` in one of the *bases*, the pieces of memory that each
run is given.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple


class Base(NamedTuple):
    """What a back end may assume of a base in the host's memory, if it must copy that to its device."""

    is_blank: bool = False
    """What it holds does not matter, so it need not be copied there."""
    must_align: bool = False
    """The kernels take it to start at a multiple of 16 bytes, wherever it is on the host."""


class Place(NamedTuple):
    """`size` bytes at an `offset` of a base. As a binding, they are its bytes from `start` on."""

    base: int
    offset: int
    size: int
    start: int = 0


class LaunchStep(NamedTuple):
    launch: Hashable
    """What the back end's `Kernel.plan` gave: a kernel with its constants and workgroups."""
    bindings: tuple[Place, ...]


class FillStep(NamedTuple):
    target: Place
    pattern: bytes
    """Of 1, 2, 4 or 8 bytes."""


class CopyStep(NamedTuple):
    source: Place
    target: Place

    @property
    def overlaps(self) -> bool:
        source, target = self
        return source.base == target.base and abs(source.offset - target.offset) < target.size


Step = LaunchStep | FillStep | CopyStep


class Fault(NamedTuple):
    """A check in a kernel failed. `values` are those that its message shows."""

    step: int
    check: int
    values: Sequence[int]


class StepRefused(Exception):
    """A step asks for more than its device has."""

    def __init__(self, reason: str, step: int) -> None:
        self.reason, self.step = reason, step
