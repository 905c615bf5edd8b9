"""Scalar ops against NumPy, ml_dtypes and Python's integers, on awkward values."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
from integer_ops import INTEGER_OPS
from kernels import elementwise, type_of

import hal_explore as hx

EDGES = [0.0, -0.0, 1.0, -1.5, 0.5, 2.5, 3.0, 1e-30, 1e30, math.inf, -math.inf, math.nan]


def pairs(values, dtype):
    return np.array(list(itertools.product(values, values))).astype(dtype).T.copy()


def assert_same_floats(actual, expected):
    """Equal with the sign of zero, and NaN where NaN is expected."""
    with np.errstate(all="ignore"):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(
        np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0])
    )


def is_subnormal(x, margin=1):
    return (x != 0) & (np.abs(x) < margin * np.finfo(np.float32).tiny)


@pytest.mark.parametrize("bits", [8, 32, 64])
@pytest.mark.parametrize("name", INTEGER_OPS)
def test_integer_op(name, bits, device):
    a, b = pairs(
        [0, 1, -1, 2, 3, 7, -7, 100, 2 ** (bits - 1) - 1, -(2 ** (bits - 1))], f"int{bits}"
    )
    defined = (
        (b >= 0) & (b < bits)
        if name.startswith("sh")
        else (b != 0) | ("div" not in name and "rem" not in name)
    )
    a, b = a[defined], b[defined]
    x, y = (each.view(f"uint{bits}") if name.endswith("ui") else each for each in (a, b))
    expected = [
        INTEGER_OPS[name](*pair) % 2**bits for pair in zip(x.tolist(), y.tolist(), strict=True)
    ]
    assert (
        elementwise(f"arith.{name} %x0, %x1 : i{bits}", a, b, device=device)
        .view(f"uint{bits}")
        .tolist()
        == expected
    )


@pytest.mark.parametrize(
    "dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64, ml_dtypes.float8_e5m2]
)
@pytest.mark.parametrize(
    ("name", "reference"), [("addf", np.add), ("subf", np.subtract), ("mulf", np.multiply)]
)
def test_float_arithmetic_rounds_as_numpy_does(name, reference, dtype, device):
    with np.errstate(all="ignore"):
        a, b = pairs(EDGES, dtype)
        assert_same_floats(
            elementwise(f"arith.{name} %x0, %x1 : {type_of(a[0])}", a, b, device=device),
            reference(a, b),
        )


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("maximumf", np.maximum),
        ("minimumf", np.minimum),
        ("maxnumf", np.fmax),
        ("minnumf", np.fmin),
    ],
)
def test_extremes_and_nan(name, reference, device):
    a, b = pairs(EDGES, np.float32)
    result = elementwise(f"arith.{name} %x0, %x1 : f32", a, b, device=device)
    np.testing.assert_array_equal(result, reference(a, b))
    if "imum" in name:
        assert np.signbit(result[1]) == np.signbit(result[len(EDGES)]) == (name == "minimumf")


@pytest.mark.parametrize(
    ("predicate", "reference"),
    [
        ("oeq", np.equal),
        ("olt", np.less),
        ("une", np.not_equal),
        ("uge", lambda a, b: ~(a < b)),
        ("uno", lambda a, b: np.isnan(a) | np.isnan(b)),
    ],
)
def test_float_comparison(predicate, reference, device):
    a, b = pairs(EDGES, np.float32)
    np.testing.assert_array_equal(
        elementwise(f"arith.cmpf {predicate}, %x0, %x1 : f32", a, b, result="i1", device=device),
        reference(a, b),
    )


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("floor", np.floor),
        ("ceil", np.ceil),
        ("trunc", np.trunc),
        ("roundeven", np.rint),
        ("round", lambda x: np.copysign(np.floor(np.abs(x.astype(float)) + 0.5), x)),
        ("absf", np.abs),
    ],
)
def test_exact_math(name, reference, device):
    x = np.array([*EDGES, -0.3, 0.49999997, -2.5, 8388609.0], np.float32)
    assert_same_floats(elementwise(f"math.{name} %x0 : f32", x, device=device), reference(x))


@pytest.mark.parametrize(
    ("name", "reference", "ulps"),
    [
        ("exp", np.exp, 1.5),
        ("log", np.log, 1.5),
        ("tanh", np.tanh, 3),
        ("erf", np.vectorize(math.erf), 2),
    ],
)
def test_approximations_stay_within_their_stated_error(name, reference, ulps, device):
    everywhere = np.arange(0, 2**32, 8191, dtype=np.uint32).view(np.float32)
    x = np.concatenate(
        [everywhere, np.linspace(-110, 110, 100_001), np.linspace(-4, 4, 100_001), EDGES],
        dtype=np.float32,
    )
    with np.errstate(all="ignore"):
        exact = reference(x.astype(np.float64))
        rounded = exact.astype(np.float32)
    result = elementwise(f"math.{name} %x0 : f32", x, device=device)
    if device.name != "cpu":  # Vulkan may flush subnormals, and its division may be 2.5 ulps off.
        is_normal = ~(is_subnormal(x, 16) | is_subnormal(exact))
        result, exact, rounded, ulps = (
            result[is_normal],
            exact[is_normal],
            rounded[is_normal],
            ulps + 1,
        )
    special = ~np.isfinite(rounded) | (exact == 0)
    assert_same_floats(result[special], rounded[special])
    assert (
        np.abs(result[~special] - exact[~special]) / np.spacing(np.abs(rounded[~special]))
    ).max() <= ulps


LIBRARY = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp exp2 expm1 log log2 log10 log1p cbrt sqrt rsqrt erf"
REFERENCES = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf),
    "powf": np.power,
    "remf": np.fmod,
}


def assert_within_ulps(name, ulps, device, *operands):
    dtype, arguments = operands[0].dtype, ", ".join(f"%x{i}" for i in range(len(operands)))
    op = f"{'arith' if name == 'remf' else 'math'}.{name} {arguments} : {type_of(operands[0][0])}"
    with np.errstate(all="ignore"):
        exact = (REFERENCES.get(name) or getattr(np, name))(
            *(each.astype(float) for each in operands)
        )
        exact = np.where(np.isfinite(exact.astype(dtype)), exact, exact.astype(dtype))
        result = elementwise(op, *operands, device=device).astype(float)
    info = np.finfo(dtype)
    np.testing.assert_allclose(result, exact, rtol=ulps * float(info.eps), atol=float(info.tiny))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", LIBRARY.split())
def test_library_math(name, dtype, device):
    sizes = np.geomspace(1e-30, 1e6 if name in ("sin", "cos", "tan") else 1e30, 500)
    x = np.concatenate([sizes, -sizes, np.linspace(-8, 8, 1001), [math.inf, -math.inf, math.nan]])
    assert_within_ulps(name, 8, device, x.astype(dtype))


def test_library_math_on_a_narrow_float(device):
    assert_within_ulps("sin", 1, device, np.linspace(-9, 9, 37).astype(np.float16))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "ulps"), [("atan2", 6), ("remf", 0), ("powf", 1)])
def test_math_of_two_operands(name, ulps, dtype, device):
    a, b = pairs([*EDGES, -1, 2, -3, 0.1, 7.3, 12345.678], dtype)
    is_inexact = name == "powf" and dtype == np.float64 and device.name != "cpu"
    assert_within_ulps(name, 700 if is_inexact else ulps, device, a, b)


@pytest.mark.parametrize("bits", [8, 32, 64])
@pytest.mark.parametrize("sign", "su")
def test_the_high_half_of_a_product(sign, bits, device):
    a, b = pairs([0, 1, -1, 100, -77, 2 ** (bits - 1) - 1, -(2 ** (bits - 1))], f"int{bits}")
    op = f"arith.constant 0 : i{bits}\n%l, %h = arith.mul{sign}i_extended %x0, %x1 : i{bits}"
    x, y = (each.view(f"uint{bits}") if sign == "u" else each for each in (a, b))
    result = elementwise(op, a, b, device=device, yielded="%h").view(x.dtype)
    assert result.tolist() == [p * q >> bits for p, q in zip(x.tolist(), y.tolist(), strict=True)]


@pytest.mark.parametrize(
    "name", ["bf16", "f16", "f8E5M2", "f8E4M3FN", "f8E5M2FNUZ", "f8E4M3FNUZ", "f4E2M1FN"]
)
def test_every_value_of_a_narrow_float_widens_and_rounds(name, device):
    type = hx.ElementType.parse(name)
    every = np.arange(2**type.bits).astype(f"u{type.bytes}").view(type.dtype)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        assert_same_floats(
            elementwise(f"arith.extf %x0 : {name} to f32", every, result="f32", device=device), wide
        )
        finite = np.sort(wide[np.isfinite(wide)])
        ties = finite[:-1] / 2 + finite[1:] / 2
        x = np.concatenate(
            [
                finite,
                ties,
                np.nextafter(ties, np.inf),
                np.nextafter(ties, -np.inf),
                EDGES[: -(type.bits == 4) or None],
            ],
            dtype=np.float32,
        )
        assert_same_floats(
            elementwise(f"arith.truncf %x0 : f32 to {name}", x, result=name, device=device),
            x.astype(type.dtype),
        )


@pytest.mark.parametrize(
    ("op", "values", "result", "expected"),
    [
        ("arith.extsi %x0 : i8 to i64", np.int8([-1, 127]), "i64", [-1, 127]),
        ("arith.extui %x0 : i8 to i16", np.int8([-1, 127]), "i16", [255, 127]),
        ("arith.extui %x0 : i1 to i32", np.array([True, False]), "i32", [1, 0]),
        ("arith.trunci %x0 : i32 to i1", np.int32([2, 3]), "i1", [False, True]),
        ("arith.extsi %x0 : i4 to i32", np.array([-8, 7, -1], ml_dtypes.int4), "i32", [-8, 7, -1]),
        ("arith.trunci %x0 : i32 to i2", np.int32([1, 2, 3, 4, 5]), "i2", [1, -2, -1, 0, 1]),
        ("arith.uitofp %x0 : i32 to f32", np.int32([-1, 5]), "f32", [2.0**32, 5]),
        ("arith.fptosi %x0 : f32 to i32", np.float32([-2.9, 2.9]), "i32", [-2, 2]),
        ("arith.bitcast %x0 : f32 to i32", np.float32([1, -0.0]), "i32", [0x3F800000, -(2**31)]),
        ("arith.bitcast %x0 : bf16 to i16", np.array([1], ml_dtypes.bfloat16), "i16", [0x3F80]),
        ("math.ctlz %x0 : i32", np.int32([0, 1, -1]), "i32", [32, 31, 0]),
        ("math.cttz %x0 : i8", np.int8([0, 8, -1]), "i8", [8, 3, 0]),
        ("math.ctpop %x0 : i32", np.int32([0, 7, -1]), "i32", [0, 3, 32]),
        ("math.absi %x0 : i32", np.int32([-5, 5]), "i32", [5, 5]),
    ],
)
def test_conversion(op, values, result, expected, device):
    assert elementwise(op, values, result=result, device=device).tolist() == expected


def test_f64_becomes_f16_in_one_rounding(device):
    halves = np.arange(0x7BFF, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = (halves[1:] + halves[:-1]) / 2
    near = np.concatenate(
        [ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf), EDGES, [1e300]]
    )
    with np.errstate(over="ignore"):
        expected = near.astype(np.float16)
    assert_same_floats(
        elementwise("arith.truncf %x0 : f64 to f16", near, result="f16", device=device), expected
    )


@pytest.mark.parametrize("bits", [33, 48, 63])
@pytest.mark.parametrize("sign", "su")
def test_the_high_half_of_a_product_of_any_width(bits, sign, rng, device):
    a, b = rng.integers(-(1 << bits - 1), 1 << bits - 1, (2, 50))
    op = f"""arith.trunci %x0 : i64 to i{bits}
    %z = arith.trunci %x1 : i64 to i{bits}
    %low, %high = arith.mul{sign}i_extended %y, %z : i{bits}
    %wide = arith.extui %high : i{bits} to i64"""
    x, y = (
        each.astype(object) % (1 << bits) if sign == "u" else each.astype(object) for each in (a, b)
    )
    assert (
        elementwise(op, a, b, device=device, yielded="%wide").tolist()
        == ((x * y >> bits) % (1 << bits)).tolist()
    )


@pytest.mark.parametrize(
    "steps", [[("shli", 31)], [("muli", 2**31)], [("shli", 15), ("muli", 2**16)]]
)
@pytest.mark.parametrize("source", ["i16", "i32"])
def test_a_widened_integer_times_2_to_the_31(steps, source, device):
    values, op = np.arange(-4, 5).astype(f"int{source[1:]}"), f"arith.extsi %x0 : {source} to i64"
    for n, (name, constant) in enumerate(steps):
        op += f"\n%k{n} = arith.constant {constant} : i64\n%y{'y' * (n + 1)} = arith.{name} %y{'y' * n}, %k{n} : i64"
    scaled = elementwise(op, values, result="i64", device=device, yielded=f"%y{'y' * len(steps)}")
    assert scaled.tolist() == [each * 2**31 for each in range(-4, 5)]
