"""The less common ops of `arith`, `math`, `tensor` and `linalg`, against NumPy, C and real IREE."""

import itertools
import math
import re

import ml_dtypes
import numpy as np
import pytest
import real_iree
from kernels import elementwise, executable, generic, kernel, tensor_body, type_of

import hal_explore as hx

EDGES = np.array([0, -0.0, 1, -1.5, 1e-3, 3e4, 1e-6, np.inf, -np.inf, np.nan])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("name", ["isnan", "isinf", "isfinite", "isnormal"])
def test_classes_of_floats(name, dtype, device):
    x = EDGES.astype(dtype)
    is_normal = np.isfinite(x) & (abs(x) >= np.finfo(dtype).tiny)
    actual = elementwise(f"math.{name} %x0 : {type_of(x[0])}", x, result="i1", device=device)
    np.testing.assert_array_equal(actual, is_normal if name == "isnormal" else getattr(np, name)(x))


def test_the_other_float_ops(device):
    x, y = np.array(list(itertools.product(EDGES, EDGES)), np.float16).T.copy()
    cases = {
        "arith.maximumnumf %x0, %x1": np.fmax(x, y),
        "arith.minimumnumf %x0, %x1": np.fmin(x, y),
        "arith.flush_denormals %x0": np.where(abs(x) < np.finfo(np.float16).tiny, 0, x),
        "math.clampf %x0 to [%x1, %x1]": np.clip(x, y, y),
    }
    for op, expected in cases.items():
        np.testing.assert_array_equal(elementwise(f"{op} : f16", x, y, device=device), expected, op)
    converted = elementwise("arith.convertf %x0 : f16 to bf16", x, result="bf16", device=device)
    np.testing.assert_array_equal(converted.astype("f4"), x.astype(ml_dtypes.bfloat16).astype("f4"))


@pytest.mark.parametrize(
    ("dtype", "most", "rtol"), [(np.float32, 9, 1e-5), (np.float64, 25, 3e-13)]
)
def test_erfc_keeps_its_digits_in_the_tail(dtype, most, rtol, device):
    x = np.append(np.linspace(-4, most, 500), np.inf).astype(dtype)
    actual = elementwise(f"math.erfc %x0 : {type_of(x[0])}", x, device=device)
    np.testing.assert_allclose(actual, [math.erfc(each) for each in x.tolist()], rtol)


def test_integer_powers_and_borrows(device):
    x, y = np.array(
        list(itertools.product([-3, -1, 1, 2, 7], [-3, -2, 0, 1, 5, 40])), np.int32
    ).T.copy()
    powers = [
        pow(a, b, 2**32) if b >= 0 else int(a**b) % 2**32
        for a, b in zip(x.tolist(), y.tolist(), strict=True)
    ]
    assert (
        elementwise("math.ipowi %x0, %x1 : i32", x, y, device=device).view("u4").tolist() == powers
    )
    op = "arith.addi %x0, %x0 : i32\n%d, %borrow = arith.subui_extended %x0, %x1 : i32, i1"
    borrows = elementwise(op, x, y, result="i1", device=device, yielded="%borrow")
    np.testing.assert_array_equal(borrows, x.view("u4") < y.view("u4"))


def test_scaled_floats(device):
    x = np.array([0.5, -1.5, 6, 3], ml_dtypes.float4_e2m1fn)
    scale = np.array([1, 0.25, 1024, 2], ml_dtypes.float8_e8m0fnu)
    wide = x.astype("f4") * scale.astype("f4")
    up, down = (
        "scaling_extf %x0, %x1 : f4E2M1FN, f8E8M0FNU to f32",
        "scaling_truncf %x0, %x1 : f32, f8E8M0FNU to f4E2M1FN",
    )
    np.testing.assert_array_equal(
        elementwise(f"arith.{up}", x, scale, result="f32", device=device), wide
    )
    back = elementwise(f"arith.{down}", wide, scale, result="f4E2M1FN", device=device)
    np.testing.assert_array_equal(back.astype("f4"), x.astype("f4"))


