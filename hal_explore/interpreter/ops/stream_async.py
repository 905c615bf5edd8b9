"""The `stream.async` ops, the `stream.tensor` ops that become them, and what allocation leaves open.

This file is imported when the first of them runs, so its ops are in a table of their own.
"""

from collections.abc import Sequence
from functools import singledispatch

from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from hal_explore.abi.encoding import ViewType, round_up
from hal_explore.dialects import early_executables
from hal_explore.dialects.dispatch import DispatchTensorType
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of, integer_bits, shape_of, stored_type
from hal_explore.dialects.signatures import UNTIED
from hal_explore.dialects.stream import async_phase, tensor_phase, unpacked
from hal_explore.dialects.stream.ties import UnallocatedOp, Updates, updates_in
from hal_explore.dialects.stream.unallocated import DispatchingOp, is_resource
from hal_explore.errors import Error
from hal_explore.interpreter import imports, resources, scalars, tensors
from hal_explore.interpreter.commands import Dispatch, Span, Timepoint
from hal_explore.interpreter.constants import constant_buffer
from hal_explore.interpreter.core import Frame, Results
from hal_explore.interpreter.ops.flow import parameter_named
from hal_explore.interpreter.ops.stream_cmd import dispatch_words, run_concurrently
from hal_explore.runtime.buffer import Buffer, View

_SLICE_ALIGNMENT = 64


@singledispatch
def run(op: UnallocatedOp, frame: Frame) -> Results:
    raise cannot_run(op)


def _is_widened(type: Attribute) -> bool:
    """Whether IREE stores these elements in wider ones, which host and kernels learn in two passes."""
    bits = stored.bits if (stored := stored_type(type)) else integer_bits(element_of(type))
    return bits is not None and bits.bit_count() != 1


def _type(frame: Frame, op: Operation, type: Attribute, dims: Sequence[SSAValue]) -> ViewType:
    if _is_widened(type) or (found := tensors.laid_out(frame, type, dims)) is None:
        raise cannot_run(op, f"on {type}")
    return found


def _span(frame: Frame, buffer: Buffer, offset: SSAValue | None, length: SSAValue) -> Span:
    return Span(buffer, frame.integer(offset) if offset else 0, frame.integer(length))


def _pattern(frame: Frame, value: SSAValue, type: ViewType | None = None) -> bytes:
    """The bytes that a fill repeats. Elements of a tensor that share a byte are repeated within it."""
    data = scalars.to_bytes(frame.scalar(value), value.type)
    if type is None or (bits := type.element_type.bits) >= 8:
        return data
    element = data[0] & (1 << bits) - 1
    return bytes([sum(element << shift for shift in range(0, 8, bits))])


@run.register
def run_size_of(op: tensor_phase.SizeOfOp, frame: Frame) -> Results:
    return [_type(frame, op, op.encoding, op.encoding_dims).byte_length]


@run.register
def run_alloca(op: tensor_phase.EmptyOp | async_phase.AllocaOp, frame: Frame) -> Results:
    return [resources.allocate(frame, op.result, frame.integer(op.result_size))]


def _constant(frame: Frame, result: OpResult, value: Attribute, size: int) -> Buffer:
    if name := parameter_named(result.op, value):
        return frame.program.parameter(name, size, writable=result)
    data = constant_buffer(result.op, value)
    if data.byte_length != size:
        raise Error(f"this constant has {data.byte_length:,} bytes, but its resource has {size:,}")
    return frame.program.queue.constant(data)


@run.register
def run_tensor_constant(op: tensor_phase.ConstantOp, frame: Frame) -> Results:
    type = _type(frame, op, op.result_encoding, op.result_encoding_dims)
    if type.layout:
        raise cannot_run(op, f"on {op.result_encoding}")
    return [_constant(frame, op.result, op.value, type.byte_length)]


@run.register
def run_constant(op: async_phase.ConstantOp, frame: Frame) -> Results:
    return [_constant(frame, op.result, op.value, frame.integer(op.result_size))]


@run.register
def run_splat(op: tensor_phase.SplatOp | async_phase.SplatOp, frame: Frame) -> Results:
    type = None
    if isinstance(op, tensor_phase.SplatOp):
        type = _type(frame, op, op.result_encoding, op.result_encoding_dims)
    result = resources.allocate(frame, op.result, frame.integer(op.result_size))
    resources.fill(frame, resources.whole(result), _pattern(frame, op.value, type), op)
    return [result]


