"""Every op runs when one of its dimensions is 0, whether the type says so or a push constant does."""

import re

import numpy as np
import pytest
import real_iree
from kernels import generic, kernel

import hal_explore as hx

SEVEN = "%seven = arith.constant 7.0 : f32"


def filled(type):
    return f"%f = linalg.fill ins(%seven : f32) outs(%e : tensor<{type}>) -> tensor<{type}>"


def named(op, first, second, result):
    return f"""{filled(result)}
    %r = linalg.{op} ins(%a, %b : tensor<{first}>, tensor<{second}>) outs(%f : tensor<{result}>) -> tensor<{result}>"""


def reduced(op, maps, loops, result):
    body = f"%y = arith.{op} %x0, %x1 : f32\nlinalg.yield %y : f32"
    operands = [("%a", "MxNxf32"), ("%f", result)]
    text = generic(operands, maps, loops, body, name="%r")
    return filled(result) + "\n" + re.sub(r"(%x\d: )[A-Zx]*", r"\1", text)


# A capital in a type is an extent, and in brackets it is an operand. L is M + N, and P is M * N.
OPS = {
    "copy": (
        ["MxN"],
        "MxN",
        "%r = linalg.copy ins(%a : tensor<MxNxf32>) outs(%e : tensor<MxNxf32>) -> tensor<MxNxf32>",
        lambda a: a,
    ),
    "transpose": (
        ["MxN"],
        "NxM",
        "%r = linalg.transpose ins(%a : tensor<MxNxf32>) outs(%e : tensor<NxMxf32>) permutation = [1, 0]",
        lambda a: a.T,
    ),
    "broadcast": (
        ["M", "N"],
        "MxN",
        "%r = linalg.broadcast ins(%a : tensor<Mxf32>) outs(%e : tensor<MxNxf32>) dimensions = [1]",
        lambda a, b: a[:, None] + 0 * b,
    ),
    "row sums": (
        ["MxN"],
        "M",
        reduced("addf", ["i, j", "i"], "i | j", "Mxf32"),
        lambda a: 7 + a.sum(1),
    ),
    "column maxima": (
        ["MxN"],
        "N",
        reduced("maximumf", ["j, i", "i"], "i | j", "Nxf32"),
        lambda a: a.max(0, initial=7),
    ),
    "total": (["MxN"], "", reduced("addf", ["i, j", ""], "| i j", "f32"), lambda a: 7 + a.sum()),
    "matmul": (
        ["MxN", "NxM"],
        "MxM",
        named("matmul", "MxNxf32", "NxMxf32", "MxMxf32"),
        lambda a, b: 7 + a @ b,
    ),
    "wide matmul": (
        ["40xM", "MxN"],
        "40xN",
        named("matmul", "40xMxf32", "MxNxf32", "40xNxf32"),
        lambda a, b: 7 + a @ b,
    ),
    "convolution": (
        ["L", "N"],
        "M",
        named("conv_1d", "Lxf32", "Nxf32", "Mxf32"),
        lambda a, b: [7 + a[i : i + len(b)] @ b for i in range(len(a) - len(b))],
    ),
    "softmax": (
        ["MxN"],
        "MxN",
        "%r = linalg.softmax dimension(1) ins(%a : tensor<MxNxf32>) outs(%e : tensor<MxNxf32>) -> tensor<MxNxf32>",
        lambda a: np.exp(a) / np.exp(a).sum(1, keepdims=True),
    ),
    "pad": (
        ["MxM", "N"],
        "MxL",
        """%r = tensor.pad %a low[0, N] high[0, 0] {
        ^bb0(%i: index, %j: index): tensor.yield %seven : f32 } : tensor<MxMxf32> to tensor<MxLxf32>""",
        lambda a, b: np.hstack([np.full((len(a), len(b)), 7), a]),
    ),
    "concat": (
        ["MxM", "MxN"],
        "MxL",
        "%r = tensor.concat dim(1) %a, %b : (tensor<MxMxf32>, tensor<MxNxf32>) -> tensor<MxLxf32>",
        lambda a, b: np.hstack([a, b]),
    ),
    "extract_slice": (
        ["LxN"],
        "MxN",
        "%r = tensor.extract_slice %a[N, 0] [M, N] [1, 1] : tensor<LxNxf32> to tensor<MxNxf32>",
        lambda a: a[a.shape[1] :],
    ),
    "insert_slice": (
        ["MxN", "LxL"],
        "LxL",
        "%r = tensor.insert_slice %a into %b[N, M] [M, N] [1, 1] : tensor<MxNxf32> into tensor<LxLxf32>",
        lambda a, b: np.block([[b[: a.shape[1]]], [b[a.shape[1] :, : len(a)], a]]),
    ),
    "collapse_shape": (
        ["MxN"],
        "P",
        "%r = tensor.collapse_shape %a [[0, 1]] : tensor<MxNxf32> into tensor<Pxf32>",
        np.ravel,
    ),
    "expand_shape": (
        ["P", "MxN"],
        "MxN",
        "%r = tensor.expand_shape %a [[0, 1]] output_shape [M, N] : tensor<Pxf32> into tensor<MxNxf32>",
        lambda a, b: a.reshape(b.shape),
    ),
    "reshape": (
        ["MxN"],
        "NxM",
        """%shape = tensor.from_elements %N, %M : tensor<2xindex>
        %r = tensor.reshape %a(%shape) : (tensor<MxNxf32>, tensor<2xindex>) -> tensor<NxMxf32>""",
        lambda a: a.reshape(a.shape[::-1]),
    ),
    "pack": (
        ["MxN"],
        "MxNx1",
        "%r = linalg.pack %a inner_dims_pos = [0] inner_tiles = [1] into %e : tensor<MxNxf32> -> tensor<MxNx1xf32>",
        lambda a: a[..., None],
    ),
    "unpack": (
        ["MxNx1"],
        "MxN",
        "%r = linalg.unpack %a inner_dims_pos = [0] inner_tiles = [1] into %e : tensor<MxNx1xf32> -> tensor<MxNxf32>",
        lambda a: a[..., 0],
    ),
}


