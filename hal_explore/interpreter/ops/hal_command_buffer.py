"""The `hal.command_buffer` ops. They only write commands down; `hal_queue.py` submits them."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from hal_explore.dialects.hal import command_buffer
from hal_explore.dialects.hal.executable import ExportOp
from hal_explore.errors import Error
from hal_explore.interpreter import scalars
from hal_explore.interpreter.command_buffers import (
    BufferRef,
    CommandBuffer,
    Entry,
    Symbol,
    Workload,
)
from hal_explore.interpreter.commands import Copy, Dispatch, Fill
from hal_explore.interpreter.core import Frame, Results, runs
from hal_explore.interpreter.ops.hal_device import named_op
from hal_explore.interpreter.submissions import CompiledDispatch
from hal_explore.runtime.buffer import Buffer


def command_buffer_of(frame: Frame, value: SSAValue) -> CommandBuffer:
    found = frame[value]
    return found if isinstance(found, CommandBuffer) else frame.reject(value, "a command buffer")


def buffer_ref(frame: Frame, buffer: SSAValue, offset: SSAValue, length: SSAValue) -> BufferRef:
    slot = frame[buffer]
    target = slot if isinstance(slot, int) else frame.buffer(buffer)
    return BufferRef(target, frame.integer(offset), frame.integer(length))


def _symbol(frame: Frame, value: SSAValue, wanted: str) -> Symbol:
    found = frame[value]
    return found if isinstance(found, Symbol) else frame.reject(value, wanted)


def _add(frame: Frame, op: command_buffer.RecordOp, entry: Entry) -> Results:
    command_buffer_of(frame, op.command_buffer).add(entry)
    return ()


@runs(command_buffer.CreateOp)
def run_create(frame: Frame, op: command_buffer.CreateOp) -> Results:
    return [CommandBuffer(is_reusable=not op.modes.value.data & command_buffer.ONE_SHOT)]


@runs(command_buffer.FinalizeOp)
def run_finalize(frame: Frame, op: command_buffer.FinalizeOp) -> Results:
    command_buffer_of(frame, op.command_buffer).is_finalized = True
    return ()


@runs(command_buffer.BeginDebugGroupOp, command_buffer.EndDebugGroupOp)
def run_debug_group(frame: Frame, op: Operation) -> Results:
    return ()


@runs(command_buffer.BarrierOp)
def run_barrier(frame: Frame, op: command_buffer.BarrierOp) -> Results:
    """It is taken to order every stage, so a hazard is one whatever a driver makes of the masks."""
    return _add(frame, op, Entry(op, command=None))


@runs(command_buffer.FillOp)
def run_fill(frame: Frame, op: command_buffer.FillOp) -> Results:
    target = buffer_ref(frame, op.target_buffer, op.target_offset, op.length)
    pattern = scalars.to_bytes(frame.scalar(op.pattern), op.pattern.type)

    def fill(table: Sequence[Buffer]) -> Fill:
        return Fill(target.resolved(table), pattern)

    return _add(frame, op, Entry(op, fill))


@runs(command_buffer.CopyOp, command_buffer.UpdateOp)
def run_copy(frame: Frame, op: command_buffer.CopyOp | command_buffer.UpdateOp) -> Results:
    source = buffer_ref(frame, op.source_buffer, op.source_offset, op.length)
    target = buffer_ref(frame, op.target_buffer, op.target_offset, op.length)

    def copy(table: Sequence[Buffer]) -> Copy:
        return Copy(source.resolved(table), target.resolved(table))

    return _add(frame, op, Entry(op, copy))


@runs(command_buffer.DispatchOp)
def run_dispatch(frame: Frame, op: command_buffer.DispatchOp) -> Results:
    loaded = _symbol(frame, op.executable, "an executable").reference
    function = _symbol(frame, op.entry_point, "a function from hal.executable.lookup.function")
    executable, export = function.reference.root_reference, named_op(frame, function.reference)
    if loaded.root_reference != executable:
        raise Error(f"this dispatches {function.reference} from another executable, {loaded}")
    variant, name = function.reference.nested_references
    rows = zip(op.binding_buffers, op.binding_offsets, op.binding_lengths, strict=True)
    bindings = [buffer_ref(frame, *row) for row in rows]
    constants, counts = frame.integers(op.constants), frame.values((op.x, op.y, op.z))
    # In the benchmarks that IREE dumps, kernels are still source, and so are known and can run.
    is_source = all(isinstance(count, Workload) and count.export is export for count in counts)
    workload = counts[0] if is_source else None
    workgroups = () if is_source else frame.integers((op.x, op.y, op.z))

    def dispatch(table: Sequence[Buffer]) -> Dispatch:
        spans = [binding.resolved(table) for binding in bindings]
        if isinstance(workload, Workload):
            return Dispatch(executable.data, name.data, workload.sizes, constants, spans)
        return CompiledDispatch(
            executable.data,
            name.data,
            workload=(),
            constants=constants,
            spans=spans,
            variant=variant.data,
            workgroups=workgroups,
            declaration=export if isinstance(export, ExportOp) else None,
        )

    return _add(frame, op, Entry(op, dispatch))
