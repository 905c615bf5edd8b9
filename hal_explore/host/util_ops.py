"""The `util` ops that compute a value from their operands alone."""

from collections.abc import Callable, Sequence
from typing import Any

from hal_explore.abi.encoding import round_up
from hal_explore.errors import Error

Get = Callable[[str], Any]


def _check_ok(one: Get, _: Get) -> Sequence[Any]:
    if status := one("value"):
        raise Error(f"the program failed with status {status}")
    return ()


RULES: dict[str, Callable[[Get, Get], Sequence[Any]]] = {
    "util.align": lambda one, _: [round_up(one("value"), max(one("alignment"), 1))],
    "util.cmp.eq": lambda one, _: [-(one("left") == one("right"))],
    "util.cmp.ne": lambda one, _: [-(one("left") != one("right"))],
    "util.null": lambda _, __: [None],
    "util.range.max": lambda _, all: [max(all("values"))],
    "util.range.min": lambda _, all: [min(all("values"))],
    "util.status.check_ok": _check_ok,
    "util.switch": lambda one, all: [
        all("values")[one("index")] if 0 <= one("index") < len(all("values")) else one("default")
    ],
}
"""Each is given ways to read the one operand, and all the operands, with a name."""
