"""The shadow memory and report table that a kernel fills in during a checked run.

Each binding has two *shadows*, of its readers and of its writers, with one 32-bit *stamp* for each
*granule* of its bits. Bindings that share bytes share those bytes' stamps. Reports go to a table of
64-bit words, with a row for each place in the code.
"""

from enum import IntEnum
from typing import NamedTuple

STAMP_BYTES = 4
SEVERAL = -(1 << 31)
"""A stamp is 0 until it is touched. This bit says that more than one workgroup has touched it."""
SITE_BITS = 4
"""The low bits of a writer's stamp say which store it was. The rest is its workgroup, from 1."""
MAX_WORKGROUPS = (1 << 31 - SITE_BITS) - 2
ONLY_WORKGROUP = 0
"""The word before the rows: the one workgroup that is to run, from 1, or 0 for all."""


class Shape(NamedTuple):
    """What a kernel knows of one binding's shadows."""

    granule: int
    """In bits."""
    group: int
    """The same for all the bindings that overlap, whose shadows are then parts of one."""


class Column(IntEnum):
    """Positions in a row of the report table. All but `COUNT` describe the first occurrence."""

    COUNT = 0
    WORKGROUP = 1
    OFFSET = 2
    LENGTH = 3
    VALUES = 4
    SIZE = 8


def row_start(row: int) -> int:
    return 1 + row * Column.SIZE
