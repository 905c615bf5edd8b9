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
    """The folders of this process's control group and of those around it, in both versions."""
    found = [_CGROUP, _CGROUP / controller]
    for line in _lines(_MEMBERSHIP):
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root, own = _CGROUP / (controllers and controller), Path(name.lstrip("/"))
            found += [root / each for each in (own, *own.parents)]
    return [*dict.fromkeys(found)]


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").splitlines()
    except OSError:
        return []


def _numbers(group: Path, *names: str) -> list[int]:
    """The numbers in some control files. One that sets no limit has "max" or -1."""
    words = (word for name in names for line in _lines(group / name) for word in line.split())
    return [int(each) for each in words if each.isdigit()]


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
    names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
    quotas = (_numbers(group, *names) for group in _groups("cpu"))
    shares = [each[0] / each[1] for each in quotas if len(each) == 2]
    return min([cores, *map(math.ceil, shares + _hub_limit("CPU_LIMIT"))])


def read_whole(path: Path) -> bytes:
    """A file of text, if there is room to decode and read it too."""
    require_memory(_COPIES_OF_TEXT * path.stat().st_size, f"reading {path}")
    return path.read_bytes()


def _free_memory() -> int:
    own = psutil.Process().memory_info().rss
    free = [psutil.virtual_memory().available, *(int(x) - own for x in _hub_limit("MEM_LIMIT"))]
    for group in _groups("memory"):
        for limit in _numbers(group, "memory.max", "memory.limit_in_bytes"):
            # Other notebooks share the limit. Their cached files give way, and the rest does not.
            counts = dict(line.split() for line in _lines(group / "memory.stat"))
            free.append(limit - max(own, int(counts.get("anon") or counts.get("total_rss") or 0)))
    return max(min(free), 0)


def how_many_fit(size: int, most: int) -> int:
    """Of blocks of this size, with as much again to spare. It is at least 1."""
    if size * most <= _ALWAYS_AVAILABLE:
        return most
    return max(min(most, _free_memory() // (2 * size)), 1)


def require_memory(size: int, purpose: str) -> None:
    """Refuse what would not fit. The system would grant it, then kill us when we touched it."""
    if size > _ALWAYS_AVAILABLE and size > (free := _free_memory()):
        raise Error(f"{purpose} needs {size:,} bytes, but only {free:,} are available")
