"""What `Stage.run` and `Trace.check` take, and what they compare."""

import numpy as np
import pytest
import real_iree

import hal_explore as hx

SQUARE_IN_PLACE = """func.func @main(%a: !torch.tensor<[4],f32>) {
  %v = torch.copy.to_vtensor %a : !torch.vtensor<[4],f32>
  %0 = torch.aten.mul.Tensor %v, %v : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32>
  torch.overwrite.tensor.contents %0 overwrites %a : !torch.vtensor<[4],f32>, !torch.tensor<[4],f32>
  return
}"""


def test_a_function_with_no_result_is_judged_by_its_outputs():
    trace, x = hx.parse(real_iree.sources(SQUARE_IN_PLACE)).lower("cse"), np.float32([1, 3, 5, 7])
    assert trace.check(x, name="main").first_difference is None
    check = trace[1].edit("arith.mulf", "arith.addf").check(x, name="main")
    assert "[0] is 2.0, not 1.0" in check.reason
    assert x.tolist() == [1, 3, 5, 7]
    with pytest.raises(hx.Error, match="say what to run"):
        trace.check(x)
    with pytest.raises(hx.Error, match="takes no option constants="):
        trace[1].run(x, name="main", constants=[1])


def test_a_stage_that_stops_or_gives_another_type_differs():
    text = """func.func @f(%a: i32) -> i32 {
      %c = arith.constant 2 : i32
      %r = arith.divsi %a, %c : i32
      return %r : i32
    }"""
    trace = hx.parse(text).lower("cse")
    assert (
        "stops with an error: division by zero"
        in trace[1].edit("constant 2", "constant 0").check(6).reason
    )
    twice = trace[1].edit(
        text.replace("-> i32", "-> (i32, i32)").replace("%r : i32", "%r, %r : i32, i32")
    )
    assert twice.check(6).reason == "it has 2 results, not 1"