M = np.arange(1, 21, dtype=np.float32).reshape(4, 5)
ROWS = np.array([[3], [0]], np.int32)
ON_M = "ins(%a : tensor<4x5xf32>) outs(%e0 : tensor<4x5xf32>)"
ON_TWO = "ins(%a, %a : tensor<4x5xf32>, tensor<4x5xf32>) outs(%e0 : tensor<4x5xf32>)"
CASES = {
    "gather": (
        "%r0 = tensor.gather %a[%b] gather_dims([0]) : (tensor<4x5xf32>, tensor<2x1xi32>) -> tensor<2x5xf32>",
        [M, ROWS],
        M[[3, 0]],
    ),
    "scatter": (
        "%r0 = tensor.scatter %c into %a[%b] scatter_dims([1]) unique : (tensor<2x4x1xf32>, tensor<4x5xf32>, tensor<2x1xi32>) -> tensor<4x5xf32>",
        [M, ROWS, -M.T[[3, 0], :, None]],
        M * np.float32([-1, 1, 1, -1, 1]),
    ),
    "reshape": (
        "%r0 = tensor.reshape %a(%b) : (tensor<4x5xf32>, tensor<2xi32>) -> tensor<2x10xf32>",
        [M, np.int32([2, 10])],
        M.reshape(2, 10),
    ),
    "bitcast": ("%r0 = tensor.bitcast %a : tensor<4x5xf32> to tensor<4x5xi32>", [M], M.view("i4")),
    "generate and rank": (
        """%rank = tensor.rank %a : tensor<4x5xf32>
        %r0 = tensor.generate { ^bb0(%i: index):
          %x = tensor.extract %a[%rank, %i] : tensor<4x5xf32>
          tensor.yield %x : f32 } : tensor<5xf32>""",
        [M],
        M[2],
    ),
    "short map": (f"%r0 = linalg.map {{ arith.mulf }} {ON_TWO}", [M], M * M),
    "map": (
        f"%r0 = linalg.map {ON_M} (%x: f32, %out: f32) {{\n%y = arith.negf %x : f32\nlinalg.yield %y : f32 }}",
        [M],
        -M,
    ),
    "short reduce": (
        "%r0 = linalg.reduce { arith.subf } ins(%a : tensor<4x5xf32>) outs(%b : tensor<4xf32>) dimensions = [1]",
        [M, M[:, 0]],
        -M[:, 1:].sum(1),
    ),
    "elementwise": (f"%r0 = linalg.elementwise <div> {ON_TWO} -> tensor<4x5xf32>", [M], M / M),
    "elementwise with maps": (
        "%r0 = linalg.elementwise <square> indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>] ins(%a : tensor<4x5xf32>) outs(%e0 : tensor<5x4xf32>) -> tensor<5x4xf32>",
        [M],
        M.T**2,
    ),
}
EARLIER_CASES = {
    "earlier elementwise": (
        f"%r0 = linalg.elementwise kind=#linalg.elementwise_kind<negf> {ON_M} -> tensor<4x5xf32>",
        [M],
        -M,
    ),
    "earlier map": (f"%r0 = linalg.map {ON_M} (%x: f32) {{\nlinalg.yield %x : f32 }}", [M], M),
    "reciprocal": (f"%r0 = linalg.reciprocal {ON_M} -> tensor<4x5xf32>", [M], 1 / M),
}


@pytest.mark.parametrize("name", [*CASES, *EARLIER_CASES])
def test_op(name, device):
    body, arrays, expected = (CASES | EARLIER_CASES)[name]
    text = executable(tensor_body([*map(type_of, arrays)], [type_of(expected)], body))
    module = hx.parse(str(hx.parse(text)))
    np.testing.assert_allclose(module["kernel"](*arrays, device=device), expected, rtol=3e-7)
    if name in CASES:
        assert real_iree.canonical(str(module)) == real_iree.canonical(text) is not None


def test_a_gather_checks_its_indices(device):
    body, _, expected = CASES["gather"]
    gather = kernel(tensor_body(["4x5xf32", "2x1xi32"], [type_of(expected)], body))
    with pytest.raises(hx.Error, match="index 4 is out of bounds"):
        gather(M, ROWS + 1, device=device)


