"""Weights that lie outside a program. Each format's files are written by its maker's library."""

import subprocess
from functools import cache

import gguf
import numpy as np
import pytest
import safetensors.numpy
from iree.compiler.tools.binaries import find_tool
from iree.runtime import ParameterIndex

import hal_explore as hx
from hal_explore.cli import main as command_line

LINEAR = """
util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<10x5xf32>
util.global private @b = #flow.parameter.named<"model"::"b"> : tensor<6x5xf32>
func.func @main(%x: tensor<6x10xf32>) -> tensor<6x5xf32> {
  %w = util.global.load @w : tensor<10x5xf32>
  %b = util.global.load @b : tensor<6x5xf32>
  %0 = stablehlo.dot %x, %w : (tensor<6x10xf32>, tensor<10x5xf32>) -> tensor<6x5xf32>
  %1 = stablehlo.add %0, %b : tensor<6x5xf32>
  return %1 : tensor<6x5xf32>
}
"""
X, W, B = (np.arange(a * b, dtype="f4").reshape(a, b) % 7 for a, b in ((6, 10), (10, 5), (6, 5)))
WEIGHTS = {"w": W, "b": B}
GATHERED = "--iree-stream-resource-memory-model=discrete"

# It swaps the halves of "k" in each call, and returns what "k" held before.
SWAP = """
util.func public @main() -> !hal.buffer_view {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %c16 = arith.constant 16 : index
  %p0 = arith.constant 0 : i64
  %p8 = arith.constant 8 : i64
  %s = util.buffer.constant : !util.buffer = "model"
  %k = util.buffer.constant : !util.buffer = "k"
  %r = stream.resource.alloc uninitialized : !stream.resource<external>{%c16}
  %0 = stream.cmd.parameter.read %s::%k[%p0] -> %r[%c0 for %c16] : !stream.resource<external>{%c16} => !stream.timepoint
  %1 = stream.cmd.parameter.scatter await(%0) => {
    %r[%c0 for %c8] : !stream.resource<external>{%c16} -> %s::%k[%p8],
    %r[%c0 for %c8] : !stream.resource<external>{%c16} -> %s::%k[%p0]
  } => !stream.timepoint
  %2 = stream.cmd.parameter.write await(%1) => %r[%c8 for %c8] : !stream.resource<external>{%c16} -> %s::%k[%p0] => !stream.timepoint
  %3 = stream.timepoint.await %2 => %r : !stream.resource<external>{%c16}
  %4 = stream.tensor.export %3 : tensor<4xi32> in !stream.resource<external>{%c16} -> !hal.buffer_view
  util.return %4 : !hal.buffer_view
}
"""

# It zeroes half of a constant, which it reaches through a global.
OVERWRITE = """
util.global private @g : !stream.resource<constant>
util.initializer {
  %c16 = arith.constant 16 : index
  %p0 = arith.constant 0 : i64
  %k = util.buffer.constant : !util.buffer = "k"
  %r, %t = stream.cmd.parameter.load {
    %k[%p0] : !stream.resource<constant>{%c16}
  } => !stream.timepoint
  util.global.store %r, @g : !stream.resource<constant>
  util.return
}
util.func public @main() -> i32 {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %c16 = arith.constant 16 : index
  %zero = arith.constant 0 : i32
  %r = util.global.load @g : !stream.resource<constant>
  %0 = stream.cmd.execute with(%r as %a: !stream.resource<constant>{%c16}) {
    stream.cmd.fill %zero, %a[%c0 for %c8] : i32 -> !stream.resource<constant>{%c16}
  } => !stream.timepoint
  %1 = stream.resource.load %r[%c0] : !stream.resource<constant>{%c16} -> i32
  util.return %1 : i32
}
"""


@cache
def linear(*flags):
    return str(hx.iree.sources(LINEAR, flags))


def saved(path, arrays):
    if path.suffix == ".safetensors":
        safetensors.numpy.save_file(arrays, path, metadata={"format": "np"})
    elif path.suffix == ".gguf":
        writer = gguf.GGUFWriter(path, "test")
        for name, array in arrays.items():
            writer.add_tensor(name, array)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    else:
        index = ParameterIndex()
        for name, array in arrays.items():
            index.add_buffer(name, array)
        index.create_archive_file(str(path))
    return path


