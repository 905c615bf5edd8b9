"""One thing that a variant requires of a device, and whether the device offers it."""

from enum import Enum, auto
from typing import NamedTuple


class Scope(Enum):
    """What a requirement belongs to, which says what a call does if it is not met."""

    TARGET = auto()
    """The target that the variant was made for. A kernel that we compile ourselves does without it."""
    KERNEL = auto()
    """The kernel, whoever compiles it."""
    DISPATCH = auto()
    """A count or a binding, which another dispatch may give otherwise."""


class Requirement(NamedTuple):
    subject: str
    required: int | str
    offered: int | str
    problem: str | None
    """None unless it is known not to be met."""
    unchecked: str | None = None
    """Why it is not known whether it is met, if it is not."""
    scope: Scope = Scope.TARGET
