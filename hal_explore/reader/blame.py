"""Tells xDSL's refusal of bad IR from a bug of ours."""

import traceback

from xdsl.utils.exceptions import DiagnosticException, ParseError


def is_our_bug(error: Exception) -> bool:
    """Whether an exception is unexpected, and was raised in our code and not xDSL's.

    xDSL refuses bad IR with many kinds of exception, but we use only the kinds meant for that.
    """
    if isinstance(error, ParseError | DiagnosticException | RecursionError | MemoryError):
        return False
    packages = [
        frame.f_globals.get("__name__", "").partition(".")[0]
        for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    innermost = next((name for name in reversed(packages) if name in ("xdsl", "hal_explore")), None)
    return innermost == "hal_explore"
