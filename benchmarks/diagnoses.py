"""How right, and how quick, `hx.diagnose` is.

python benchmarks/diagnoses.py generated 0 300    random programs, judged first by NumPy alone
python benchmarks/diagnoses.py rounding           programs whose results differ only by rounding
python benchmarks/diagnoses.py time
"""

import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from stage_programs import PROGRAMS, TARGETS, Program, product, reduction, softmax

import hal_explore as hx

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import program_generator
from miscompiles import FOLDER, miscompile

_ON_DEVICES = ("llvm-cpu", "vulkan")


def generated(first: str, last: str) -> None:
    """Even seeds are for the CPU, and odd ones for Vulkan. Results are whole numbers, and so exact."""
    counts = Counter()
    for seed in range(int(first), int(last)):
        program, target = program_generator.Program(seed), _ON_DEVICES[seed % 2]
        inputs = [value.array for value in program.inputs]
        wanted = [value.array for value in program.results]
        if program.has_output:
            inputs.append(np.zeros_like(wanted[0]))
        try:
            device = hx.iree.device(flags=TARGETS[target], timeout=30)
            results = hx.parse(program.text)["main"](*(x.copy() for x in inputs), device=device)
            results = results if isinstance(results, tuple) else (results,)
            truth = "right" if all(map(np.array_equal, results, wanted)) else "wrong"
        except hx.iree.Failure:
            truth = "fails"
        except hx.Error:
            counts[target, "does not compile"] += 1
            continue
        try:
            verdict = hx.diagnose(program.text, *inputs, device=device)
        except hx.iree.Crash:
            counts[target, "does not compile"] += 1
            continue
        counts[target, truth, verdict.culprit] += 1
        if truth != "right" or not verdict.ok:
            print(f"{seed}, {target}, {truth}: {verdict.culprit}: {verdict.sentence}", flush=True)
    for key, count in sorted(counts.items(), key=str):
        print(count, *key)


def _unary(op: str, element: str, scale: float) -> Program:
    body = f"""  %scale = arith.constant dense<{scale:.1f}> : $a
  %x = arith.mulf %a, %scale : $a
  %r = math.{op} %x : $a"""
    return Program((f"512x{element}",), f"512x{element}", body, np.negative)


def rounding() -> None:
    functions = (
        "exp",
        "expm1",
        "exp2",
        "log",
        "log1p",
        "tanh",
        "erf",
        "sin",
        "cos",
        "tan",
        "atan",
        "rsqrt",
    )
    programs = {
        **PROGRAMS,
        "long f16 sum": reduction("4x4096xf16", "4xf16", "add", "0.0", (1,), np.sum),
        "long f16 product": product("8x2048xf16", "2048x8xf16", "8x8xf16"),
        "long f32 sum": reduction("50000xf32", "f32", "add", "0.0", (0,), np.sum),
        "f16 softmax": softmax("4x1024xf16"),
        **{
            f"{op} of {element} up to {scale}": _unary(op, element, scale)
            for op in functions
            for element, scale in (("f32", 1), ("f32", 20), ("f16", 8))
        },
    }
    counts = Counter()
    for name, program in programs.items():
        # IREE's default target for Vulkan has no f16, and gets every such program wrong.
        for target in ("llvm-cpu", "valhall4") if "f16" in program.text else _ON_DEVICES:
            try:
                verdict = hx.diagnose(
                    program.text, *program.inputs(), flags=program.flags_for(target)
                )
            except hx.Error:
                counts["does not compile"] += 1
                continue
            counts[verdict.culprit] += 1
            if not verdict.ok:
                print(f"{name}, {target}: {verdict!r}", flush=True)
    print(dict(counts))


def deep_model(layers: int) -> tuple[str, list[np.ndarray]]:
    """Products of different shapes, and in the middle the one that IREE gets wrong on Vulkan."""
    wrong = miscompile("signed_product")
    random = np.random.default_rng(0)
    widths = [16 + 4 * layer for layer in range(layers + 1)]
    inputs = [*wrong.inputs, random.uniform(-1, 1, (32, 16)).astype(np.float32)]
    lines, last = [], "%v"
    for layer in range(layers):
        rows, columns = widths[layer : layer + 2]
        inputs.append((random.normal(size=(rows, columns)) / rows**0.5).astype(np.float32))
        old, new = f"tensor<32x{rows}xf32>", f"tensor<32x{columns}xf32>"
        weights = f"tensor<{rows}x{columns}xf32>"
        operands = f"{last}, %w{layer}, contracting_dims = [1] x [0]"
        lines.append(f"%p{layer} = stablehlo.dot_general {operands} : ({old}, {weights}) -> {new}")
        lines.append(f"{(last := f'%t{layer}')} = stablehlo.tanh %p{layer} : {new}")
    arguments = "".join(
        f", %w{layer}: tensor<{widths[layer]}x{widths[layer + 1]}xf32>" for layer in range(layers)
    )
    results = f"tensor<32x4x4xi32>, {new}"
    text = wrong.text.replace(
        ") -> tensor<32x4x4xi32> {", f", %v: tensor<32x16xf32>{arguments}) -> ({results}) {{", 1
    )
    ending = "\n".join((*lines, f"return %r, {last} : {results}"))
    return text.replace("return %r : tensor<32x4x4xi32>", ending), inputs


def timed() -> None:
    """Each is the first call of its program, and the first of all pays for the imports too."""
    cases = {path.stem: miscompile(path.stem) for path in sorted(FOLDER.glob("*.mlir"))}
    text, inputs = deep_model(99)
    cases["100 dispatches"] = cases["signed_product"]._replace(text=text, inputs=inputs)
    for name, case in cases.items():
        start = time.perf_counter()
        verdict = hx.diagnose(case.text, *case.inputs, flags=case.flags)
        print(f"{name}: {time.perf_counter() - start:.1f} s: {verdict.sentence}", flush=True)


if __name__ == "__main__":
    {"generated": generated, "rounding": rounding, "time": timed}[sys.argv[1]](*sys.argv[2:])
