"""Small programs whose logs cover IREE's code generation, with NumPy's results for them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_CPU = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
_VULKAN = ["--iree-hal-target-device=vulkan"]
TARGETS = {
    "llvm-cpu": [*_CPU, "--iree-llvmcpu-target-cpu=x86-64-v3"],
    "vulkan": _VULKAN,
    "valhall4": [*_VULKAN, "--iree-vulkan-target=valhall4"],
    "ampere": [*_VULKAN, "--iree-vulkan-target=ampere"],
    "rdna3": [*_VULKAN, "--iree-vulkan-target=rdna3"],
    "gfx942": ["--iree-hal-target-device=hip", "--iree-rocm-target=gfx942"],
    "gfx1100": ["--iree-hal-target-device=hip", "--iree-rocm-target=gfx1100"],
    "sm_80": ["--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80"],
}
DTYPES = {"f32": np.float32, "f16": np.float16, "i8": np.int8, "i32": np.int32}


@dataclass(frozen=True)
class Program:
    """A function of `%a`, `%b` and so on. Types are as in `4x?xf32`."""

    arguments: tuple[str, ...]
    result: str
    body: str
    """It defines `%r`. `$a` is the type of `%a`, and `$r` of the result."""
    reference: Callable[..., np.ndarray]
    """It is given float64 or int64."""
    dynamic_size: int = 37
    flags: tuple[str, ...] = ()
    """For llvm-cpu only."""

    @property
    def text(self) -> str:
        types = dict(zip("abcd", self.arguments, strict=False))
        header = ", ".join(f"%{name}: ${name}" for name in types)
        text = f"func.func @main({header}) -> $r {{\n{self.body}\n  return %r : $r\n}}\n"
        for name, type in {**types, "r": self.result}.items():
            text = text.replace(f"${name}", f"tensor<{type}>")
        return text

    def flags_for(self, target: str) -> list[str]:
        return [*TARGETS[target], *(self.flags if target == "llvm-cpu" else ())]

    def inputs(self) -> list[np.ndarray]:
        random = np.random.default_rng(0)
        arrays = []
        for type in self.arguments:
            *sizes, element = type.split("x")
            shape = [self.dynamic_size if size == "?" else int(size) for size in sizes]
            if element.startswith("i"):
                arrays.append(random.integers(-128, 128, shape).astype(DTYPES[element]))
            else:
                arrays.append(random.uniform(-1, 1, shape).astype(DTYPES[element]))
        return arrays

    def expected(self) -> np.ndarray:
        wide = [x.astype(np.int64 if x.dtype.kind == "i" else np.float64) for x in self.inputs()]
        return np.asarray(self.reference(*wide)).astype(DTYPES[self.result.split("x")[-1]])


def product(left: str, right: str, result: str, *flags: str) -> Program:
    body = "  %r = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : ($a, $b) -> $r"
    return Program((left, right), result, body, np.matmul, flags=flags)


def reduction(type: str, result: str, op: str, start: str, axes: tuple[int, ...], by) -> Program:
    scalar = f"tensor<{result.split('x')[-1]}>"
    body = f"""  %start = stablehlo.constant dense<{start}> : {scalar}
  %r = stablehlo.reduce(%a init: %start) applies stablehlo.{op}
      across dimensions = {list(axes)} : ($a, {scalar}) -> $r"""
    return Program((type,), result, body, lambda a: by(a, axis=axes))


def linalg(op: str, arguments: tuple[str, ...], result: str, reference, start="0.0") -> Program:
    """`op` is a named op, with its attributes, that adds to a filled result."""
    element = result.split("x")[-1]
    body = f"""  %start = arith.constant {start} : {element}
  %empty = tensor.empty() : $r
  %filled = linalg.fill ins(%start : {element}) outs(%empty : $r) -> $r
  %r = linalg.{op} ins(%a, %b : $a, $b) outs(%filled : $r) -> $r"""
    return Program(arguments, result, body, reference)


def softmax(type: str) -> Program:
    body = """  %empty = tensor.empty() : $r
  %r = linalg.softmax dimension(1) ins(%a : $a) outs(%empty : $r) -> $r"""
    return Program((type,), type, body, softmax_of)


def softmax_of(x: np.ndarray) -> np.ndarray:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def windows(image: np.ndarray, size: int, stride: int = 1) -> np.ndarray:
    """Of an NHWC image: the axes are N, H, W, C, and the window's two."""
    every = np.lib.stride_tricks.sliding_window_view(image, (size, size), axis=(1, 2))
    return every[:, ::stride, ::stride]


