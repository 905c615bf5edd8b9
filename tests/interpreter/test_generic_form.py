"""Whole programs run as `iree-compile --mlir-print-op-generic` prints them."""

import numpy as np
import pytest
import real_iree

import hal_explore as hx


def generic(text):
    flags = [*real_iree.CPU, "--compile-to=executable-sources", "--mlir-print-op-generic"]
    printed = real_iree.tool("iree-compile", "-", *flags, text=text).stdout
    assert '"stream.cmd.dispatch"(' in printed
    return hx.parse(printed)


def test_a_transformer_block(rng):
    name = "transformer_block_128x256"
    shapes = [hx.BufferView.parse(type).shape for type in real_iree.argument_types(name)]
    inputs = [0.2 * rng.standard_normal(shape, np.float32) for shape in shapes]
    expected = real_iree.run(real_iree.program(name), "main", *inputs)
    main = generic(real_iree.program(name))["main"]
    np.testing.assert_allclose(main(*inputs), expected, rtol=1e-4, atol=1e-4)
    assert main.record(*real_iree.argument_types("transformer_block_128x256")).findings == []


def test_dynamic_shapes(rng):
    main = generic("""func.func @main(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
      %0 = stablehlo.dot %a, %b : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
      %1 = stablehlo.dot %0, %b : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
      return %1 : tensor<?x?xf32>
    }""")["main"]
    for rows, columns in (7, 5), (2, 9):
        a = rng.integers(-3, 4, (rows, columns)).astype(np.float32)
        b = rng.integers(-3, 4, (columns, columns)).astype(np.float32)
        np.testing.assert_array_equal(main(a, b), a @ b @ b)


def test_globals_and_constants():
    add = generic("""util.global private mutable @total = dense<[1, 2, 3]> : tensor<3xi32>
    func.func @add(%x: tensor<3xi32>) -> tensor<3xi32> {
      %old = util.global.load @total : tensor<3xi32>
      %weights = arith.constant dense_resource<weights> : tensor<3xi32>
      %scaled = arith.muli %x, %weights : tensor<3xi32>
      %new = arith.addi %old, %scaled : tensor<3xi32>
      util.global.store %new, @total : tensor<3xi32>
      return %new : tensor<3xi32>
    }
    {-# dialect_resources: { builtin: { weights: "0x04000000010000000A00000064000000" } } #-}""")[
        "add"
    ]
    results = [np.asarray(add("3xi32=1 2 3")).tolist() for _ in range(2)]
    assert results == [[2, 22, 303], [3, 42, 603]]


def test_checks_keep_their_tolerances():
    template = """func.func @{name}() {{
      %x = util.unfoldable_constant dense<[1.0, 2.0]> : tensor<2xf32>
      %y = arith.addf %x, %x : tensor<2xf32>
      check.expect_almost_eq_const(%y, dense<[2.0, 4.25]> : tensor<2xf32>{tolerance}) : tensor<2xf32>
      return
    }}"""
    module = generic(
        template.format(name="loose", tolerance=", atol 0.5")
        + template.format(name="tight", tolerance="")
    )
    assert module["loose"]() is None
    with pytest.raises(hx.Error, match=r"check.expect_almost_eq failed at \[1\]"):
        module["tight"]()


def test_the_fences_of_a_torch_program(rng):
    module = generic("""func.func @main(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
      %0 = torch.aten.relu %x : !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32>
      return %0 : !torch.vtensor<[4],f32>
    }""")
    assert "hal.fence.await" in str(module)
    x = rng.standard_normal(4, np.float32)
    for name in "main", "main$async":
        np.testing.assert_array_equal(module[name](x), np.maximum(x, 0))
