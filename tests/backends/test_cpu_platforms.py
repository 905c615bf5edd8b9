"""What can be tried here of other platforms. `tools/other_platforms.py` runs two of them for real."""

import subprocess
import sys
from types import SimpleNamespace

import llvmlite.binding as llvm
import pytest
import real_iree

import hal_explore as hx
from hal_explore.backends.cpu.driver import native
from hal_explore.backends.cpu.driver.target import Target

FAR_APART = """
import ctypes, mmap, numpy as np, hal_explore as hx
first, _, second = hx.example("mlp").exports.values()
x = np.zeros((8, 10), "f4")
first(*(np.zeros(subspan.shape, "f4") for subspan in first.subspans if subspan.reads))
large, pages = mmap.mmap(-1, 3 << 30), []
address = lambda mapped: ctypes.addressof(ctypes.c_char.from_buffer(mapped))
while not pages or address(pages[-1]) > address(large):
    pages.append(mmap.mmap(-1, mmap.PAGESIZE))
pages[0].close()  # One page is free above the large mapping, and all others lie below it.
assert np.allclose(second(x), 0.1)
"""
WINDOWS_LINKER = """
from types import SimpleNamespace
from hal_explore.backends.cpu.driver import jit
jit.HOST = SimpleNamespace(triple=jit.HOST.triple, is_windows=True)
"""


def in_new_process(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("setup", ["", WINDOWS_LINKER], ids=["JITLink", "as on Windows"])
def test_code_and_constants_may_be_mapped_far_apart(setup):
    in_new_process(setup + FAR_APART)


def test_a_call_needs_nothing_that_only_posix_has():
    in_new_process("""
import concurrent.futures.thread, logging, os, random, numpy as np, psutil
del os.register_at_fork, os.fork, os.sched_getaffinity
import hal_explore as hx
*_, softmax = hx.example("mlp").exports.values()
assert np.allclose(softmax(np.zeros((8, 10), "f4")), 0.1)
""")


@pytest.mark.parametrize(
    ("triple", "hint", "function"),
    [
        ("x86_64-pc-windows-msvc", "pause", "SwitchToThread"),
        ("aarch64-pc-windows-msvc", "yield", "SwitchToThread"),
        ("arm64-apple-darwin24.0.0", "yield", "_sched_yield"),
        ("aarch64-unknown-linux-gnu", "yield", "sched_yield"),
    ],
)
def test_threads_wait_in_each_platforms_way(triple, hint, function):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    module = llvm.parse_assembly(native.text_for(Target(triple)))
    module.triple = triple
    machine = llvm.Target.from_triple(triple).create_target_machine(codemodel="small")
    assert {hint, function} <= {*machine.emit_assembly(module).split()}


def test_a_flag_keeps_the_backslashes_of_a_windows_path(tmp_path, monkeypatch):
    text, folder = real_iree.program("add_80"), tmp_path / "a b\\c"
    monkeypatch.setattr("hal_explore.backends.iree.compiler.sys", SimpleNamespace(platform="win32"))
    hx.iree.sources(text, flags=f'--iree-hal-dump-executable-sources-to="{tmp_path}/a b"\\c')
    assert list(folder.glob("*.mlir"))