def convolution(image: str, kernel: str, result: str, stride: int = 1) -> Program:
    op = f"conv_2d_nhwc_hwcf {{strides = dense<{stride}> : tensor<2xi64>}}"

    def reference(a, b):
        return np.einsum("nhwcij,ijcf->nhwf", windows(a, len(b), stride), b)

    return linalg(op, (image, kernel), result, reference)


def attention(type: str) -> Program:
    element = type.split("x")[-1]
    maps = ("b, m, k1", "b, k2, k1", "b, k2, n", "", "b, m, n")
    listed = ", ".join(f"affine_map<(b, m, n, k1, k2) -> ({results})>" for results in maps)
    body = f"""  %scale = arith.constant 0.25 : {element}
  %empty = tensor.empty() : $r
  %r = iree_linalg_ext.attention <indexing_maps = [{listed}]>
      ins(%a, %b, %c, %scale : $a, $b, $c, {element}) outs(%empty : $r) {{
    ^bb0(%score: f32):
      iree_linalg_ext.yield %score : f32
  }} -> $r"""
    return Program((type,) * 3, type, body, lambda q, k, v: softmax_of(q @ k.mT / 4) @ v)


_DYNAMIC_PRODUCT = """  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %a, %c0 : $a
  %empty = tensor.empty(%rows) : $r
  %filled = linalg.fill ins(%zero : f32) outs(%empty : $r) -> $r
  %r = linalg.matmul ins(%a, %b : $a, $b) outs(%filled : $r) -> $r"""
_DENSE_LAYER = """  %product = stablehlo.dot_general %a, %b, contracting_dims = [1] x [1] : ($a, $b) -> $r
  %bias = stablehlo.broadcast_in_dim %c, dims = [1] : ($c) -> $r
  %sum = stablehlo.add %product, %bias : $r
  %zero = stablehlo.constant dense<0.0> : $r
  %r = stablehlo.maximum %sum, %zero : $r"""
_GATED = """  %gate = stablehlo.tanh %a : $a
  %r = stablehlo.multiply %gate, %b : $r"""
_CENTERED = """  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%a init: %zero) applies stablehlo.add
      across dimensions = [1] : ($a, tensor<f32>) -> tensor<6xf32>
  %sums = stablehlo.broadcast_in_dim %sum, dims = [0] : (tensor<6xf32>) -> $r
  %count = stablehlo.constant dense<96.0> : $r
  %mean = stablehlo.divide %sums, %count : $r
  %r = stablehlo.subtract %a, %mean : $r"""
_LOOKUP = """  %empty = tensor.empty() : $r
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]} ins(%b : $b) outs(%empty : $r) {
  ^bb0(%token: i32, %out: f32):
    %mask = arith.constant 15 : i32
    %low = arith.andi %token, %mask : i32
    %row = arith.index_cast %low : i32 to index
    %column = linalg.index 1 : index
    %value = tensor.extract %a[%row, %column] : $a
    linalg.yield %value : f32
  } -> $r"""
_TILED = "--iree-opt-data-tiling"
_MICROKERNELS = (_TILED, "--iree-llvmcpu-enable-ukernels=all")

