"""How long a call's commands took, and what was measured to find that."""

from collections.abc import Sequence
from typing import NamedTuple


class Roof(NamedTuple):
    """The best that two kernels of ours reached on a device: an f32 product, and a pass over memory."""

    device: str
    flops_per_second: float
    bytes_per_second: float
    cached_bytes_per_second: float
    """Over so few bytes that a cache holds them. On a GPU, the launch may make this the lower."""


class Timing(NamedTuple):
    code: str
    """Whose code ran, and where."""
    method: str
    """What each time includes."""
    seconds: Sequence[float | None]
    """For each command. None where it was not timed."""
    roof: Roof | None = None
