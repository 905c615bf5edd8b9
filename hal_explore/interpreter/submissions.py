"""What a program at the `hal` phase adds to its commands: compiled kernels, and the steps between them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from xdsl.ir import Block, Operation

from hal_explore.dialects.hal.executable import ExecutableOp, ExportOp
from hal_explore.dialects.hal.queue import QueueOp
from hal_explore.interpreter.commands import Dispatch, Queue, Span
from hal_explore.runtime.buffer import Buffer


@dataclass(frozen=True)
class CompiledDispatch(Dispatch):
    """A dispatch of a kernel that IREE has compiled. It can be recorded, but not run."""

    variant: str
    workgroups: Sequence[int]
    declaration: ExportOp | None
    """Its export, unless the variant is a binary by now."""


EventKind = Literal["execute", "barrier", "alloca", "dealloca", "await"]


class Event(NamedTuple):
    """A step that orders commands or their memory, and touches no byte itself."""

    kind: EventKind
    op: Operation
    after: int = 0
    """The bits of the commands that it waits for."""
    spans: Sequence[Span] = ()
    """The binding table of a submission, or the buffer that is allocated or freed."""
    is_reusable: bool = False
    """Whether the command buffer that it submits may be submitted again."""


class Observer(ABC):
    """A queue that keeps a record, and may leave commands unrun."""

    @abstractmethod
    def note(self, event: Event) -> None: ...

    @abstractmethod
    def note_store(self, span: Span) -> None:
        """The host has written these bytes."""

    @abstractmethod
    def require_values(self, buffer: Buffer) -> None:
        """Raise if the buffer lacks what an earlier command would have written to it."""


def note(queue: Queue, event: Event) -> None:
    if isinstance(queue, Observer):
        queue.note(event)


_has_queue_ops: WeakKeyDictionary[Block, bool] = WeakKeyDictionary()


def has_queue_ops(function: Operation) -> bool:
    """Whether the module of a host function or an initializer is at the `hal` phase."""
    if (table := function.parent) is None:
        return False
    if table not in _has_queue_ops:
        ops = (op for top in table.ops if not isinstance(top, ExecutableOp) for op in top.walk())
        _has_queue_ops[table] = any(isinstance(op, QueueOp) for op in ops)
    return _has_queue_ops[table]