FORMATS = pytest.mark.parametrize("suffix", [".irpa", ".safetensors", ".gguf"])


@FORMATS
def test_each_format(suffix, tmp_path):
    module = hx.parse(linear(), parameters={"model": saved(tmp_path / f"w{suffix}", WEIGHTS)})
    np.testing.assert_array_equal(module["main"](X), X @ W + B)


@FORMATS
def test_a_cut_file_is_refused(suffix, tmp_path):
    path = saved(tmp_path / f"w{suffix}", WEIGHTS)
    whole = path.read_bytes()
    for length in (0, 3, 40, 130, 280):
        path.write_bytes(whole[:length])
        with pytest.raises(hx.Error, match=f"cannot read .*w{suffix}"):
            hx.parse(linear(), parameters={"model": path})


def test_a_splat_and_several_files_in_a_scope(tmp_path):
    index = ParameterIndex()
    index.add_splat("b", np.array(2.5, "f4"), B.nbytes)
    index.create_archive_file(str(tmp_path / "b.irpa"))
    files = [tmp_path / "b.irpa", saved(tmp_path / "w.gguf", {"w": W})]
    np.testing.assert_array_equal(
        hx.parse(linear(), parameters={"model": files})["main"](X), X @ W + 2.5
    )
    with pytest.raises(hx.Error, match="model::b is in .* and an earlier file"):
        hx.parse(linear(), parameters={"model": files * 2})


@pytest.mark.parametrize(("flags", "op"), [((), "load"), ((GATHERED,), "gather")])
def test_loaded_and_gathered_arrays(flags, op, device):
    assert f"stream.cmd.parameter.{op}" in linear(*flags)
    main = hx.parse(linear(*flags), parameters={"model": WEIGHTS})["main"]
    for x in (X, X + 1):
        np.testing.assert_array_equal(main(x, device=device), x @ W + B)


def test_the_cpu_reads_weights_where_they_are():
    bias = B.copy()
    main = hx.iree.sources(LINEAR, parameters={"w": W, "b": bias})["main"]
    main(X)
    bias += 1
    np.testing.assert_array_equal(main(X), X @ W + bias)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (None, r"model::[wb] is missing(.|\n)*--parameters=model=FILE"),
        ({"other": WEIGHTS}, r"is missing(.|\n)*its scope is 'model', and those given are 'other'"),
        ({"model": {"w": W}}, "model::b is missing"),
        ({"w": W[:9], "b": B}, r"model::w has 180 bytes \(9x5xf32\), but the program takes 200"),
        ({"w": W.astype("f8"), "b": B}, r"model::w has 400 bytes \(10x5xf64\)"),
        ({"model": {"w": [1.0]}}, "the parameter model::w: expected an array"),
        ({"model": "absent.irpa"}, "there is no file absent.irpa"),
        ({"model": "weights.bin"}, "not a file of parameters"),
    ],
)
def test_a_wrong_parameter_is_named(parameters, message):
    with pytest.raises(hx.Error, match=message):
        hx.parse(linear(), parameters=parameters)["main"](X)


def test_a_file_that_changes_under_a_module_is_refused(tmp_path):
    path = saved(tmp_path / "w.irpa", WEIGHTS)
    main = hx.parse(linear(), parameters={"model": path})["main"]
    main(X)
    path.write_bytes(b"")
    with pytest.raises(hx.Error, match="w.irpa has changed"):
        main(X)


def test_writes_last_from_call_to_call_and_leave_the_file_alone(tmp_path, device):
    path = saved(tmp_path / "k.irpa", {"k": np.arange(4, dtype="i4")})
    before, main = path.read_bytes(), hx.parse(SWAP, parameters={"model": path})["main"]
    results = [np.asarray(main(device=device)).tolist() for _ in range(3)]
    assert results == [[0, 1, 2, 3], [2, 3, 0, 1], [0, 1, 2, 3]]
    assert path.read_bytes() == before
    assert hx.parse(SWAP)["main"].record().findings == []


def test_a_constant_that_the_program_writes_is_a_copy():
    k = np.full(4, 7, "i4")
    assert hx.parse(OVERWRITE, parameters={"k": k})["main"]() == 0
    assert k.tolist() == [7] * 4


