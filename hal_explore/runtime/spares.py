"""Host memory that is used again once nothing refers to it. Fresh pages cost more than most kernels."""

import sys
import threading

from hal_explore.abi.packing import Bytes
from hal_explore.runtime.memory import address_of, zeroed

_BYTES_KEPT, _KEPT_OF_A_SIZE, _SIZES_KEPT = 1 << 28, 8, 256


class _Block:
    __slots__ = ("address", "data", "unused", "whole")

    def __init__(self, size: int, purpose: str) -> None:
        self.data = zeroed(size, purpose)
        self.whole, self.address = self.data.base, address_of(self.data)
        # Every array that shares the memory, however it was made, refers to `whole`.
        self.unused = sys.getrefcount(self.whole)


_blocks: dict[int, list[_Block]] = {}
_lock = threading.Lock()


def take(size: int, purpose: str = "a buffer") -> tuple[Bytes, int]:
    """Bytes with any contents, and their address."""
    for block in _blocks.get(size, ()):
        # Another thread that looks at the same time sees this slice too, so neither takes it.
        data = block.data[:]
        if sys.getrefcount(block.whole) == block.unused + 1:
            return data, block.address
    block = _Block(size, purpose)
    data = block.data[:]
    if size <= _BYTES_KEPT:
        with _lock:
            _blocks[size] = [block, *_blocks.pop(size, ())][:_KEPT_OF_A_SIZE]
            while (
                len(_blocks) > _SIZES_KEPT
                or sum(k * len(v) for k, v in _blocks.items()) > _BYTES_KEPT
            ):
                oldest = next(iter(_blocks))
                _blocks[oldest] = _blocks[oldest][:-1]
                if not _blocks[oldest]:
                    del _blocks[oldest]
    return data, block.address
