"""The commands at the top of a reproducer run as they stand, here and in real IREE."""

import shlex
from itertools import product

import ml_dtypes
import numpy as np
import pytest
import real_iree

import hal_explore as hx
from hal_explore.cli import main

TARGETS = {
    "llvm-cpu": real_iree.CPU,
    "vmvx": real_iree.VMVX,
    "vulkan": ["--iree-hal-target-device=vulkan", "--iree-vulkan-target=ampere"],
}
FLOATS = [1.5, -3, 0, np.nan, np.inf, -np.nan, 0.25, 2]
INTEGERS = [1, -3, 0, 7, -8, 5, 2, 3]
TYPES = {
    "f16": np.array(FLOATS, np.float16),
    "bf16": np.array(FLOATS, ml_dtypes.bfloat16),
    "f32": np.array(FLOATS, np.float32),
    "f64": np.array(FLOATS, np.float64),
    "f8E4M3FN": np.array(INTEGERS, ml_dtypes.float8_e4m3fn),
    "f8E5M2": np.array(INTEGERS, ml_dtypes.float8_e5m2),
    "complex<f32>": np.array(FLOATS, np.complex64) + 0.1j,
    "i1": np.array(INTEGERS) > 0,
    "i4": np.array(INTEGERS, ml_dtypes.int4),
    **{f"i{bits}": np.array(INTEGERS, f"int{bits}") for bits in (8, 16, 32, 64)},
}
IREE_CANNOT_COMPILE = {("vmvx", "f16"), ("vmvx", "bf16"), ("vmvx", "complex<f32>")}


def program(type):
    op = {"i": "arith.subi", "c": "complex.mul"}.get(type[0], "arith.subf")
    tensor = f"tensor<8x{type}>"
    return f"""func.func @main(%a: {tensor}, %b: {tensor}) -> {tensor} {{
      %empty = tensor.empty() : {tensor}
      %r = linalg.map {{ {op} }} ins(%a, %b : {tensor}, {tensor}) outs(%empty : {tensor})
      return %r : {tensor}
    }}"""


def lines_of(path):
    return [shlex.split(line)[1:] for line in path.read_text().splitlines()[1:4]]


@pytest.mark.parametrize(
    ("target", "type"),
    [pair for pair in product(TARGETS, TYPES) if pair not in IREE_CANNOT_COMPILE],
)
def test_its_own_lines_run(target, type, tmp_path, monkeypatch, capfd):
    flags = [*TARGETS[target], "--iree-input-demote-f64-to-f32=false"]
    function, values = hx.iree.sources(program(type), flags)["main"], TYPES[type]
    path = function.record(values, np.roll(values, 4)).commands[0].save(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert "NaN" not in path.read_text()
    ours, compile, run = lines_of(path)
    assert main(ours[1:]) == 0
    assert "[SUCCESS]" in capfd.readouterr().out
    compiled = real_iree.tool(*compile)
    assert compiled.returncode == 0, compiled.stderr[:600]
    result = real_iree.tool(*run)
    assert "[SUCCESS]" in result.stdout, (result.stdout + result.stderr)[:600]


def test_our_line_names_the_device_that_gave_the_values(tmp_path):
    function, values = hx.iree.sources(program("f32"))["main"], TYPES["f32"]
    path = (
        hx.compare(function, values, values, devices=("vulkan", "cpu"))
        .recording.commands[0]
        .save(tmp_path)
    )
    ours, _, run = lines_of(path)
    assert "--device=vulkan" in ours
    assert "--device=local-task" in run


def test_it_warns_of_a_nan_that_iree_compares_as_bytes(tmp_path):
    function, values = hx.iree.sources(program("f8E5M2"))["main"], np.array(FLOATS, "float8_e5m2")
    path = function.record(values, values).commands[0].save(tmp_path)
    assert "two NaNs may differ" in path.read_text().splitlines()[4]
