"""Memory for the resources of `stream.tensor` and `stream.async` ops, and the commands on it.

Each result that is not tied has a buffer of its own. `dialects/stream/ties.py` says what a tied one has.
"""

import numpy as np
from xdsl.ir import Operation, OpResult, SSAValue

from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.signatures import UNTIED
from hal_explore.dialects.stream import async_phase, resource, tensor
from hal_explore.dialects.stream.ties import COPY_ON_WRITE, UnallocatedOp, Updates, updates_in
from hal_explore.dialects.stream.types import UNKNOWN_LIFETIME, ResourceType
from hal_explore.errors import Error
from hal_explore.interpreter import tensors
from hal_explore.interpreter.commands import Copy, Fill, QueuedCommand, Span
from hal_explore.interpreter.core import Frame
from hal_explore.limits import require_memory
from hal_explore.runtime.buffer import Allocator, Buffer

_FILL_PATTERN_BYTES = (1, 2, 4)


def lifetime_of(value: SSAValue) -> str:
    assert isinstance(value.type, ResourceType)
    return value.type.data


def allocate(frame: Frame, result: SSAValue, size: int) -> Buffer:
    lifetime = lifetime_of(result)
    return frame.program.queue.allocate(
        size, "transient" if lifetime == UNKNOWN_LIFETIME else lifetime
    )


def whole(buffer: Buffer) -> Span:
    return Span(buffer, 0, buffer.byte_length)


def submit(frame: Frame, command: QueuedCommand, op: Operation) -> None:
    """Nothing orders the ops outside a region yet, so the host waits for each."""
    if isinstance(op.parent_op(), async_phase.RegionOp):
        frame.after |= frame.program.queue.submit(command, op, frame.after)
    else:
        tensors.submit(frame, command, op)


def copy(frame: Frame, source: Span, target: Span, op: Operation) -> None:
    if source.length != target.length:
        raise Error(f"this copies {source.length:,} bytes to a range of {target.length:,}")
    if source.length:
        submit(frame, Copy(source, target), op)


def copy_of(frame: Frame, source: Span, result: OpResult) -> Buffer:
    own = allocate(frame, result, source.length)
    copy(frame, source, whole(own), result.op)
    return own


def fill(frame: Frame, target: Span, pattern: bytes, op: Operation) -> None:
    if not target.length:
        return
    if len(pattern) in _FILL_PATTERN_BYTES:
        submit(frame, Fill(target, pattern), op)
        return
    # No device fills with such a pattern. IREE makes a dispatch of it later.
    require_memory(target.length, "this fill")
    data = np.tile(np.frombuffer(pattern, np.uint8), target.length // len(pattern))
    copy(frame, whole(frame.program.queue.constant(Allocator().wrap(data))), target, op)


def to_update(frame: Frame, value: SSAValue, result: OpResult) -> Buffer:
    """Memory with the contents of `value`, for the op of `result`, which is tied to it, to write."""
    buffer, updates = frame.buffer(value), updates_in(frame.function)
    if updates == Updates.IN_PLACE or _is_private(value, result.op):
        return buffer
    if updates == Updates.UNKNOWN and not _is_output_storage(value):
        raise cannot_run(
            result.op,
            f"here, since it is not known whether {COPY_ON_WRITE} has run, "
            "and so whether it overwrites an operand that is visible elsewhere",
            "run this stage in a log that shows that pass, made without --mlir-print-ir-after-change",
        )
    return buffer if _is_output_storage(value) else copy_of(frame, whole(buffer), result)


def _has_one_use(value: SSAValue) -> bool:
    return sum(not isinstance(use.operation, resource.SizeOp) for use in value.uses) == 1


def _is_private(value: SSAValue, user: Operation) -> bool:
    """Whether `user` alone can see the memory of `value`, so that an update in place is one by value."""
    while isinstance(value, OpResult) and value.op.parent is user.parent and _has_one_use(value):
        op = value.op
        if not isinstance(op, UnallocatedOp) or op.regions:
            return False
        if (tie := op.ties[value.index]) == UNTIED or op.WRITES_TIED_OPERANDS:
            return True
        value = op.operands[tie]
    return False


def _is_output_storage(value: SSAValue) -> bool:
    """The caller gave it to be written, which is what `hal.tensor.alias` becomes."""
    return _consumes(value.owner) and _has_one_use(value)


def _consumes(op: object) -> bool:
    return isinstance(op, tensor.ImportOp) and op.consume is not None


def shares_output_storage(value: SSAValue) -> bool:
    """Whether it is an argument that is imported a second time, for a result to overwrite."""
    op = value.owner
    return isinstance(op, tensor.ImportOp) and any(
        use.operation is not op and _consumes(use.operation) for use in op.source.uses
    )
