"""Programs from each `--compile-to` phase before `executable-sources` run, record and draw."""

import gzip
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import real_iree
from program_generator import Program

import hal_explore as hx
from hal_explore.backends.cpu.backend import CPU

PHASES = (
    *("input", "abi", "preprocessing", "global-optimization"),
    *("dispatch-creation", "flow", "stream"),
)
MODELS = real_iree.ROOT.parent / "shared" / "models"

PRODUCT = """
func.func @main(%x: tensor<?x10xf32>, %w: tensor<10x5xf32>) -> tensor<?x5xf32> {
  %0 = stablehlo.dot %x, %w : (tensor<?x10xf32>, tensor<10x5xf32>) -> tensor<?x5xf32>
  return %0 : tensor<?x5xf32>
}
"""
X = np.arange(60, dtype=np.float32).reshape(6, 10)
W = np.arange(50, dtype=np.float32).reshape(10, 5) % 3

STATEFUL = """
util.global private mutable @total = dense<1.0> : tensor<4xf32>
func.func @main(%x: tensor<?x4xf32>, %times: i32, %out: !hal.buffer {iree.abi.output = 0 : index})
    -> (tensor<?x4xf32>, tensor<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %stop = arith.index_cast %times : i32 to index
  %sum = scf.for %i = %c0 to %stop step %c1 iter_args(%so_far = %x) -> tensor<?x4xf32> {
    %next = arith.addf %so_far, %x : tensor<?x4xf32>
    scf.yield %next : tensor<?x4xf32>
  }
  %old = util.global.load @total : tensor<4xf32>
  %row = tensor.extract_slice %sum[1, 0] [1, 4] [1, 1] : tensor<?x4xf32> to tensor<4xf32>
  %first = tensor.extract %old[%c0] : tensor<4xf32>
  %limit = arith.constant 10.0 : f32
  %is_small = arith.cmpf olt, %first, %limit : f32
  %new = scf.if %is_small -> tensor<4xf32> {
    %added = arith.addf %old, %row : tensor<4xf32>
    scf.yield %added : tensor<4xf32>
  } else {
    %taken = arith.subf %row, %old : tensor<4xf32>
    scf.yield %taken : tensor<4xf32>
  }
  util.global.store %new, @total : tensor<4xf32>
  return %sum, %new : tensor<?x4xf32>, tensor<4xf32>
}
"""

WEIGHTED = """
util.global private @w = #flow.parameter.named<"model"::"layer.w"> : tensor<10x5xf32>
func.func @main(%x: tensor<6x10xf32>) -> tensor<6x5xf32> {
  %w = util.global.load @w : tensor<10x5xf32>
  %0 = stablehlo.dot %x, %w : (tensor<6x10xf32>, tensor<10x5xf32>) -> tensor<6x5xf32>
  return %0 : tensor<6x5xf32>
}
"""

LOOKUPS = """
func.func @main(%x: tensor<4xf32>, %i: index, %j: index) -> (tensor<2xf32>, tensor<2xf32>) {
  %a = tensor.extract_slice %x[%i] [2] [1] : tensor<4xf32> to tensor<2xf32>
  %b = tensor.extract_slice %x[%j] [2] [1] : tensor<4xf32> to tensor<2xf32>
  return %a, %b : tensor<2xf32>, tensor<2xf32>
}
"""


@cache
def phases_of(text, *flags):
    with tempfile.TemporaryDirectory() as folder:
        dumping = ["--compile-to=stream", f"--dump-compilation-phases-to={folder}"]
        done = real_iree.tool("iree-compile", "-", *real_iree.CPU, *dumping, *flags, text=text)
        assert done.returncode == 0, done.stderr
        return {path.name.split(".")[-2]: path.read_text() for path in Path(folder).iterdir()}


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


@pytest.fixture(params=["cpu", "vulkan"])
def on(request):
    return {"device": request.param}


@pytest.mark.parametrize("phase", PHASES)
def test_loops_branches_globals_and_an_output(phase, on):
    main = hx.parse(phases_of(STATEFUL)[phase])["main"]
    x, out = np.arange(12, dtype=np.float32).reshape(3, 4), np.zeros((3, 4), np.float32)
    for total in (1 + 3 * x[1], np.full(4, -1)):
        results = main(x, 2, out, **on)
        assert [np.asarray(view).tolist() for view in results] == [out.tolist(), total.tolist()]
        assert np.array_equal(out, 3 * x)


@pytest.mark.parametrize("phase", PHASES)
def test_a_recording_leads_to_values_and_checked_runs(phase):
    text = phases_of(PRODUCT)[phase]
    module = hx.parse(text)
    recording = module["main"].record(X, W)
    product = recording.commands[-1]
    assert recording.findings == product.inspect().findings == []
    assert np.array_equal(np.reshape(product.outputs[0], (6, 5)), X @ W)
    assert product.name.removeprefix("main_") in text.splitlines()[product.line - 1]
    assert "linalg.matmul" in str(product.kernel)
    assert len(module["main"].record("7x10xf32", "10x5xf32").commands) == len(recording.commands)
    assert hx.compare(module["main"], X, W).first_difference is None
    assert real_iree.canonical(str(module)) == real_iree.canonical(text)
    for shown in (module, module["main"], recording, product, product.kernel):
        seen = repr(shown) + shown._repr_html_()
        assert "0 executables" not in seen
        assert "hal.interface" not in seen


