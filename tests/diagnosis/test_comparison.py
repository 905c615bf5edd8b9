import numpy as np
import pytest
import real_iree

import hal_explore as hx

CHAIN = """func.func @main(%x: tensor<6x6xf32>, %w: tensor<6x6xf32>) -> tensor<6x6xf32> {
  %0 = stablehlo.dot %x, %w : (tensor<6x6xf32>, tensor<6x6xf32>) -> tensor<6x6xf32>
  %1 = stablehlo.dot %0, %w : (tensor<6x6xf32>, tensor<6x6xf32>) -> tensor<6x6xf32>
  %2 = stablehlo.sqrt %1 : tensor<6x6xf32>
  %3 = stablehlo.dot %2, %w : (tensor<6x6xf32>, tensor<6x6xf32>) -> tensor<6x6xf32>
  return %3 : tensor<6x6xf32>
}"""
EYE = np.eye(6, dtype=np.float32)


@pytest.mark.parametrize("name", ["transformer_block_128x256", "attention_8x256x64"])
def test_rounding_alone_is_no_difference(name, rng):
    module = hx.parse(real_iree.sources(real_iree.program(name)))
    inputs = [
        0.2 * rng.standard_normal(hx.BufferView.parse(each).shape, np.float32)
        for each in real_iree.argument_types(name)
    ]
    comparison = hx.compare(module["main"], *inputs)
    assert (comparison.first_difference, comparison.first_nan) == (None, None)
    assert hx.compare(module["main"], *inputs, rtol=0, atol=0).first_difference


def test_the_first_nan_is_traced_to_its_dispatch_and_element():
    function, x = hx.parse(real_iree.sources(CHAIN))["main"], np.ones((6, 6), np.float32)
    x[4, 2] = -1
    comparison = hx.compare(function, x, EYE)
    assert (comparison.first_difference, comparison.first_nan) == (
        None,
        function.record(x, EYE).commands[1],
    )
    assert "1 of 36 elements; [4, 2] is nan on cpu, nan on vulkan" in repr(comparison)
    assert comparison._repr_html_().count("background-color:#d9534f") == 1


def test_a_variant_that_only_one_device_picks_is_found_out():
    text = real_iree.canonical(real_iree.sources(CHAIN))
    start = text.rindex("    hal.executable.variant", 0, text.index("math.sqrt"))
    variant = text[start : text.index("\n    }\n", start) + 7]
    condition = """hal.executable.condition(%device: !hal.device) -> i1 {
      %ok, %mode = hal.device.query<%device : !hal.device> key("hal.dispatch" :: "address.mode") : i1, i32
      %has = arith.trunci %mode : i32 to i1
      hal.return %has : i1
    }
    hal.executable.export"""
    faulty = (
        variant.replace("@embedded_elf_x86_64", "@faulty")
        .replace("math.sqrt", "math.absf")
        .replace("hal.executable.export", condition)
    )
    function, x = (
        hx.parse(text[:start] + faulty + text[start:])["main"],
        np.full((6, 6), 4, np.float32),
    )
    comparison = hx.compare(function, x, EYE)
    assert comparison.first_difference == function.record(x, EYE).commands[1]
    assert "[0, 0] is 2.0 on cpu, 4.0 on vulkan" in repr(comparison)
    assert hx.compare(function, x, EYE, devices=("vulkan", "vulkan")).first_difference is None
