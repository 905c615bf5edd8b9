"""The ways in which IREE can fail on a program that it has not refused."""

import signal
from contextlib import suppress

from hal_explore.errors import Error

SECONDS_ALLOWED = 300.0
"""For one compile, load or call, unless the user gives another limit."""
_LINES_KEPT = 12


class Failure(Error):
    """IREE did not finish. Unless this is of a subclass, its runtime gave an error status."""


class LoadFailure(Failure):
    """IREE's runtime refused a compiled program on a device, or one of its initializers failed."""


class Crash(Failure):
    """IREE's process died. Ours did not."""


class Timeout(Failure):
    """IREE ran past its time limit, and was stopped."""


def crash(activity: str, status: int, said: str) -> Crash:
    """`status` is the process's, as `subprocess` gives it, and `said` is its standard error."""
    cause = f"status {status}"
    with suppress(ValueError):
        cause = signal.Signals(-status).name
    lines = said.strip().splitlines()[:_LINES_KEPT]
    return Crash("\n  ".join((f"IREE crashed ({cause}) while {activity}", *lines)))


def timeout(activity: str, seconds: float | None) -> Timeout:
    return Timeout(
        f"IREE was stopped after {seconds:g} seconds while {activity}",
        hint="if it is only slow, use hx.iree.device(timeout=SECONDS)",
    )
