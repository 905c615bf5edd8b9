"""One thing that a variant requires of a device, and whether the device offers it."""

from enum import Enum, auto
from typing import NamedTuple


class Scope(Enum):
    """What a requirement belongs to, which says what a call does if it is not met."""

    TARGET = auto()
    """The variant's target. If we compile the kernel ourselves, this need not be met."""
    KERNEL = auto()
    """The kernel, whoever compiles it."""
    DISPATCH = auto()
    """One dispatch's workgroup count or bindings. Another dispatch may meet it."""


class Requirement(NamedTuple):
    subject: str
    required: int | str
    offered: int | str
    problem: str | None
    """Why it is not met, if that is known."""
    unchecked: str | None = None
    """Why it could not be checked, if it could not."""
    scope: Scope = Scope.TARGET
