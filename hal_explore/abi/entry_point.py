"""The CPU kernel's calling convention: the 12-argument entry point, and the launch record.

A `memref` argument is passed as an address and a length. The list of bindings is passed as the
address of the dispatch's *launch record*, an array of 64-bit words laid out as `Word` says. A running
kernel also reports a failed check through that record, and polls it to learn that it must stop.
"""

from enum import IntEnum

ARGUMENTS = (
    "local_memory",
    "constants",
    "bindings",
    *(f"workgroup_{what}_{axis}" for what in ("id", "size", "count") for axis in "xyz"),
)
SYMBOL = "entry"
SCRATCH_ALIGNMENT = 64
FAULT_VALUES = 4
MAX_WORKGROUPS = 2**32 - 1
"""Along one dimension."""
MAX_TOTAL_WORKGROUPS = 2**48


class Word(IntEnum):
    """Positions in the launch record."""

    STOP = 0
    """Zero, until a check fails (its number, from 1) or the launch is interrupted (-1)."""
    FAULT_VALUES = 1
    ENTRY = 5
    CONSTANTS = 6
    CONSTANT_COUNT = 7
    WORKGROUP_SIZE = 8
    WORKGROUP_COUNT = 11
    BATCH = 14
    """How many workgroups a thread takes at a time."""
    THREADS = 15
    COUNTERS = 16
    """The address of counters: the workgroups finished, then those claimed from each thread's share."""
    BINDINGS = 17
    """An address and a byte length for each binding."""
