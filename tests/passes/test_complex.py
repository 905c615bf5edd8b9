"""Complex numbers against NumPy."""

import itertools

import numpy as np
import pytest
from kernels import generic, kernel, tensor_body

import hal_explore as hx

PARTS = [-2.5, -1.0, -0.001, 0.0, 0.25, 1.5, 3.0]
Z = np.array([complex(*pair) for pair in itertools.product(PARTS, PARTS)])
W = np.roll(Z, 17) + 0.125
UNARY = {
    "abs": np.abs,
    "angle": np.angle,
    "re": np.real,
    "im": np.imag,
    "neg": np.negative,
    "rsqrt": lambda z: 1 / np.sqrt(z),
    **{
        name: getattr(np, name)
        for name in (
            "conj",
            "cos",
            "exp",
            "expm1",
            "log",
            "log1p",
            "sign",
            "sin",
            "sqrt",
            "tan",
            "tanh",
        )
    },
}
BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "eq": np.equal,
    "neq": np.not_equal,
    "atan2": lambda y, x: -1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y)),
}


def run(body, arrays, result, device):
    """The body has `%x0`, ... and `C`, and yields `%y`."""
    part = f"f{arrays[0].itemsize * 4}"
    names = {"c": f"complex<{part}>", "f": part, "b": "i1", "i": "i32"}
    types = [f"{len(each)}x{names[each.dtype.kind]}" for each in (*arrays, result)]
    operands = [*zip(["%a", "%b"], types[:-1], strict=False), ("%e0", types[-1])]
    text = f"{body}\nlinalg.yield %y : {names[result.dtype.kind]}".replace("C", names["c"])
    op = generic(operands, ["i"] * len(operands), "i", text)
    return np.asarray(kernel(tensor_body(types[:-1], types[-1:], op))(*arrays, device=device))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("name", [*UNARY, *BINARY])
@pytest.mark.parametrize("where", ["cpu", "vulkan"])
def test_op(name, dtype, where):
    arrays = [each.astype(dtype) for each in ([Z] if name in UNARY else [Z, W])]
    with np.errstate(all="ignore"):
        expected = (UNARY | BINARY)[name](*(each.astype(complex) for each in arrays))
    operands = ", ".join(["%x0", "%x1"][: len(arrays)])
    actual = run(f"%y = complex.{name} {operands} : C", arrays, expected, where)
    usable = np.isfinite(expected)
    if name == "atan2":  # On its cuts the sign depends on that of a zero, which the formula loses.
        usable &= Z.real * Z.imag * W.real * W.imag != 0
    tolerance = 40 * np.finfo(dtype).eps
    np.testing.assert_allclose(actual[usable], expected[usable], rtol=tolerance, atol=tolerance / 8)


def test_large_parts_do_not_overflow(device):
    z = np.array([3e30 + 4e30j, 1e-30 - 1e-30j], np.complex64)
    np.testing.assert_allclose(run("%y = complex.abs %x0 : C", [z], z.real, device), abs(z), 1e-6)
    np.testing.assert_allclose(run("%y = complex.div %x0, %x0 : C", [z], z, device), 1, atol=1e-6)


def test_constants_selects_bitcasts_and_whole_powers(device):
    z, n = W.astype(np.complex64), np.arange(len(W), dtype=np.int32) % 9 - 4
    body = """%k = complex.constant [0.5 : f32, -1.0 : f32] : C
      %bits = complex.bitcast %x0 : C to i64
      %same = complex.bitcast %bits : i64 to C
      %power = complex.powi %same, %x1 : C, i32
      %odd = arith.trunci %x1 : i32 to i1
      %product = complex.mul %power, %k : C
      %y = arith.select %odd, %product, %power : C"""
    expected = W**n * np.where(n % 2, 0.5 - 1j, 1)
    np.testing.assert_allclose(run(body, [z, n], z, device), expected, rtol=1e-5)


def test_a_whole_program_with_dynamic_shapes(device, rng):
    program = hx.iree.sources("""!m = tensor<?x3xcomplex<f32>>
    func.func @main(%a: !m) -> !m {
      %w = stablehlo.constant dense<[[(1.0, 2.0), (0.0, 1.0), (3.0, 0.0)], [(0.0, 0.0), (1.0, 1.0), (2.0, -1.0)], [(1.0, 0.0), (0.0, -2.0), (1.0, 1.0)]]> : tensor<3x3xcomplex<f32>>
      %0 = stablehlo.dot %a, %w : (!m, tensor<3x3xcomplex<f32>>) -> !m
      %1 = stablehlo.add %0, %a : !m
      return %1 : !m
    }""")
    w = np.array([[1 + 2j, 1j, 3], [0, 1 + 1j, 2 - 1j], [1, -2j, 1 + 1j]])
    a = (rng.integers(-4, 5, (50, 3)) + 1j * rng.integers(-4, 5, (50, 3))).astype(np.complex64)
    np.testing.assert_array_equal(program["main"](a, device=device), a @ w + a)
