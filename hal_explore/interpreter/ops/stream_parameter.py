"""The `stream.cmd.parameter` ops. A load is no command; each row of the others is a copy."""

from xdsl.ir import SSAValue

from hal_explore.dialects.stream import parameter
from hal_explore.interpreter.commands import Copy, Span, Timepoint
from hal_explore.interpreter.core import Frame, Results, runs
from hal_explore.runtime.parameters import ParameterName


def parameter_name(frame: Frame, scope: SSAValue | None, key: SSAValue) -> ParameterName:
    """From buffers of text. The scope may be left out, or null."""

    def text(value: SSAValue) -> str:
        return frame.buffer(value).data.tobytes().decode(errors="replace")

    return ParameterName(text(scope) if scope and frame[scope] else "", text(key))


@runs(parameter.LoadOp)
def run_load(frame: Frame, op: parameter.LoadOp) -> Results:
    resources = [
        frame.program.parameter(
            parameter_name(frame, scope, key),
            frame.integer(size),
            offset=frame.integer(offset),
            writable=result,
        )
        for (scope, key, offset), size, result in zip(
            op.references, op.sizes, op.resources, strict=True
        )
    ]
    return [*resources, frame.awaited(op)]


@runs(parameter.TransferOp)
def run_transfer(frame: Frame, op: parameter.TransferOp) -> Results:
    program, resource = frame.program, frame.buffer(op.resource)
    after = finished = frame.awaited(op).commands
    starts, lengths = frame.integers(op.resource_offsets), frame.integers(op.lengths)
    for (scope, key, offset), start, length in zip(op.references, starts, lengths, strict=True):
        name, part = parameter_name(frame, scope, key), Span(resource, start, length)
        if op.WRITES_PARAMETERS:
            target = program.parameter_to_write(name, length, offset=frame.integer(offset))
            copy = Copy(part, Span(target, 0, length))
        else:
            source = program.parameter(name, length, offset=frame.integer(offset))
            copy = Copy(Span(source, 0, length), part)
        finished |= program.queue.submit(copy, op, after)
    return [Timepoint(finished)]
