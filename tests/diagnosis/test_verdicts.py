"""`hx.diagnose`, on programs that real IREE gets wrong and right."""

import os
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import program_generator
import pytest
import real_iree
from miscompiles import FOLDER, miscompile

import hal_explore as hx
from hal_explore.cli import main

VULKAN = ["--iree-hal-target-device=vulkan"]
TO_SPIRV = "compiler", "executable-targets", "iree-convert-to-spirv"
LOOKUP = """func.func @main(%table: tensor<4xf32>, %at: tensor<2xi32>) -> tensor<2xf32> {
  %empty = tensor.empty() : tensor<2xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%at : tensor<2xi32>) outs(%empty : tensor<2xf32>) {
  ^bb0(%i: i32, %out: f32):
    %index = arith.index_cast %i : i32 to index
    %value = tensor.extract %table[%index] : tensor<4xf32>
    linalg.yield %value : f32
  } -> tensor<2xf32>
  return %r : tensor<2xf32>
}"""
NARROW_SUM = """func.func @main(%x: tensor<2x4096xf16>) -> tensor<2xf16> {
  %z = stablehlo.constant dense<0.0> : tensor<f16>
  %0 = stablehlo.reduce(%x init: %z) applies stablehlo.add across dimensions = [1]
      : (tensor<2x4096xf16>, tensor<f16>) -> tensor<2xf16>
  return %0 : tensor<2xf16>
}"""


@cache
def verdict_of(name):
    case = miscompile(name)
    return hx.diagnose(FOLDER / f"{name}.mlir", *case.inputs, flags=case.flags)


