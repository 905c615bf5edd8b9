"""`function.profile`. No test depends on how long anything takes."""

import json
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pytest
import real_iree

import hal_explore as hx
from hal_explore.diagnosis import roof

INPUTS = "8x32xf32=1", "32x24xf32=1", "24xf32=0", "24x10xf32=1"
SCALED = """util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<4xf32>
func.func @main(%x: tensor<4xf32>, %k: f32) -> tensor<4xf32> {
  %w = util.global.load @w : tensor<4xf32>
  %0 = arith.mulf %x, %w : tensor<4xf32>
  %e = tensor.empty() : tensor<4xf32>
  %s = linalg.fill ins(%k : f32) outs(%e : tensor<4xf32>) -> tensor<4xf32>
  %1 = arith.addf %0, %s : tensor<4xf32>
  return %1 : tensor<4xf32>
}"""


@pytest.fixture(scope="module")
def classify():
    return hx.example("mlp")["classify"]


@pytest.mark.parametrize("name", ["cpu", "vulkan", "iree"])
def test_each_dispatch_has_a_time(classify, name):
    profile = classify.profile(*INPUTS, device=name, roof=False)
    assert [command.seconds > 0 for command in profile.commands] == [True] * 3
    assert profile.commands[1].flops == 2 * 8 * 10 * 24
    assert ("IREE's kernels" in repr(profile)) == (name == "iree")
    assert "No roof was measured" in repr(profile)


@pytest.mark.parametrize("driver", ["local-sync", "vulkan"])
def test_iree_profiles_an_early_phase_with_parameters_and_numbers(driver):
    main = hx.parse(SCALED, parameters={"w": np.ones(4, "f4")})["main"]
    profile = main.profile("4xf32=2", 0.5, device=hx.iree.device(driver), roof=False)
    (timed,) = [command for command in profile.commands if command.seconds]
    assert (timed.flops, np.asarray(timed.outputs[0]).tolist()) == (8, [2.5] * 4)


def test_each_run_starts_from_the_same_bytes():
    """The index is in bounds only as long as it is doubled in place no more than once."""
    text = """func.func @main(%x: tensor<3xf32>, %i: tensor<1xi32>) -> tensor<1xf32> {
      %twice = linalg.generic {indexing_maps = [affine_map<(d) -> (d)>], iterator_types = ["parallel"]} outs(%i : tensor<1xi32>) {
      ^bb0(%a: i32):
        %b = arith.addi %a, %a : i32
        linalg.yield %b : i32
      } -> tensor<1xi32>
      %e = tensor.empty() : tensor<1xf32>
      %0 = linalg.map ins(%twice : tensor<1xi32>) outs(%e : tensor<1xf32>) (%at: i32, %o: f32) {
        %index = arith.index_cast %at : i32 to index
        %v = tensor.extract %x[%index] : tensor<3xf32>
        linalg.yield %v : f32
      }
      return %0 : tensor<1xf32>
    }"""
    profile = hx.parse(text)["main"].profile("3xf32=1", "1xi32=1", roof=False)
    assert profile.error is None
    assert all(command.seconds for command in profile.commands)


def test_the_roofline_has_a_dot_for_each_dispatch(classify, monkeypatch):
    monkeypatch.setattr(roof, "_EXTENTS", [32])
    monkeypatch.setattr(roof, "_STREAMED_SHAPE", [64, 64])
    html = classify.profile(*INPUTS)._repr_html_()
    roof.measured_roof.cache_clear()
    svg = ElementTree.fromstring(b64decode(html.partition("base64,")[2].partition('"')[0]))
    kinds = [shape.tag.rpartition("}")[2] for shape in svg]
    assert kinds.count("circle") == 3
    assert "polyline" in kinds


def test_irees_own_file_is_read(classify, tmp_path):
    module, path = tmp_path / "mlp.vmfb", tmp_path / "mlp.ireeprof"
    resume = "--compile-from=executable-sources"
    real_iree.tool("iree-compile", "-", resume, "-o", module, text=str(hx.example("mlp")))

    def run(mode):
        flags = f"--module={module}", "--device=local-task", *(f"--input={x}" for x in INPUTS)
        profiling = f"--device_profiling_mode={mode}", f"--device_profiling_output={path}"
        assert real_iree.tool("iree-run-module", *flags, *profiling).returncode == 0

    run("host-execution,executable-metadata")
    rows = real_iree.tool("iree-profile", "export", "--format=ireeperf-jsonl", path).stdout
    events = [row for row in map(json.loads, rows.splitlines()) if "duration_ns" in row]
    wanted = {row["key"]: row["duration_ns"] / 1e9 for row in events if row["key"]}
    for recording in (classify.profile(*INPUTS, file=path), hx.replay(path)):
        assert {command.name: command.seconds for command in recording.commands} == wanted
    other = hx.iree.sources(SCALED)["main"]
    with pytest.raises(hx.Error, match="dispatches that this call lacks"):
        other.profile("4xf32", 1.0, file=path)
    run("queue-events")
    with pytest.raises(hx.Error, match="has no times of dispatches"):
        hx.replay(path)
    path.write_text("no profile")
    with pytest.raises(hx.Error, match="IREE cannot read the profile"):
        hx.replay(path)
