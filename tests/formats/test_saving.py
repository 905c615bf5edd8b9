"""A save writes all of its files or none, in the format that their names ask for."""

import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import hal_explore as hx

SMALL = "5x8xf32=1", "8x8xf32=2"
LARGE = "4096x8xf32=3", "8x8xf32=4"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextmanager
def files_limited_to(size):
    """As good as a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def save_trace(function, inputs, folder):
    function.save_trace(folder / "calls.yaml", *inputs)


def save_reproducer(function, inputs, folder):
    function.record(*inputs).commands[0].save(folder)


@pytest.fixture
def old():
    return hx.example("chain")["chain"]


@pytest.fixture
def new():
    return hx.parse(str(hx.example("chain")).replace("chain_dispatch", "renamed"))["chain"]


@pytest.mark.parametrize("save", [save_trace, save_reproducer])
def test_a_full_disk_leaves_the_old_files(save, old, new, tmp_path):
    save(old, SMALL, tmp_path)
    before = contents(tmp_path)
    with files_limited_to(100_000), pytest.raises(hx.Error, match="cannot write"):
        save(new, LARGE, tmp_path)
    assert contents(tmp_path) == before
    save(new, LARGE, tmp_path)
    after = contents(tmp_path)
    assert after.keys() == before.keys()
    assert all(after[name] != before[name] for name in before)


@pytest.mark.parametrize("has_old", [True, False])
@pytest.mark.parametrize(
    ("save", "locked"), [(save_trace, "calls.yaml"), (save_reproducer, "dispatch.mlir")]
)
def test_a_locked_file_leaves_the_others(save, locked, has_old, old, new, tmp_path, monkeypatch):
    """Windows refuses to replace a file that another program has open."""
    if has_old:
        save(old, SMALL, tmp_path)
    before, replace = contents(tmp_path), Path.replace

    def refusing(source, target):
        if locked in (source.name, target.name):
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refusing)
    with pytest.raises(hx.Error, match=f"{locked}: Access is denied"):
        save(new, LARGE, tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["A.NPY", "a.Npy"])
def test_a_suffix_in_capitals_is_the_same_suffix(name, tmp_path):
    hx.BufferView.parse("2xf32=1 2").save(tmp_path / name)
    assert np.load(tmp_path / name).tolist() == [1, 2]
