"""A kernel's constant may be a resource, whose data only the dumps of the whole program have."""

import numpy as np
import real_iree

import hal_explore as hx

WEIGHTS = np.float32([1, 2, 3, 5])
PROGRAM = f"""func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
  %w = arith.constant dense_resource<weights> : tensor<4xf32>
  %y = arith.mulf %x, %w : tensor<4xf32>
  return %y : tensor<4xf32>
}}
{{-# dialect_resources: {{ builtin: {{ weights: "0x04000000{WEIGHTS.tobytes().hex()}" }} }} #-}}"""


def test_a_function_that_is_dumped_alone_gets_its_resources(tmp_path):
    flags = ["--compile-to=executable-targets", "--mlir-disable-threading", *real_iree.CPU]
    printing = "--mlir-print-ir-after-all", "--mlir-print-ir-after-change"
    log = real_iree.tool("iree-compile", "-", *flags, *printing, text=PROGRAM).stderr
    (tmp_path / "passes.log").write_text(log)
    trace = hx.read_log(tmp_path / "passes.log")
    x = np.float32([7, 8, 9, 10])
    with_global = next(stage for stage in trace if "memref.global" in stage.text)
    for stage in (trace["iree-codegen-generic-vectorization"], with_global):
        assert np.array_equal(stage.run(x), x * WEIGHTS)
