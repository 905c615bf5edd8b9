"""Turns what users pass to a call into push constants and workgroup counts, or says why it cannot."""

import math
import numbers
import struct
from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple, TypeVar, cast

from hal_explore.abi.encoding import integers
from hal_explore.abi.entry_point import MAX_TOTAL_WORKGROUPS, MAX_WORKGROUPS
from hal_explore.abi.packing import is_array
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.errors import Error, counted
from hal_explore.runtime.launch import Triple

Constants = Iterable[int | float] | int | float
Counts = Iterable[int] | int
_Item = TypeVar("_Item")


class LaunchOptions(NamedTuple):
    """All that one dispatch of an export is given, but for its bindings."""

    words: tuple[int, ...]
    """The push constants."""
    workload: tuple[int, ...] | None = None
    workgroups: Triple | None = None
    """In place of what the export's count region gives."""


def launch_options(
    export: ExportFacts,
    constants: Constants = (),
    workload: Counts | None = None,
    workgroups: Counts | None = None,
) -> LaunchOptions:
    return LaunchOptions(
        constant_words(constants, export.layout.constants),
        None if workload is None else integers(workload, "a workload's values"),
        None if workgroups is None else workgroup_triple(workgroups),
    )


def one_or_many(given: _Item | Iterable[_Item]) -> list[_Item]:
    """A list as it is, and a text or anything else as a list of one."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return [*cast(Iterable[_Item], given)]
    return [cast(_Item, given)]


def constant_words(constants: Constants, wanted: int) -> tuple[int, ...]:
    if isinstance(constants, tuple) and not constants and not wanted:
        return ()
    kind = type(constants)
    if issubclass(kind, Mapping | Set | bytes | bytearray):
        hint = "list the words in the order of their ordinals"
        raise Error(f"constants= takes a list, not a {kind.__name__}", hint=hint)
    given: object = constants
    if is_array(given) and given.ndim == 0:
        given = given[()]
    words = tuple(map(_word, one_or_many(given)))
    if len(words) != wanted:
        hint = "give one 32-bit word for each ordinal; a 64-bit value is two, low word first"
        raise Error(
            f"the layout has {counted(wanted, 'push constant')}, but constants= has {len(words)}",
            hint=hint if wanted else None,
        )
    return words


def _word(constant: object) -> int:
    if isinstance(constant, numbers.Integral):
        if not -(2**31) <= int(constant) < 2**32:
            raise Error(
                f"the push constant {constant} does not fit in 32 bits",
                hint="a 64-bit value is two words, low first",
            )
        return int(constant) % 2**32
    if not isinstance(constant, numbers.Real):
        raise Error(f"a push constant is an int or a float, not {constant!r:.40}")
    try:
        return int.from_bytes(struct.pack("<f", constant), "little")
    except OverflowError:
        raise Error(f"the push constant {constant} is too large for f32") from None


def workgroup_triple(counts: Counts) -> Triple:
    given = integers(counts, "workgroup counts")
    if not 1 <= len(given) <= 3:
        raise Error(f"workgroups= takes one to three counts, not {len(given)}")
    x, y, z = (*given, 1, 1)[:3]
    if (
        not all(0 <= count <= MAX_WORKGROUPS for count in given)
        or math.prod(given) > MAX_TOTAL_WORKGROUPS
    ):
        raise Error(
            f"cannot launch {x} × {y} × {z} workgroups",
            hint=f"each count is 0 to {MAX_WORKGROUPS:,}, and their product at most {MAX_TOTAL_WORKGROUPS:,}",
        )
    return x, y, z
