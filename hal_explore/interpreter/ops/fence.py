"""The `hal.fence` ops. Commands run as they are submitted, so a fence only records their order."""

from xdsl.ir import Operation

from hal_explore.dialects.hal import fence
from hal_explore.dialects.stream import timepoint
from hal_explore.interpreter.commands import Fence
from hal_explore.interpreter.core import Frame, Results, runs
from hal_explore.interpreter.submissions import Event, has_queue_ops, note

_OK = 0
"""The status of a fence that has been reached."""


@runs(fence.CreateOp, fence.JoinOp, timepoint.ExportOp, shapes_only=True)
def run_create(frame: Frame, op: Operation) -> Results:
    joined = (value for value in frame.values(op.operands) if isinstance(value, Fence))
    is_pending = isinstance(op, fence.CreateOp) or any(value.is_pending for value in joined)
    return [Fence(frame.awaited(op), is_pending) for _ in op.results]


@runs(fence.SignalOp, timepoint.ChainExternalOp, shapes_only=True)
def run_signal(frame: Frame, op: Operation) -> Results:
    reached = frame.awaited(op)
    for value in frame.values(op.operands):
        if isinstance(value, Fence):
            value.reached, value.is_pending = reached, False
    return ()


@runs(fence.AwaitOp, shapes_only=True)
def run_await(frame: Frame, op: fence.AwaitOp) -> Results:
    frame.program.finished = frame.awaited(op).commands
    if frame.program.finished and has_queue_ops(frame.function):
        note(frame.program.queue, Event("await", op, frame.program.finished))
    return [_OK]


@runs(fence.QueryOp, shapes_only=True)
def run_query(frame: Frame, op: fence.QueryOp) -> Results:
    return [_OK]