WINDOWED = {
    "conv_2d_nchw_fchw_q": "1x2x5x5 3x2x2x2 1x3x4x4",
    "conv_2d_nhwc_fhwc_q": "1x5x5x2 3x2x2x2 1x4x4x3",
    "conv_2d_ngchw_gfchw_q": "1x2x3x5x5 2x4x3x2x2 1x2x4x4x4",
    "conv_2d_nhwgc_gfhwc_q": "1x5x5x2x3 2x4x2x2x3 1x4x4x2x4",
    "conv_3d_ndhwc_dhwcf_q": "1x3x4x5x2 2x2x2x2x3 1x2x3x4x3",
    "depthwise_conv_2d_nhwc_hwc_q": "1x5x5x3 2x2x3 1x4x4x3",
    "depthwise_conv_2d_nhwc_hwcm_q": "1x5x5x3 2x2x3x2 1x4x4x3x2",
    "depthwise_conv_1d_ncw_cw": "1x3x6 3x2 1x3x5",
    "depthwise_conv_1d_nwc_wcm": "1x6x3 2x3x4 1x5x3x4",
    "depthwise_conv_3d_ncdhw_cdhw": "1x2x3x4x5 2x2x2x2 1x2x2x3x4",
    "depthwise_conv_3d_ndhwc_dhwc": "1x3x4x5x2 2x2x2x2 1x2x3x4x2",
    "depthwise_conv_3d_ndhwc_dhwcm": "1x3x4x5x2 2x2x2x2x3 1x2x3x4x2x3",
    "pooling_ncw_max": "1x3x6 2 1x3x5",
    "pooling_ndhwc_sum": "1x3x4x5x2 2x2x2 1x2x3x4x2",
    "pooling_nhwc_max_unsigned": "1x5x5x3 2x2 1x4x4x3",
    "pooling_nwc_min": "1x6x3 2 1x5x3",
}


@pytest.mark.parametrize("name", WINDOWED)
def test_a_windowed_op_means_what_mlir_generalizes_it_to(name, rng):
    types = [f"{each}xi32" for each in WINDOWED[name].split()]
    points = (", %z, %w", ", i32, i32") if name.endswith("_q") else ("", "")
    body = f"""%z = arith.constant 2 : i32
      %w = arith.constant -1 : i32
      %r0 = linalg.{name} ins(%a, %b{points[0]} : tensor<{types[0]}>, tensor<{types[1]}>{points[1]})
        outs(%c : tensor<{types[2]}>) -> tensor<{types[2]}>"""
    text = executable(tensor_body(types, types[2:], body))
    generalized = real_iree.tool("iree-opt", "--linalg-generalize-named-ops", text=text).stdout
    assert "linalg.generic" in generalized
    arrays = [
        rng.integers(-9, 9, [*map(int, re.findall(r"(\d+)x", each))], np.int32) for each in types
    ]
    ours, theirs = (hx.parse(each)["kernel"](*arrays) for each in (text, generalized))
    np.testing.assert_array_equal(ours, theirs)


def test_part_of_a_packed_tensor_with_a_dynamic_shape(device, rng):
    packed = "xi1, #iree_encoding.packed_storage>"
    whole, part = f"!DISPATCH.tensor<readwrite:tensor<?x7{packed}>{{%n}}", f"tensor<2x3{packed}"
    copy = kernel(f"""%n = CONSTANT(0) : index
      %s = SUBSPAN(0) : {whole}
      %x = DISPATCH.tensor.load %s, offsets = [0, 1], sizes = [2, 3], strides = [1, 2] : {whole} -> {part}
      DISPATCH.tensor.store %x, %s, offsets = [3, 2], sizes = [2, 3], strides = [1, 1] : {part} -> {whole}""")
    bits = rng.random((5, 7)) > 0.5
    result = copy(hx.BufferView(bits, "i1_packed"), constants=5, device=device)
    bits[3:, 2:5] = bits[:2, 1::2]
    np.testing.assert_array_equal(result, bits)


def test_a_small_sum_is_exactly_as_written(device, rng):
    x = rng.standard_normal(500, np.float32)
    body = "%r0 = linalg.reduce { arith.addf } ins(%a : tensor<500xf32>) outs(%b : tensor<f32>) dimensions = [0]"
    total = kernel(tensor_body(["500xf32", "f32"], ["f32"], body))(x, "f32=0", device=device)
    assert np.asarray(total) == np.cumsum(x)[-1]


def test_a_concatenation_of_many_parts(device):
    names, types = ["%a", "%b"] * 125, ["tensor<2xi32>", "tensor<1xi32>"] * 125
    body = (
        f"%r0 = tensor.concat dim(0) {', '.join(names)} : ({', '.join(types)}) -> tensor<375xi32>"
    )
    joined = kernel(tensor_body(["2xi32", "1xi32"], ["375xi32"], body))(
        "2xi32=1 2", "1xi32=3", device=device
    )
    assert np.asarray(joined).tolist() == [1, 2, 3] * 125


