"""Whole programs, against real IREE and NumPy."""

import re
from functools import cache

import numpy as np
import pytest
import real_iree

import hal_explore as hx
from hal_explore.cli import main

PROGRAMS = sorted(each.stem for each in (real_iree.ROOT / "benchmarks/programs").glob("*.mlir"))
sources = cache(hx.iree.sources)


@cache
def example(name):
    text, rng = real_iree.program(name), np.random.default_rng(0)
    types = real_iree.argument_types(name)
    inputs = [
        (rng.standard_normal(each.shape) * (0.2 if each.element_type.is_float else 30)).astype(
            each.element_type.dtype
        )
        for each in map(hx.BufferView.parse, types)
    ]
    return inputs, real_iree.run(text, "main", *inputs)


@pytest.mark.parametrize("where", ["cpu", "vulkan"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_benchmark_program_gives_what_iree_gives(name, where):
    inputs, expected = example(name)
    result = sources(real_iree.program(name))["main"](*inputs, device=where)
    np.testing.assert_allclose(
        result, expected, rtol=1e-4, atol=2e-5 * np.abs(expected).max(), strict=True
    )


DYNAMIC = """func.func @main(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> (tensor<?x?xf32>, tensor<?x?xi1>) {
  %0 = stablehlo.dot %a, %b : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  %1 = stablehlo.dot %0, %b : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  %2 = stablehlo.compare GT, %0, %1 : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xi1>
  return %1, %2 : tensor<?x?xf32>, tensor<?x?xi1>
}"""


def test_dynamic_shapes(device, rng):
    for m, n in (1, 1), (7, 5), (0, 3), (40, 33):
        a, b = (rng.integers(-3, 4, shape).astype(np.float32) for shape in ((m, n), (n, n)))
        product, greater = sources(DYNAMIC)["main"](a, b, device=device)
        np.testing.assert_array_equal(product, a @ b @ b, strict=True)
        np.testing.assert_array_equal(greater, a @ b > a @ b @ b, strict=True)


STATEFUL = """util.global private mutable @total = dense<[1, 2, 3]> : tensor<3xi32>
util.global private mutable @calls = 10 : i32
func.func @add(%x: tensor<3xi32>) -> (tensor<3xi32>, i32) {
  %old = util.global.load @total : tensor<3xi32>
  %weights = arith.constant dense_resource<weights> : tensor<3xi32>
  %scaled = arith.muli %x, %weights : tensor<3xi32>
  %new = arith.addi %old, %scaled : tensor<3xi32>
  util.global.store %new, @total : tensor<3xi32>
  %calls = util.global.load @calls : i32
  %one = arith.constant 1 : i32
  %more = arith.addi %calls, %one : i32
  util.global.store %more, @calls : i32
  return %new, %more : tensor<3xi32>, i32
}
{-# dialect_resources: { builtin: { weights: "0x04000000010000000A00000064000000" } } #-}"""


def test_globals_last_between_calls_and_resources_are_read(device):
    add = hx.parse(real_iree.sources(STATEFUL))["add"]
    results = [add("3xi32=1 2 3", device=device) for _ in range(2)]
    assert [(str(view), calls) for view, calls in results] == [
        ("3xi32=2 22 303", 11),
        ("3xi32=3 42 603", 12),
    ]


LOOPING = """func.func @main(%x: tensor<4xf32>) -> tensor<6xf32> {
  %limit = stablehlo.constant dense<100.0> : tensor<f32>
  %r = stablehlo.while(%v = %x) : tensor<4xf32> cond {
    %first = stablehlo.slice %v [0:1] : (tensor<4xf32>) -> tensor<1xf32>
    %scalar = stablehlo.reshape %first : (tensor<1xf32>) -> tensor<f32>
    %go = stablehlo.compare LT, %scalar, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %twice = stablehlo.add %v, %v : tensor<4xf32>
    stablehlo.return %twice : tensor<4xf32>
  }
  %padded = stablehlo.pad %r, %limit, low = [1], high = [1], interior = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<6xf32>
  return %padded : tensor<6xf32>
}"""


def test_a_loop_that_depends_on_the_data(device):
    assert (
        str(sources(LOOPING)["main"]("4xf32=1 2 3 4", device=device))
        == "6xf32=100 128 256 384 512 100"
    )


def test_results_stay_on_the_device_only_if_an_input_is_there():
    gpu, function = hx.device("vulkan"), sources(real_iree.program("add_80"))["main"]
    assert (
        function(gpu.upload("80xf32=1"), device=gpu).buffer.memory_type
        == hx.MemoryType.DEVICE_LOCAL
    )
    assert function("80xf32=1", device=gpu).buffer.memory_type & hx.MemoryType.HOST_VISIBLE


@pytest.mark.parametrize(
    ("check", "shown"),
    [
        ("expect_eq_const(%y, dense<[2.0, 4.0]> : tensor<2xf32>)", None),
        ("expect_almost_eq_const(%y, dense<[2.0, 4.00005]> : tensor<2xf32>)", None),
        (
            "expect_almost_eq_const(%y, dense<[2.0, 4.25]> : tensor<2xf32>, atol 0.0, rtol 0.1)",
            None,
        ),
        (
            "expect_eq_const(%y, dense<[2.0, 4.00005]> : tensor<2xf32>)",
            r"(?s)at \[1\].*2xf32=2 4\n.*2xf32=2 4.00005",
        ),
        (
            "expect_almost_eq_const(%y, dense<[2.25, 4.0]> : tensor<2xf32>)",
            r"(?s)at \[0\].*2xf32=2.25 4",
        ),
    ],
)
def test_a_failed_check_shows_both_values(check, shown):
    function = sources(f"""func.func @main() {{
      %x = util.unfoldable_constant dense<[1.0, 2.0]> : tensor<2xf32>
      %y = arith.addf %x, %x : tensor<2xf32>
      check.{check} : tensor<2xf32>
      return
    }}""")["main"]
    if shown is None:
        assert function() is None
    else:
        with pytest.raises(hx.Error, match=shown):
            function()


def test_a_wrong_input_is_named():
    with pytest.raises(hx.Error, match="input0 is 79xf32, not 80xf32"):
        sources(real_iree.program("add_80"))["main"]("79xf32=1")


def test_irees_diagnostics_are_shown():
    with pytest.raises(
        hx.Error, match=r"(?s)IREE refused.*1:\d+: error: .*'%y'|undeclared SSA value"
    ):
        hx.iree.sources("func.func @f() -> f32 { return %y : f32 }")


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--output=-"],
        ["--output="],
        ["--expected_output=6xf32=100 128 256 384 512 100"],
        ["--expected_output=6xf32=100 128 256 384 512 101"],
        ["--expected_output=5xf32=1"],
        ["--expected_output=(ignored)"],
    ],
)
def test_the_command_answers_as_iree_run_module_does(flags, tmp_path, capfd):
    (tmp_path / "a.vmfb").write_bytes(looping_binary())
    (tmp_path / "a.mlir").write_text(str(sources(LOOPING)))
    flags = ["--device=local-task", "--function=main", "--input=4xf32=1 2 3 4", *flags]
    theirs = real_iree.tool("iree-run-module", f"--module={tmp_path}/a.vmfb", *flags)
    assert main(["run", f"--module={tmp_path}/a.mlir", *flags]) == theirs.returncode
    ours = capfd.readouterr().out
    assert "[FAILED] result[0]" in ours if theirs.returncode else ours == theirs.stdout


