"""Every cache of work that a call can use again, and how much each may hold.

A cache drops the entry that was used longest ago. Nothing is kept on disk.
"""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, Literal, TypeVar

from cachetools import Cache as Store
from cachetools import LRUCache

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")

Kind = Literal[
    "texts",
    "kernels",
    "dispatches",
    "runners",
    "plans",
    "footprints",
    "command buffers",
    "binaries",
]
LIMITS: dict[Kind, int] = {
    "texts": 4,  # For the process: the executables and functions that it parsed lately.
    "kernels": 256,  # For the process: compiled kernels, by the text that they came from.
    "binaries": 8,  # For the process: what real IREE compiled, by its text and flags.
    "dispatches": 256,  # For each export: its subspans and launches, by its constants.
    "runners": 256,  # For each export and each queue: prepared steps, by the sizes of their memory.
    "plans": 128,  # For each host function: its planned calls, by its arguments' shapes.
    "footprints": 1024,  # For each recording: the bytes that a kernel touches, by its constants.
    "command buffers": 128,  # For each Vulkan device, by the steps and the memory that they use.
}
_FOR_THE_PROCESS: tuple[Kind, ...] = ("texts", "kernels", "binaries")
_clearers: list[Callable[[], None]] = []


class Cache(Generic[_Key, _Value]):
    """One cache of a kind, which threads may share. `on_drop` is called with a value that makes room."""

    def __init__(self, kind: Kind, on_drop: Callable[[_Value], None] | None = None) -> None:
        self._kind: Kind = kind
        self._on_drop = on_drop
        self._entries: LRUCache[_Key, _Value] = LRUCache(float("inf"))
        self._lock = threading.Lock()
        self._latest: tuple[_Key, _Value] | None = None
        """A repeated call takes microseconds, and comparing with the last key costs far less than a look-up."""
        if kind in _FOR_THE_PROCESS:
            _clearers.append(self.clear)

    def get(self, key: _Key) -> _Value | None:
        if (latest := self._latest) and latest[0] == key:
            return latest[1]
        with self._lock:
            if (value := self._entries.get(key)) is not None:
                self._latest = key, value
            return value

    def put(self, key: _Key, value: _Value) -> None:
        with self._lock:
            self._entries[key], self._latest = value, (key, value)
            excess = len(self._entries) - LIMITS[self._kind]
            dropped = [self._entries.popitem()[1] for _ in range(excess)]
        if self._on_drop:
            for old in dropped:
                self._on_drop(old)

    def get_or_make(self, key: _Key, make: Callable[[], _Value]) -> _Value:
        """`make` runs outside the lock, so two threads that miss at once may both call it."""
        if (value := self.get(key)) is None:
            self.put(key, value := make())
        return value

    def values(self) -> list[_Value]:
        """Without counting as a use of any."""
        with self._lock:
            return [Store.__getitem__(self._entries, key) for key in self._entries]  # pyright: ignore[reportUnknownMemberType]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._latest = None


def forget_all() -> None:
    """For benchmarks: the next text is read and compiled as if it were the first."""
    for clear in _clearers:
        clear()
