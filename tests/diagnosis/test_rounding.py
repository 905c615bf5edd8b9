"""What counts as a difference: rounding never does, and a small fault does."""

from dataclasses import dataclass

import numpy as np
import pytest
import real_iree
from xdsl.passes import ModulePass

import hal_explore as hx
from hal_explore.abi.tolerance import Tolerance
from hal_explore.backends.cpu.backend import CPU
from hal_explore.diagnosis.check import CallJudge, StageCall

SUM = """func.func @main(%x: tensor<?xf32>) -> tensor<f32> {
  %z = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %z) applies stablehlo.add across dimensions = [0] : (tensor<?xf32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}"""
PRODUCT = """func.func @main(%x: tensor<24x700xT>, %y: tensor<700x24xT>) -> tensor<24x24xT> {
  %0 = stablehlo.dot %x, %y : (tensor<24x700xT>, tensor<700x24xT>) -> tensor<24x24xT>
  return %0 : tensor<24x24xT>
}"""


def module_of(text):
    return hx.parse(real_iree.sources(text))


def kernel_trace(text):
    (export,) = module_of(text).exports.values()
    return export.lower(["cse"])


def elementwise(body, result="f32"):
    return f"""func.func @main(%x: tensor<4096xf32>, %y: tensor<4096xf32>) -> tensor<4096x{result}> {{
      %e = tensor.empty() : tensor<4096x{result}>
      %r = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}}
          ins(%x, %y : tensor<4096xf32>, tensor<4096xf32>) outs(%e : tensor<4096x{result}>) {{
      ^bb0(%a: f32, %b: f32, %o: {result}):
        {body}
        linalg.yield %v : {result}
      }} -> tensor<4096x{result}>
      return %r : tensor<4096x{result}>
    }}"""


@pytest.mark.parametrize("count", [1000, 100_003, 3_000_000])
def test_a_sum_that_cancels_is_no_difference(count, rng):
    x = rng.standard_normal(count, np.float32)
    main, x = module_of(SUM)["main"], x - x.mean()
    assert hx.compare(main, x).first_difference is None
    assert hx.compare(main, x, rtol=1e-6, atol=0).first_difference is not None


def test_a_long_sum_taken_in_order_is_no_difference():
    # An op that is no plain accumulation keeps the sum in order, where it drifts by 1%.
    text = real_iree.canonical(real_iree.sources(SUM))
    (name,) = (line.split()[0] for line in text.splitlines() if "arith.addf" in line)
    in_order = text.replace(
        f"linalg.yield {name} : f32",
        f"%kept = arith.maximumf {name}, {name} : f32\nlinalg.yield %kept : f32",
    )
    x = np.full(1_000_000, 0.1, np.float32)
    assert np.asarray(hx.parse(in_order)["main"](x)) == np.cumsum(x)[-1] > 100_900
    trace = hx.parse(text).lower(["cse"])
    assert trace[1].edit(in_order).check(x).first_difference is None
    assert trace[1].edit("arith.addf", "arith.subf").check(x).first_difference.index == 1


@pytest.mark.parametrize(("type", "fault"), [("f16", 1.0), ("f32", 5e-3), ("f64", 1e-11)])
def test_a_product_that_is_slightly_wrong_is_a_difference(type, fault, rng):
    text = PRODUCT.replace("xT>", f"x{type}>")
    flags = ["--iree-input-demote-f64-to-f32=false"]
    main = hx.iree.sources(text, flags)
    x, y = (
        rng.standard_normal(shape).astype(f"f{int(type[1:]) // 8}")
        for shape in ((24, 700), (700, 24))
    )
    assert hx.compare(main["main"], x, y).first_difference is None
    trace = next(iter(main.exports.values())).lower(["cse"])
    assert trace[1].edit("0.000000e+00", f"{fault:e}").check(x, y).first_difference.index == 1


def test_an_integer_may_follow_a_rounding_over_a_threshold(rng):
    body = "%q = arith.divf %a, %b : f32\n%v = arith.fptosi %q : f32 to i32"
    trace = kernel_trace(elementwise(body, "i32"))
    (division,) = (line for line in trace[1].text.splitlines() if "arith.divf" in line)
    name, _, _, a, b, *_ = division.replace(",", "").split()
    by_reciprocal = trace[1].edit(
        division,
        f"%one = arith.constant 1.0 : f32\n%inverse = arith.divf %one, {b} : f32\n{name} = arith.mulf {a}, %inverse : f32",
    )
    y = rng.integers(1, 1000, 4096).astype("f4")
    assert not np.array_equal(by_reciprocal[1].run(7 * y, y), trace[0].run(7 * y, y))
    assert by_reciprocal.check(7 * y, y).first_difference is None
    # Away from a threshold, one more is wrong.
    rounded_up = trace[1].edit(
        division, f"%q0 = arith.divf {a}, {b} : f32\n{name} = math.ceil %q0 : f32"
    )
    assert rounded_up.check(7.5 * y, y).first_difference is not None