@pytest.mark.parametrize(
    ("stride", "outcome"),
    [(-2, [5, 3, 1]), (1, [5, 6, 7]), (-3, "out of bounds"), (2, "out of bounds"), (0, [5, 5, 5])],
)
def test_a_stride_that_only_the_launch_knows(stride, outcome, device):
    body = """%word = CONSTANT(0) : i32
    %stride = arith.index_cast %word : i32 to index
    %r0 = tensor.extract_slice %a[5] [3] [%stride] : tensor<8xi32> to tensor<3xi32>"""
    export, values = kernel(tensor_body(["8xi32"], ["3xi32"], body)), np.arange(8, dtype=np.int32)
    if isinstance(outcome, str):
        with pytest.raises(hx.Error, match=outcome):
            export(values, constants=[stride], device=device)
    else:
        assert np.asarray(export(values, constants=[stride], device=device)).tolist() == outcome


def test_a_loop_that_reduces_and_also_indexes_the_output(rng, device):
    product = """%p = arith.extsi %x0 : i8 to i32
    %q = arith.extsi %x1 : i8 to i32
    %m = arith.muli %p, %q : i32
    %s = arith.addi %x2, %m : i32
    linalg.yield %s : i32"""
    types = "16x8xi8", "8x16xi8", "16x16x8xi32"
    body = generic(
        [*zip(["%a", "%b", "%e0"], types, strict=True)],
        ["i, k", "k, j", "i, j, k"],
        "i j | k",
        product,
    )
    a, b = (rng.integers(-99, 99, shape, np.int8) for shape in ((16, 8), (8, 16)))
    actual = kernel(tensor_body(types[:2], types[2:], body))(a, b, device=device)
    np.testing.assert_array_equal(actual, np.einsum("ik,kj->ijk", a, b, dtype=np.int32))


def test_small_sums_are_as_written(device):
    values = np.float32([1e8, 1, -1e8, 1, 1, 1, 1, 1])
    total = kernel("""%in = SUBSPAN(0) : memref<8xf32>
        %out = SUBSPAN(1) : memref<f32>
        %c0 = arith.constant 0 : index
        %v = vector.load %in[%c0] : memref<8xf32>, vector<8xf32>
        %sum = vector.reduction <add>, %v : vector<8xf32> into f32
        memref.store %sum, %out[] : memref<f32>""")(values, device=device)
    assert np.asarray(total) == np.cumsum(values)[-1]
    a, b = np.float32([[1, 1 + 2**-12]]), np.float32([[-1 - 2**-11], [1 + 2**-12]])
    body = "%r0 = linalg.matmul ins(%a, %b : tensor<1x2xf32>, tensor<2x1xf32>) outs(%e0 : tensor<1x1xf32>) -> tensor<1x1xf32>"
    product = kernel(tensor_body(["1x2xf32", "2x1xf32"], ["1x1xf32"], body))(a, b, device=device)
    assert np.asarray(product).item() == (a[0] * b[:, 0]).sum()


def test_globals_that_a_kernel_does_not_use_and_unsigned_constants():
    unused = "\n".join(
        f'memref.global "private" @g{n} : memref<2x{type}> = uninitialized'
        for n, type in enumerate(("bf16", "complex<f32>"))
    )
    body = """%r0 = arith.constant dense<1.5> : tensor<2xbf16>
    %r1 = arith.constant dense<(1.0, 2.0)> : tensor<2xcomplex<f32>>
    %r2 = arith.constant dense<200> : tensor<2xui8>"""
    results = kernel(tensor_body([], ["2xbf16", "2xcomplex<f32>", "2xui8"], body), extra=unused)()
    assert [np.asarray(each).tolist() for each in results] == [[1.5] * 2, [1 + 2j] * 2, [200] * 2]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            """%low = arith.constant 5 : index
            %r0 = tensor.pad %a low[%low] high[2] {
            ^bb0(%i: index):
              %zero = arith.constant 0.0 : f32
              tensor.yield %zero : f32
            } : tensor<8xf32> to tensor<9xf32>""",
            "dimension 0 is 15 and 9",
        ),
        (
            """%zero = arith.constant 0.0 : f32
            %v = vector.broadcast %zero : f32 to vector<[4]xf32>
            %sum = vector.reduction <add>, %v : vector<[4]xf32> into f32
            %r0 = tensor.splat %sum : tensor<9xf32>""",
            "scalable",
        ),
        (
            "%r0 = tensor.insert_slice %a into %e0[0] [8] [0] : tensor<8xf32> into tensor<9xf32>",
            "stride 0",
        ),
    ],
)
def test_what_would_give_a_wrong_result_is_refused(body, cause, device):
    with pytest.raises(hx.Error, match=cause):
        kernel(tensor_body(["8xf32"], ["9xf32"], body))("8xf32=1", device=device)