@run.register
def run_clone(
    op: tensor_phase.CloneOp | tensor_phase.EncodeOp | async_phase.CloneOp | async_phase.TransferOp,
    frame: Frame,
) -> Results:
    source = _span(frame, frame.buffer(op.source), None, op.result_size)
    return [resources.copy_of(frame, source, op.result)]


@run.register
def run_encode(op: tensor_phase.EncodeOp, frame: Frame) -> Results:
    source = _type(frame, op, op.source_encoding, op.source_encoding_dims)
    if source != _type(frame, op, op.result_encoding, op.result_encoding_dims):
        raise cannot_run(op, "between two layouts, before IREE has made a dispatch of it")
    return run_clone(op, frame)


@run.register
def run_cast(op: async_phase.CastOp | async_phase.BarrierOp, frame: Frame) -> Results:
    source = frame.buffer(op.source)
    is_value = updates_in(frame.function) == Updates.BY_VALUE
    # IREE never writes to a constant: a cast that would allow that becomes a transfer.
    stops_being_constant = (
        resources.lifetime_of(op.source) == "constant" != resources.lifetime_of(op.result)
    )
    if resources.shares_output_storage(op.source) if is_value else stops_being_constant:
        return [resources.copy_of(frame, resources.whole(source), op.result)]
    return [source]


@run.register
def run_tensor_slice(op: tensor_phase.SliceOp, frame: Frame) -> Results:
    type = _type(frame, op, op.source_encoding, op.source_encoding_dims)
    part = type.range(frame.integers(op.start_indices), frame.integers(op.lengths))
    return [resources.copy_of(frame, Span(frame.buffer(op.source), *part), op.result)]


@run.register
def run_slice(op: async_phase.SliceOp, frame: Frame) -> Results:
    source = _span(frame, frame.buffer(op.source), op.source_offset, op.result_size)
    return [resources.copy_of(frame, source, op.result)]


@run.register
def run_tensor_fill(op: tensor_phase.FillOp, frame: Frame) -> Results:
    type = _type(frame, op, op.target_encoding, op.target_encoding_dims)
    part = type.range(frame.integers(op.start_indices), frame.integers(op.lengths))
    target = resources.to_update(frame, op.target, op.result)
    resources.fill(frame, Span(target, *part), _pattern(frame, op.value, type), op)
    return [target]


@run.register
def run_fill(op: async_phase.FillOp, frame: Frame) -> Results:
    target = resources.to_update(frame, op.target, op.result)
    part = _span(frame, target, op.target_offset, op.target_length)
    resources.fill(frame, part, _pattern(frame, op.value), op)
    return [target]


@run.register
def run_tensor_update(op: tensor_phase.UpdateOp, frame: Frame) -> Results:
    type = _type(frame, op, op.target_encoding, op.target_encoding_dims)
    shape = _type(frame, op, op.update_encoding, op.update_encoding_dims).shape
    lengths = (1,) * (len(type.shape) - len(shape)) + shape
    part = type.range(frame.integers(op.start_indices), lengths)
    target = resources.to_update(frame, op.target, op.result)
    update = _span(frame, frame.buffer(op.update), None, op.update_size)
    resources.copy(frame, update, Span(target, *part), op)
    return [target]


@run.register
def run_update(op: async_phase.UpdateOp, frame: Frame) -> Results:
    target = resources.to_update(frame, op.target, op.result)
    update = _span(frame, frame.buffer(op.update), None, op.update_size)
    resources.copy(frame, update, _span(frame, target, op.target_offset, op.update_size), op)
    return [target]


@run.register
def run_copy(op: async_phase.CopyOp, frame: Frame) -> Results:
    target = resources.to_update(frame, op.target, op.result)
    source = _span(frame, frame.buffer(op.source), op.source_offset, op.length)
    resources.copy(frame, source, _span(frame, target, op.target_offset, op.length), op)
    return [target]


@run.register
def run_tensor_load(op: tensor_phase.LoadOp, frame: Frame) -> Results:
    type = _type(frame, op, op.source_encoding, op.source_encoding_dims)
    if type.layout or shape_of(op.result.type):
        raise cannot_run(op, f"for {op.result.type} from {op.source_encoding}")
    view = View(frame.buffer(op.source), type)
    return [tensors.element(view, frame.integers(op.indices), op.result.type)]


@run.register
def run_load(op: async_phase.LoadOp, frame: Frame) -> Results:
    source, offset = frame.buffer(op.source), frame.integer(op.source_offset)
    return [imports.load_scalar(source, offset, op.result.type)]


