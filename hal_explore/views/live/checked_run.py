"""The live view of a checked run: step through its workgroups."""

import math
from collections.abc import Callable, Sequence

import ipywidgets

from hal_explore.analysis.kernel.checked_run import AccessFacts
from hal_explore.analysis.kernel.findings import Finding, in_order
from hal_explore.views.checked_run import run_picture
from hal_explore.views.live.panel import Explorer, Panel, on_change


def explore_run(
    run: AccessFacts, findings: Sequence[Finding], alone: Callable[[int], AccessFacts]
) -> Explorer:
    panel = Panel()
    every = ipywidgets.Checkbox(value=True, description="all workgroups", indent=False)
    number = ipywidgets.IntSlider(max=max(math.prod(run.count) - 1, 0), description="workgroup")

    def show() -> None:
        if every.value:
            panel.html = run_picture(run, findings).html
            return
        # Alone, a workgroup has none to race with.
        shown = alone(number.value)
        own = in_order([*shown.findings, *run.races_with(shown)])
        panel.html = run_picture(shown, own, run).html

    def step(_: object) -> None:
        if every.value:
            every.value = False
        else:
            show()

    on_change([every], show)
    number.observe(step, "value")
    return Explorer(lambda: run_picture(run, findings), [number, every], panel)
