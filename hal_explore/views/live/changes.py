"""The live view of a diff: every row, and the kernels of the one that is clicked."""

import ipywidgets

from hal_explore.analysis.program.changes import UNCHANGED, Changes
from hal_explore.views.changes import (
    changes_html,
    changes_picture,
    heading_row,
    kernels_html,
    row_html,
)
from hal_explore.views.html import div, note
from hal_explore.views.live.panel import Explorer, Panel, on_change

_ALL, _CHANGES = "all", "all changes"
_ROWS_ON_A_PAGE = 12


def explore_changes(changes: Changes) -> Explorer:
    kinds = [*dict.fromkeys(match.kind for match in changes.matches)]
    has_changes = any(kind not in UNCHANGED for kind in kinds)
    wanted = ipywidgets.Dropdown(
        options=[_CHANGES, _ALL, *kinds],
        value=_CHANGES if has_changes else _ALL,
        description="Show",
    )
    page, panel = ipywidgets.BoundedIntText(value=1, min=1, max=1, description="Page"), Panel()

    def is_wanted(kind: str) -> bool:
        return kind not in UNCHANGED if wanted.value == _CHANGES else wanted.value in (_ALL, kind)

    def update() -> None:
        numbers = [i for i, match in enumerate(changes.matches) if is_wanted(match.kind)]
        page.max = max(-(-len(numbers) // _ROWS_ON_A_PAGE), 1)
        shown = numbers[(page.value - 1) * _ROWS_ON_A_PAGE :][:_ROWS_ON_A_PAGE]
        matches = {f"match-{i}": changes.matches[i] for i in shown}
        rows = (
            [
                row_html(changes, match, link),
                kernels_html(changes, match) if link == panel.selected else None,
            ]
            for link, match in matches.items()
        )
        panel.html = changes_html(
            changes,
            note(f"Page {page.value} of {page.max}. Click a row for its kernels."),
            div("overflow-x:auto;", heading_row(changes), rows),
        )

    on_change([wanted, page], update)
    on_change([panel], update, "selected")
    return Explorer(lambda: changes_picture(changes), [wanted, page], panel)
