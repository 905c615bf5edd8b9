"""Traces of our own passes, and `hal-explore opt`."""

from dataclasses import dataclass

import numpy as np
import pytest
import real_iree
from xdsl.dialects import arith
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

import hal_explore as hx
from hal_explore.backends.base import KernelOptions
from hal_explore.cli import main
from hal_explore.passes import PASSES

MLP = hx.example("mlp")
FIRST = next(iter(MLP.exports.values()))
X, W, BIAS, W2 = (
    np.random.default_rng(0).standard_normal(each, np.float32)
    for each in ((8, 32), (32, 24), 24, (24, 10))
)


def test_the_last_stages_are_what_a_call_runs():
    assert (
        FIRST.lower("cpu")["emit-llvm"].text
        == hx.device().backend.compile(FIRST.facts.op, KernelOptions()).emitted.text
    )
    assert "ret" in FIRST.lower("cpu")[-1].text
    last = FIRST.lower("vulkan")["convert-to-spirv"].module
    assert bytes(last[FIRST.name].spirv()) == bytes(FIRST.spirv())


def test_each_of_our_passes_explains_itself():
    assert all(each.explanation for each in MLP.lower("cpu"))
    assert all(hx.parse("").lower(name)[-1].explanation for name in PASSES)


@pytest.mark.parametrize("where", ["cpu", "vulkan"])
def test_each_stage_reads_back_and_gives_the_same_result(where):
    trace = MLP.lower(where)
    check = trace.check(X, W, BIAS, W2)
    assert check.first_difference is None
    last = "vmvx-use-scratch" if where == "cpu" else "materialize-executable-conditions"
    assert {"kernel-vectorize", last} <= {each.name for each in check.checked}
    assert all(stage.language != "mlir" for stage in check.unchecked)
    for stage in trace:
        assert stage.language != "mlir" or str(hx.parse(stage.text)) == stage.text


@pytest.mark.parametrize("where", ["cpu", "vulkan"])
def test_stages_of_a_long_sum_of_narrow_floats(where):
    text = """func.func @main(%x: tensor<50000xbf16>, %z: tensor<bf16>) -> tensor<bf16> {
      %0 = stablehlo.reduce(%x init: %z) applies stablehlo.add across dimensions = [0] : (tensor<50000xbf16>, tensor<bf16>) -> tensor<bf16>
      return %0 : tensor<bf16> }"""
    trace = hx.iree.sources(text).lower(where)
    assert trace.check("50000xbf16=0.5", "bf16=0").first_difference is None


@dataclass(frozen=True)
class Faulty(ModulePass):
    """Takes the lesser for the greater."""

    name = "faulty"
    raises: bool = False

    def apply(self, ctx, op):
        for each in [each for each in op.walk() if isinstance(each, arith.MaximumfOp)]:
            Rewriter.replace_op(each, arith.MinimumfOp(*each.operands))
            assert not self.raises, "half way"


def test_the_first_stage_that_differs_is_named():
    trace = MLP.lower(["cse", Faulty(), "cpu"])
    assert trace["faulty"].explanation == "Takes the lesser for the greater."
    assert "+" in str(trace["faulty"].diff)
    assert trace.check(X, W, BIAS, W2).first_difference == trace["faulty"]


def test_a_pass_that_fails_leaves_the_trace_up_to_it():
    trace = MLP.lower(["hal-attach-layouts", Faulty(True), "cse"])
    assert [(each.name, each.failed) for each in trace][1:] == [
        ("hal-attach-layouts", False),
        ("faulty", True),
    ]
    assert "half way" in str(trace.error)
    assert trace[-1].text == trace[-2].text


def test_an_edited_stage_runs_from_there(device):
    trace = FIRST.lower(device)
    edited = trace["kernel-flatten-subspans"].edit("arith.maximumf", "arith.minimumf")
    assert [each.name for each in edited] == [each.name for each in trace]
    result = [stage for stage in edited if stage.language == "mlir"][-1].run(X, W, BIAS)
    expected = np.asarray(FIRST(X, W, BIAS)), np.asarray(FIRST(-X, W, -BIAS))
    np.testing.assert_allclose(result, -expected[1], atol=1e-5)
    assert edited.check(X, W, BIAS).first_difference.name == "kernel-flatten-subspans"


