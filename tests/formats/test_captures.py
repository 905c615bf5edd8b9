"""`hx.replay` of the captures that `iree-run-module` writes. Expected values come from NumPy."""

import os

import numpy as np
import pytest
import real_iree
from safetensors.numpy import save_file

import hal_explore as hx

PADDED = """util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<3x2xf32>
func.func @main(%x: tensor<?x3xf32>) -> tensor<?x2xf32> {
  %w = util.global.load @w : tensor<3x2xf32>
  %one = arith.constant 1.0 : f32
  %padded = tensor.pad %x low[1, 0] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %one : f32
  } : tensor<?x3xf32> to tensor<?x3xf32>
  %0 = stablehlo.dot %padded, %w : (tensor<?x3xf32>, tensor<3x2xf32>) -> tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}"""
X, W = np.arange(12, dtype="f4").reshape(4, 3), np.arange(6, dtype="f4").reshape(3, 2)
WANTED = np.vstack([np.ones((1, 3), "f4"), X]) @ W


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    path = tmp_path_factory.mktemp("compiled") / "padded.vmfb"
    real_iree.tool("iree-compile", "-", *real_iree.CPU, "-o", path, text=PADDED)
    return path


@pytest.fixture
def capture(compiled, tmp_path):
    def write(policy):
        np.save(tmp_path / "x.npy", X)
        save_file({"w": W}, tmp_path / "w.safetensors")
        done = real_iree.tool(
            "iree-run-module",
            *(f"--module={compiled}", "--device=local-sync", f"--input=@{tmp_path}/x.npy"),
            f"--parameters=model={tmp_path}/w.safetensors",
            f"--device_replay_output={tmp_path}/run.ireereplay",
            f"--device_replay_file_policy={policy}",
        )
        assert done.returncode == 0, done.stderr
        return tmp_path / "run.ireereplay"

    return write


@pytest.mark.parametrize("policy", ["reference", "capture-ranges", "capture-all"])
def test_a_capture_alone_gives_bytes(capture, policy):
    recording = hx.replay(capture(policy))
    product = [command for command in recording.commands if command.workgroups][-1]
    assert "matmul" in product.name
    assert bytes(product.outputs[-1])[: WANTED.nbytes] == WANTED.tobytes()
    assert "Recording of run.ireereplay" in repr(recording)
    assert "None" not in repr(product) + recording._repr_html_()


def test_with_its_module_a_capture_has_kernels_and_types(capture):
    path = capture("capture-ranges")
    recording = hx.replay(path, module=hx.parse(real_iree.sources(PADDED)))
    (product,) = [command for command in recording.commands if "matmul" in command.name]
    assert np.array_equal(product.outputs[0], WANTED)
    assert (product.flops, product.inspect().findings, recording.findings) == (
        2 * 5 * 3 * 2,
        [],
        [],
    )
    with pytest.raises(hx.Error, match="the module has no such kernel"):
        hx.replay(path, module=hx.example("mlp"))
    with pytest.raises(hx.Error, match="do not run on cpu"):
        hx.replay(path, "cpu")


def test_changed_weights_and_damaged_files_are_refused(capture):
    path = capture("reference")
    os.utime(path.with_name("w.safetensors"), (1, 1))
    with pytest.raises(hx.Error, match="has changed since the capture"):
        _ = hx.replay(path).commands[-1].inputs
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(hx.Error, match="IREE cannot read the capture"):
        hx.replay(path)
