"""How a kernel's arithmetic is disturbed on purpose, to learn how much rounding can move its results."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Perturbation:
    trial: int | None = None
    """Seeds the errors that are added to each rounding. Trials 2n and 2n + 1 have opposite errors."""
    flushed: tuple[str, ...] = ()
    """The float types whose subnormal values are taken for zero."""
    as_iree_may: bool = False
    """Whether to allow for IREE's freedoms too, which our own back ends do not take."""


UNDISTURBED = Perturbation()
