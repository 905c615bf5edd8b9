"""A container's share of the machine, in each way that it is stated."""

import pytest
from kernels import kernel

import hal_explore as hx
from hal_explore import limits


@pytest.fixture
def limit(tmp_path, monkeypatch):
    def limit(settings):
        for name, text in settings.items():
            if name.isupper():
                monkeypatch.setenv(name, text)
            else:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(limits, "_CGROUP", tmp_path)
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "membership")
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


@pytest.mark.parametrize(
    "settings",
    [
        {
            "membership": "0::/job/step",
            "job/cpu.max": "200000 100000",
            "job/step/cpu.max": "max 100000",
        },
        {
            "membership": "4:cpu,cpuacct:/job",
            "cpu/job/cpu.cfs_quota_us": "2",
            "cpu/job/cpu.cfs_period_us": "1",
        },
    ],
)
def test_a_limit_on_a_nested_group(settings, limit):
    limit(settings)
    assert limits.worker_count.__wrapped__() == 2


def test_other_processes_in_the_group_count_and_cached_files_do_not(limit):
    limit(
        {
            "membership": "0::/job",
            "job/memory.max": 2**36,
            "job/memory.stat": f"anon 0\nfile {2**36}",
        }
    )
    hx.BufferView.allocate(2**28, "i8")
    limit({"job/memory.stat": f"anon {2**36 - 1000}\nfile 0"})
    with pytest.raises(hx.Error, match="only 1,000 are"):
        hx.BufferView.allocate(2**28, "i8")


@pytest.mark.parametrize("workgroups", [1, 2])
def test_scratch_memory_that_fits_only_once(workgroups, limit):
    export = kernel("""%out = SUBSPAN(0) : memref<2xi32>
        %id = hal.interface.workgroup.id[0] : index
        %scratch = memref.alloc() : memref<50000000xi32>
        %zero = memref.load %scratch[%id] : memref<50000000xi32>
        memref.store %zero, %out[%id] : memref<2xi32>""")
    limit({"memory.max": 2**36, "memory.stat": f"anon {2**36 - 300_000_000}"})
    assert str(export(workgroups=workgroups)) == "2xi32=0 0"