@cache
def looping_binary():
    return real_iree.tools.compile_str(LOOPING, extra_args=real_iree.CPU)


KINDS = {
    re.findall(r"// (.*)\nfunc", each)[0]: each
    for each in (real_iree.ROOT / "tests/data/programs.mlir").read_text().split("// -----")
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_of_program_gives_what_iree_gives(kind, rng):
    signature = KINDS[kind].partition("func.func")[2].partition("->")[0].replace("?", "5")
    signature = re.sub(r"\[(\d+),(\d+)\],", r"\1x\2x", signature)
    views = [hx.BufferView.parse(each) for each in re.findall(r"tensor<(\w+)>", signature)]
    inputs = [(rng.standard_normal(x.shape) * 2 + 1).astype(x.element_type.dtype) for x in views]
    expected, function = real_iree.run(KINDS[kind], "main", *inputs), sources(KINDS[kind])["main"]
    assert function.record(*inputs).findings == []
    for where in "cpu", "vulkan":
        results = function(*inputs, device=where)
        pairs = (
            zip(results, expected, strict=True) if type(results) is tuple else [(results, expected)]
        )
        for ours, theirs in pairs:
            np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=1e-5, strict=True)


def test_a_traced_tensor_is_printed(capfd):
    sources("""func.func @main(%x: tensor<?xi32>) {
      %c0 = arith.constant 0 : index
      %n = tensor.dim %x, %c0 : tensor<?xi32>
      flow.tensor.trace "x" = [%x : tensor<?xi32>{%n}]
      return
    }""")["main"]("2xi32=4 5")
    assert capfd.readouterr().out == "=== x ===\n2xi32=4 5\n"


def test_quoted_names_are_whole(device):
    module = sources(
        """util.global private mutable @"a b" = dense<1> : tensor<3xi32>
util.global private mutable @"a, (b) \\22%0" = dense<20> : tensor<3xi32>
util.global private mutable @ab = dense<300> : tensor<3xi32>
func.func @main() -> tensor<3xi32> {
  %a = util.global.load @"a b" : tensor<3xi32>
  %b = util.global.load @"a, (b) \\22%0" : tensor<3xi32>
  %c = util.global.load @ab : tensor<3xi32>
  %d = arith.addi %a, %b : tensor<3xi32>
  %e = arith.addi %d, %c : tensor<3xi32>
  util.global.store %e, @"a b" : tensor<3xi32>
  util.global.store %d, @"a, (b) \\22%0" : tensor<3xi32>
  %f = arith.addi %d, %e : tensor<3xi32>
  util.global.store %f, @ab : tensor<3xi32>
  return %e : tensor<3xi32>
}"""
    )
    main = hx.parse(
        str(module)
        .replace("@main_dispatch_0:", '@"x::y (z)":')
        .replace("@main_dispatch_0 ", '@"x::y (z)" ')
    )["main"]
    assert [np.asarray(main(device=device))[0] for _ in range(2)] == [321, 684]
