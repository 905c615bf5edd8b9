"""The subspans of one function in a dump, read as IR."""

from functools import lru_cache
from typing import NamedTuple

from hal_explore.abi.layout import Slot
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.opaque import name_of
from hal_explore.dialects.origin import line_of
from hal_explore.dialects.ranges import Ranges
from hal_explore.dialects.shapes import is_memref, shape_of
from hal_explore.errors import Error, InternalError
from hal_explore.reader.text import read_leniently


class DumpedSubspan(NamedTuple):
    slot: Slot
    type: str
    is_memref: bool
    shape: tuple[int, ...]
    offset: int | None
    """None if it is not a constant."""
    line: int
    """Counted from 0 at the function's first."""


def subspans_in(function: str) -> tuple[DumpedSubspan, ...] | None:
    """Parse a function's subspans, or return None if one cannot be read.

    `function` is its text, with no aliases or outer indentation.
    """
    if SubspanOp.name not in function:
        return ()
    return _read(_up_to_last_subspan(function))


def _up_to_last_subspan(function: str) -> str:
    """Cut a function off after its last subspan, where that leaves valid IR.

    The rest is slow to parse. Most passes leave the start alone, so it is often cached too.
    """
    last = function.rindex(SubspanOp.name)
    line, end = function[function.rfind("\n", 0, last) + 1 : last], function.find("\n", last)
    is_in_entry_block = line.startswith("  %") and "\n^" not in function[:last]
    if is_in_entry_block and function.startswith("func.func") and end > 0:
        return f"{function[:end]}\n  return\n}}"
    return function


@lru_cache(32)
def _read(function: str) -> tuple[DumpedSubspan, ...] | None:
    try:
        module = read_leniently(function, "<dump>")
    except InternalError:
        raise
    except Error:
        return None
    found: list[DumpedSubspan] = []
    ranges = Ranges()
    for op in module.walk():
        if isinstance(op, SubspanOp):
            type, offset = op.result.type, ranges.exact(op.byte_offset or 0)
            shape = shape_of(op.shaped or type)
            line = (line_of(op) or 1) - 1
            found.append(DumpedSubspan(op.slot, str(type), is_memref(type), shape, offset, line))
        elif name_of(op) == SubspanOp.name:
            return None
    return tuple(found)