def kernel_around(inputs, output, body, extents, is_dynamic):
    """Loads `%a` and `%b`, offers the empty `%e`, and stores `%r`."""
    lines = [SEVEN]
    for number, (name, extent) in enumerate(extents.items()):
        if is_dynamic:
            lines.append(f"%word{name} = CONSTANT({number}) : i32")
            lines.append(f"%{name} = arith.index_castui %word{name} : i32 to index")
        else:
            lines.append(f"%{name} = arith.constant {extent} : index")
    for number, shape in enumerate([*inputs, output]):
        axes = shape.split("x") if shape else []
        type = f"tensor<{'x'.join([*axes, 'f32'])}>"
        dims = ", ".join(f"%{axis}" for axis in axes if is_dynamic and axis in extents)
        access = "readonly" if number < len(inputs) else "writeonly"
        bound = f"!DISPATCH.tensor<{access}:{type}>" + (f"{{{dims}}}" if dims else "")
        zeros, ones = (", ".join(digit * len(axes)) for digit in "01")
        whole = f"offsets = [{zeros}], sizes = [{', '.join(axes)}], strides = [{ones}]"
        lines.append(f"%s{number} = SUBSPAN({number}) : {bound}")
        if number < len(inputs):
            load = f"DISPATCH.tensor.load %s{number}, {whole} : {bound} -> {type}"
            lines.append(f"%{'ab'[number]} = {load}")
        else:
            lines += [f"%e = tensor.empty({dims}) : {type}", body]
            lines.append(f"DISPATCH.tensor.store %r, %s{number}, {whole} : {type} -> {bound}")
    text = "\n".join(lines)
    for name, extent in extents.items():
        text = re.sub(rf"(?<=[<x]){name}(?=x)", "?" if is_dynamic else str(extent), text)
        text = re.sub(rf"(?<=[\[ ]){name}(?=[],])", f"%{name}" if is_dynamic else str(extent), text)
    return kernel(text)


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("target", ["cpu", "vulkan"])
def test_an_op_with_an_empty_dimension(op, is_dynamic, target, rng):
    inputs, output, body, expected = OPS[op]
    for m, n in [(0, 3), (3, 0), (0, 0), (2, 3)]:
        extents = {"M": m, "N": n, "L": m + n, "P": m * n}
        shapes = ([int(extents.get(axis, axis)) for axis in shape.split("x")] for shape in inputs)
        arrays = [rng.integers(-4, 5, shape).astype("f4") for shape in shapes]
        export = kernel_around(inputs, output, body, extents, is_dynamic)
        constants = [*extents.values()] if is_dynamic else []
        result = export(*arrays, constants=constants, device=target)
        np.testing.assert_allclose(np.asarray(result), expected(*arrays), rtol=1e-5)
        # A checked run stores each result, and cannot size one whose shape is read from a tensor.
        if target == "cpu" and op != "reshape":
            assert not export.inspect(*arrays, constants=constants).findings


@pytest.mark.parametrize(("type", "dtype"), [("f32", "f4"), ("f16", "f2"), ("i8", "i1")])
def test_a_program_hands_empty_tensors_from_dispatch_to_dispatch(type, dtype, device):
    matrix = f"tensor<?x?x{type}>"
    text = f"""func.func @main(%x: {matrix}, %y: {matrix}) -> ({matrix}, {matrix}) {{
      %product = stablehlo.dot %x, %y : ({matrix}, {matrix}) -> {matrix}
      %turned = stablehlo.transpose %y, dims = [1, 0] : ({matrix}) -> {matrix}
      %back = stablehlo.dot %product, %turned : ({matrix}, {matrix}) -> {matrix}
      %both = stablehlo.concatenate %back, %product, dim = 1 : ({matrix}, {matrix}) -> {matrix}
      return %both, %turned : {matrix}, {matrix} }}"""
    main = hx.parse(real_iree.sources(text))["main"]
    for m, k, n in [(0, 2, 3), (2, 0, 3), (2, 3, 0), (0, 0, 0), (2, 3, 4)]:
        x, y = np.ones((m, k), dtype), np.ones((k, n), dtype)
        both, turned = main(x, y, device=device)
        assert np.array_equal(both, np.hstack([x @ y @ y.T, x @ y]))
        assert np.array_equal(turned, y.T)
