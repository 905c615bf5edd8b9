"""The `flow` ops that `passes/outlining` leaves: dispatches, and moves of tensors."""

import re

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.abi.layout import CONSTANT_BYTES
from hal_explore.dialects.flow import tensor
from hal_explore.dialects.flow.dispatch import DispatchOp
from hal_explore.dialects.flow.shaped import with_dims
from hal_explore.dialects.opaque import OpaqueAttr
from hal_explore.dialects.shapes import is_tensor, shape_of
from hal_explore.dialects.signatures import UNTIED
from hal_explore.interpreter import imports, scalars, tensors
from hal_explore.interpreter.commands import Dispatch, Fill, Span
from hal_explore.interpreter.constants import constant_buffer
from hal_explore.interpreter.core import Frame, Results, runs
from hal_explore.reader.lexer import STRING
from hal_explore.reader.text import read_attribute
from hal_explore.runtime.buffer import View
from hal_explore.runtime.parameters import ParameterName

_PARAMETER = re.compile(rf"#(?:flow|stream)\.parameter\.named<\s*(?:({STRING})\s*::\s*)?({STRING})")


def words_of(frame: Frame, value: SSAValue) -> list[int]:
    data = scalars.to_bytes(frame.scalar(value), value.type)
    return np.frombuffer(data.ljust(CONSTANT_BYTES, b"\0"), "<u4").tolist()


@runs(DispatchOp, shapes_only=True)
def run_dispatch(frame: Frame, op: DispatchOp) -> Results:
    """Passes its arguments as `passes/outlining/interface.py` has kernels take them."""
    bound = {
        number: frame.view(value)
        for number, value in enumerate(op.arguments)
        if is_tensor(value.type)
    }
    results, untied = list[View](), list[View]()
    for result, (_, dims), tie in zip(
        op.results, with_dims(op.results, op.result_dims), op.ties, strict=True
    ):
        type = tensors.declared_type(frame, result.type, dims)
        if tie == UNTIED:
            untied.append(tensors.allocate(frame, type, result))
            results.append(untied[-1])
        else:
            bound[tie] = tensors.to_update(frame, op.arguments[tie], result)
            results.append(tensors.reshaped(bound[tie], type))
    passed = (value for value in op.arguments if not is_tensor(value.type))
    words = [word for value in passed for word in words_of(frame, value)]
    spans = [*map(tensors.whole, (*bound.values(), *untied))]
    command = Dispatch(op.executable, op.export, frame.integers(op.workload), words, spans)
    tensors.submit(frame, command, op)
    return results


def parameter_named(op: Operation, value: Attribute) -> ParameterName | None:
    """The name in a `#flow.parameter.named<"scope"::"key">`, which the reader keeps as text."""
    if not isinstance(value, OpaqueAttr) or not (match := _PARAMETER.match(value.data)):
        return None
    scope, key = (read_attribute(text or '""', op) for text in match.groups())
    assert isinstance(scope, StringAttr)
    assert isinstance(key, StringAttr)
    return ParameterName(scope.data, key.data)


@runs(tensor.ConstantOp, tensor.DynamicConstantOp)
def run_constant(frame: Frame, op: tensor.ConstantOp | tensor.DynamicConstantOp) -> Results:
    written = getattr(op.value, "type", op.result.type)
    type = tensors.typed(written, shape_of(written))
    if name := parameter_named(op, op.value):
        return [View(frame.program.parameter(name, type.byte_length, type=type), type)]
    return [View(frame.program.queue.constant(constant_buffer(op, op.value)), type)]


@runs(tensor.IdentityOp, shapes_only=True)
def run_identity(frame: Frame, op: tensor.IdentityOp) -> Results:
    return [frame[op.operand]]


@runs(tensor.RetypeOp, shapes_only=True)
def run_retype(frame: Frame, op: tensor.RetypeOp) -> Results:
    """An encoding has no layout before `stream`, so an encoded tensor is row-major too."""
    type = tensors.declared_type(frame, op.result.type, op.result_dims)
    return [tensors.reshaped(frame.view(op.source), type)]


def _new_result(frame: Frame, op: Operation, dims: tuple[SSAValue, ...]) -> View:
    (result,) = op.results
    return tensors.allocate(frame, tensors.declared_type(frame, result.type, dims), result)


@runs(tensor.UndefinedOp, shapes_only=True)
def run_undefined(frame: Frame, op: tensor.UndefinedOp) -> Results:
    return [_new_result(frame, op, op.result_dims)]


@runs(tensor.SplatOp, shapes_only=True)
def run_splat(frame: Frame, op: tensor.SplatOp) -> Results:
    result = _new_result(frame, op, op.result_dims)
    if result.byte_length:
        pattern = scalars.to_bytes(frame.scalar(op.value), op.value.type)
        tensors.submit(frame, Fill(tensors.whole(result), pattern), op)
    return [result]


@runs(tensor.LoadOp)
def run_load(frame: Frame, op: tensor.LoadOp) -> Results:
    return [tensors.element(frame.view(op.source), frame.integers(op.indices), op.result.type)]


@runs(tensor.SliceOp, shapes_only=True)
def run_slice(frame: Frame, op: tensor.SliceOp) -> Results:
    source, result = frame.view(op.source), _new_result(frame, op, op.result_dims)
    lengths = frame.integers(op.lengths)
    tensors.reshaped(result, tensors.typed(op.result.type, lengths))  # Checks the two sizes.
    part = Span(source.buffer, *source.type.range(frame.integers(op.start_indices), lengths))
    tensors.copy(frame, part, tensors.whole(result), op)
    return [result]


@runs(tensor.UpdateOp, shapes_only=True)
def run_update(frame: Frame, op: tensor.UpdateOp) -> Results:
    update, result = frame.view(op.update), tensors.to_update(frame, op.target, op.result)
    dropped = len(result.type.shape) - len(update.type.shape)
    lengths = (1,) * dropped + update.type.shape
    part = Span(result.buffer, *result.type.range(frame.integers(op.start_indices), lengths))
    tensors.copy(frame, tensors.whole(update), part, op)
    return [result]


@runs(tensor.TraceOp)
def run_trace(frame: Frame, op: tensor.TraceOp) -> Results:
    if frame.program.queue.runs_checks:
        imports.trace(op.key.data, [*map(frame.view, op.values)])
    return ()
