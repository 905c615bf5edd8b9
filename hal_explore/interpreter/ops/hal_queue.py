"""The `hal.device.queue` and `io_parameters` ops, which submit commands between two fences.

As at the `stream` phase, commands go to the queue in program order, each with the bits of those that
it is sure to follow. Fences give those between submissions, and barriers within a command buffer.
"""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from hal_explore.abi.memory import BufferUsage, MemoryType
from hal_explore.dialects import io_parameters
from hal_explore.dialects.hal import allocator, buffer_view, queue
from hal_explore.dialects.origin import placed_at
from hal_explore.errors import Error
from hal_explore.interpreter import scalars
from hal_explore.interpreter.commands import Copy, Fence, Fill, QueuedCommand, Span, Timepoint
from hal_explore.interpreter.core import Frame, Results, runs
from hal_explore.interpreter.ops.hal import call_runtime
from hal_explore.interpreter.ops.hal_command_buffer import buffer_ref, command_buffer_of
from hal_explore.interpreter.ops.stream_parameter import parameter_name
from hal_explore.interpreter.submissions import Event, has_queue_ops, note
from hal_explore.runtime.buffer import Buffer


def _start(frame: Frame, op: queue.QueueOp) -> int:
    """The bits of the commands that have finished when the op starts."""
    fence = frame[op.wait_fence]
    if not isinstance(fence, Fence):
        return frame.program.finished
    if fence.is_pending:
        raise Error(
            "this waits for a fence that nothing has signalled yet",
            hint="submissions are followed in program order only",
        )
    return frame.program.finished | fence.reached.commands


def _signal(frame: Frame, op: queue.QueueOp, finished: int) -> Results:
    if isinstance(fence := frame[op.signal_fence], Fence):
        fence.reached, fence.is_pending = Timepoint(finished), False
    return ()


def _submit_together(frame: Frame, op: queue.QueueOp, commands: Sequence[QueuedCommand]) -> Results:
    after = finished = _start(frame, op)
    for command in commands:
        finished |= frame.program.queue.submit(command, op, after)
    return _signal(frame, op, finished)


def _span(frame: Frame, buffer: SSAValue, offset: SSAValue, length: SSAValue) -> Span:
    return buffer_ref(frame, buffer, offset, length).resolved()


def _whole(buffer: Buffer) -> Span:
    return Span(buffer, 0, buffer.byte_length)


def _allocate(frame: Frame, size: int, lifetime: str, memory_type: int, usage: int) -> Buffer:
    buffer = frame.program.queue.allocate(size, lifetime)
    return replace(buffer, memory_type=MemoryType(memory_type), usage=BufferUsage(usage))


@runs(allocator.AllocateOp)
def run_allocate(frame: Frame, op: allocator.AllocateOp) -> Results:
    """Where commands may use the buffer, the queue makes it, and so knows what it holds."""
    if not (op.size and op.type_value and op.usage_value and has_queue_ops(frame.function)):
        return call_runtime(frame, op)
    size, memory_type, usage = frame.integers((op.size, op.type_value, op.usage_value))
    return [_allocate(frame, size, "buffer", memory_type, usage)]


@runs(buffer_view.TraceOp)
def run_trace(frame: Frame, op: buffer_view.TraceOp) -> Results:
    """A recording has no values to print."""
    is_skipped = has_queue_ops(frame.function) and not frame.program.queue.runs_checks
    return () if is_skipped else call_runtime(frame, op)


@runs(queue.AllocaOp)
def run_alloca(frame: Frame, op: queue.AllocaOp) -> Results:
    # The IR no longer names lifetimes. A buffer that the function frees again is a transient.
    is_freed = any(isinstance(use.operation, queue.DeallocaOp) for use in op.result.uses)
    size, memory_type, usage = frame.integers((op.size, op.memory_types, op.buffer_usage))
    buffer = _allocate(frame, size, "transient" if is_freed else "buffer", memory_type, usage)
    note(frame.program.queue, Event("alloca", op, after := _start(frame, op), [_whole(buffer)]))
    _signal(frame, op, after)
    return [buffer]