def test_a_stage_past_mlir_cannot_run():
    with pytest.raises(hx.Error, match="the last that can is .* vmvx-use-scratch"):
        FIRST.lower("cpu")[-1].run(X, W, BIAS)


@pytest.mark.parametrize(
    ("where", "name", "old", "new"),
    [
        ("cpu", "hal-to-vmvx", "arith.maximumf", "arith.minimumf"),
        ("vulkan", "convert-to-spirv", "spirv.FAdd", "spirv.FSub"),
    ],
)
def test_an_edit_past_the_interface_runs_as_written(where, name, old, new):
    edited = FIRST.lower(where)[name].edit(old, new)
    assert edited.check(X, W, BIAS).first_difference.name == name


GATHER = """func.func @main(%x: tensor<?xi8>, %at: tensor<5xi32>) -> tensor<5xi8> {
  %e = tensor.empty() : tensor<5xi8>
  %r = linalg.map ins(%at : tensor<5xi32>) outs(%e : tensor<5xi8>) (%i: i32, %o: i8) {
    %index = arith.index_cast %i : i32 to index
    %found = tensor.extract %x[%index] : tensor<?xi8>
    linalg.yield %found : i8
  }
  return %r : tensor<5xi8>
}"""


@pytest.mark.parametrize(
    ("where", "format"),
    [("cpu", "vulkan-spirv-fb"), ("vulkan", "vulkan-spirv-fb"), ("vulkan", "vulkan-spirv-fb-ptr")],
)
def test_a_check_that_fails_past_the_interface_has_its_message(where, format):
    trace = hx.parse(real_iree.sources(GATHER).replace("embedded-elf-x86_64", format)).lower(where)
    stage = [stage for stage in trace if stage.language == "mlir"][-1]
    x, at = np.arange(7, dtype=np.int8) * 3, np.array([6, 0, 2, 2, 5], np.int32)
    assert np.array_equal(stage.run(x, at), x[at])
    with pytest.raises(hx.Error, match="index 7 is out of bounds for dimension 0, of extent 7"):
        stage.run(x, at + 1)


@pytest.mark.parametrize(
    ("old", "new"),
    [("steps [0, 1]", "steps [0, 100000]"), ("memref<768xf32>", "memref<76800xf32>")],
)
def test_an_edit_that_leaves_its_buffer_is_stopped(old, new):
    stage = FIRST.lower("cpu")["kernel-flatten-subspans"]
    with pytest.raises(hx.Error, match="out of bounds|not inside"):
        stage.edit(old, new)[stage.index].run(X, W, BIAS)


PARTS = """func.func @f(%a: i32) -> i32 {
  %0 = arith.addi %a, %a : i32
  %1 = arith.addi %a, %a : i32
  %2 = arith.muli %0, %1 : i32
  return %2 : i32
}
// -----
func.func @g() { return }
"""


@pytest.mark.parametrize("flags", [[], ["--print-op-generic"]])
def test_opt_gives_what_xdsl_opt_gives(flags, tmp_path):
    (tmp_path / "a.mlir").write_text(PARTS)
    flags = [str(tmp_path / "a.mlir"), "-p", "cse", "--split-input-file", *flags]
    assert main(["opt", *flags, "-o", str(tmp_path / "b.mlir")]) == 0
    ours, theirs = (tmp_path / "b.mlir").read_text(), real_iree.tool("xdsl-opt", *flags).stdout
    assert ours.count("arith.addi") == 1
    assert ('"arith.addi"' in ours) == ("--print-op-generic" in flags)
    assert real_iree.canonical(ours) == real_iree.canonical(theirs) is not None


def test_opt_prints_a_log_that_opens(tmp_path):
    done = real_iree.tool(
        "hal-explore",
        "opt",
        "-p",
        "kernel-generalize,cse",
        "--print-between-passes",
        "--print-debuginfo",
        text=str(MLP),
    )
    (tmp_path / "log").write_text(done.stdout)
    assert [each.name for each in hx.read_log(tmp_path / "log")] == ["kernel-generalize", "cse"]
    assert real_iree.canonical(hx.read_log(tmp_path / "log")[0].text)
    assert real_iree.tool("hal-explore", "opt", "-p", "cze", text="").returncode == 1
