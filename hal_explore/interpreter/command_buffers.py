"""Command buffers and executables, as the values of a running host function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation

from hal_explore.dialects.hal.executable import ExportOp
from hal_explore.dialects.hal_folding import WHOLE_BUFFER
from hal_explore.errors import Error, counted
from hal_explore.interpreter.commands import QueuedCommand, Span
from hal_explore.runtime.buffer import Buffer


class Symbol(NamedTuple):
    """A loaded executable, or one of its functions. The device picks the latter's number."""

    reference: SymbolRefAttr


class Workload(NamedTuple):
    """Stands for the workgroup counts of a kernel that is still source, which its device will choose."""

    export: ExportOp
    sizes: Sequence[int]


class BufferRef(NamedTuple):
    """A range of a buffer, or of a slot in the binding table of a later submission."""

    buffer: Buffer | int
    offset: int
    length: int

    def resolved(self, table: Sequence[Buffer] = ()) -> Span:
        buffer = self.buffer
        if isinstance(buffer, int):
            if not 0 <= buffer < len(table):
                rows = counted(len(table), "binding")
                raise Error(f"this uses slot {buffer}, but is submitted with a table of {rows}")
            buffer = table[buffer]
        is_whole = self.length == WHOLE_BUFFER
        return Span(
            buffer, self.offset, buffer.byte_length - self.offset if is_whole else self.length
        )


class Entry(NamedTuple):
    op: Operation
    command: Callable[[Sequence[Buffer]], QueuedCommand] | None
    """Makes the command from a binding table. None for a barrier."""


@dataclass(eq=False)
class CommandBuffer:
    is_reusable: bool
    entries: list[Entry] = field(default_factory=list[Entry])
    is_finalized: bool = False
    was_submitted: bool = False

    def add(self, entry: Entry) -> None:
        if self.is_finalized:
            raise Error("this command buffer is finalized, and takes no more commands")
        self.entries.append(entry)

    def for_submission(self) -> Sequence[Entry]:
        if not self.is_finalized:
            raise Error("this command buffer is submitted before it is finalized")
        if not self.is_reusable:
            if self.was_submitted:
                raise Error("this command buffer is OneShot, and was submitted before")
            self.was_submitted = True
        return self.entries
