"""How a checked run marks poison. Each mark is a 32-bit word, and 0 where there is no poison.

From its low bits up, a mark has the number of the `ub.poison` and then, in a binding's shadow, the
thread and the store that put it there. Each counts from 1, and is 0 if it is not known.
"""

from typing import NamedTuple

THREAD_SHIFT, STORE_SHIFT = 8, 19
MOST_ORIGINS = (1 << THREAD_SHIFT) - 1
"""This number also stands for every `ub.poison` that comes after so many."""
MOST_STORES = (1 << 31 - STORE_SHIFT) - 1


class Mark(NamedTuple):
    origin: int
    thread: int
    store: int

    @staticmethod
    def of(word: int) -> "Mark":
        thread = word % (1 << STORE_SHIFT) >> THREAD_SHIFT
        return Mark(word & MOST_ORIGINS, thread, word >> STORE_SHIFT)
