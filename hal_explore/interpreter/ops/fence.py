"""The `hal.fence` ops. Commands run as they are submitted, so a fence only records their order."""

from xdsl.ir import Operation

from hal_explore.dialects.hal import fence
from hal_explore.dialects.stream import timepoint
from hal_explore.interpreter.commands import Fence
from hal_explore.interpreter.core import Frame, Results, runs

_OK = 0
"""The status of a fence that has been reached."""


@runs(fence.CreateOp, fence.JoinOp, timepoint.ExportOp, shapes_only=True)
def run_create(frame: Frame, op: Operation) -> Results:
    return [Fence(frame.awaited(op)) for _ in op.results]


@runs(fence.SignalOp, timepoint.ChainExternalOp, shapes_only=True)
def run_signal(frame: Frame, op: Operation) -> Results:
    reached = frame.awaited(op)
    for value in frame.values(op.operands):
        if isinstance(value, Fence):
            value.reached = reached
    return ()


@runs(fence.AwaitOp, shapes_only=True)
def run_await(frame: Frame, op: fence.AwaitOp) -> Results:
    frame.program.finished = frame.awaited(op).commands
    return [_OK]


@runs(fence.QueryOp, shapes_only=True)
def run_query(frame: Frame, op: fence.QueryOp) -> Results:
    return [_OK]
