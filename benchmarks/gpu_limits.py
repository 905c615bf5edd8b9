"""Large kernels on a GPU, as shares of what PyTorch's copy and cuBLAS reach on the same one."""

import sys

import numpy as np
from peer import FLAG_SETS, kept
from timing import milliseconds, print_heading, print_row

import hal_explore as hx

SIDE = 16384
MATRIX, ROW, SQUARE = f"tensor<{SIDE}x{SIDE}xf32>", f"tensor<{SIDE}xf32>", "tensor<4096x4096xf32>"
ZERO = "%z = stablehlo.constant dense<0.0> : tensor<f32>\n"


def reduction(op, dimensions, result):
    text = f"%r = stablehlo.reduce(%a init: %z) applies stablehlo.{op} across dimensions = {dimensions}"
    return [MATRIX], result, f"{ZERO}{text} : ({MATRIX}, tensor<f32>) -> {result}"


KERNELS = {
    "add": ([MATRIX] * 2, MATRIX, f"%r = stablehlo.add %a, %b : {MATRIX}", np.add),
    "tanh": ([MATRIX], MATRIX, f"%r = stablehlo.tanh %a : {MATRIX}", np.tanh),
    "transpose": (
        [MATRIX],
        MATRIX,
        f"%r = stablehlo.transpose %a, dims = [1, 0] : ({MATRIX}) -> {MATRIX}",
        np.transpose,
    ),
    "row sums": (*reduction("add", [1], ROW), lambda a: a.sum(1, np.float64)),
    "row maxima": (*reduction("maximum", [1], ROW), lambda a: a.max(1)),
    "column sums": (*reduction("add", [0], ROW), lambda a: a.sum(0, np.float64)),
    "total": (*reduction("add", [0, 1], "tensor<f32>"), lambda a: a.sum(dtype=np.float64)),
    "matmul": (
        [SQUARE] * 2,
        SQUARE,
        f"%r = stablehlo.dot %a, %b : ({SQUARE}, {SQUARE}) -> {SQUARE}",
        np.matmul,
    ),
}


def sources(name):
    types, result, body, _ = KERNELS[name]
    arguments = ", ".join(f"%{letter}: {type}" for letter, type in zip("ab", types, strict=False))
    text = f"func.func @main({arguments}) -> {result} {{\n{body}\nreturn %r : {result}\n}}"
    return kept(text, [*FLAG_SETS["vulkan"][0], "--compile-to=executable-sources"])


def warm(work):
    """An idle GPU lowers its clock, and takes a while to raise it."""
    milliseconds(work, 1)
    return milliseconds(work)


def main(names):
    import torch

    def on_cuda(work):
        return warm(lambda: (work(), torch.cuda.synchronize()))

    torch.backends.cuda.matmul.allow_tf32 = False
    large, small = (torch.rand(side, side, device="cuda") for side in (SIDE, 4096))
    target, gpu = torch.empty_like(large), hx.device("vulkan")
    copy, cublas = (
        2 * large.nbytes / on_cuda(lambda: target.copy_(large)),
        on_cuda(lambda: small @ small),
    )
    print(f"A copy moves {copy / 1e9:.2f} TB/s, and cuBLAS takes {cublas:.2f} ms.")
    print_heading("Kernel", "ms", "Share")
    hosts = {MATRIX: large.cpu().numpy(), SQUARE: small.cpu().numpy()}
    held = {type: [gpu.upload(array) for _ in range(2)] for type, array in hosts.items()}
    for name in names:
        types, _, _, reference = KERNELS[name]
        function, inputs = hx.parse(sources(name))["main"], held[types[0]][: len(types)]
        result = np.asarray(function(*inputs, device=gpu))
        expected = reference(*map(hosts.get, types))
        np.testing.assert_allclose(
            *(np.atleast_1d(array)[::61] for array in (result, expected)), 1e-4
        )
        time = warm(lambda f=function, x=inputs: f(*x, device=gpu))
        moved = result.nbytes + sum(view.byte_length for view in inputs)
        print_row(name, time, f"{cublas / time if name == 'matmul' else moved / time / copy:.0%}")


if __name__ == "__main__":
    if sys.argv[1:] == ["--compile-only"]:
        for kernel in KERNELS:
            sources(kernel)
    else:
        main(sys.argv[1:] or KERNELS)