@runs(queue.DeallocaOp)
def run_dealloca(frame: Frame, op: queue.DeallocaOp) -> Results:
    """Memory is freed when nothing refers to it."""
    after = _start(frame, op)
    note(frame.program.queue, Event("dealloca", op, after, [_whole(frame.buffer(op.buffer))]))
    return _signal(frame, op, after)


@runs(queue.BarrierOp)
def run_barrier(frame: Frame, op: queue.BarrierOp) -> Results:
    return _signal(frame, op, _start(frame, op))


@runs(queue.FlushOp)
def run_flush(frame: Frame, op: queue.FlushOp) -> Results:
    return ()


@runs(queue.FillOp)
def run_fill(frame: Frame, op: queue.FillOp) -> Results:
    target = _span(frame, op.target_buffer, op.target_offset, op.length)
    pattern = scalars.to_bytes(frame.scalar(op.pattern), op.pattern.type)
    return _submit_together(frame, op, [Fill(target, pattern)])


@runs(queue.CopyOp, queue.UpdateOp, queue.ReadOp)
def run_copy(frame: Frame, op: queue.CopyOp | queue.UpdateOp | queue.ReadOp) -> Results:
    source = _span(frame, op.source_buffer, op.source_offset, op.length)
    target = _span(frame, op.target_buffer, op.target_offset, op.length)
    return _submit_together(frame, op, [Copy(source, target)])


@runs(queue.FileFromMemoryOp)
def run_file_from_memory(frame: Frame, op: queue.FileFromMemoryOp) -> Results:
    return [_span(frame, op.buffer, op.offset, op.length).buffer]


@runs(queue.ExecuteOp, queue.ExecuteIndirectOp)
def run_execute(frame: Frame, op: queue.ExecuteOp | queue.ExecuteIndirectOp) -> Results:
    commands, rows = command_buffer_of(frame, op.command_buffer), list[Span]()
    if isinstance(op, queue.ExecuteIndirectOp):
        columns = op.binding_buffers, op.binding_offsets, op.binding_lengths
        rows = [_span(frame, *row) for row in zip(*columns, strict=True)]
    table, entries = [row.buffer for row in rows], commands.for_submission()
    after = finished = _start(frame, op)
    note(frame.program.queue, Event("execute", op, after, rows, commands.is_reusable))
    for entry in entries:
        if entry.command is None:
            after = finished
            note(frame.program.queue, Event("barrier", entry.op))
            continue
        try:
            finished |= frame.program.queue.submit(entry.command(table), entry.op, after)
        except Error as error:
            raise placed_at(entry.op, error) from None
    return _signal(frame, op, finished)


def _parameters(frame: Frame, op: io_parameters.LoadOp | io_parameters.GatherOp) -> list[Buffer]:
    # What is gathered is only copied from. What is loaded may be written by the commands that get it.
    results = op.results or [False] * len(op.keys)
    return [
        frame.program.parameter(
            parameter_name(frame, op.scope, key),
            frame.integer(length),
            offset=frame.integer(offset),
            writable=result,
        )
        for key, offset, length, result in zip(
            op.keys, op.offsets, op.lengths, results, strict=True
        )
    ]


@runs(io_parameters.LoadOp)
def run_load_parameters(frame: Frame, op: io_parameters.LoadOp) -> Results:
    _signal(frame, op, _start(frame, op))
    return _parameters(frame, op)


@runs(io_parameters.GatherOp)
def run_gather_parameters(frame: Frame, op: io_parameters.GatherOp) -> Results:
    target, offsets = frame.buffer(op.target_buffer), frame.integers(op.target_offsets)
    copies = [
        Copy(_whole(source), Span(target, offset, source.byte_length))
        for source, offset in zip(_parameters(frame, op), offsets, strict=True)
    ]
    return _submit_together(frame, op, copies)