@pytest.mark.parametrize("name", ["swap", "load", "gather"])
def test_iree_reads_what_we_print_and_we_read_its_generic_form(name):
    def printed_by_iree(text, *flags):
        command = [find_tool("iree-opt"), *flags]
        return subprocess.run(
            command, input=text, text=True, capture_output=True, check=True
        ).stdout

    text = {"swap": SWAP, "load": linear(), "gather": linear(GATHERED)}[name]
    generic = printed_by_iree(text, "--mlir-print-op-generic")
    for ours in (hx.parse(text), hx.parse(generic)):
        assert printed_by_iree(str(ours)) == printed_by_iree(text)


@pytest.mark.parametrize("flags", [(), (GATHERED,)])
def test_a_recording_needs_no_file_and_names_the_parameters(flags):
    recording = hx.parse(linear(*flags))["main"].record("6x10xf32")
    sizes = {
        part.buffer.name: part.length for command in recording.commands for part in command.reads
    }
    assert (sizes["parameter model::w"], sizes["parameter model::b"]) == (W.nbytes, B.nbytes)
    assert ">model::w<" in recording._repr_html_()
    assert recording.findings == []


def test_parameters_go_wherever_the_module_does():
    module, expected = hx.parse(linear(), parameters={"model": WEIGHTS}), X @ W + B
    trace = module.lower("cse,canonicalize")
    for result in (module.apply("cse")["main"](X), trace[1].run(X), trace[2].module["main"](X)):
        np.testing.assert_array_equal(result, expected)
    np.testing.assert_array_equal(hx.iree.sources(module)["main"](X), expected)
    assert trace.check(X).first_difference is None
    assert hx.compare(module["main"], X).first_difference is None
    command = module["main"].record(X).commands[-1]
    np.testing.assert_array_equal(command.outputs[0], expected)
    assert any(np.array_equal(value, W) for value in command.inputs)


@pytest.mark.parametrize("form", ["file", "scoped arrays", "arrays"])
def test_a_saved_trace_replays_after_its_folder_moves(form, tmp_path):
    (folder := tmp_path / "old").mkdir()
    forms = {
        "file": {"model": saved(folder / "w.irpa", WEIGHTS)},
        "scoped arrays": {"model": WEIGHTS},
        "arrays": WEIGHTS,
    }
    hx.parse(linear(), parameters=forms[form])["main"].save_trace(folder / "calls.yaml", X)
    for written in folder.glob("*.safetensors"):
        assert safetensors.numpy.load_file(written)["w"].tobytes() == W.tobytes()
    (call,) = hx.replay(folder.rename(tmp_path / "new") / "calls.yaml")
    np.testing.assert_array_equal(call.results[0], X @ W + B)


def test_the_command_line(tmp_path, capfd):
    (tmp_path / "m.mlir").write_text(linear())
    flags = [
        f"--parameters=model={saved(tmp_path / f'{k}.irpa', {k: v})}" for k, v in WEIGHTS.items()
    ]
    expected = hx.BufferView(W.sum(0) + B)
    given = [
        f"--module={tmp_path / 'm.mlir'}",
        "--input=6x10xf32=1",
        f"--expected_output={expected}",
    ]
    assert command_line(["run", *given, *flags]) == 0
    assert "SUCCESS" in capfd.readouterr().out


def test_a_reproducer_holds_the_weights_that_its_dispatch_read(tmp_path):
    command = hx.parse(linear(), parameters={"model": WEIGHTS})["main"].record(X).commands[-1]
    command.save(tmp_path / "dispatch")
    stored = [path.read_bytes() for path in (tmp_path / "dispatch").iterdir()]
    assert any(W.tobytes() in data for data in stored)


def test_an_early_phase_still_knows_a_parameters_type():
    text = """
    util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<10x5xf32>
    util.func public @main() -> tensor<10x5xf32> {
      %w = util.global.load @w : tensor<10x5xf32>
      util.return %w : tensor<10x5xf32>
    }"""
    result = np.asarray(hx.parse(text, parameters={"w": W})["main"]())
    np.testing.assert_array_equal(result, W)
    assert not np.shares_memory(result, W)
    with pytest.raises(hx.Error, match=r"model::w has 200 bytes \(5x10xf32\).*\(10x5xf32\)"):
        hx.parse(text, parameters={"w": W.T})["main"]()
