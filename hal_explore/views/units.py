"""Times and rates as short text."""

import math

_PREFIXES = dict(enumerate(("n", "µ", "m", "", "k", "M", "G", "T", "P"), -3))


def prefixed(number: float, unit: str) -> str:
    """Three digits and an SI prefix, as in "12.3 GFLOP/s"."""
    number = float(f"{number:.3g}")
    power = min(max(math.floor(math.log10(number) / 3), -3), 5) if number > 0 else 0
    return f"{number / 1000.0**power:g} {_PREFIXES[power]}{unit}".strip()


def time_text(seconds: float) -> str:
    return prefixed(seconds, "s") if seconds < 1000 else f"{seconds:,.0f} s"
