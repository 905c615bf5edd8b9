"""What this process may use: the machine's cores and memory, or its container's share of them."""

import math
import os
from functools import cache
from pathlib import Path

import psutil

from hal_explore.errors import Error

_ALWAYS_AVAILABLE = 1 << 26
_COPIES_OF_TEXT = 4
_CGROUP = Path("/sys/fs/cgroup")


def _cgroup_numbers(name: str) -> list[int]:
    """The numbers in a control file, or none if it is absent or sets no limit."""
    try:
        return [int(word) for word in (_CGROUP / name).read_text().split()]
    except (OSError, ValueError):
        return []


def _hub_limit(name: str) -> list[float]:
    """JupyterHub states a user's limits, which some spawners keep in a control group out of our sight."""
    try:
        return [each for each in [float(os.environ[name])] if 0 < each < math.inf]
    except (KeyError, ValueError):
        return []


@cache
def worker_count() -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    quota = _cgroup_numbers("cpu.max") or [
        *_cgroup_numbers("cpu/cpu.cfs_quota_us"),
        *_cgroup_numbers("cpu/cpu.cfs_period_us"),
    ]
    shares = [quota[0] / quota[1]] if len(quota) == 2 and quota[0] > 0 else []
    return min([cores, *map(math.ceil, shares + _hub_limit("CPU_LIMIT"))])


def read_whole(path: Path) -> bytes:
    """A file of text, if there is room to decode and read it too."""
    require_memory(_COPIES_OF_TEXT * path.stat().st_size, f"reading {path}")
    return path.read_bytes()


def require_memory(size: int, purpose: str) -> None:
    """Refuse what would not fit. The system would grant it, then kill us when we touched it."""
    if size <= _ALWAYS_AVAILABLE:
        return
    free = psutil.virtual_memory().available
    limits = _cgroup_numbers("memory.max") + _cgroup_numbers("memory/memory.limit_in_bytes")
    for limit in (*limits, *_hub_limit("MEM_LIMIT")):
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    if size > free:
        raise Error(f"{purpose} needs {size:,} bytes, but only {max(free, 0):,} are available")