PROGRAMS = {
    "product_f32": product("64x32xf32", "32x64xf32", "64x64xf32"),
    "product_f16": product("64x64xf16", "64x64xf16", "64x64xf16"),
    "product_f16_f32": linalg("matmul", ("64x64xf16", "64x64xf16"), "64x64xf32", np.matmul),
    "product_i8": linalg("matmul", ("32x64xi8", "64x32xi8"), "32x32xi32", np.matmul, "0"),
    "product_odd": product("13x7xf32", "7x19xf32", "13x19xf32"),
    "product_dynamic": Program(("?x?xf32", "?x8xf32"), "?x8xf32", _DYNAMIC_PRODUCT, np.matmul),
    "product_tiled": product("24x20xf32", "20x28xf32", "24x28xf32", _TILED),
    "product_microkernel": product("16x24xf32", "24x16xf32", "16x16xf32", *_MICROKERNELS),
    "batch_product": linalg("batch_matmul", ("2x16x16xf32",) * 2, "2x16x16xf32", np.matmul),
    "matvec": linalg("matvec", ("16x256xf32", "256xf32"), "16xf32", np.matmul),
    "dense_layer": Program(
        ("16x32xf32", "32x32xf32", "32xf32"),
        "16x32xf32",
        _DENSE_LAYER,
        lambda a, b, c: np.maximum(a @ b.T + c, 0),
    ),
    "convolution": convolution("1x10x10x4xf32", "3x3x4x16xf32", "1x8x8x16xf32"),
    "convolution_strided": convolution("1x9x9x3xf32", "3x3x3x5xf32", "1x4x4x5xf32", stride=2),
    "softmax": softmax("4x128xf32"),
    "softmax_odd": softmax("5x33xf32"),
    "row_sum": reduction("8x512xf32", "8xf32", "add", "0.0", (1,), np.sum),
    "column_maximum": reduction("33x20xf32", "20xf32", "maximum", "-1.0e30", (0,), np.max),
    "total_i32": reduction("1024xi32", "i32", "add", "0", (0,), np.sum),
    "attention": attention("1x32x32xf16"),
    "centered_rows": Program(
        ("6x96xf32",), "6x96xf32", _CENTERED, lambda a: a - a.mean(axis=1, keepdims=True)
    ),
    "lookup": Program(("16x12xf32", "10xi32"), "10x12xf32", _LOOKUP, lambda a, b: a[b & 15]),
    "transpose": Program(
        ("32x64xf32",),
        "64x32xf32",
        "  %r = stablehlo.transpose %a, dims = [1, 0] : ($a) -> $r",
        np.transpose,
    ),
    "elementwise_dynamic": Program(("?xf32",) * 2, "?xf32", _GATED, lambda a, b: np.tanh(a) * b),
}


def stablehlo(op: str, arguments: tuple[str, ...], result: str, reference) -> Program:
    return Program(arguments, result, f"  %r = stablehlo.{op}", reference)


def pooling(image: str, result: str) -> Program:
    op = "pooling_nhwc_max {strides = dense<2> : tensor<2xi64>}"
    return linalg(op, (image, "3x3xf32"), result, lambda a, _: windows(a, 3, 2).max((4, 5)), "-9.0")


_DEPTHWISE = "depthwise_conv_2d_nhwc_hwc"
_BATCHED = (
    "dot_general %a, %b, batching_dims = [0] x [0], contracting_dims = [2] x [2] : ($a, $b) -> $r"
)
_PADDED = """  %nine = stablehlo.constant dense<9.0> : tensor<f32>
  %wide = stablehlo.pad %a, %nine, low = [1, 2], high = [2, 1], interior = [0, 0] : ($a, tensor<f32>) -> $r
  %r = stablehlo.add %wide, %b : $r"""

UNSEEN = {
    "vector_matrix": linalg("vecmat", ("96xf32", "96x24xf32"), "24xf32", np.matmul),
    "tall_product": linalg("matmul", ("96x48xf16", "48x32xf16"), "96x32xf32", np.matmul),
    "odd_product_i8": linalg("matmul", ("9x21xi8", "21x6xi8"), "9x6xi32", np.matmul, "0"),
    "scores": stablehlo(
        _BATCHED, ("3x12x20xf32", "3x10x20xf32"), "3x12x10xf32", lambda a, b: a @ b.mT
    ),
    "depthwise": linalg(
        _DEPTHWISE,
        ("1x7x7x8xf32", "3x3x8xf32"),
        "1x5x5x8xf32",
        lambda a, b: np.einsum("nhwcij,ijc->nhwc", windows(a, 3), b),
    ),
    "pooling": pooling("1x9x9x4xf32", "1x4x4x4xf32"),
    "middle_minimum": reduction("3x70x4xi32", "3x4xi32", "minimum", "999", (1,), np.min),
    "softmax_f16": softmax("3x256xf16"),
    "reversed": stablehlo("reverse %a, dims = [1] : $a", ("7x45xf32",), "7x45xf32", np.fliplr),
    "padded": Program(
        ("5x13xf32", "8x16xf32"),
        "8x16xf32",
        _PADDED,
        lambda a, b: np.pad(a, ((1, 2), (2, 1)), constant_values=9) + b,
    ),
}
"""Written apart from the work on the others, to see how far that carries."""
