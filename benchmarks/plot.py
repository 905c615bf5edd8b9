"""Draws `against_iree.py`'s ratios: `plot.py CPU.json GPU.json OUT.png`. It needs Matplotlib."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

cpu, gpu = (json.loads(Path(path).read_text()) for path in sys.argv[1:3])
panels = {
    "Text to result, CPU": (cpu, "text"),
    "Repeated call, CPU": (cpu, "call"),
    "Repeated call, H100": (gpu, "call"),
}
names = [name for folder in cpu.values() for name in folder["text"]]
figure, axes = plt.subplots(1, 3, figsize=(10, 7), sharey=True, layout="constrained")
for axis, (title, (times, work)) in zip(axes, panels.items(), strict=True):
    for folder, label, marker in ("programs", "tuned on", "o"), ("held_out", "held out", "D"):
        own = times[folder][work]
        ratios, rows = [b / a for a, b in own.values()], [*map(names.index, own)]
        axis.scatter(ratios, rows, 22, marker=marker, label=label, zorder=2)
    axis.axvline(1, color="black", linewidth=0.8)
    axis.set(title=title, xscale="log", xlabel="IREE's time ÷ ours")
    axis.xaxis.set_major_formatter("{x:g}×")
    axis.xaxis.set_minor_formatter("{x:g}×" if work == "text" else "")
    axis.grid(color="#e4e6ea")
axes[0].set_yticks(range(len(names)), names, fontsize=8)
axes[0].set_ylim(len(names), -1)
axes[1].legend()
figure.savefig(sys.argv[3], dpi=90)
