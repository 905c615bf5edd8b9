"""The live view of a comparison: its picture, above the kernel at fault."""

from collections.abc import Mapping, Sequence

from markupsafe import Markup

from hal_explore.analysis.program.recording import Stop
from hal_explore.diagnosis.compare import MarkedElements
from hal_explore.views.comparison import comparison_picture
from hal_explore.views.export import export_picture
from hal_explore.views.html import join
from hal_explore.views.live.panel import Explorer, Panel


def explore_comparison(
    name: str,
    devices: Sequence[str],
    findings: Mapping[str, MarkedElements | None],
    stop: Stop | None,
) -> Explorer:
    picture, panel = comparison_picture(name, devices, findings, stop), Panel()
    marked = next(filter(None, findings.values()), None)
    export = marked and marked.command.export
    panel.html = join(Markup(picture.html), export and Markup(export_picture(export).html))
    return Explorer(lambda: picture, [], panel)
