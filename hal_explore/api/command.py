"""`Command`: one step of a recording, and the way from it to its kernel and its values."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from hal_explore.analysis.program.commands import CommandFacts
from hal_explore.analysis.program.meanings import Meaning, meanings_of
from hal_explore.api.buffer_view import BufferView, public_view
from hal_explore.api.display import Shown
from hal_explore.api.export import Export, outline_of
from hal_explore.errors import Error
from hal_explore.execution.recording import Replayable
from hal_explore.execution.snapshots import Recorded, Snapshot
from hal_explore.paths import as_path
from hal_explore.progress import working

if TYPE_CHECKING:
    from hal_explore.api.checked_run import CheckedRun
    from hal_explore.views.explorer.model import ModelPage
    from hal_explore.views.explorer.pages import Page
    from hal_explore.views.live.panel import Explorer


class Command(Shown, Recorded):
    """A dispatch, under its export's name, or a "fill" or a "copy".

    Attributes:
        number, name, line: Its place in the recording, its name, and its line in the IR.
        reads, writes: The ranges that it touches, each with `.buffer`, `.offset` and `.length`.
        is_exact: False where the constants do not settle which bytes of those are touched.
        bindings: The ranges that it claims, by flat index.
        unknown: What it may read or write: a compiled kernel's bindings, or what goes to ops that we
            do not know.
        workgroups: At the `hal` phase, the counts that a dispatch gives.
        constants, workload: The numbers that the host passes.

    Example:
        >>> inputs = "8x32xf32=1", "32x24xf32=1", "24xf32=0", "24x10xf32=1"
        >>> command = hx.example("mlp")["classify"].record(*inputs).commands[0]
        >>> command.outputs[0].shape, command.inspect().findings
        ((8, 24), [])
    """

    def __init__(
        self, facts: CommandFacts, call: Replayable, exports: Mapping[str, Export]
    ) -> None:
        self.number, self.facts, self._call, self._exports = facts.number, facts, call, exports
        self.name, self.line, self.is_exact = facts.name, facts.line, facts.is_exact
        self.constants, self.workload = facts.constants, facts.workload
        self.reads, self.writes, self.bindings = facts.reads, facts.writes, facts.bindings
        self.unknown, self.workgroups = facts.unknown, facts.workgroups

    @property
    def seconds(self) -> float | None:
        """How long it took, in a recording from `function.profile`. None where it was not timed."""
        timing = self._call.facts.timing
        return timing and timing.seconds[self.number]

    @property
    def flops(self) -> int | None:
        """The float arithmetic that its IR asks for, or None where that is unknown. `exp` counts as one."""
        return self._call.facts.flops[self.number]

    @property
    def bytes(self) -> int | None:
        """Those that it reads plus those that it writes, or None. A table that it gathers from counts whole."""
        return self.facts.bytes

    @property
    def meanings(self) -> Sequence[Meaning]:
        """For each push constant its `.meaning`, the `.formula` that the host follows, and its `.value`."""
        return tuple(meanings_of(self.facts))

    @property
    def kernel(self) -> Export:
        """The export that it dispatches."""
        if (export := self.facts.export) is None:
            raise self._no_kernel()
        return self._exports[export.full_name]

    def _no_kernel(self) -> Error:
        if not self.facts.variant:
            return Error(f"command {self.number} is a {self.name}, which has no kernel")
        return Error(
            f"the kernel of command {self.number} is in a binary for {self.facts.variant}",
            hint="its source is in the output of --compile-to=executable-sources",
        )

    @cached_property
    def _snapshot(self) -> Snapshot:
        return self._call.snapshot(self.number)

    @property
    def inputs(self) -> tuple[BufferView, ...]:
        """What it reads, in the order that its kernel takes. The program runs up to here for them."""
        return tuple(public_view(value.view) for value in self._snapshot.inputs)

    @property
    def outputs(self) -> tuple[BufferView, ...]:
        """What it writes, just after it has run."""
        if self._snapshot.error:
            raise self._snapshot.error
        return tuple(public_view(value.view) for value in self._snapshot.outputs)

    @working("Checking each access")
    def inspect(self) -> "CheckedRun":
        """A checked run of its kernel on the bytes that it had, with its bindings sharing what they did."""
        if (inspect := self._snapshot.inspect) is None:
            raise self._no_kernel()
        from hal_explore.api.checked_run import CheckedRun  # It imports the passes.

        return CheckedRun(inspect)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write a reproducer: `dispatch.mlir`, whose path is returned, and its values in files.

        It runs here and in real IREE. Its first lines give the commands.
        """
        from hal_explore.formats.reproducer import save_reproducer

        return save_reproducer(self.kernel.facts, self.facts, self._snapshot, as_path(folder))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Command) and self.facts == other.facts

    def __hash__(self) -> int:
        return hash(self.facts)

    def __repr__(self) -> str:
        from hal_explore.views.command import command_text

        return command_text(self.number, self.facts)

    def _html(self) -> str:
        from hal_explore.views.command import command_picture

        return command_picture(self.number, self.facts).html

    def _page(self) -> "ModelPage":
        from hal_explore.views.explorer.model import Focus
        from hal_explore.views.explorer.subjects import call_page

        return call_page(self._call, outline_of(self._exports), Focus("recording", self.number))

    def _pages(self) -> Sequence["Page"]:
        return [self._page()]

    @working("Drawing")
    def explore(self) -> "Explorer":
        """The explorer of its recording, with it selected."""
        from hal_explore.views.live.model import explore_model

        return explore_model(self._picture, self._page())
