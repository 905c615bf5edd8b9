"""Opening, stepping through and searching IREE's logs, and opening each of their stages."""

import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from iree.compiler.tools import binaries
from timing import print_heading, print_row

import hal_explore as hx

PROGRAMS = Path(__file__).with_name("programs")
LOCAL = "--iree-hal-target-device=local", "--iree-hal-local-target-device-backends="
TARGETS = {
    "llvm-cpu": [LOCAL[0], f"{LOCAL[1]}llvm-cpu", "--iree-llvmcpu-target-cpu=host"],
    "vmvx": [LOCAL[0], f"{LOCAL[1]}vmvx"],
    "vulkan": ["--iree-hal-target-device=vulkan"],
}


def write_log(path, program, target, *flags):
    command = [
        binaries.find_tool("iree-compile"),
        PROGRAMS / f"{program}.mlir",
        *TARGETS[target],
        "--mlir-print-ir-after-all",
    ]
    with path.open("wb") as log:
        subprocess.run([*command, *flags, "-o", path.with_suffix(".vmfb")], stderr=log, check=True)
    return path


def seconds(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def measure(path):
    """In a process of its own, so that its imports and its memory count."""
    trace, opening = seconds(lambda: hx.read_log(path))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    widget, stages = trace.explore(), random.Random(0).sample(range(len(trace)), 200)
    steps = sorted(1e3 * seconds(lambda n=n: setattr(widget.panel, "stage", n))[1] for n in stages)
    history = seconds(lambda: hx.read_log(path).history("main_dispatch_1", binding=1))[1]
    size = f"{path.stat().st_size / 1e6:.0f}"
    print_row(
        path.stem,
        size,
        str(len(trace)),
        opening,
        f"{megabytes:.0f}",
        steps[100],
        steps[-1],
        history,
    )


if __name__ == "__main__" and sys.argv[1:]:
    measure(Path(sys.argv[1]))
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder, scope = Path(name), ("--mlir-print-ir-module-scope", "--mlir-disable-threading")
        logs = [
            write_log(folder / "mlp.log", "mlp_128", "llvm-cpu"),
            write_log(folder / "transformer.log", "transformer_block_128x256", "llvm-cpu"),
            write_log(
                folder / "attention, module scope.log", "attention_8x256x64", "llvm-cpu", *scope
            ),
            write_log(
                folder / "transformer, module scope.log",
                "transformer_block_128x256",
                "llvm-cpu",
                *scope,
            ),
        ]
        print_heading(
            "Log",
            "MB",
            "Stages",
            "Open, s",
            "Memory, MB",
            "Step, ms",
            "Slowest step, ms",
            "History, s",
        )
        for log in logs:
            subprocess.run([sys.executable, __file__, log], check=True)
        for program in "mlp_128", "softmax_1024x1024", "conv_58x58x64":
            for target in TARGETS:
                trace = hx.read_log(write_log(folder / "each.log", program, target))
                exports = sum(len(stage.module.exports) for stage in trace)
                print(
                    f"{program} for {target}: all {len(trace)} stages open, with {exports} exports"
                )
