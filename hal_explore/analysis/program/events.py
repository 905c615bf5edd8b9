"""What happens between the commands of a program at the `hal` phase."""

from typing import NamedTuple

from hal_explore.analysis.program.commands import ByteRange
from hal_explore.interpreter.submissions import EventKind


class RecordedEvent(NamedTuple):
    """A submission, a barrier, an allocation in queue order or its end, or a wait of the host."""

    kind: EventKind
    line: int | None
    before: int
    """The number of the next command."""
    waits_for: tuple[range, ...] = ()
    """The numbers of the commands that have finished by then. A barrier leaves this empty."""
    ranges: tuple[ByteRange, ...] = ()
    """The binding table of a submission, or the buffer that is allocated or freed."""
    is_reusable: bool = False
    """Whether the command buffer that it submits may be submitted again."""


def runs_of_bits(bits: int) -> tuple[range, ...]:
    """The positions of the ones in a bit set, as runs of neighbours."""
    runs: list[range] = []
    while bits:
        lowest = bits & -bits
        carried = bits + lowest
        runs.append(range(lowest.bit_length() - 1, (carried & -carried).bit_length() - 1))
        bits &= carried
    return tuple(runs)
