"""The shadow memory and report table that a kernel fills in during a checked run.

Each binding has two *shadows*, of its readers and of its writers, with one 32-bit *stamp* for each
*granule* of its bits. Bindings that share bytes share those bytes' stamps. Reports go to a table of
64-bit words, with a row for each place in the code.

Memory that a workgroup's threads share has a *cell* of several 64-bit words for each granule too.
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
"""A word before the rows: the one workgroup that is to run, from 1, or 0 for all."""
SPOILED_LINE = 1
"""Another: the line whose reads of unwritten workgroup memory get junk in place of zeros."""
EVERY_LINE, NO_LINE = -1, -2
BINDINGS_EPOCH, WORKGROUP_EPOCH = 2, 3
"""The words that count the barriers that have ordered each kind of memory."""

THREAD_BITS = 10
THREAD_SHIFT, LINE_SHIFT, EPOCH_SHIFT = 20, 30, 42
"""From its low bits up, a thread's stamp has a set of threads, the first of them, the line of its
access, and the epoch. The set is the `or` of their ids and the `or` of their ids' complements. That
is exact for one thread, and for those that differ in whole bits of the id, as copies in a layout do."""
MAX_LINES = (1 << EPOCH_SHIFT - LINE_SHIFT) - 1
"""Lines with an access are numbered from 1. Any beyond this many have the number 0."""


class Cell(IntEnum):
    """Positions in a cell."""

    WRITERS = 0
    READERS = 1
    VALUE = 2
    """The bits that were last written."""
    WRITER = 3
    """In the first workgroup that runs: the thread that wrote it, from 1, or -1 for several."""
    READER = 4
    SIZE = 5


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
    THREAD = 2
    """It is -1 in code that runs once for the whole workgroup."""
    OFFSET = 3
    LENGTH = 4
    VALUES = 5
    SIZE = 9


def row_start(row: int) -> int:
    return WORKGROUP_EPOCH + 1 + row * Column.SIZE
