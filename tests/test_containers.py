"""A container's share of the machine, in each way that it is stated."""

import pytest

import hal_explore as hx
from hal_explore import limits


@pytest.fixture
def limit(tmp_path, monkeypatch):
    def limit(settings):
        for name, text in settings.items():
            if name.isupper():
                monkeypatch.setenv(name, text)
            else:
                (tmp_path / name).parent.mkdir(exist_ok=True)
                (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(limits, "_CGROUP", tmp_path)
    monkeypatch.setattr(limits.os, "sched_getaffinity", lambda _: range(64))
    return limit


@pytest.mark.parametrize(
    ("settings", "threads"),
    [
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ({"CPU_LIMIT": "2.0", "cpu.max": "400000 100000"}, 2),
        ({"CPU_LIMIT": "none"}, 64),
    ],
)
def test_threads(settings, threads, limit):
    limit(settings)
    assert limits.worker_count.__wrapped__() == threads


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes", "MEM_LIMIT"])
def test_memory(name, limit):
    hx.BufferView.allocate(2**28, "i8")
    limit({name: str(2**28)})
    with pytest.raises(hx.Error, match="needs 268,435,456 bytes, but only"):
        hx.BufferView.allocate(2**28, "i8")
