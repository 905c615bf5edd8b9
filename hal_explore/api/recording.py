"""`Recording`: what one call asks of its device."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from hal_explore.analysis.kernel.findings import Finding
from hal_explore.analysis.program.commands import RecordedBuffer
from hal_explore.analysis.program.events import RecordedEvent
from hal_explore.analysis.program.lifetimes import Lifetime
from hal_explore.api.command import Command
from hal_explore.api.display import Shown
from hal_explore.api.export import Export, outline_of
from hal_explore.backends.base import Backend
from hal_explore.errors import Error
from hal_explore.execution.arguments import to_host
from hal_explore.execution.caller import Caller
from hal_explore.execution.copies import copied_arguments
from hal_explore.execution.recording import Replayable, record_run
from hal_explore.progress import working

if TYPE_CHECKING:
    from hal_explore.views.explorer.model import Focus, ModelPage
    from hal_explore.views.explorer.pages import Page
    from hal_explore.views.live.panel import Explorer


class Recording(Shown):
    """The commands of a call, after those of its module's initializers. `function.record` makes one.

    Attributes:
        commands: Each `Command`, in program order.

    Example:
        >>> recording = hx.example("mlp")["classify"].record("8x32xf32", "32x24xf32", "24xf32", "24x10xf32")
        >>> recording.findings
        []
    """

    def __init__(self, call: Replayable, exports: Mapping[str, Export]) -> None:
        self._call, self._exports, self.facts = call, exports, call.facts
        self.commands: Sequence[Command] = tuple(
            Command(facts, call, exports) for facts in call.facts.commands
        )

    @property
    def buffers(self) -> Sequence[RecordedBuffer]:
        """Each allocation, with `.name`, `.lifetime` and `.size`."""
        return self.facts.buffers

    @property
    def findings(self) -> Sequence[Finding]:
        """Each has `.kind`, `.message`, `.line` and the number of its `.command`."""
        return self.facts.findings

    @property
    def error(self) -> Error | None:
        """None or, if the recording ends before the program does, why. A finding says so too."""
        return self.facts.stop.error if self.facts.stop else None

    @property
    def events(self) -> Sequence[RecordedEvent]:
        """At the `hal` phase, the submissions, barriers, allocations and waits between the commands.

        Each has `.kind`, `.line`, the number of the command that it is `.before`, the commands that it
        `.waits_for`, and its `.ranges`, which for a submission are the binding table.
        """
        return self.facts.events

    @property
    def lifetimes(self) -> Sequence[Lifetime]:
        """Each transient `.range`, from the `.first` command, which writes it, to the `.last` that reads it."""
        return self.facts.lifetimes

    @property
    def peak_bytes(self) -> int:
        """The most transient bytes that are alive at one command."""
        return self.facts.peak_bytes

    def __repr__(self) -> str:
        from hal_explore.views.recording import recording_text
        from hal_explore.views.timing import timing_picture

        timing = self.facts.timing
        return timing_picture(self.facts, timing).text if timing else recording_text(self.facts)

    def _html(self) -> str:
        from hal_explore.views.recording import recording_picture
        from hal_explore.views.timing import timing_picture

        timing = self.facts.timing
        return (
            timing_picture(self.facts, timing) if timing else recording_picture(self.facts)
        ).html

    def _page(self, focus: "Focus | None" = None) -> "ModelPage":
        from hal_explore.views.explorer.subjects import call_page

        return call_page(self._call, outline_of(self._exports), focus)

    def _pages(self) -> Sequence["Page"]:
        from hal_explore.views.explorer.pages import PicturePage

        return [
            self._page(),
            *([PicturePage("Roofline", self._html())] if self.facts.timing else []),
        ]

    @working("Drawing")
    def explore(self) -> "Explorer":
        """The explorer: its graph, memory, times and IR, and each command's values and reproducer."""
        from hal_explore.views.live.model import explore_model

        return explore_model(self._picture, self._page())


def lead_to_recording(
    error: Error,
    caller: Caller,
    arguments: Sequence[object],
    backend: Backend,
    exports: Mapping[str, Export],
) -> None:
    """Give the error of a call's command its `.recording`, which is made when it is asked for."""
    try:
        kept = copied_arguments(to_host(caller.function, arguments))
    except Error:
        return  # There is no memory for the copies, and the first error matters more.
    error.find_recording = lambda: Recording(record_run(caller, kept, backend), exports)
    error.add_note(
        "note: this error's .recording has the call's commands, and the values of those that ran; "
        "in a notebook, the error is sys.last_value"
    )
