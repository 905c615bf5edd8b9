"""Pretrained models with external weights, against PyTorch's answers.

    python benchmarks/pretrained.py FOLDER/distilgpt2 [DEVICE]

`pretrained_export.py` makes the folders. This needs no PyTorch, so the peak memory is our own.
"""

import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import hal_explore as hx

TINY_MODEL = """
import sys, hal_explore as hx
inputs = "8x32xf32=1", "32x24xf32=1", "24xf32=0", "24x10xf32=1"
hx.example("mlp")["classify"](*inputs, device=sys.argv[1])
print(open("/proc/self/status").read())
"""


@contextmanager
def timed(what):
    start, cpu_start = time.perf_counter(), time.process_time()
    yield
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    print(f"{what}: {seconds:.2f} s ({cpu:.2f} s of CPU)", flush=True)


def peak_bytes(status):
    """From Linux's status of a process. It counts the mapped pages of weights and libraries."""
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


def peak_with_a_tiny_model(device):
    """What Python, NumPy, LLVM and the driver take, whatever the model."""
    return peak_bytes(
        subprocess.check_output([sys.executable, "-c", TINY_MODEL, device], text=True)
    )


def weights_in(folder):
    return next(folder.glob("weights.*"))


def opened(folder, shapes):
    with timed("load, record and draw"):
        module = hx.load(folder / "sources.mlir", parameters={"model": weights_in(folder)})
        recording = module["main"].record(*shapes)
        module._repr_html_()
        recording._repr_html_()
    print(f"  {len(module.exports)} kernels, {len(recording.commands)} commands")
    assert not recording.findings, recording.findings
    return module["main"]


def greedy_tokens(step, prompt, cache, device):
    """The prompt goes through the same step as the tokens that follow it."""
    tokens, position = list(prompt), 0
    while True:
        token = np.array([[tokens[position]]], np.int64)
        logits, *cache = step(token, np.array([position], np.int64), *cache, device=device)
        position += 1
        if position == len(tokens):
            tokens.append(int(np.argmax(np.asarray(logits))))
            yield tokens[-1]


def generate(folder, values, device):
    count, *shape = values["cache_shape"].tolist()
    step = opened(folder, ["1x1xi64", "1xi64", *[f"{'x'.join(map(str, shape))}xf32"] * count])
    cache = [np.zeros(shape, np.float32) for _ in range(count)]
    stream, expected = greedy_tokens(step, values["prompt"], cache, device), values["tokens"]
    with timed(f"first token, after a prompt of {len(values['prompt'])}"):
        tokens = [next(stream)]
    with timed(f"{len(expected) - 1} more tokens"):
        tokens += [next(stream) for _ in expected[1:]]
    assert tokens == expected.tolist(), f"{tokens}, but PyTorch gives {expected.tolist()}"
    print(f"  the same {len(tokens)} tokens as PyTorch")


def encode(folder, values, device):
    x, expected = values["input"], values["expected"]
    main = opened(folder, [f"{'x'.join(map(str, x.shape))}xf32"])
    for which in ("first", "second"):
        with timed(f"{which} call"):
            result = np.asarray(main(x, device=device))
    error, largest = np.abs(result - expected).max(), np.abs(expected).max()
    print(f"  largest difference from PyTorch: {error:.1e}, in values up to {largest:.1f}")
    assert error < 1e-4 * largest


if __name__ == "__main__":
    folder, device = Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "cpu"
    values = np.load(folder / "values.npz")
    (generate if "tokens" in values else encode)(folder, values, device)
    peak, floor = peak_bytes(Path("/proc/self/status").read_text()), peak_with_a_tiny_model(device)
    weights = weights_in(folder).stat().st_size
    print(f"peak memory: {peak / 1e6:.0f} MB, {peak / weights:.2f} times the weights")
    print(f"  beyond a tiny model's {floor / 1e6:.0f} MB: {(peak - floor) / weights:.2f} times")
