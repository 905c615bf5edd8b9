"""`compare`: finds the first dispatch on which two devices disagree."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from hal_explore.abi.tolerance import Tolerance
from hal_explore.api.command import Command
from hal_explore.api.device import Device, device_named
from hal_explore.api.display import Shown
from hal_explore.api.function import Function, parts_of, with_iree_dispatches
from hal_explore.api.recording import Recording
from hal_explore.diagnosis.compare import MarkedElements, compare_backends
from hal_explore.diagnosis.sides import ComparisonFacts, sides_of
from hal_explore.diagnosis.whole_program import compare_whole
from hal_explore.errors import Error
from hal_explore.progress import working

if TYPE_CHECKING:
    from hal_explore.views.explorer.model import ModelPage
    from hal_explore.views.explorer.pages import Page
    from hal_explore.views.live.panel import Explorer


class Comparison(Shown):
    """Where two devices first disagree, and where a NaN first appears. `hx.compare` makes one.

    Attributes:
        recording: The `Recording` of the call on the first device.
        error: None or why the comparison is not complete: a command could not run on both devices,
            and only those before it were compared; or IREE failed on the whole program.
    """

    def __init__(self, recording: Recording, facts: ComparisonFacts) -> None:
        self.recording, self.facts, self._found = recording, facts, facts.differences
        self.error = recording.error or (facts.whole and facts.whole.failure)

    @property
    def ok(self) -> bool:
        """Whether everything ran, and no dispatch or result differs but by rounding or flushed subnormals."""
        whole = self.facts.whole
        return not (self.error or self._found.difference or (whole and whole.difference))

    @property
    def first_difference(self) -> Command | None:
        """The first `Command` whose results differ by more than rounding, or None.

        Raises:
            Error: If the comparison stopped before it found one, since a later command may differ.
        """
        return self._command_of(self._found.difference or self._found.flushed)

    @property
    def first_nan(self) -> Command | None:
        """The first `Command` that writes a NaN on either device, or None. It raises likewise."""
        return self._command_of(self._found.nan)

    def _command_of(self, marked: MarkedElements | None) -> Command | None:
        if marked is None and (stop := self.recording.facts.stop):
            raise Error(f"the comparison stopped, and {stop}", stop.error.place, stop.error.hint)
        return marked and self.recording.commands[marked.command.number]

    def __repr__(self) -> str:
        from hal_explore.views.comparison import comparison_picture

        return comparison_picture(self.facts).text

    def _html(self) -> str:
        from hal_explore.views.comparison import comparison_picture

        return comparison_picture(self.facts).html

    def _page(self) -> "ModelPage":
        from hal_explore.views.comparison import comparison_marks
        from hal_explore.views.explorer.model import Focus

        focus = Focus("comparison", marks=comparison_marks(self.facts), html=self._html())
        return self.recording._page(focus)  # pyright: ignore[reportPrivateUsage]

    def _pages(self) -> Sequence["Page"]:
        return [self._page()]

    @working("Drawing")
    def explore(self) -> "Explorer":
        """The explorer of its recording, at the first command that differs or writes a NaN."""
        from hal_explore.views.live.model import explore_model

        return explore_model(self._picture, self._page())


@working("Comparing")
def compare(
    function: Function,
    *arguments: object,
    devices: Sequence[str | Device] = ("cpu", "vulkan"),
    rtol: float | None = None,
    atol: float | None = None,
) -> Comparison:
    """Run a program on the first device, and each of its dispatches on the second too.

    Results may differ by what rounding explains, given the length and size of each dispatch's sums.
    If a device is real IREE and every dispatch agrees, the whole program's results are compared too.

    Args:
        function: A host function, such as `module["main"]`.
        *arguments: As for a call of it.
        devices: The two to compare. IREE runs only if one is "iree" or from `hx.iree.device`.
        rtol, atol: Either allows that much more. With both, they are all that is allowed.

    Returns:
        The first command that differs, and the first that writes a NaN.

    Example:
        >>> inputs = "8x32xf32=1", "32x24xf32=1", "24xf32=nan", "24x10xf32=1"
        >>> hx.compare(hx.example("mlp")["classify"], *inputs).first_nan.number
        0
    """
    if not isinstance(function, Function):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise Error(
            f"compare takes a host function, not {type(function).__name__}",
            hint='such as module["main"]',
        )
    is_several = isinstance(devices, Collection) and not isinstance(devices, str)  # pyright: ignore[reportUnnecessaryIsInstance]
    if not is_several or len(devices) != 2:
        raise Error("devices= takes two devices", hint='such as ("cpu", "vulkan")')
    tolerance = Tolerance(rtol, atol)
    first, second = (device_named(device).backend for device in devices)
    backends = first, second
    caller, exports = parts_of(with_iree_dispatches(function, backends))
    sides = sides_of(caller, backends)
    recorded, found = compare_backends(caller, arguments, backends, tolerance)
    whole = None
    if any(side.is_iree for side in sides) and not (recorded.facts.stop or found.difference):
        whole = compare_whole(parts_of(function)[0], recorded, backends, tolerance, found)
        if whole.difference and found.stray:
            found = found._replace(difference=found.stray)
    facts = ComparisonFacts(recorded.facts.name, sides, found, recorded.facts.stop, whole)
    return Comparison(Recording(recorded, exports), facts)
