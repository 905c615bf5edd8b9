"""`im2col` and the Winograd transforms, against NumPy and IREE."""

import kernels
import numpy as np
import pytest
import real_iree
from numpy.lib.stride_tricks import sliding_window_view

import hal_explore as hx

LAYOUTS = {
    "nhwc_hwcf": ((0, 1, 2, 3), (0, 1, 2, 3)),
    "nchw_fchw": ((0, 3, 1, 2), (3, 2, 0, 1)),
}
"""How to transpose an NHWC image and an HWCF filter."""
REWRITES = {
    "im2col": "iree-linalg-ext-convert-conv-to-im2col-op",
    "winograd.filter_transform": "iree-linalg-ext-convert-conv2d-to-winograd{replace-all-convs}",
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("op", REWRITES)
def test_a_convolution_that_iree_rewrote_gives_the_same(rng, op, layout):
    image, filter = rng.random((2, 10, 15, 3), np.float32), rng.random((3, 3, 3, 4), np.float32)
    windows = sliding_window_view(image.astype(np.float64), (3, 3), (1, 2))
    wanted = np.einsum("nhwcyx,yxcf->nhwf", windows, filter)
    image_order, filter_order = LAYOUTS[layout]
    arrays = [image.transpose(image_order).copy(), filter.transpose(filter_order).copy()]
    arrays.append(np.zeros(wanted.transpose(image_order).shape, np.float32))
    a, b, c = (f"tensor<{kernels.type_of(array)}>" for array in arrays)
    text = f"""func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = linalg.conv_2d_{layout} ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %r : {c}
    }}"""
    pipeline = f"--pass-pipeline=builtin.module(func.func({REWRITES[op]}))"
    sources = real_iree.sources(real_iree.tool("iree-opt", pipeline, text=text).stdout)
    assert f"iree_linalg_ext.{op}" in sources
    module = hx.parse(sources)
    assert real_iree.canonical(str(module)) == real_iree.canonical(sources)
    for where in ("cpu", "vulkan"):
        found = module["main"](*arrays, device=where)
        np.testing.assert_allclose(found, wanted.transpose(image_order), atol=2e-4)
    recording = module["main"].record(*arrays)
    assert recording.findings == []
    assert all(command.is_exact for command in recording.commands)
    assert all(
        command.inspect().findings == [] for command in recording.commands if command.bindings
    )


@pytest.mark.parametrize(
    ("op", "source", "result"),
    [
        ("input_transform image_dimensions([1, 2])", (1, 9, 8, 2), "8x8x1x2x1x2xf32"),
        ("filter_transform kernel_dimensions([0, 1])", (3, 3, 2, 2), "8x8x2x2xf32"),
    ],
)
def test_winograd_tiles_are_irees(rng, op, source, result):
    array = rng.random(source, np.float32)
    name, _, plane = op.partition(" ")
    given = f"tensor<{kernels.type_of(array)}>"
    text = f"""func.func @main(%a: {given}) -> tensor<{result}> {{
      %e = tensor.empty() : tensor<{result}>
      %r = iree_linalg_ext.winograd.{name} output_tile_size(6) kernel_size(3) {plane}
          ins(%a : {given}) outs(%e : tensor<{result}>) -> tensor<{result}>
      return %r : tensor<{result}>
    }}"""
    found = hx.parse(real_iree.sources(text))["main"](array)
    np.testing.assert_allclose(found, real_iree.run(text, "main", array), atol=1e-4)


def im2col(padding):
    body = f"""%pad = arith.constant -1.0 : f32
    %r0 = iree_linalg_ext.im2col strides = [2] dilations = [3] kernel_size = [2]
        offsets = [0, 1, 0] output_sizes = [[2], [5], [3, 2]] batch_pos = [0] m_pos = [1] k_pos = [2]
        input_k_perm = [1, 0] output_perm = [2, 0, 1] {padding}
        ins(%a : tensor<2x9x3xf32>) outs(%e0 : tensor<7x2x4xf32>) -> tensor<7x2x4xf32>"""
    return kernels.executable(kernels.tensor_body(["2x9x3xf32"], ["7x2x4xf32"], body))


@pytest.mark.parametrize("where", ["cpu", "vulkan"])
def test_im2col_pads_or_else_checks(rng, where):
    image = rng.random((2, 9, 3), np.float32)
    text = im2col("""input_pad_low = [0, 2, 0] input_pad_high = [0, 1, 0]
        output_pad_low = [0, 0, 0] output_pad_high = [1, 0, 0] pad_value(%pad : f32)""")
    assert real_iree.canonical(str(hx.parse(text))) == real_iree.canonical(text) is not None
    padded = np.pad(image, [(0, 0), (2, 1), (0, 0)], constant_values=-1)
    rows = sliding_window_view(padded, 4, 1)[:, 2::2, :, ::3].reshape(2, 4, 6)
    wanted = np.pad(rows, [(0, 0), (0, 0), (0, 1)], constant_values=-1).transpose(2, 0, 1)
    np.testing.assert_array_equal(hx.parse(text)["kernel"](image, device=where), wanted)
    with pytest.raises(hx.Error, match="out of bounds for dimension"):
        hx.parse(im2col(""))["kernel"](image, device=where)
