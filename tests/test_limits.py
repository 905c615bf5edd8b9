"""Past a limit the refusal is prompt and small. Each runs in a process that has little time and memory."""

import gzip
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from kernels import kernel

import hal_explore as hx

MEMORY, SECONDS = 1 << 30, 20
STORE = "%m = SUBSPAN(0) : memref<f32>\n%x = arith.constant 1.0 : f32\nmemref.store %x, %m[] : memref<f32>"
HEADER = b"// -----// IR Dump After CSE (cse) //----- //\n"


def file(data):
    Path("input").write_bytes(data if isinstance(data, bytes) else data.encode())
    return "input"


def sparse(size):
    os.truncate(file(b"module {}\n" * 10), size)
    return "input"


def doubling(first, line):
    return "\n".join([first, *(line.format(i + 1, i) for i in range(64))])


def using(type, making):
    return kernel(
        f"{STORE}\n%v = {making} : {type}\n%e = {'vector.extract %v[0] : f32 from' if 'vector' in type else 'tensor.extract %v[%i] :'} {type}\nmemref.store %e, %m[] : memref<f32>".replace(
            "%v =", "%i = hal.interface.workgroup.id[0] : index\n%v ="
        )
    )()


CASES = {
    "regions": ("nested 64 deep", lambda: hx.parse("module {" * 10**6)),
    "attributes": ("nested too deeply", lambda: hx.parse("#a = " + "[" * 10**6)),
    "aliases": (
        "stands for over",
        lambda: hx.parse(doubling("#a0 = [1]", "#a{0} = [#a{1}, #a{1}]")),
    ),
    "results": ("65,536 results", lambda: hx.parse("%r:999999999 = my.op")),
    "digits": ("digits", lambda: hx.parse("#a = " + "9" * 10**6)),
    "text": ("needs", lambda: hx.load(sparse(1 << 40))),
    "rank": ("32", lambda: hx.BufferView.parse("1x" * 10**5 + "f32")),
    "constants": ("4096", lambda: kernel(f"{STORE}\n%c = CONSTANT(999999999) : i32")),
    "elements": ("too large", lambda: kernel(f"%m = SUBSPAN(0) : memref<{2**40}x{2**20}xf32>")()),
    "vector": ("1,048,576", lambda: using("vector<999999999xf32>", "arith.constant dense<1.0>")),
    "scratch": ("needs", lambda: using(f"tensor<{2**40}xf32>", "arith.constant dense<1.0>")),
    "workgroups": ("workgroups", lambda: kernel(STORE)(workgroups=(2**20,) * 3)),
    "view": ("needs", lambda: hx.BufferView.parse(f"{2**40}xf32=1")),
    "brackets": ("never closed", lambda: hx.BufferView.parse("1xf32=" + "[" * 10**6)),
    "dump": (
        "a dump",
        lambda: hx.read_log(file(gzip.compress(HEADER) + gzip.compress(b" \n" * 2**24) * 200)),
    ),
    "YAML nesting": ("nesting", lambda: hx.replay(file("[" * 10**6))),
    "YAML aliases": (
        "type",
        lambda: hx.replay(file(doubling("a0: &a0 [1]", "a{0}: &a{0} [*a{1}, *a{1}]"))),
    ),
    "JSON nesting": ("not JSON", lambda: hx.Profile.load(file("[" * 10**6))),
    "JSON text": ("needs", lambda: hx.Profile.load(sparse(1 << 40))),
}


def refusal(name):
    os.environ["MEM_LIMIT"] = str(MEMORY)
    resource.setrlimit(resource.RLIMIT_DATA, (2 * MEMORY, 2 * MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    try:
        CASES[name][1]()
    except hx.Error as error:
        return error.message
    return "accepted"


@pytest.mark.parametrize("name", CASES)
def test_a_refusal(name, tmp_path):
    code = f"import test_limits; print(test_limits.refusal({name!r}))"
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-500:]
    assert CASES[name][0] in done.stdout