@pytest.mark.parametrize(
    ("phase", "holds"),
    [
        ("input", "2 tensor ops"),
        ("dispatch-creation", "1 dispatch region"),
        ("flow", "1 executable, 1 export"),
        ("stream", "1 executable, 1 export"),
    ],
)
def test_a_module_says_what_it_holds(phase, holds):
    assert repr(hx.parse(phases_of(PRODUCT)[phase])).startswith(f"Module with {holds}, 1 host")


@pytest.mark.parametrize("phase", ["flow", "stream"])
def test_an_early_executable_is_an_export(phase, on, tmp_path):
    module = hx.parse(phases_of(PRODUCT)[phase])
    (export,) = module.exports.values()
    assert np.array_equal(export(X, W, constants=[6, 0], **on), X @ W)
    assert f"in a {phase}.executable, no layout yet" in repr(export)
    assert "this IR has no layout yet" in repr(export.layout)
    assert "this IR has no layout yet" in repr(export.subspans)
    with pytest.raises(hx.Error, match="--compile-to=executable-sources"):
        module["main"].record(X, W).commands[-1].save(tmp_path)


@pytest.mark.parametrize("phase", PHASES)
def test_parameters(phase):
    text = phases_of(WEIGHTED)[phase]
    assert np.array_equal(hx.parse(text, parameters={"model": {"layer.w": W}})["main"](X), X @ W)
    names = [buffer.name for buffer in hx.parse(text)["main"].record("6x10xf32").buffers]
    assert "parameter model::layer.w" in names


@pytest.mark.parametrize("phase", PHASES[3:])
def test_data_tiling(phase):
    main = hx.parse(phases_of(PRODUCT, "--iree-opt-data-tiling")[phase])["main"]
    assert np.array_equal(main(X, W), X @ W)


def test_alike_ops_compile_once_and_still_name_their_own_lines(monkeypatch):
    compiled, compile = [], type(CPU).compile
    monkeypatch.setattr(
        type(CPU), "compile", lambda *given: compiled.append(given) or compile(*given)
    )
    main, x = hx.parse(LOOKUPS)["main"], np.float32([1, 2, 3, 4])
    assert [np.asarray(view).tolist() for view in main(x, 0, 2)] == [[1, 2], [3, 4]]
    assert len(compiled) == 1
    for offsets, line in (((3, 0), 3), ((0, 3), 4)):
        with pytest.raises(hx.Error, match=rf"<text>:{line}:"):
            main(x, *offsets)


def test_kernels_that_differ_in_the_sign_of_zero_are_not_alike():
    fill = "linalg.fill ins(%{} : f32) outs(%e : tensor<1xf32>) -> tensor<1xf32>"
    main = hx.parse(f"""func.func @main() -> (tensor<1xf32>, tensor<1xf32>) {{
      %plus = arith.constant 0.0 : f32
      %minus = arith.constant -0.0 : f32
      %e = tensor.empty() : tensor<1xf32>
      %a = {fill.format("plus")}
      %b = {fill.format("minus")}
      return %a, %b : tensor<1xf32>, tensor<1xf32>
    }}""")["main"]
    assert [np.signbit(view).item() for view in main()] == [False, True]


def check_generated(seed, phases, device):
    program = Program(seed)
    for phase in phases:
        storage = [np.zeros_like(program.results[0].array)] if program.has_output else []
        main = hx.parse(phases_of(program.text)[phase])["main"]
        results = as_tuple(
            main(*(value.array for value in program.inputs), *storage, device=device)
        )
        wanted = [value.array for value in program.results]
        for actual, expected in zip(
            [*results, *storage], wanted + wanted[: len(storage)], strict=True
        ):
            assert np.array_equal(actual, expected), phase


@pytest.mark.parametrize("seed", range(1, 5))
def test_a_generated_program(seed):
    check_generated(seed, PHASES, "cpu")
    check_generated(seed, [PHASES[seed]], "vulkan")


@pytest.mark.skipif(not MODELS.exists(), reason="the models are not part of the project")
def test_a_model_as_imported():
    folder = MODELS / "decoder_irpa"
    text = gzip.decompress((folder / "model.mlir.gz").read_bytes()).decode()
    module = hx.parse(phases_of(text)["input"], parameters={"model": folder / "weights.irpa"})
    values = np.load(folder / "values.npz")
    for number, result in enumerate(module["main"](*(values[f"in{i}"] for i in range(4)))):
        np.testing.assert_allclose(result, values[f"want{number}"], rtol=1e-3, atol=1e-4)


def test_the_host_splits_and_joins_indices():
    main = hx.parse("""func.func @main(%i: index) -> (index, index, index) {
      %at:2 = affine.delinearize_index %i into (3, 4) : index, index
      %transposed = affine.linearize_index [%at#1, %at#0] by (4, 3) : index
      return %at#0, %at#1, %transposed : index, index, index
    }""")["main"]
    for i in range(12):
        row, column = np.unravel_index(i, (3, 4))
        assert main(i) == (row, column, np.ravel_multi_index((column, row), (4, 3)))
