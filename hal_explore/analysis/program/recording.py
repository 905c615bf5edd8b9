"""All that is known of one call, without its values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from hal_explore.analysis.kernel.findings import Finding
from hal_explore.analysis.program.commands import CommandFacts, RecordedBuffer
from hal_explore.analysis.program.events import RecordedEvent
from hal_explore.analysis.program.lifetimes import Lifetime, lifetimes_in, live_bytes
from hal_explore.analysis.program.tensors import TensorFlow, tensor_flow
from hal_explore.analysis.program.timing import Timing
from hal_explore.errors import Error, counted

if TYPE_CHECKING:
    from hal_explore.analysis.kernel.work import KernelWork


class Stop(NamedTuple):
    """Why a recording ends before its program does."""

    error: Error
    finished: int
    """How many commands came before that."""

    def __str__(self) -> str:
        before = counted(self.finished, "command")
        return f"nothing is known past the first {before}: {self.error.message}"


@dataclass(frozen=True)
class RecordingFacts:
    name: str
    arguments: Sequence[str]
    """Each argument as text: a shape, or a number."""
    commands: Sequence[CommandFacts]
    buffers: Sequence[RecordedBuffer]
    findings: Sequence[Finding]
    events: Sequence[RecordedEvent] = ()
    stop: Stop | None = None
    timing: Timing | None = None
    is_from_file: bool = False
    """Whether `name` is that of one of IREE's files, and not a function's."""

    @property
    def title(self) -> str:
        return self.name if self.is_from_file else f"@{self.name}"

    @cached_property
    def work(self) -> Sequence["KernelWork | None"]:
        """Of each command's kernel. None for a fill or a copy, and where it is unknown."""
        from hal_explore.analysis.kernel.work import work_of  # It imports the passes.

        exports = {command.export for command in self.commands if not command.variant}
        known = {export: work_of(export) for export in exports if export}
        return [command.export and known.get(command.export) for command in self.commands]

    @cached_property
    def flops(self) -> Sequence[int | None]:
        return [
            work and work.flops(command.constants) if command.export or command.variant else 0
            for command, work in zip(self.commands, self.work, strict=True)
        ]

    @cached_property
    def lifetimes(self) -> Sequence[Lifetime]:
        return tuple(lifetimes_in(self.commands))

    @cached_property
    def flow(self) -> TensorFlow:
        return tensor_flow(self.commands)

    @cached_property
    def live_bytes(self) -> Sequence[int]:
        return tuple(live_bytes(self.lifetimes, len(self.commands)))

    @property
    def peak_bytes(self) -> int:
        return max(self.live_bytes, default=0)
