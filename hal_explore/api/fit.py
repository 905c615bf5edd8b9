"""`Fit`: how a module's variants fit a device."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, overload

from xdsl.ir import Operation

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.analysis.program.fit import Verdict, judge
from hal_explore.api.display import Shown
from hal_explore.dialects.hal.executable import variants_in

if TYPE_CHECKING:
    from hal_explore.views.live.panel import Explorer


class Fit(Shown, Sequence[Verdict]):
    """One verdict for each variant, in IR order. Each has `.ok`, `.reasons` and `.unchecked`.

    Example:
        >>> [verdict.ok for verdict in hx.example("mlp").fit("cpu")]
        [True, True, True]
    """

    def __init__(self, module: Operation, device_info: DeviceInfo) -> None:
        self._device_info = device_info
        self._verdicts = [judge(variant, device_info) for variant in variants_in(module)]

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

        return fit_picture(self._verdicts, self._device_info).html

    def explore(self) -> "Explorer":
        """A widget in which switching the device's features changes the chosen variant."""
        from hal_explore.views.live.device import explore_fit

        return explore_fit([verdict.op for verdict in self._verdicts], self._device_info)
