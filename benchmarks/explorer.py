"""The explorer on a model of 5,000 commands and 100,000 lines, in JupyterLab and as a report.

Each time runs from the user's action to the frame that shows its answer. `--scale` shrinks the model.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from timing import print_heading, print_row

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import lab

STEPS_IN_A_LAYER, LAYERS, KERNELS, ROWS = 10, 500, 2950, 8
BYTES = ROWS * 64 * 4
TENSOR = f"tensor<{ROWS}x64xf32>"
WINDOW = f"offsets = [0, 0], sizes = [{ROWS}, 64], strides = [1, 1]"
HEAD = """#target = #hal.executable.target<"llvm-cpu", "embedded-elf-x86_64">
#layout = #hal.pipeline.layout<constants = 2, bindings = [#hal.pipeline.binding<storage_buffer, ReadOnly>, \
#hal.pipeline.binding<storage_buffer, ReadOnly>, #hal.pipeline.binding<storage_buffer>]>
#map = affine_map<(d0, d1) -> (d0, d1)>
module {"""
KINDS = ("add", "scale", "subtract", "maximum", "minimum")
OPS = ("addf", "mulf", "subf", "maximumf", "minimumf")


def kernel_name(number):
    return f"main_dispatch_{number}_{KINDS[number % len(KINDS)]}_{ROWS}x64_f32"


def executable(number):
    read, written = (
        f"!iree_tensor_ext.dispatch.tensor<{a}only:{TENSOR}>" for a in ("read", "write")
    )
    subspan = "hal.interface.binding.subspan layout(#layout) binding({}) alignment(64) offset({})"
    return f"""  hal.executable private @main_dispatch_{number} {{
    hal.executable.variant public @cpu target(#target) {{
      hal.executable.export public @{kernel_name(number)} ordinal(0) layout(#layout)
      builtin.module {{
        func.func @{kernel_name(number)}() {{
          %c0 = arith.constant 0 : index
          %0 = hal.interface.constant.load layout(#layout) ordinal(0) : i32
          %1 = hal.interface.constant.load layout(#layout) ordinal(1) : i32
          %2 = arith.index_castui %0 : i32 to index
          %3 = arith.index_castui %1 : i32 to index
          %4 = {subspan.format(0, "%2")} : {read}
          %5 = {subspan.format(1, "%c0")} : {read}
          %6 = {subspan.format(2, "%3")} : {written}
          %7 = iree_tensor_ext.dispatch.tensor.load %4, {WINDOW} : {read} -> {TENSOR}
          %8 = iree_tensor_ext.dispatch.tensor.load %5, {WINDOW} : {read} -> {TENSOR}
          %9 = tensor.empty() : {TENSOR}
          %10 = linalg.generic {{indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel"]}} \
ins(%7, %8 : {TENSOR}, {TENSOR}) outs(%9 : {TENSOR}) {{
          ^bb0(%in: f32, %in_0: f32, %out: f32):
            %11 = arith.{OPS[number % len(OPS)]} %in, %in_0 : f32
            linalg.yield %11 : f32
          }} -> {TENSOR}
          iree_tensor_ext.dispatch.tensor.store %10, %6, {WINDOW} : {TENSOR} -> {written}
          return
        }}
      }}
    }}
  }}"""


def model(scale):
    """IREE would take many minutes to make so large a model, so its executable sources are written here."""
    layers = max(int(LAYERS * scale), 2)
    kernels = max(int(KERNELS * scale) // STEPS_IN_A_LAYER, 1) * STEPS_IN_A_LAYER
    slots = STEPS_IN_A_LAYER + 2
    memory = f"!stream.resource<transient>{{%c{slots * BYTES}}}"
    whole = f"%memory[%c0 for %c{slots * BYTES}] : {memory}"
    commands = [
        f"      stream.cmd.fill %c0_i32, %memory[%c0 for %c{slots * BYTES}] : i32 -> {memory}"
    ]
    for number in range(layers * STEPS_IN_A_LAYER):
        kernel = number % kernels
        source, older, target = ((number + step) % slots * BYTES for step in (-1, -4, 0))
        commands.append(
            f"""      stream.cmd.dispatch @main_dispatch_{kernel}::@cpu::@{kernel_name(kernel)}\
(%c{source}_i32, %c{target}_i32 : i32, i32) {{
        ro {whole},
        ro %memory[%c{older} for %c{BYTES}] : {memory},
        wo {whole}
      }}"""
        )
    offsets = range(0, (slots + 1) * BYTES, BYTES)
    lines = [
        HEAD,
        *map(executable, range(kernels)),
        "  util.func public @main() {",
        *(f"    %c{offset} = arith.constant {offset} : index" for offset in offsets),
        *(f"    %c{offset}_i32 = arith.constant {offset} : i32" for offset in offsets),
        f"    %0 = stream.resource.alloc uninitialized : {memory}",
        f"    %1 = stream.cmd.execute with(%0 as %memory: {memory}) {{",
        *commands,
        "    } => !stream.timepoint\n    util.return\n  }\n}",
    ]
    return "\n".join(lines)


# Resolves in the task after the first frame in which `isDone` holds, which is when that frame is painted.
TIMED = """async (root, number) => {{
  const find = (selector) => root.querySelector(selector);
  const all = (selector) => [...root.querySelectorAll(selector)];
  const fire = (element, ...names) =>
    names.forEach((name) => element.dispatchEvent(new PointerEvent(name, {{bubbles: true}})));
  const type = (label, text) =>
    Object.assign(find(`[placeholder="${{label}}"]`), {{value: text}}).dispatchEvent(new Event("input"));
  const scroll = (box) => box.scrollTop = box.scrollHeight * ((number * 0.37 + 0.2) % 1);
  const shown = () => {watched};
  const [before, start] = [shown(), performance.now()];
  {action};
  do await new Promise(requestAnimationFrame); while (shown() === before && performance.now() < start + 20000);
  await new Promise((resolve) => setTimeout(resolve));
  if (shown() === before) throw new Error("nothing changed");
  return performance.now() - start;
}}"""
TITLE, CODE, NODES = ('find("%s")?.textContent' % s for s in (".hx-title", ".hx-code", ".hx-graph"))  # noqa: UP031
ACTIONS = {
    "Click a command": ('fire(all("[data-command]:not(.hx-selected)")[2], "pointerdown", "pointerup")', TITLE),
    "Find a command": ('type("Find a command", String(7 + number * 11))', TITLE),
    "Fold or unfold the layers": ('find(".hx-tools .hx-toggle").click()', 'find(".hx-graph").scrollHeight'),
    "Scroll the unfolded graph": ('scroll(find(".hx-graph"))', NODES),
    "Zoom the memory timeline": (
        'find(`[data-area=timeline] [aria-label="Zoom in"]`).click()',
        'find(".hx-block").getAttribute("d")',
    ),
    "Scroll the IR": ('scroll(find(".hx-code"))', CODE),
    "Search the IR": ('type("Search the IR", `dispatch_${number + 1}_`)', 'find(".hx-current")?.textContent'),
    "Click a value": (
        'all(".hx-value:not(.hx-lit)")[number].click()',
        'find(".hx-value-status")?.textContent',
    ),
}  # fmt: skip
TRIES = 7


def answer_times(root):
    """The median and the longest of each action."""
    found = {}
    for name, (action, watched) in ACTIONS.items():
        script = TIMED.format(action=action, watched=watched)
        times = [root.evaluate(script, number) for number in range(TRIES)]
        found[name] = f"{statistics.median(times):.0f} ({max(times):.0f})"
    return found


def milliseconds_until(start_work, *shown):
    """The time until each of some elements is shown."""
    start, times = time.perf_counter(), []
    start_work()
    for element in shown:
        element.first.wait_for(timeout=600_000)
        times.append(f"{1e3 * (time.perf_counter() - start):,.0f}")
    return times


def in_jupyterlab(browser, folder):
    with lab.serve(folder) as (address, token):
        lab.write_notebook(folder / "course/large.ipynb", [])
        notebook = lab.Notebook(browser, f"{address}/lab/tree/large.ipynb?token={token}", 1400, 900)
        page, frames = notebook.page, notebook.page.locator(".hx-explorer")
        # A small one first, so that the times are not those of Python's imports.
        notebook.run(
            f"import hal_explore as hx\nmodule = hx.load({str(folder / 'model.mlir')!r})\n"
            "recording = module['main'].record()\nhx.example('mlp').explore()"
        )
        frames.first.wait_for(timeout=600_000)

        def opening(source, number):
            frame = frames.nth(number)
            parts = frame.locator(".hx-line"), frame.locator("[data-command]")
            return milliseconds_until(lambda: notebook.run(source), *parts)

        found = {"Open a recording": opening("recording.explore()", 1)[1]}
        found |= answer_times(frames.nth(1))
        found["Open a module"], found["Then record it"] = opening("module.explore()", 2)
        saving = f"recording.save_report({str(folder / 'report.html')!r}); print('sav' + 'ed')"
        (found["Write the report"],) = milliseconds_until(
            lambda: notebook.run(saving), page.get_by_text("saved", exact=True)
        )
        page.close()
        return found


def in_a_report(browser, path):
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    parts = page.locator(".hx-line"), page.locator("[data-command]")
    opened = milliseconds_until(lambda: page.goto(path.as_uri()), *parts)[1]
    return {"Open a recording": opened} | answer_times(page.locator(".hx-explorer"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    text = model(parser.parse_args().scale)
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder, browser = Path(name), lab.launch_browser(playwright)
        (folder / "model.mlir").write_text(text)
        live, report = in_jupyterlab(browser, folder), folder / "report.html"
        saved, size = in_a_report(browser, report), report.stat().st_size
    commands, lines = text.count("stream.cmd.dispatch"), text.count("\n")
    print(f"{commands:,} dispatches, {lines:,} lines; the report is {size / 1e6:.1f} MB\n")
    print_heading("Action", "JupyterLab, ms", "Report, ms")
    for action, figure in live.items():
        print_row(action, figure, saved.get(action, ""))