def run_script(folder):
    """As a user would, with IREE's tools on the PATH and no validation layers."""
    device = hx.device("vulkan").backend.whereabouts()[1]
    tools = (real_iree.executable(name) for name in ("iree-compile", "iree-run-module"))
    path = os.pathsep.join((*(str(Path(tool).parent) for tool in tools), os.environ["PATH"]))
    environment = {**os.environ, **device, "PATH": path, "VK_INSTANCE_LAYERS": ""}
    return subprocess.run(
        ["sh", folder / "repro.sh"], env=environment, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize(
    ("name", "kernel", "reason"),
    [
        ("signed_product", "matmul_like", "508 of 512 elements"),
        ("half_maximum", "broadcast", "index 6 is out of bounds"),
        ("concatenated_bytes", "reduction_9x5", "bytes 44 to 48 of binding 0, which has 45"),
    ],
)
def test_a_wrong_shader_is_traced_to_its_pass(name, kernel, reason):
    verdict = verdict_of(name)
    assert not verdict.ok
    assert (verdict.culprit, verdict.phase, verdict.stage.name) == TO_SPIRV
    assert kernel in verdict.command.name
    assert reason in repr(verdict)
    assert verdict.check.last_right.index < verdict.stage.index


def test_the_picture_has_the_models_line_the_elements_and_the_diff():
    verdict = verdict_of("half_maximum")
    assert "half_maximum.mlir:7: %v7 = stablehlo.broadcast_in_dim" in repr(verdict)
    html = verdict._repr_html_()
    assert all(part in html for part in ("half_maximum.mlir:7", "16 of 48", "spirv.module"))


def test_code_for_another_subgroup_size_does_not_fit():
    verdict = verdict_of("argmax_after_transpose")
    assert (verdict.culprit, verdict.stage, verdict.command.number) == ("driver", None, 0)
    assert "built for subgroup size 16, but the device's is 8" in verdict.sentence
    assert "With subgroups of 8, it is wrong on our CPU too" in repr(verdict)


def test_a_fault_before_the_executables_has_its_phase_and_pass():
    verdict = verdict_of("returned_argument")
    assert (verdict.culprit, verdict.phase, verdict.command) == ("compiler", "stream", None)
    assert verdict.stage.name == "iree-stream-materialize-copy-on-write"
    assert "It copies none." in repr(verdict)


def test_a_fault_in_the_import_of_stablehlo_has_its_pass():
    verdict = verdict_of("concatenated_booleans")
    assert (verdict.culprit, verdict.phase) == ("compiler", "input")
    assert verdict.stage.name == "iree-stablehlo-to-iree-input"


def test_a_fault_in_an_import_that_we_cannot_run_shows_against_expected_results():
    model = """func.func @main(%x: tensor<?xi1>) -> tensor<?xi1> {
      %0 = stablehlo.add %x, %x : tensor<?xi1>
      return %0 : tensor<?xi1>
    }"""
    x = np.array([True, False])
    verdict = hx.diagnose(model, x, expected=x + x)
    assert (verdict.culprit, verdict.phase) == ("unknown", "input")


def test_stablehlo_that_does_not_give_the_expected_results_is_at_fault_itself():
    verdict = hx.diagnose(NARROW_SUM, np.zeros((2, 4096), np.float16), expected="2xf16=0 1")
    assert (verdict.culprit, verdict.phase) == ("model", None)


def test_an_index_out_of_bounds_is_the_models_fault():
    assert hx.diagnose(LOOKUP, "4xf32=1 2 3 4", "2xi32=3 0", expected="2xf32=4 1").ok
    verdict = hx.diagnose(LOOKUP, "4xf32=1 2 3 4", "2xi32=3 9")
    assert verdict.culprit == "model"
    assert "index 9 is out of bounds" in verdict.sentence
    assert "tensor.extract" in repr(verdict)


def test_expected_results_that_the_model_does_not_give_are_not_irees_fault():
    verdict = hx.diagnose(LOOKUP, "4xf32=1 2 3 4", "2xi32=3 0", expected=[np.float32([4, 2])])
    assert verdict.culprit == "model"
    assert "[1] is 1.0, not 2.0" in repr(verdict)
    with pytest.raises(hx.Error, match="expected= has 2 results, but @main has 1"):
        hx.diagnose(LOOKUP, "4xf32=1", "2xi32=0", expected=["2xf32=1", "2xf32=1"])


def test_a_narrow_sum_that_stalls_is_rounding():
    x = np.full((2, 4096), 0.7, np.float16)
    assert abs(real_iree.run(NARROW_SUM, "main", x)[0] / x[0].sum(dtype=np.float32) - 1) > 0.01
    assert hx.diagnose(NARROW_SUM, x).ok


def test_floats_that_iree_narrows_on_purpose_are_rounding():
    model = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %wide = stablehlo.convert %x : (tensor<f32>) -> tensor<f64>
      %large = stablehlo.constant dense<1.0e6> : tensor<f64>
      %sum = stablehlo.add %wide, %large : tensor<f64>
      %back = stablehlo.subtract %sum, %large : tensor<f64>
      %0 = stablehlo.convert %back : (tensor<f64>) -> tensor<f32>
      return %0 : tensor<f32>
    }"""
    verdict = hx.diagnose(model, "f32=0.1")
    assert verdict.ok
    assert "demote-f64-to-f32 narrows the model's floats" in verdict.notes[0]


def test_with_no_device_the_stages_are_checked_alone():
    flags = ["--iree-hal-target-device=hip", "--iree-rocm-target=gfx942"]
    verdict = hx.diagnose(LOOKUP, "4xf32=1 2 3 4", "2xi32=3 0", flags=flags)
    assert verdict.ok
    assert "No device has run it" in verdict.sentence
    with pytest.raises(hx.Error, match="nothing to reproduce"):
        verdict.save("unused")


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("4xf32=1",), {}, "takes 2 arguments"),
        (("4xf32=1", "2xi32=0"), {"function": "mian"}, "did you mean 'main'"),
        (("4xf32=1", "2xi32=0"), {"flags": ["--no-such-flag"]}, "no-such-flag"),
        (("4xf32=1", "2xi32=0"), {"device": "cpu"}, "runs real IREE, not cpu"),
    ],
)
def test_bad_calls(arguments, options, message):
    with pytest.raises(hx.Error, match=message):
        hx.diagnose(LOOKUP, *arguments, **options)


def test_the_reproducer_is_smaller_and_fails_as_written(tmp_path):
    path = verdict_of("half_maximum").save(tmp_path / "a folder")
    assert path.read_text().count("linalg.generic") <= 1
    assert "12x4" not in path.read_text()
    done = run_script(path.parent)
    assert done.returncode == 1
    assert "[FAILED] result[0]" in done.stdout
    report = (path.parent / "report.md").read_text()
    assert report.startswith("# IREE's pass iree-convert-to-spirv")
    assert path.read_text().strip() in report
    assert "[FAILED] result[0]" in report
    assert "spirv.module" in (path.parent / "after.mlir").read_text()
    assert "spirv.module" not in (path.parent / "before.mlir").read_text()


def test_the_command(tmp_path, capfd):
    case = miscompile("returned_argument")
    inputs = [f"--input={hx.BufferView(array)}" for array in case.inputs]
    model = str(FOLDER / "returned_argument.mlir")
    assert main(["diagnose", model, *inputs, *case.flags, f"--save={tmp_path}", "--seconds=0"]) == 1
    assert "in the stream phase" in capfd.readouterr().out
    assert (tmp_path / "repro.mlir").read_text() == case.text
    assert "[FAILED] result[1]" in run_script(tmp_path).stdout
    (tmp_path / "right.mlir").write_text(LOOKUP)
    assert (
        main(["diagnose", str(tmp_path / "right.mlir"), "--input=4xf32=1", "--input=2xi32=1"]) == 0
    )


def test_a_wrong_result_that_no_one_dispatch_shows_is_not_called_right():
    # IREE loses the last element of a bf16 sum, which is within that sum's tolerance.
    program = program_generator.Program(179)
    inputs = [*(value.array for value in program.inputs), np.zeros_like(program.results[0].array)]
    assert not hx.diagnose(program.text, *inputs, flags=VULKAN).ok
    assert hx.diagnose(program.text, *inputs, flags=VULKAN, rtol=0, atol=0).culprit == "compiler"


@pytest.mark.parametrize(("op", "flags"), [("tan", []), ("log1p", VULKAN)])
def test_an_approximation_near_its_zero_is_rounding(op, flags):
    text = f"""func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
      %0 = math.{op} %x : tensor<4xf32>
      return %0 : tensor<4xf32>
    }}"""
    verdict = hx.diagnose(text, "4xf32=-5.4352684e-05 0.001 0.5 0.9", flags=flags)
    assert verdict.ok
    assert "but for rounding" in verdict.sentence


def test_a_race_with_code_before_the_workgroups_loop_is_not_blamed_on_the_pass_that_removes_it():
    program = program_generator.Program(283)
    inputs = [value.array for value in program.inputs]
    inputs += [np.zeros_like(program.results[0].array)] if program.has_output else []
    verdict = hx.diagnose(program.text, *inputs, flags=VULKAN)
    assert verdict.check.findings[0].kind == "race"
    assert "scf.forall" in verdict.stage.text
    assert "gpu.thread_id" not in verdict.check.last_right.text
