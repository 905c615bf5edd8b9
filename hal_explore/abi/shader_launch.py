"""How a launch talks to one of our shaders: a storage buffer of 32-bit words.

Each workgroup of the HAL is one invocation. The record says which workgroup an invocation stands for
and where each binding lies, and carries a failed check back.
"""

from enum import IntEnum

from hal_explore.abi import entry_point
from hal_explore.abi.layout import PipelineLayout, Slot

INVOCATIONS = 128
"""In each of Vulkan's workgroups."""
MAX_WORKGROUPS = 2**31 - 1
"""In all, so that their number fits in a word."""
MAX_BINDING_BYTES = 2**32 - 256


class Alignment(IntEnum):
    """What the address of every subspan of a launch is a multiple of."""

    BYTE = 0
    ELEMENT = 1
    QUAD = 2
    """16 bytes."""


class Word(IntEnum):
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
    """A bound that the driver's compiler cannot see through."""
    BINDINGS = TWO + 1
    """Then a word for where each allocation starts in the scratch buffer, then constant tables."""


class BindingWord(IntEnum):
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
    last = max((each.ordinal for each in layout.bindings if each.set == set), default=-1)
    return (set, last + 1), (set, last + 2)
