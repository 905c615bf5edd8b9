"""The three rules for sums: what is reordered, how narrow floats are added, and how long sums are."""

import ml_dtypes
import numpy as np
import pytest
import real_iree
from kernels import generic, kernel, tensor_body, type_of

import hal_explore as hx

# Only the first Vulkan device, since an older lavapipe refuses loops this long.
LONG_LOOPS = pytest.mark.parametrize("target", ["cpu", "vulkan"])


def reduce(body, x, *starts, device):
    """Runs a body of `%x0` and the totals `%x1`, ... over a row."""
    types = [type_of(start) for start in starts]
    operands = [("%a", type_of(x)), *zip(["%b", "%c"], types, strict=False)]
    names = ", ".join(f"%r{n}" for n in range(len(starts)))
    op = generic(operands, ["i", *[""] * len(starts)], "| i", body, len(starts), names)
    return kernel(tensor_body([type_of(x), *types], types, op))(x, *starts, device=device)


def program(arguments, result, body):
    text = f"func.func @main({arguments}) -> {result} {{\n{body}\nreturn %r : {result} }}"
    return hx.parse(real_iree.sources(text))["main"]


def total(shape, axes, left=""):
    type, result = f"tensor<{shape}xf32>", f"tensor<{left}f32>"
    body = f"""%start = stablehlo.constant dense<5.0> : tensor<f32>
    %r = stablehlo.reduce(%x init: %start) applies stablehlo.add across dimensions = {axes}
      : ({type}, tensor<f32>) -> {result}"""
    return program(f"%x: {type}", result, body)


def test_a_term_is_computed_as_written(device):
    """Adding and subtracting 1.5 * 2**23 rounds to an integer, unless the two are reassociated."""
    body = """%up = arith.constant 12582912.0 : f32
    %down = arith.constant -12582912.0 : f32
    %raised = arith.addf %x0, %up : f32
    %rounded = arith.addf %raised, %down : f32
    %sum = arith.addf %rounded, %x1 : f32
    linalg.yield %sum : f32"""
    x = np.full(2000, 1.25, "f4")
    assert np.asarray(reduce(body, x, np.zeros((), "f4"), device=device)) == 2000


def test_a_product_inside_a_term_is_not_fused(device):
    body = """%c = arith.constant -1.00048828125 : f32
    %square = arith.mulf %x0, %x0 : f32
    %error = arith.addf %square, %c : f32
    %sum = arith.addf %error, %x1 : f32
    linalg.yield %sum : f32"""
    x = np.full(2000, 1 + 2**-12, "f4")  # Its square rounds to -%c.
    assert np.asarray(reduce(body, x, np.zeros((), "f4"), device=device)) == 0


def test_a_recurrence_runs_as_written(device, rng):
    body = """%decay = arith.constant 0.999 : f32
    %kept = arith.mulf %x1, %decay : f32
    %next = arith.addf %kept, %x0 : f32
    linalg.yield %next : f32"""
    x, expected = rng.standard_normal(2000, "f4"), np.float32(0)
    for term in x:
        expected = expected * np.float32(0.999) + term
    assert np.asarray(reduce(body, x, np.zeros((), "f4"), device=device)) == expected


@pytest.mark.parametrize(("m", "k", "n"), [(1, 4096, 1), (2, 4096, 2), (20, 4096, 9), (2, 9, 3)])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_narrow_matmul_is_summed_in_order_whatever_its_shape(m, k, n, dtype, device, rng):
    # Neither these sums nor their products fit a narrow float.
    x, y = (rng.integers(-30, 64, shape) for shape in ((m, k), (k, n)))
    a, b, c = (x / 8).astype(dtype), (y / 8).astype(dtype), np.ones((m, n), dtype)
    types = [*map(type_of, (a, b, c))]
    op = "%r0 = linalg.matmul ins(%a, %b : tensor<{0}>, tensor<{1}>) outs(%c : tensor<{2}>) -> tensor<{2}>"
    result = kernel(tensor_body(types, types[2:], op.format(*types)))(a, b, c, device=device)
    for step in range(k):
        c = c + np.outer(a[:, step], b[step])
    assert c.dtype == dtype
    assert np.array_equal(result, c)


