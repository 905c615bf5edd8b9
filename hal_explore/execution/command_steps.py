"""The one place where a host program's command becomes a step."""

from collections.abc import Sequence

from xdsl.ir import Operation

from hal_explore.abi.memory import MemoryAccess
from hal_explore.backends.base import Backend
from hal_explore.errors import Error, InternalError
from hal_explore.execution.step_lists import ProgramStep, from_command
from hal_explore.execution.variants import Selectors
from hal_explore.interpreter.commands import Copy, Dispatch, Fill, QueuedCommand
from hal_explore.runtime.steps import CopyStep, FillStep, LaunchStep, Place


def step_for(
    command: QueuedCommand,
    op: Operation,
    places: Sequence[Place],
    backend: Backend,
    selectors: Selectors,
) -> ProgramStep | None:
    """`places` has one for each of the command's spans. None if it must run on its own."""
    try:
        return _step_for(command, op, places, backend, selectors)
    except InternalError:
        raise
    except Error as error:
        raise from_command(op, error) from None


def _step_for(
    command: QueuedCommand,
    op: Operation,
    places: Sequence[Place],
    backend: Backend,
    selectors: Selectors,
) -> ProgramStep | None:
    match command:
        case Dispatch():
            dispatch, bindings = selectors.prepare(command, backend)
            if (found := dispatch.launch_for(bindings, backend)) is None:
                return None
            return ProgramStep(LaunchStep(found.launch, tuple(places)), op, found.kernel)
        case Fill(target, pattern):
            target.buffer.require("a fill or copy", access=MemoryAccess.WRITE)
            if target.length % len(pattern):
                raise Error(
                    f"{target.length:,} bytes cannot be filled with a pattern of {len(pattern)}"
                )
            return ProgramStep(FillStep(places[0], pattern), op)
        case Copy(source, target):
            source.resource.subspan(source.offset, source.length)  # It raises if out of range.
            target.buffer.require("a fill or copy", access=MemoryAccess.WRITE)
            return ProgramStep(CopyStep(*places), op)


def written_spans(command: QueuedCommand, backend: Backend, selectors: Selectors) -> frozenset[int]:
    """The numbers of the spans that a command may write."""
    if isinstance(command, Dispatch):
        return selectors.export_for(command, backend).written
    return frozenset([len(command.spans) - 1])
