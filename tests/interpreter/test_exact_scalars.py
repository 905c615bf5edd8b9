"""`math.fma` and `math.round` on the host round once, with no help from a wider float."""

import ctypes
import ctypes.util

import ml_dtypes
import numpy as np
import pytest

import hal_explore as hx

LIBM = ctypes.CDLL(ctypes.util.find_library("m"))
TYPES = {"f32": (np.float32, ctypes.c_float, "f"), "f64": (np.float64, ctypes.c_double, "")}


def on_host(op, type, count):
    names = ", ".join(f"%x{n}" for n in range(count))
    arguments = ", ".join(f"%x{n}: {type}" for n in range(count))
    return hx.parse(f"""func.func @f({arguments}) -> {type} {{
      %y = math.{op} {names} : {type}
      return %y : {type} }}""")["f"]


def assert_as_in_c(op, type, rows):
    dtype, c_type, suffix = TYPES[type]
    in_c, ours = LIBM[op + suffix], on_host(op, type, len(rows[0]))
    in_c.restype = c_type
    for row in np.array(rows, dtype).tolist():
        assert repr(float(ours(*row))) == repr(in_c(*map(c_type, row))), row


@pytest.mark.parametrize("type", TYPES)
def test_fma_is_the_c_librarys(type, rng):
    info = np.finfo(TYPES[type][0])
    x, y = rng.standard_normal((2, 100)).astype(info.dtype)
    edges = [0.0, -0.0, 1.5, info.max, -info.max, info.smallest_subnormal, -np.inf, np.nan]
    rows = [*zip(x, y, -(x * y), strict=True), *zip(x, y, x, strict=True)]
    assert_as_in_c("fma", type, rows + [(a, b, c) for a in edges for b in edges for c in edges])


@pytest.mark.parametrize(("type", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_a_narrow_fma_breaks_a_tie_by_its_addend(type, dtype):
    info = ml_dtypes.finfo(dtype)
    unit, tiny = float(info.eps), float(info.smallest_subnormal)
    # The product lies halfway between 1.5 + unit and 1.5 + 2 * unit.
    assert on_host("fma", type, 3)(1.5, 1 + unit, -tiny) == 1.5 + unit


@pytest.mark.parametrize("type", TYPES)
def test_round_is_the_c_librarys(type):
    dtype = TYPES[type][0]
    below_half, largest_odd = np.nextafter(dtype(0.5), dtype(0)), 2 / np.finfo(dtype).eps - 1
    sizes = [0.0, below_half, 0.5, 2.5, largest_odd / 2, largest_odd, np.inf, np.nan]
    assert_as_in_c("round", type, [[sign * size] for size in sizes for sign in (1, -1)])
