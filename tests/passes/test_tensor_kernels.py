"""Kernels on tensors against NumPy."""

import numpy as np
import pytest
import real_iree
from hypothesis import given
from hypothesis import strategies as st
from kernels import generic, kernel, tensor_body, type_of

import hal_explore as hx


def run(body, arrays, expected, device):
    expected = expected if isinstance(expected, list) else [expected]
    export = kernel(tensor_body(list(map(type_of, arrays)), list(map(type_of, expected)), body))
    results = export(*arrays, device=device)
    for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
        assert result.shape == wanted.shape
        np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-6)


def numbers(*shape, dtype=np.float32):
    """Small whole numbers, so that sums are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(dtype)


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def test_each_dispatch_of_irees_mlp(device, rng):
    first, second, third = hx.parse(
        real_iree.sources(real_iree.program("mlp_128"))
    ).exports.values()
    x, w1, bias, w2 = (
        rng.standard_normal(shape, np.float32) for shape in ((128, 784), (784, 256), 256, (256, 10))
    )
    hidden = np.maximum(x @ w1 * 0.05 + bias, 0)
    scores = hidden @ w2 * 0.05
    np.testing.assert_allclose(first(x, w1, bias, device=device), hidden, atol=2e-5)
    np.testing.assert_allclose(second(hidden, w2, device=device), scores, atol=2e-5)
    np.testing.assert_allclose(third(scores, device=device), softmax(scores, 1), rtol=1e-5)


@st.composite
def einsums(draw):
    loops = "ijkl"[: draw(st.integers(1, 4))]
    sizes = [1, 2, 3, 7, 16, 19, 33, 64] + [130, 257] * (len(loops) < 4)
    extents = {loop: draw(st.sampled_from(sizes)) for loop in loops}
    terms = [draw(st.permutations(loops))[: draw(st.integers(0, len(loops)))] for _ in range(3)]
    terms[0] += [loop for loop in loops if not any(loop in term for term in terms)]
    return extents, terms, draw(st.sampled_from([np.float32, np.int32, np.float64, np.int8]))


@given(einsums())
def test_any_sum_of_products(device, case):
    extents, (first, second, output), dtype = case
    a, b, c = (
        numbers(*(extents[loop] for loop in term), dtype=dtype) for term in (first, second, output)
    )
    present = [loop for loop in output if loop in first + second]
    product = np.einsum(f"{''.join(first)},{''.join(second)}->{''.join(present)}", a, b)
    expected = c + product.reshape([extents[loop] if loop in present else 1 for loop in output])
    element, kind = type_of(np.zeros((), dtype)), "f" if np.dtype(dtype).kind == "f" else "i"
    body = generic(
        [("%a", type_of(a)), ("%b", type_of(b)), ("%c", type_of(c))],
        [", ".join(term) for term in (first, second, output)],
        f"{' '.join(output)} | {' '.join(loop for loop in extents if loop not in output)}",
        f"%p = arith.mul{kind} %x0, %x1 : {element}\n%s = arith.add{kind} %x2, %p : {element}\nlinalg.yield %s : {element}",
    )
    run(body, [a, b, c], np.asarray(expected, dtype), device)


A, B, CUBE, IMAGE = numbers(37, 70), numbers(70, 45), numbers(5, 6, 7), numbers(2, 13, 11, 3)
WINDOWS = np.lib.stride_tricks.sliding_window_view(IMAGE, (3, 3), (1, 2))
PADDED = np.pad(A, ((0, 3), (0, 2)), constant_values=9)
PACKED = PADDED.reshape(5, 8, 18, 4).transpose(2, 0, 3, 1)
NINE = "%nine = arith.constant 9.0 : f32\n"


def replaced(array, where, value):
    array = array.copy()
    array[where] = value
    return array


CASES = {
    "matmul": ("linalg.matmul ins(%a, %b : A, B) outs(%e0 : R) -> R", [A, B], A @ B),
    "matmul with its own maps": (
        "linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>] ins(%a, %b : A, B) outs(%e0 : R) -> R",
        [A.T, B.T],
        A @ B,
    ),
    "matmul that widens": (
        "linalg.matmul ins(%a, %b : A, B) outs(%e0 : R) -> R",
        [A.astype("i1") * 30, B.astype("i1")],
        (A * 30 @ B).astype("i4"),
    ),
    "unsigned matmul": (
        "linalg.matmul {cast = #linalg.type_fn<cast_unsigned>} ins(%a, %b : A, B) outs(%e0 : R) -> R",
        [A.astype("i1"), B.astype("i1")],
        (A % 256 @ (B % 256)).astype("i4"),
    ),
    "matvec": ("linalg.matvec ins(%a, %b : A, B) outs(%e0 : R) -> R", [A, B[:, 0]], A @ B[:, 0]),
    "dot": (
        "linalg.dot ins(%a, %b : A, B) outs(%e0 : R) -> R",
        [A[0], A[1]],
        np.asarray(A[0] @ A[1]),
    ),
    "batch_matmul": (
        "linalg.batch_matmul ins(%a, %b : A, B) outs(%e0 : R) -> R",
        [CUBE, CUBE.mT],
        CUBE @ CUBE.mT,
    ),
    "strided convolution": (
        "linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>} ins(%a, %b : A, B) outs(%e0 : R) -> R",
        [IMAGE, numbers(3, 3, 3, 20)],
        np.einsum("nhwcij,ijcf->nhwf", WINDOWS[:, ::2, ::2], numbers(3, 3, 3, 20)),
    ),
    "dilated depthwise convolution": (
        "linalg.depthwise_conv_2d_nhwc_hwc {dilations = dense<2> : tensor<2xi64>} ins(%a, %b : A, B) outs(%e0 : R) -> R",
        [IMAGE, numbers(2, 2, 3)],
        np.einsum("nhwcij,ijc->nhwc", WINDOWS[..., ::2, ::2], numbers(2, 2, 3)),
    ),
    "pooling": (
        "linalg.pooling_nhwc_max ins(%a, %b : A, B) outs(%e0 : R) -> R",
        [IMAGE, numbers(3, 3)],
        np.maximum(WINDOWS.max((4, 5)), 0),
    ),
    "sub": ("linalg.sub ins(%a, %b : A, B) outs(%e0 : R) -> R", [A, A[::-1]], A - A[::-1]),
    "transpose": (
        "linalg.transpose ins(%a : A) outs(%e0 : R) permutation = [1, 2, 0]",
        [CUBE],
        CUBE.transpose(1, 2, 0),
    ),
    "broadcast": (
        "linalg.broadcast ins(%a : A) outs(%e0 : R) dimensions = [1]",
        [A],
        np.repeat(A[:, None], 3, 1),
    ),
    "reduce": (
        "linalg.reduce ins(%a : A) outs(%e0 : R) dimensions = [0, 2] (%x: f32, %y: f32) {\n%s = arith.addf %x, %y : f32\nlinalg.yield %s : f32\n}",
        [CUBE],
        CUBE.sum((0, 2)),
    ),
    "softmax of rows": (
        "linalg.softmax dimension(1) ins(%a : A) outs(%e0 : R) -> R",
        [A * 20],
        softmax(A * 20, 1),
    ),
    "softmax of columns": (
        "linalg.softmax dimension(0) ins(%a : A) outs(%e0 : R) -> R",
        [A],
        softmax(A, 0),
    ),
    "pack": (
        "linalg.pack %a padding_value(%nine : f32) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, 8] into %e0 : A -> R",
        [A],
        PACKED,
    ),
    "unpack": (
        "linalg.unpack %a outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, 8] into %e0 : A -> R",
        [PACKED],
        A,
    ),
    "pad": (
        "tensor.pad %a low[0, 0] high[3, 2] {\n^bb0(%i: index, %j: index):\ntensor.yield %nine : f32\n} : A to R",
        [A],
        PADDED,
    ),
    "extract_slice": ("tensor.extract_slice %a[3, 1] [1, 23] [1, 3] : A to R", [A], A[3, 1::3]),
    "insert_slice": (
        "tensor.insert_slice %b into %a[3, 1] [1, 23] [1, 3] : B into A",
        [A, B[:23, 0]],
        replaced(A, np.s_[3, 1::3], B[:23, 0]),
    ),
    "concat": (
        "tensor.concat dim(1) %a, %b, %a : (A, B, A) -> R",
        [A, A[:, :5]],
        np.hstack([A, A[:, :5], A]),
    ),
    "expand_shape": (
        "tensor.expand_shape %a [[0], [1, 2]] output_shape [37, 7, 10] : A into R",
        [A],
        A.reshape(37, 7, 10),
    ),
    "collapse_shape": ("tensor.collapse_shape %a [[0, 1, 2]] : A into R", [CUBE], CUBE.ravel()),
    "splat constant": (
        "arith.constant dense<0xFF800000> : R",
        [],
        np.full((3, 50), -np.inf, np.float32),
    ),
    "listed constant": (
        "arith.constant dense<[[1, -2], [3, 4]]> : R",
        [],
        np.array([[1, -2], [3, 4]], np.int16),
    ),
    "from_elements": ("tensor.from_elements %nine, %nine : R", [], np.full(2, 9, np.float32)),
    "empty": ("tensor.empty() : R", [], np.zeros((4, 5), np.float32)),
    "no elements": (
        "linalg.matmul ins(%a, %b : A, B) outs(%e0 : R) -> R",
        [A[:, :0], B[:0]],
        np.zeros((37, 45), np.float32),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_op(name, device):
    text, arrays, expected = CASES[name]
    for letter, array in [*zip("AB", arrays, strict=False), ("R", expected)]:
        text = text.replace(letter, f"tensor<{type_of(array)}>")
    run(f"{NINE}%r0 = {text}", arrays, expected, device)


def test_indices_count_from_the_whole_tensor_in_every_tile(device):
    body = """%i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %k = affine.apply affine_map<(i, j) -> (i * 1000 - j mod 7)>(%i, %j)
    %y = arith.index_cast %k : index to i32
    linalg.yield %y : i32"""
    i, j = np.indices((301, 1003), np.int32)
    run(generic([("%e0", "301x1003xi32")], ["i, j"], "i j", body), [], i * 1000 - j % 7, device)


@pytest.mark.parametrize(
    ("index", "pick"),
    [
        ("299 - i, j", lambda x: x[::-1]),
        ("i floordiv 2, j mod 5", lambda x: x[np.arange(300) // 2][:, np.arange(300) % 5]),
        ("j, j", lambda x: np.tile(np.diag(x), (300, 1))),
    ],
)
def test_maps_that_are_not_permutations(index, pick, device):
    x = numbers(300, 300)
    run(
        generic(
            [("%a", type_of(x)), ("%e0", type_of(x))],
            [index, "i, j"],
            "i j",
            "linalg.yield %x0 : f32",
        ),
        [x],
        pick(x),
        device,
    )


def test_a_gather(device):
    rows = np.array([3, 0, 36, 3], np.int32)
    body = """%i = arith.index_cast %x0 : i32 to index
    %j = linalg.index 1 : index
    %y = tensor.extract %a[%i, %j] : tensor<37x70xf32>
    linalg.yield %y : f32"""
    run(
        generic([("%b", "4xi32"), ("%e0", "4x70xf32")], ["i", "i, j"], "i j", body),
        [A, rows],
        A[rows],
        device,
    )


def test_a_reduction_whose_order_matters(device):
    body = """%k = linalg.index 1 : index
    %here = arith.index_cast %k : index to i32
    %more = arith.cmpf ogt, %x0, %x1 : f32
    %best = arith.select %more, %x0, %x1 : f32
    %where = arith.select %more, %here, %x2 : i32
    linalg.yield %best, %where : f32, i32"""
    operands = [("%a", "37x70xf32"), ("%e0", "37xf32"), ("%e1", "37xi32")]
    run(
        generic(operands, ["i, k", "i", "i"], "i | k", body, 2, "%r0, %r1"),
        [A],
        [A.max(1), A.argmax(1).astype("i4")],
        device,
    )


@pytest.mark.parametrize("shape", [(1, 1_000_003), (3, 100_000), (2, 257, 257, 65)])
def test_long_reductions_with_two_results(shape, device):
    x, loops = numbers(*shape), "ijkl"[: len(shape)]
    rows = x.reshape(shape[0], -1)
    rows[-1, -1] = 99
    body = "%s = arith.addf %x0, %x1 : f32\n%m = arith.maximumf %x0, %x2 : f32\nlinalg.yield %s, %m : f32, f32"
    operands = [("%a", type_of(x)), *((f"%e{n}", f"{shape[0]}xf32") for n in (0, 1))]
    text = generic(
        operands, [", ".join(loops), "i", "i"], f"i | {' '.join(loops[1:])}", body, 2, "%r0, %r1"
    )
    run(text, [x], [rows.sum(1), rows.max(1)], device)


@pytest.mark.parametrize(("dtype", "count"), [(np.float16, 4096), (np.float32, 1 << 22)])
def test_a_long_sum_keeps_its_precision(dtype, count, device):
    x = np.full((2, count), 0.001, dtype)
    element, expected = type_of(x[0, 0]), x.sum(1, dtype=float).astype(dtype)
    body = f"%s = arith.addf %x0, %x1 : {element}\nlinalg.yield %s : {element}"
    text = generic([("%a", type_of(x)), ("%e0", type_of(expected))], ["i, k", "i"], "i | k", body)
    result = kernel(tensor_body([type_of(x)], [type_of(expected)], text))(x, device=device)
    np.testing.assert_allclose(result, expected, rtol=5e-5)


def test_ops_on_whole_tensors(device):
    body = """%less = arith.cmpf olt, %a, %b : tensor<37x70xf32>
    %size = math.absf %a : tensor<37x70xf32>
    %r0 = arith.select %less, %size, %b : tensor<37x70xi1>, tensor<37x70xf32>"""
    run(body, [A, A[::-1]], np.where(A[::-1] > A, np.abs(A), A[::-1]), device)


def test_packed_booleans(device):
    type, x = "3x7xi1, #iree_encoding.packed_storage", numbers(3, 7) > 0
    body = generic(
        [("%a", type), ("%e0", type)], ["2 - i, j", "i, j"], "i j", "linalg.yield %x0 : i1"
    )
    text = tensor_body(
        [type],
        [type],
        body.replace(
            "i1, #iree_encoding.packed_storage, %x1: i1, #iree_encoding.packed_storage",
            "i1, %x1: i1",
        ),
    )
    result = kernel(text)(hx.BufferView(x, "i1_packed"), device=device)
    assert bytes(result) == np.packbits(x[::-1], bitorder="little").tobytes()


def test_a_result_that_is_both_stored_and_used(device):
    x = numbers(500, 300)
    body = generic(
        [("%a", "500x300xf32"), ("%e0", "500xf32")],
        ["i, k", "i"],
        "i | k",
        "%s = arith.addf %x0, %x1 : f32\nlinalg.yield %s : f32",
    )
    operands = [("%a", "500x300xf32"), ("%r0", "500xf32"), ("%e1", "300x500xf32")]
    body += "\n" + generic(
        operands,
        ["i, j", "i", "j, i"],
        "i j",
        "%s = arith.subf %x0, %x1 : f32\nlinalg.yield %s : f32",
        name="%r1",
    )
    run(body, [x], [x.sum(1), (x - x.sum(1)[:, None]).T], device)


def test_a_result_that_is_read_across_tiles(device):
    x = numbers(400, 400)
    body = generic(
        [("%a", type_of(x)), ("%e0", type_of(x))],
        ["i, j", "i, j"],
        "i j",
        "%s = arith.mulf %x0, %x0 : f32\nlinalg.yield %s : f32",
        name="%t",
    )
    operands = [("%t", type_of(x)), ("%t", type_of(x)), ("%t", type_of(x))]
    body += "\n" + generic(
        operands,
        ["i, j", "j, i", "i, j"],
        "i j",
        "%s = arith.subf %x2, %x1 : f32\nlinalg.yield %s : f32",
    )
    run(body, [x], x * x - (x * x).T, device)


DYNAMIC_MATMUL = """func.func @main(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = stablehlo.dot %a, %b : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}"""


def test_dynamic_shapes_from_irees_own_constants(device):
    (export,) = hx.parse(real_iree.sources(DYNAMIC_MATMUL)).exports.values()
    probe = export.subspans.at([1, 0, 2, 0, 3, 0, 4, 0])
    for m, k, n in [(1, 1, 1), (5, 0, 3), (0, 4, 4), (67, 129, 300), (300, 17, 65)]:
        words = [0] * 8
        for which, extent in zip((*probe[0].shape, *probe[1].shape), (m, k, k, n), strict=True):
            words[2 * which - 2] = extent
        a, b = numbers(m, k), numbers(k, n)
        np.testing.assert_array_equal(export(a, b, constants=words, device=device), a @ b)