@run.register
def run_store(op: tensor_phase.StoreOp | async_phase.StoreOp, frame: Frame) -> Results:
    if isinstance(op, async_phase.StoreOp):
        offset = frame.integer(op.target_offset)
    else:
        type = _type(frame, op, op.target_encoding, op.target_encoding_dims)
        if type.element_type.bits < 8:
            raise cannot_run(op, "on elements that share a byte")
        offset = type.offset(frame.integers(op.start_indices))
    target = resources.to_update(frame, op.target, op.result)
    imports.write(target, offset, _pattern(frame, op.value))
    return [target]


def _require_converted_elements(frame: Frame, op: DispatchingOp) -> None:
    """The host may have widened elements that the kernel still takes as they were."""
    holder = frame.symbol(op.entry_points.data[0])
    exports = holder.exports if isinstance(holder, early_executables.ExecutableOp) else ()
    for function in (export.function for export in exports):
        arguments = function.body.blocks[0].args if function and function.body.blocks else ()
        for type in (
            t for arg in arguments for use in arg.uses for t in use.operation.result_types
        ):
            if isinstance(type, DispatchTensorType) and _is_widened(type.tensor):
                raise cannot_run(op, f"while its kernel takes {type.tensor}")


@run.register
def run_dispatch(op: tensor_phase.DispatchOp | async_phase.DispatchOp, frame: Frame) -> Results:
    _require_converted_elements(frame, op)
    bound = {n: frame.buffer(value) for n, value in enumerate(op.arguments) if is_resource(value)}
    results, untied = list[Buffer](), list[Buffer]()
    for result, size, tie in zip(op.outputs, op.result_sizes, op.tied_arguments(), strict=True):
        if tie == UNTIED:
            untied.append(resources.allocate(frame, result, frame.integer(size)))
            results.append(untied[-1])
            continue
        value = op.arguments[tie]
        if op.resources.count(value) > 1 and updates_in(frame.function) == Updates.BY_VALUE:
            # A tie is printed as a name, so the text does not say which of the two is written.
            raise cannot_run(op, "with a tied operand that it takes twice, before copy-on-write")
        bound[tie] = resources.to_update(frame, value, result)
        results.append(bound[tie])
    if isinstance(op, async_phase.DispatchOp):
        ranges = zip(bound.values(), op.offsets, op.lengths, strict=True)
        spans = [_span(frame, *row) for row in ranges]
    else:
        sized = zip(bound.values(), op.argument_sizes, strict=True)
        spans = [_span(frame, buffer, None, size) for buffer, size in sized]
    entry = op.entry_points.data[0]
    command = Dispatch(
        entry.root_reference.data,
        entry.nested_references.data[-1].data,
        frame.integers(op.workload),
        dispatch_words(frame, entry, [value for value in op.arguments if not is_resource(value)]),
        [*spans, *map(resources.whole, untied)],
    )
    resources.submit(frame, command, op)
    return results


@run.register
def run_execute(op: async_phase.ExecuteOp, frame: Frame) -> Results:
    frame.after = frame.awaited(op).commands
    return [*frame.run_region(op.body, frame.values(op.arguments)), Timepoint(frame.after)]


@run.register
def run_concurrent(op: async_phase.ConcurrentOp, frame: Frame) -> Results:
    return run_concurrently(frame, op.body.block, frame.values(op.arguments))


@run.register
def run_constants(op: unpacked.ConstantsOp, frame: Frame) -> Results:
    rows = zip(op.outputs, op.values, frame.integers(op.result_sizes), strict=True)
    return [*(_constant(frame, *row) for row in rows), frame.awaited(op)]


@run.register
def run_pack(op: unpacked.PackOp, frame: Frame) -> Results:
    """Slices share memory wherever their lifetimes allow, so that a wrong lifetime shows here."""
    sizes = [round_up(size, _SLICE_ALIGNMENT) for size in frame.integers(op.sizes)]
    placed: list[tuple[range, int, int]] = []
    for size, (first, last) in zip(sizes, op.lifetimes, strict=True):
        live = [other for other, start, end in placed if start <= last and first <= end]
        offset = 0
        for other in sorted(live, key=lambda other: other.start):
            if other.start < offset + size:
                offset = max(offset, other.stop)
        placed.append((range(offset, offset + size), first, last))
    base = frame.integer(op.offset) if op.offset else 0
    total = max((place.stop for place, _, _ in placed), default=0)
    return [base + total, *(base + place.start for place, _, _ in placed)]
