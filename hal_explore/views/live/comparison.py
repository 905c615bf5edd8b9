"""The live view of a comparison: its picture, above the kernel at fault."""

from markupsafe import Markup

from hal_explore.diagnosis.sides import ComparisonFacts
from hal_explore.views.comparison import comparison_picture, titled_findings
from hal_explore.views.export import export_picture
from hal_explore.views.html import join
from hal_explore.views.live.panel import Explorer, Panel


def explore_comparison(facts: ComparisonFacts) -> Explorer:
    picture, panel = comparison_picture(facts), Panel()
    marked = next(filter(None, titled_findings(facts).values()), None)
    export = marked and marked.command.export
    panel.html = join(Markup(picture.html), export and Markup(export_picture(export).html))
    return Explorer(lambda: picture, [], panel)
