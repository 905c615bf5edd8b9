"""`Check`: what `trace.check` gives."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hal_explore.analysis.kernel.findings import Finding
from hal_explore.api.display import Shown

if TYPE_CHECKING:
    from hal_explore.api.trace import Stage
    from hal_explore.diagnosis.bisection import Search
    from hal_explore.views.explorer.pages import Page
    from hal_explore.views.html import Picture
    from hal_explore.views.live.panel import Explorer


class Check(Shown):
    """Which stage of a trace is the first to differ. A pass that fails, or a new finding, counts.

    Attributes:
        first_difference: The first stage that ran and differs, or None.
        reason, findings: How it differs.
        last_right: The last stage before it that ran and agrees.
        unchecked: The stages after that one which cannot run.
        suspects: The stages of which one brought the difference. Usually that is the first to differ alone.
        checked: The stages that ran.
    """

    def __init__(self, stages: Sequence["Stage"], search: "Search") -> None:
        self._stages, self._search = stages, search
        wrong, difference = search.first_wrong, search.difference
        self.first_difference = None if wrong is None else stages[wrong]
        self.reason = difference.reason if difference else ""
        self.findings: Sequence[Finding] = difference.findings if difference else ()
        self.last_right = stages[search.last_right]
        self.checked = [stages[number] for number in search.checked]
        self.unchecked = [stages[number] for number in search.obstacles]
        self.suspects = [stages[number] for number in search.suspects]

    def _picture(self) -> "Picture":
        from hal_explore.views.check import check_picture

        return check_picture(self._stages, self._search)

    def __repr__(self) -> str:
        from hal_explore.views.check import check_text

        return check_text(self._stages, self._search)

    def _html(self) -> str:
        return self._picture().html

    def _pages(self) -> Sequence["Page"]:
        return [*super()._pages(), *(self.first_difference or self.last_right)._pages()]  # pyright: ignore[reportPrivateUsage]

    def explore(self) -> "Explorer":
        """The trace's widget, at the first stage that differs or else the last that ran."""
        return (self.first_difference or self.last_right).explore()