def test_each_narrow_result_of_a_reduction_is_rounded_once(device):
    body = """%sum = arith.addf %x0, %x1 : f16
    %product = arith.mulf %x0, %x2 : f16
    linalg.yield %sum, %product : f16, f16"""
    x = np.full(3000, 1 + 2**-10, "f2")
    sum, product = reduce(body, x, np.zeros((), "f2"), np.ones((), "f2"), device=device)
    assert np.asarray(sum) == x.sum(dtype="f8").astype("f2")
    assert np.isclose(np.asarray(product), x.prod(dtype="f8"), rtol=2**-10)


def test_a_narrow_sum_in_a_memref_runs_as_written(device):
    dot = kernel("""%x = SUBSPAN(0) : memref<4096xf16>
    %sum = SUBSPAN(1) : memref<f16>
    linalg.dot ins(%x, %x : memref<4096xf16>, memref<4096xf16>) outs(%sum : memref<f16>)""")
    # In f16, 2048 + 1 is 2048.
    assert np.asarray(dot(np.ones(4096, "f2"), np.zeros((), "f2"), device=device)) == 2048


@pytest.mark.parametrize(
    ("type", "axes", "left", "shapes"),
    [
        ("?", [0], "", [(0,), (5,), (4096,), (4097,), (3_000_001,)]),
        ("?x?", [0], "?x", [(0, 3), (8193, 5), (1_000_003, 3)]),
        ("?x?", [1], "?x", [(5, 8193), (3, 1_000_003)]),
        ("?x2x?", [0, 2], "2x", [(3, 2, 0), (500_001, 2, 3), (3, 2, 500_001), (1201, 2, 1301)]),
    ],
)
@LONG_LOOPS
def test_a_dynamic_sum_is_accurate_at_any_length(type, axes, left, shapes, target, rng):
    main = total(type, axes, left)
    for shape in shapes:
        counts = rng.integers(0, 4, shape).astype("f4")  # Exact, so no term may be missed.
        assert np.array_equal(main(counts, device=target), 5 + counts.sum(tuple(axes)))
        tenths = np.full(shape, 0.1, "f4")
        expected = 5 + tenths.sum(tuple(axes), dtype="f8")
        np.testing.assert_allclose(main(tenths, device=target), expected, rtol=1e-4)


@pytest.mark.parametrize("depth", ["?", "400000"])
@LONG_LOOPS
def test_a_deep_matmul_is_accurate(depth, target):
    a, b, c = f"tensor<5x{depth}xf32>", f"tensor<{depth}x6xf32>", "tensor<5x6xf32>"
    main = program(f"%x: {a}, %y: {b}", c, f"%r = stablehlo.dot %x, %y : ({a}, {b}) -> {c}")
    result = main("5x400000xf32=0.1", "400000x6xf32=1", device=target)
    np.testing.assert_allclose(result, 40000, rtol=1e-4)


@LONG_LOOPS
def test_a_static_sum_that_reads_its_index_is_accurate(target):
    """Such a sum is not split in two ops, so only blocks keep it accurate."""
    body = """%i = linalg.index 0 : index
    %first = arith.constant 0 : index
    %is_first = arith.cmpi eq, %i, %first : index
    %zero = arith.constant 0.0 : f32
    %term = arith.select %is_first, %zero, %x0 : f32
    %sum = arith.addf %term, %x1 : f32
    linalg.yield %sum : f32"""
    result = reduce(body, np.full(3_000_001, 0.1, "f4"), np.zeros((), "f4"), device=target)
    np.testing.assert_allclose(result, 300_000, rtol=1e-4)
