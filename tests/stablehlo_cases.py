"""StableHLO ops, each with inputs and NumPy's result."""

from typing import NamedTuple

import numpy as np
from ml_dtypes import bfloat16
from numpy.lib.stride_tricks import sliding_window_view

RANDOM = np.random.default_rng(0)


class Case(NamedTuple):
    op: str
    """It takes `%a`, `%b` and so on. `$` stands for its type."""
    inputs: list[np.ndarray]
    wanted: list[np.ndarray]

    def text(self, name="main"):
        arguments = ", ".join(
            f"%{n}: {type_of(x)}" for n, x in zip("abcd", self.inputs, strict=False)
        )
        taken, given = (", ".join(map(type_of, arrays)) for arrays in (self.inputs, self.wanted))
        op = self.op if "$" in self.op or not self.inputs else f"{self.op} $"
        op = op.replace("$", f": ({taken}) -> ({given})")
        results = ", ".join(f"%r#{number}" for number in range(len(self.wanted)))
        return f"""func.func @{name}({arguments}) -> ({given}) {{
  %r:{len(self.wanted)} = {op if op.startswith('"') else f"stablehlo.{op}"}
  return {results} : {given}
}}
"""


def type_of(array):
    element = {"b": "i1", "i": "i", "u": "ui", "f": "f", "V": "bf"}[array.dtype.kind]
    bits = "" if array.dtype == bool else 8 * array.itemsize
    return f"tensor<{''.join(f'{extent}x' for extent in array.shape)}{element}{bits}>"


def case(op, inputs, *wanted):
    return Case(op, [*map(np.asarray, inputs)], [*map(np.asarray, wanted)])


