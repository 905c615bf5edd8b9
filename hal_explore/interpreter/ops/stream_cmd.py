"""The `stream.cmd` ops, which submit commands to the queue.

Commands are submitted in program order. Their timepoints only tell the queue which earlier commands
each one is sure to follow, as the bits of `frame.after`, so that a recording can find races.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import SymbolRefAttr, i32
from xdsl.ir import Block, Operation, SSAValue

from hal_explore.dialects import early_executables
from hal_explore.dialects.stream import cmd
from hal_explore.dialects.stream.dispatch import DispatchOp
from hal_explore.errors import Error
from hal_explore.interpreter import scalars
from hal_explore.interpreter.commands import Copy, Dispatch, Fill, QueuedCommand, Span, Timepoint
from hal_explore.interpreter.core import Exit, Frame, Results, runs
from hal_explore.interpreter.ops.flow import words_of


@runs(cmd.ExecuteOp, shapes_only=True)
def run_execute(frame: Frame, op: cmd.ExecuteOp) -> Results:
    frame.after = frame.awaited(op).commands
    frame.run_region(op.body, frame.values(op.resources))
    return [Timepoint(frame.after)]


@runs(cmd.SerialOp, shapes_only=True)
def run_serial(frame: Frame, op: cmd.SerialOp) -> Results:
    frame.run_region(op.body)
    return ()


def run_concurrently(frame: Frame, block: Block, arguments: Results = ()) -> Results:
    """In the order that they are written, which is one of those allowed. None waits for another."""
    frame.bind(block.args, arguments)
    start = finished = frame.after
    ending = None
    for inner in block.ops:
        frame.after = start
        ending = frame.run_op(inner)
        finished |= frame.after
    frame.after = finished
    return ending.values if ending else ()


@runs(cmd.ConcurrentOp, shapes_only=True)
def run_concurrent(frame: Frame, op: cmd.ConcurrentOp) -> Results:
    run_concurrently(frame, op.body.block)
    return ()


@runs(cmd.YieldOp, shapes_only=True)
def run_yield(frame: Frame, op: cmd.YieldOp) -> Exit:
    return Exit(frame.values(op.resources))


@runs(cmd.CacheOp, shapes_only=True)
def run_cache_hint(frame: Frame, op: cmd.CacheOp) -> Results:
    """Our devices keep their memory coherent."""
    return ()


def _span(frame: Frame, resource: SSAValue, offset: SSAValue, length: SSAValue) -> Span:
    return Span(frame.buffer(resource), frame.integer(offset), frame.integer(length))


def _submit(frame: Frame, command: QueuedCommand, op: Operation) -> Results:
    frame.after |= frame.program.queue.submit(command, op, frame.after)
    return ()


@runs(cmd.FillOp, shapes_only=True)
def run_fill(frame: Frame, op: cmd.FillOp) -> Results:
    target = _span(frame, op.target, op.target_offset, op.target_length)
    pattern = scalars.to_bytes(frame.scalar(op.value), op.value.type)
    return _submit(frame, Fill(target, pattern), op)


@runs(cmd.CopyOp, shapes_only=True)
def run_copy(frame: Frame, op: cmd.CopyOp) -> Results:
    source = _span(frame, op.source, op.source_offset, op.length)
    target = _span(frame, op.target, op.target_offset, op.length)
    return _submit(frame, Copy(source, target), op)


def dispatch_words(frame: Frame, entry: SymbolRefAttr, operands: Sequence[SSAValue]) -> list[int]:
    """A `stream.executable` takes scalars of any type, as `passes/outlining/interface.py` says."""
    if all(operand.type == i32 for operand in operands):
        return frame.integers(operands)
    if not isinstance(frame.symbol(entry), early_executables.ExecutableOp):
        raise Error(
            "this dispatch's operands are not yet 32-bit words",
            hint="use --compile-to=executable-sources",
        )
    return [word for operand in operands for word in words_of(frame, operand)]


@runs(DispatchOp, shapes_only=True)
def run_dispatch(frame: Frame, op: DispatchOp) -> Results:
    export, words = op.export, dispatch_words(frame, op.entry_points.data[0], op.constants)
    spans = [_span(frame, row.resource, row.offset, row.length) for row in op.bindings]
    workload = frame.integers(op.workload)
    return _submit(frame, Dispatch(op.executable, export, workload, words, spans), op)
