"""The launch record of our shaders: a storage buffer of 32-bit words.

Each workgroup of the HAL runs as one Vulkan invocation. The record tells an invocation which
workgroup it is and where each binding lies, and carries a failed check back to the host.
"""

from enum import IntEnum

from hal_explore.abi import entry_point
from hal_explore.abi.layout import PipelineLayout, Slot

INVOCATIONS = 128
"""The size of a Vulkan workgroup."""
MAX_WORKGROUPS = 2**31 - 1
"""Over all three dimensions, so that a workgroup's flat index fits in a word."""
MAX_BINDING_BYTES = 2**32 - 256


class Alignment(IntEnum):
    """The alignment that all subspans of a launch have."""

    BYTE = 0
    ELEMENT = 1
    QUAD = 2
    """16 bytes."""


class Word(IntEnum):
    """Positions in the launch record."""

    STOP = 0
    """Zero, until a check fails. Then its number, from 1."""
    FAULT_VALUES = 1
    """Two words each, low first."""
    TOTAL = 1 + 2 * entry_point.FAULT_VALUES
    """How many workgroups there are."""
    COUNT = TOTAL + 1
    BATCH = COUNT + 3
    """How many of them one dispatch takes. An invocation's y says which dispatch it is in."""
    FUEL = BATCH + 1
    TWO = FUEL + 1
    """The number 2, for a loop bound that the driver's compiler must not fold."""
    BINDINGS = TWO + 1
    """An entry for each binding, then each allocation's start in the scratch buffer, then constants."""


class BindingWord(IntEnum):
    """Positions in one binding's entry, from `binding_word`."""

    SHIFT = 0
    """Added to a byte offset, modulo 2^32, to count it from the descriptor or address."""
    LENGTH = 1
    ADDRESS = 3
    SIZE = 5


def binding_word(flat_index: int) -> int:
    return Word.BINDINGS + flat_index * BindingWord.SIZE


def own_slots(layout: PipelineLayout) -> tuple[Slot, Slot]:
    """Where the record and the scratch buffer are bound: after the bindings of the first set."""
    set = layout.bindings[0].set if layout.bindings else 0
    last = max((binding.ordinal for binding in layout.bindings if binding.set == set), default=-1)
    return (set, last + 1), (set, last + 2)
