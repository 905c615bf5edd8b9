"""What this process may use: the machine's cores and memory, or its container's share of them."""

import math
import os
from functools import cache
from pathlib import Path

import psutil

from hal_explore.errors import Error

_ALWAYS_AVAILABLE = 1 << 26
_COPIES_OF_TEXT = 4
_CGROUP, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _groups(controller: str) -> list[Path]:
    """The folders of this process's cgroup and of its ancestors, for cgroup v1 and v2."""
    found = [_CGROUP, _CGROUP / controller]
    for line in _lines(_MEMBERSHIP):
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root, own = _CGROUP / (controllers and controller), Path(name.lstrip("/"))
            found += [root / ancestor for ancestor in (own, *own.parents)]
    return [*dict.fromkeys(found)]


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").splitlines()
    except OSError:
        return []


def _numbers(group: Path, *names: str) -> list[int]:
    """The numbers in some control files. One that sets no limit has "max" or -1."""
    words = (word for name in names for line in _lines(group / name) for word in line.split())
    return [int(word) for word in words if word.isdigit()]


def _hub_limit(name: str) -> list[float]:
    """A limit from JupyterHub's environment, if set. Some spawners use a cgroup that we cannot see."""
    try:
        return [limit for limit in [float(os.environ[name])] if 0 < limit < math.inf]
    except (KeyError, ValueError):
        return []


@cache
def worker_count() -> int:
    """How many threads to use: the cores that we may run on, capped by any CPU quota."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
    quotas = (_numbers(group, *names) for group in _groups("cpu"))
    shares = [quota[0] / quota[1] for quota in quotas if len(quota) == 2]
    return min([cores, *map(math.ceil, shares + _hub_limit("CPU_LIMIT"))])


def read_whole(path: Path) -> bytes:
    """Read a text file's bytes, after checking that there is memory to decode and parse them too."""
    require_memory(_COPIES_OF_TEXT * path.stat().st_size, f"reading {path}")
    return path.read_bytes()


def _free_memory() -> int:
    own = psutil.Process().memory_info().rss
    free = [
        psutil.virtual_memory().available,
        *(int(limit) - own for limit in _hub_limit("MEM_LIMIT")),
    ]
    for group in _groups("memory"):
        for limit in _numbers(group, "memory.max", "memory.limit_in_bytes"):
            # Other notebooks share the limit. Page cache can be reclaimed, so count only the rest.
            counts = dict(line.split() for line in _lines(group / "memory.stat"))
            free.append(limit - max(own, int(counts.get("anon") or counts.get("total_rss") or 0)))
    return max(min(free), 0)


def how_many_fit(size: int, most: int) -> int:
    """How many blocks of `size` bytes fit in half of the free memory, from 1 up to `most`."""
    if size * most <= _ALWAYS_AVAILABLE:
        return most
    return max(min(most, _free_memory() // (2 * size)), 1)


def require_memory(size: int, purpose: str) -> None:
    """Raise an `Error` unless `size` bytes are free.

    The system would overcommit the memory, then kill the process when it was touched.
    """
    if size > _ALWAYS_AVAILABLE and size > (free := _free_memory()):
        raise Error(f"{purpose} needs {size:,} bytes, but only {free:,} are available")