def whole(*shape, dtype=np.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return RANDOM.integers(-9, 10, shape).astype(dtype)


X = np.float32([-2.5, -0.5, -0.0, 0.0, 0.5, 1.5, 27, np.nan, np.inf])
Y = np.float32([2, np.nan, 3, -1, 0.5, -2, 4, 1, 2])
I, J = np.int8([-128, -7, 7, 5, -5, 1, 0, 127]), np.int8([-1, 2, -2, 0, 8, 7, 0, 3])  # noqa: E741
U, V = I.view(np.uint8), J.view(np.uint8)
P, Q = np.array([False, False, True, True]), np.array([False, True, False, True])
M, CUBE = whole(4, 5), whole(2, 3, 4)


def _elementwise():
    unary = {
        "abs": np.abs,
        "negate": np.negative,
        "exponential": np.exp,
        "sine": np.sin,
        "exponential_minus_one": np.expm1,
        "log_plus_one": np.log1p,
        "cosine": np.cos,
        **{
            name: getattr(np, name)
            for name in ("cbrt", "ceil", "floor", "log", "sqrt", "tan", "tanh")
        },
        "sign": lambda x: np.copysign(np.sign(x), x),
        "rsqrt": lambda x: 1 / np.sqrt(x),
        "logistic": lambda x: 1 / (1 + np.exp(-x)),
        "round_nearest_even": np.rint,
        "round_nearest_afz": lambda x: np.trunc(x + np.copysign(np.float32(0.5), x)),
        "is_finite": np.isfinite,
    }
    for name, function in unary.items():
        yield case(f"{name} %a", [X], function(X))
    binary = {
        "add": (np.add, "fib"),
        "subtract": (np.subtract, "fi"),
        "multiply": (np.multiply, "fib"),
        "divide": (np.divide, "f"),
        "remainder": (np.fmod, "f"),
        "maximum": (np.maximum, "fiub"),
        "minimum": (np.minimum, "fiub"),
        "power": (np.power, "f"),
        "atan2": (np.arctan2, "f"),
        "and": (np.bitwise_and, "i"),
        "or": (np.bitwise_or, "i"),
        "xor": (np.bitwise_xor, "b"),
        "compare EQ,": (np.equal, "f"),
        "compare NE,": (np.not_equal, "f"),
        "compare LT,": (np.less, "iub"),
        "compare LE,": (np.less_equal, "f"),
        "compare GT,": (np.greater, "f"),
        "compare GE,": (np.greater_equal, "i"),
    }
    pairs = {"f": (X, Y), "i": (I, J), "u": (U, V), "b": (P, Q)}
    for name, (function, kinds) in binary.items():
        for kind in kinds:
            yield case(f"{name} %a, %b", pairs[kind], function(*pairs[kind]))
    for name, function in (
        ("abs", np.abs),
        ("negate", np.negative),
        ("sign", np.sign),
        ("not", np.invert),
    ):
        yield case(f"{name} %a", [I], function(I))
    yield case("not %a", [P], ~P)
    yield case("popcnt %a", [U], np.bitwise_count(U))
    yield case("count_leading_zeros %a", [I], np.int8([8 - int(u).bit_length() for u in U]))
    yield case("select %a, %b, %c", [P, M[0, :4], M[1, :4]], np.where(P, M[0, :4], M[1, :4]))
    yield case("select %a, %b, %c", [False, I, J], J)
    yield case("clamp %a, %b, %c", [np.float32(0.25), X, Y], np.minimum(np.maximum(X, 0.25), Y))
    for source, target in (
        *((P, np.float32), (P, np.int32), (I, bool), (X, bool), (I, np.int32), (U, np.int32)),
        *((I, np.uint16), (U, np.float32), (X[:7], np.int32), (np.float32([200.9]), np.uint8)),
        *((X.astype(np.float16), bfloat16), (np.int32([300, -1]), np.int8)),
    ):
        yield case("convert %a", [source], source.astype(target))


def _open_in_the_spec():
    """Division by zero and long shifts, as XLA defines them."""
    yield case("divide %a, %b", [I, J], np.int8([-128, -3, -3, -1, 0, 0, -1, 42]))
    yield case("remainder %a, %b", [I, J], np.int8([0, -1, 1, 5, -5, 1, 0, 1]))
    yield case("divide %a, %b", [U, V], np.where(V, U // V, 255))
    yield case("remainder %a, %b", [U, V], np.where(V, U % V, U))
    yield case("shift_left %a, %b", [U, V], U << V)
    yield case("shift_right_logical %a, %b", [I, J], (U >> V).view(np.int8))
    yield case("shift_right_arithmetic %a, %b", [I, J], I >> J)


def _movement():
    yield case("iota dim = 1 : tensor<2x3xf32>", [], np.tile(np.float32([0, 1, 2]), (2, 1)))
    yield case("reshape %a", [M], M.reshape(2, 10))
    yield case("bitcast_convert %a", [Y], Y.view(np.uint8).reshape(9, 4))
    yield case("bitcast_convert %a", [Y], Y.view(np.int32))
    wide = np.broadcast_to(M[:, :1].T[:, None], (3, 2, 4))
    yield case("broadcast_in_dim %a, dims = [2, 0]", [M[:, :1]], wide)
    yield case("transpose %a, dims = [2, 0, 1]", [CUBE], CUBE.transpose(2, 0, 1))
    yield case("reverse %a, dims = [0, 2]", [CUBE], CUBE[::-1, :, ::-1])
    yield case("slice %a [1:3, 0:5:2]", [M], M[1:3, ::2])
    yield case("concatenate %a, %b, %c, dim = 0", [P, Q[:0], Q[1:]], np.concatenate([P, Q[1:]]))
    spread = np.full((8, 7), 7, np.float32)
    spread[1::2, :5] = M
    pad = "pad %a, %b, low = [1, -1], high = [-2, 2], interior = [1, 0]"
    yield case(pad, [M, np.float32(7)], spread[:-2, 1:])
    yield case("dynamic_slice %a, %b, %c, sizes = [2, 3]", [M, *np.int32([-1, 9])], M[:2, 2:])
    yield case("dynamic_slice %a, %b, sizes = [2]", [Y, np.uint8(200)], Y[-2:])
    updated = M.copy()
    updated[2:, 1:4] = CUBE[0, :2, :3]
    yield case(
        "dynamic_update_slice %a, %b, %c, %d", [M, CUBE[0, :2, :3], *np.int32([3, 1])], updated
    )
    gather = '"stablehlo.gather"(%a, %b) <{{dimension_numbers = #stablehlo.gather<{}>, slice_sizes = array<i64: {}>}}>'
    rows = (
        "offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1"
    )
    yield case(gather.format(rows, "1, 5"), [M, np.int32([2, -1, 9])], M[[2, 0, 3]])
    blocks = gather.format("offset_dims = [0, 2], start_index_map = [1, 0]", "2, 3")
    yield case(blocks, [M, np.int32([[1, 4], [2, 0]])], np.stack([M[2:, 1:4], M[:2, 2:]], 1))
    along = (
        "collapsed_slice_dims = [1], operand_batching_dims = [0], start_indices_batching_dims = [0], "
        "start_index_map = [1], index_vector_dim = 2"
    )
    picks = RANDOM.integers(0, 5, (4, 2, 1), np.int32)
    yield case(gather.format(along, "1, 1"), [M, picks], np.take_along_axis(M, picks[..., 0], 1))


ARGMAX = """reduce(%a init: %c), (%b init: %d) across dimensions = [1] $
  reducer(%x: tensor<f32>, %y: tensor<f32>) (%i: tensor<i32>, %j: tensor<i32>) {
    %keeps = stablehlo.compare GE, %x, %y, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %best = stablehlo.select %keeps, %x, %y : tensor<i1>, tensor<f32>
    %at = stablehlo.select %keeps, %i, %j : tensor<i1>, tensor<i32>
    stablehlo.return %best, %at : tensor<f32>, tensor<i32>
  }"""
POOL = """"stablehlo.reduce_window"(%a, %b) <{window_dimensions = array<i64: 2, 2>, window_strides = array<i64: 2, 1>,
    window_dilations = array<i64: 1, 2>, padding = dense<[[1, 0], [0, 1]]> : tensor<2x2xi64>}> ({
  ^bb0(%x: tensor<f32>, %y: tensor<f32>):
    %m = stablehlo.maximum %x, %y : tensor<f32>
    stablehlo.return %m : tensor<f32>
  })"""


def _convolution(layouts, window, features=1, batches=1):
    groups = f"batch_group_count = {batches} : i64, feature_group_count = {features} : i64"
    return f"convolution(%a, %b) dim_numbers = {layouts}, window = {{{window}}} {{{groups}}}"


def _reductions():
    reduce = "reduce(%a init: %b) applies stablehlo.{} across dimensions = {}".format
    yield case(reduce("add", [2, 0]), [CUBE, np.float32(0)], CUBE.sum((0, 2)))
    yield case(reduce("maximum", [0]), [Y, np.float32(-np.inf)], Y.max())
    yield case(reduce("add", [0]), [P, False], True)
    yield case(reduce("add", [0]), [U, np.uint8(0)], U.sum(dtype=np.uint8))
    yield case(reduce("add", [1]), [M[:, :0], np.float32(0)], M[:, :0].sum(1))
    places = np.tile(np.arange(5, dtype=np.int32), (4, 1))
    yield case(
        ARGMAX, [M, places, np.float32(-np.inf), np.int32(0)], M.max(1), np.int32(M.argmax(1))
    )
    edged = np.pad(M, [(1, 0), (0, 1)], constant_values=-np.inf)
    pooled = sliding_window_view(edged, (2, 3))[::2, :, :, ::2].max((2, 3))
    yield case(POOL, [M, np.float32(-np.inf)], pooled)

    yield case("dot %a, %b, precision = [DEFAULT, HIGHEST]", [M, M[0]], M @ M[0])
    yield case("dot %a, %b", [I, J], I.astype(np.int32) @ J)
    yield case("dot %a, %b", [I, J], I @ J)
    halves = np.full(300, 17, np.float16)
    yield case("dot %a, %b", [halves, halves], np.float32(300 * 17 * 17))
    other = whole(4, 5, 2)
    dims = "batching_dims = [2] x [0], contracting_dims = [0] x [2]"
    yield case(f"dot_general %a, %b, {dims}", [CUBE, other], np.einsum("kib,bjk->bij", CUBE, other))

    image, kernel = whole(2, 5, 6, 4), whole(2, 3, 2, 6)
    windows = sliding_window_view(np.pad(image, [(0, 0), (1, 0), (0, 2), (0, 0)]), (2, 5), (1, 2))
    windows = windows[:, ::2, :, :, :, ::2].reshape(2, 3, 4, 2, 2, 2, 3)
    grouped = np.einsum("nhwgcij,ijcgf->nhwgf", windows, kernel.reshape(2, 3, 2, 2, 3))
    window = (
        "stride = [2, 1], pad = [[1, 0], [0, 2]], rhs_dilate = [1, 2], reverse = [false, false]"
    )
    layouts = "[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]"
    yield case(
        _convolution(layouts, window, features=2), [image, kernel], grouped.reshape(2, 3, 4, 6)
    )
    spread, kernel = np.zeros((2, 3, 7), np.float32), whole(4, 3, 2)
    spread[..., ::2] = CUBE
    windows = sliding_window_view(spread, 2, 2)
    grouped = np.einsum("gcwk,gfck->wgf", windows, kernel.reshape(2, 2, 3, 2)).reshape(6, 1, 4)
    op = _convolution("[b, f, 0]x[o, i, 0]->[0, b, f]", "lhs_dilate = [2]", batches=2)
    yield case(op, [CUBE, kernel], grouped)


with np.errstate(all="ignore"):
    OPEN_IN_THE_SPEC = [*_open_in_the_spec()]
    STRUCTURED = [*_movement(), *_reductions()]
    CASES = [*_elementwise(), *OPEN_IN_THE_SPEC, *STRUCTURED]
