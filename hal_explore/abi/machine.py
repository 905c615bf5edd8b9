"""The numbers of a device that the scheduler works from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Machine:
    vector_bits: int = 256
    registers: int = 16
    """How many vectors fit in registers."""
    cache_bytes: int = 512 * 1024
    """The cache that one worker has to itself. With none, a tile is one vector and is never packed."""
    workers: int = 4
    """How many workgroups run at once."""

    @property
    def is_gpu(self) -> bool:
        return not self.cache_bytes


GPU = Machine(vector_bits=128, registers=32, cache_bytes=0, workers=1 << 16)
"""One invocation of a shader."""
