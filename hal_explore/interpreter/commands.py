"""What a host program asks of a device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from xdsl.ir import Operation, SSAValue

from hal_explore.abi.layout import PipelineLayout, Slot
from hal_explore.abi.packing import Bytes
from hal_explore.runtime.buffer import Buffer
from hal_explore.runtime.parameters import ParameterName


class Span(NamedTuple):
    """The bytes that a command names. They may lie outside the resource."""

    resource: Buffer
    offset: int
    length: int

    @property
    def buffer(self) -> Buffer:
        return self.resource.subspan(self.offset, self.length)


@dataclass(frozen=True)
class Dispatch:
    executable: str
    export: str
    workload: Sequence[int]
    constants: Sequence[int]
    spans: Sequence[Span]
    """Its bindings, by flat index."""

    @property
    def words(self) -> tuple[int, ...]:
        return tuple(word % 2**32 for word in self.constants)

    def buffers(self, layout: PipelineLayout) -> dict[Slot, Buffer]:
        pairs = zip(layout.bindings, self.spans, strict=True)
        return {binding.slot: span.buffer for binding, span in pairs}


@dataclass(frozen=True)
class Fill:
    target: Span
    pattern: bytes

    @property
    def spans(self) -> Sequence[Span]:
        return [self.target]


@dataclass(frozen=True)
class Copy:
    source: Span
    target: Span

    @property
    def spans(self) -> Sequence[Span]:
        return [self.source, self.target]


QueuedCommand = Dispatch | Fill | Copy


class Timepoint(NamedTuple):
    commands: int = 0
    """A bit for each recorded command that has finished by then."""


@dataclass
class Fence:
    """Commands have run by the time that they are submitted, so nothing ever waits for one."""

    reached: Timepoint = field(default_factory=Timepoint)
    is_pending: bool = False
    """Whether the program made it, and has not yet submitted what signals it."""


class ParameterLoad(NamedTuple):
    name: ParameterName
    length: int
    read: Callable[[], Bytes]
    """It raises if the parameter is missing or mismatched. The bytes must not be changed."""
    writable: bool | SSAValue
    """A value stands for whether any command may write the memory that it holds."""


class Queue(Protocol):
    """Takes commands in program order, which is one of the orders that their timepoints allow."""

    runs_checks: bool
    """Whether `check` ops and traces look at values."""

    def allocate(self, size: int, lifetime: str) -> Buffer:
        """Zeros."""
        ...

    def constant(self, data: Buffer) -> Buffer: ...

    def parameter(self, load: ParameterLoad) -> Buffer: ...

    def submit(self, command: QueuedCommand, op: Operation, after: int) -> int:
        """`after` and the result are a timepoint's bits. A queue that keeps no record gives 0."""
        ...

    def fault(self, kind: str, message: str, op: Operation) -> None:
        """The program is at fault. A queue that runs it raises, and one that records it has a finding."""
        ...
