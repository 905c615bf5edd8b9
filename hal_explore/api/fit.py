"""`Fit`: how a module's variants fit a device."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, overload

from xdsl.ir import Operation

from hal_explore.abi.offer import Offer
from hal_explore.analysis.fit import Verdict, judge
from hal_explore.api.display import Shown
from hal_explore.dialects.hal.executable import variants_in

if TYPE_CHECKING:
    from hal_explore.views.panel import Explorer


class Fit(Shown, Sequence[Verdict]):
    """One verdict for each variant, in IR order. Each has `.ok`, `.reasons` and `.unchecked`."""

    def __init__(self, module: Operation, offer: Offer) -> None:
        self._offer = offer
        self._verdicts = [judge(each, offer) for each in variants_in(module)]

    @overload
    def __getitem__(self, index: int) -> Verdict: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Verdict]: ...
    def __getitem__(self, index: int | slice) -> Verdict | Sequence[Verdict]:
        return self._verdicts[index]

    def __len__(self) -> int:
        return len(self._verdicts)

    def __repr__(self) -> str:
        from hal_explore.views.fit import fit_text

        return fit_text(self._verdicts)

    def _html(self) -> str:
        from hal_explore.views.fit import fit_picture

        return fit_picture(self._verdicts, self._offer).html

    def explore(self) -> "Explorer":
        """A widget in which switching the device's features changes the chosen variant."""
        from hal_explore.views.live_device import explore_fit

        return explore_fit([each.op for each in self._verdicts], self._offer)
