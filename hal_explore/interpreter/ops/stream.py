"""The `stream` ops on resources, tensors and timepoints. A resource or a file is a `Buffer`."""

from collections.abc import Sequence

from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.dialects.hal.host_op import BUFFER
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.stream import resource, tensor, timepoint
from hal_explore.dialects.stream.ties import UnallocatedOp
from hal_explore.interpreter import imports, scalars, tensors
from hal_explore.interpreter.commands import Copy, Span, Timepoint
from hal_explore.interpreter.core import Frame, Results, runs
from hal_explore.interpreter.values import boolean
from hal_explore.runtime.buffer import Buffer, View


def _allocate(frame: Frame, op: resource.AllocOp | resource.AllocaOp) -> Buffer:
    return frame.program.queue.allocate(frame.integer(op.storage_size), op.result.type.data)


def _subspan(frame: Frame, source: SSAValue, offset: SSAValue, length: SSAValue) -> Buffer:
    return frame.buffer(source).subspan(frame.integer(offset), frame.integer(length))


@runs(resource.AllocOp, shapes_only=True)
def run_alloc(frame: Frame, op: resource.AllocOp) -> Results:
    return [_allocate(frame, op)]


@runs(resource.AllocaOp, shapes_only=True)
def run_alloca(frame: Frame, op: resource.AllocaOp) -> Results:
    return [_allocate(frame, op), frame.awaited(op)]


@runs(resource.SizeOp, shapes_only=True)
def run_size(frame: Frame, op: resource.SizeOp) -> Results:
    return [frame.buffer(op.operand).byte_length]


@runs(resource.SubviewOp, shapes_only=True)
def run_subview(frame: Frame, op: resource.SubviewOp) -> Results:
    return [_subspan(frame, op.source, op.source_offset, op.result_size)]


@runs(resource.TryMapOp)
def run_try_map(frame: Frame, op: resource.TryMapOp) -> Results:
    data = _subspan(frame, op.source, op.source_offset, op.result_size)
    return [boolean(True), frame.program.queue.constant(data)]


@runs(resource.LoadOp)
def run_load(frame: Frame, op: resource.LoadOp) -> Results:
    source, offset = frame.buffer(op.source), frame.integer(op.source_offset)
    return [imports.load_scalar(source, offset, op.result.type)]


@runs(resource.StoreOp)
def run_store(frame: Frame, op: resource.StoreOp) -> Results:
    data = scalars.to_bytes(frame.scalar(op.value), op.value.type)
    imports.write(frame.buffer(op.target), frame.integer(op.target_offset), data)
    return ()


@runs(resource.FileConstantOp)
def run_file_constant(frame: Frame, op: resource.FileConstantOp) -> Results:
    return [_subspan(frame, op.source, op.source_offset, op.source_length)]


@runs(resource.FileReadOp)
def run_file_read(frame: Frame, op: resource.FileReadOp) -> Results:
    length, after = frame.integer(op.length), frame.awaited(op).commands
    command = Copy(
        Span(frame.buffer(op.source), frame.integer(op.source_offset), length),
        Span(frame.buffer(op.target), frame.integer(op.target_offset), length),
    )
    return [Timepoint(after | frame.program.queue.submit(command, op, after))]


def _view(
    frame: Frame, op: Operation, source: SSAValue, type: Attribute, dims: Sequence[SSAValue]
) -> View:
    if (found := tensors.laid_out(frame, type, dims)) is None:
        raise cannot_run(op, f"on {type}")
    return View(frame.buffer(source), found)


@runs(tensor.ImportOp, shapes_only=True)
def run_tensor_import(frame: Frame, op: tensor.ImportOp) -> Results:
    source, size = frame[op.source], frame.integer(op.result_size)
    if not isinstance(source, Buffer | View):
        frame.reject(op.source, "a buffer or a view")
    type = tensors.laid_out(frame, op.result_encoding, op.result_encoding_dims)
    if type is not None:
        tensors.check_import(frame, size, type, op)
    return [(source.buffer if isinstance(source, View) else source).subspan(0, size)]


@runs(tensor.ExportOp, shapes_only=True)
def run_tensor_export(frame: Frame, op: tensor.ExportOp) -> Results:
    if op.result.type == BUFFER:
        return [frame.buffer(op.source)]
    return [_view(frame, op, op.source, op.source_encoding, op.source_encoding_dims)]


@runs(tensor.TraceOp)
def run_tensor_trace(frame: Frame, op: tensor.TraceOp) -> Results:
    if frame.program.queue.runs_checks:
        views = [_view(frame, op, row.resource, row.type, row.dims) for row in op.tensors]
        imports.trace(op.key.data, views)
    return ()


@runs(
    timepoint.ImmediateOp,
    timepoint.JoinOp,
    timepoint.ImportOp,
    resource.DeallocaOp,  # Memory is freed when nothing refers to it.
    shapes_only=True,
)
def run_join(frame: Frame, op: Operation) -> Results:
    return [frame.awaited(op)]


@runs(timepoint.BarrierOp, shapes_only=True)
def run_barrier(frame: Frame, op: timepoint.BarrierOp) -> Results:
    return [frame[op.resource], frame.awaited(op)]


@runs(timepoint.AwaitOp, shapes_only=True)
def run_await(frame: Frame, op: timepoint.AwaitOp) -> Results:
    frame.program.finished = frame.awaited(op).commands
    return frame.values(op.resources)


@runs(UnallocatedOp)
def run_unallocated(frame: Frame, op: UnallocatedOp) -> Results:
    from hal_explore.interpreter.ops import stream_async

    return stream_async.run(op, frame)
