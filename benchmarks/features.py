"""Each feature on a model of 20 dispatches and a tensor of 100,000 elements, and on ten times as much."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from IPython.core.formatters import DisplayFormatter
from peer import FLAG_SETS, kept
from timing import print_heading, print_row

import hal_explore as hx
from hal_explore.caches import forget_all

COMMAND, display = Path(sys.executable).with_name("hal-explore"), DisplayFormatter().format


def model(layers):
    """Executable sources and argument types. No two layers have one width, so none shares a kernel."""
    types, lines = ["8x16xf32"], []
    for n in range(layers):
        x, w, y = (f"tensor<{a}x{b}xf32>" for a, b in ((8, 16 + n), (16 + n, 17 + n), (8, 17 + n)))
        types.append(w[7:-1])
        lines.append(f"%p{n} = stablehlo.dot %x{n}, %w{n} : ({x}, {w}) -> {y}")
        lines.append(f"%x{n + 1} = stablehlo.tanh %p{n} : {y}")
    names = ["%x0", *(f"%w{n}" for n in range(layers))]
    arguments = ", ".join(f"{a}: tensor<{b}>" for a, b in zip(names, types, strict=True))
    body = "\n".join(lines)
    text = f"func.func @main({arguments}) -> {y} {{\n{body}\nreturn %x{layers} : {y}\n}}"
    return kept(text, [*FLAG_SETS["cpu"][0], "--compile-to=executable-sources"]).decode(), types


def run(*command):
    subprocess.run(command, check=True, capture_output=True)


def times(scale, folder):
    """Each is timed once, so that no cache has seen it."""
    found, (text, types) = {}, model(max(int(20 * scale), 2))
    (path := folder / "model.mlir").write_text(text)

    def timed(name, work, *arguments, **options):
        start = time.perf_counter()
        result = work(*arguments, **options)
        found[name] = 1e3 * (time.perf_counter() - start)
        return result

    forget_all()
    module = timed("`hx.load`", hx.load, path)
    timed("Display the module", display, module)
    timed("`module.explore()`", module.explore)
    timed("`str(module)`", str, module)
    timed("`module.apply`", module.apply, "hal-attach-layouts")
    timed("`module.fit`, displayed", lambda: display(module.fit("vulkan")))
    *_, export = module.exports.values()
    timed("Display an export", display, export)
    timed("`export.lower`, displayed", lambda: display(export.lower("cpu")))
    trace = timed("`module.lower`", module.lower, "cpu")
    timed("Display the trace", display, trace)
    slider = next(control for control in trace.explore().controls if hasattr(control, "readout"))
    timed("Widget: another stage", setattr, slider, "value", slider.value + 3)
    main, inputs = module["main"], [*map(hx.BufferView.parse, types)]
    recording = timed("`record`", main.record, *types)
    timed("Display the recording", display, recording)
    timed("`recording.explore()`", recording.explore)
    timed("First call, CPU", main, *inputs)
    timed("First call, lavapipe", main, *inputs, device="vulkan")
    timed("`hx.compare`", hx.compare, main, *inputs)
    view = hx.BufferView(np.random.default_rng(0).random(int(1e5 * scale), np.float32))
    timed("`BufferView.parse`", hx.BufferView.parse, timed("`str(view)`", str, view))
    flags = [f"--input={input_type}" for input_type in types]
    timed("`hal-explore run`", run, COMMAND, "run", f"--module={path}", *flags)
    timed("`hal-explore opt`", run, COMMAND, "opt", path, "-p", "hal-attach-layouts")
    timed("`hal-explore report`", run, COMMAND, "report", path, "-o", folder / "report.html")
    return found


def in_a_new_kernel(code):
    """The best of three, after what a notebook's kernel has imported anyway."""
    script = f"import ipykernel.ipkernel, time\nt = time.perf_counter()\n{code}\nprint(time.perf_counter() - t)"
    return 1e3 * min(
        float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3)
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        _, usual, large = (times(scale, Path(folder)) for scale in (0.1, 1, 10))
    print_heading("Feature", "Usual, ms", "Ten times, ms")
    print_row("`import hal_explore`", in_a_new_kernel(importing := "import hal_explore as hx"), "")
    print_row(
        "That and the first picture",
        in_a_new_kernel(f"{importing}; hx.example('mlp')._repr_html_()"),
        "",
    )
    for name, figure in usual.items():
        print_row(name, figure, large[name])