def test_a_small_element_is_not_hidden_by_large_ones(rng):
    trace = kernel_trace(elementwise("%v = arith.mulf %a, %b : f32"))
    x, y = np.full(4096, 1e6, "f4"), np.ones(4096, "f4")
    x[7] = -1e-3
    (product,) = (line for line in trace[1].text.splitlines() if "arith.mulf" in line)
    name, _, rest = product.partition("=")
    check = trace[1].edit(product, f"%p = {rest}\n{name} = math.absf %p : f32").check(x, y)
    assert "1 of 4,096 elements; [7] is 0.001, not -0.001" in check.reason


def test_flushed_subnormals_are_named_as_the_cause(gpu):
    main = module_of(elementwise("%v = arith.mulf %a, %b : f32"))["main"]
    x, y = np.full(4096, 1e-40, "f4"), np.full(4096, 1e30, "f4")
    comparison = hx.compare(main, x, y, devices=("cpu", gpu))
    is_kept = np.array_equal(main(x, y, device=gpu), x * y)
    assert is_kept or not gpu.keeps_subnormals(hx.BufferView(x).element_type)
    assert (comparison.first_difference is None) == is_kept
    assert ("may take subnormal values for zero" in repr(comparison)) != is_kept


def test_a_nan_is_found_where_an_earlier_tensors_bytes_looked_like_one():
    main = module_of("""func.func @main(%x: tensor<4x4xi32>, %v: tensor<4x4xi32>, %w: tensor<4x4xf32>) -> tensor<4x4xf32> {
      %a = stablehlo.dot %x, %v : (tensor<4x4xi32>, tensor<4x4xi32>) -> tensor<4x4xi32>
      %b = stablehlo.dot %a, %v : (tensor<4x4xi32>, tensor<4x4xi32>) -> tensor<4x4xi32>
      %f = stablehlo.convert %b : (tensor<4x4xi32>) -> tensor<4x4xf32>
      %c = stablehlo.dot %f, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
      %l = stablehlo.sqrt %c : tensor<4x4xf32>
      %d = stablehlo.dot %l, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
      %e = stablehlo.dot %d, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
      return %e : tensor<4x4xf32>
    }""")["main"]
    assert hx.compare(main, "4x4xi32=-1", "4x4xi32=1", "4x4xf32=1").first_nan.number == 2


def test_a_nan_that_a_kernel_leaves_alone_is_not_its_own():
    # Two workgroups copy the last two elements over the first two.
    text = (real_iree.ROOT / "tests/data/reverse_in_place.mlir").read_text()
    main = hx.parse(text.replace("%c8 = arith.constant 8", "%c8 = arith.constant 2"))["main"]
    assert hx.compare(main, "8xf32=0 0 0 nan 0 0 0 0").first_nan is None
    assert "1 of 8 elements; [0] is nan" in repr(hx.compare(main, "8xf32=nan 0 0 nan 0 0 0 nan"))


def test_a_pass_that_fails_is_a_difference():
    @dataclass(frozen=True)
    class Fails(ModulePass):
        name = "fails"

        def apply(self, ctx, op):
            raise ValueError("no luck")

    check = module_of(SUM).lower(["cse", Fails(), "cpu"]).check("4xf32=1")
    assert check.first_difference.name == "fails"
    assert "it fails: the pass fails failed: ValueError('no luck')" in repr(check)


def test_a_check_says_which_stages_it_could_not_run():
    check = module_of(SUM).lower("cpu").check("4xf32=1")
    assert check.first_difference is None
    assert check.unchecked[0].name == "emit-llvm"
    assert "Not checked, since they cannot run: emit-llvm" in repr(check)


LONG = 200_000


def long_sum_judge(x):
    return CallJudge(lambda: module_of(SUM)._loaded, StageCall("main", [x], {}, CPU), Tolerance())


def in_lanes(x, lanes):
    """As a compiler may add them: each lane in order, and then the lanes."""
    return np.cumsum(np.cumsum(x.reshape(-1, lanes), axis=0)[-1])[-1]


@pytest.mark.parametrize(
    "terms",
    [
        lambda x: x,
        lambda x: x + np.resize(np.float32([900, -900]), LONG),
        lambda x: x + np.resize(np.float32([900, -900, -900, 900]), LONG),
        lambda x: np.sort(x),
    ],
    ids=["random", "alternating", "in fours", "sorted"],
)
def test_a_long_sum_may_be_in_any_order(terms):
    x = terms(np.random.default_rng(0).normal(size=LONG).astype(np.float32))
    judge = long_sum_judge(x)
    for lanes in (1, 2, 8, 64):
        assert judge.difference_of([hx.BufferView(np.array(in_lanes(x, lanes)))]) is None


def test_a_long_sum_that_cancels_may_not_lose_a_term():
    x = np.random.default_rng(0).normal(size=LONG).astype(np.float32)
    x -= x.mean()
    without_one = np.array(x.sum() - np.sort(x)[-1])
    assert long_sum_judge(x).difference_of([hx.BufferView(without_one)])
