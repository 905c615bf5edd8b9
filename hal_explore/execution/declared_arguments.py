"""Records a call from what the IR says of its arguments, for when the user has given none."""

from collections.abc import Iterator, Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import shaped_name
from hal_explore.dialects import util
from hal_explore.dialects.hal import tensor as hal_tensor
from hal_explore.dialects.hal.buffer_view import AssertOp, ElementTypeOp
from hal_explore.dialects.hal.executable import Function, enclosing_function, function_named
from hal_explore.dialects.ranges import Ranges
from hal_explore.dialects.shapes import integer_bits, is_tensor, shape_of, stored_type
from hal_explore.dialects.stream.tensor import ImportOp
from hal_explore.errors import Error, InternalError
from hal_explore.execution.arguments import may_be_left_out
from hal_explore.execution.caller import Caller
from hal_explore.execution.recording import RecordedCall, record

OPEN = "?"
UNUSED = "0x*8"
_STAND_INS = (16, 128, 1024, 1)
"""Tried in turn for what the IR leaves open, since it may assume a range or a multiple."""


def declared_arguments(function: Function) -> list[str]:
    """Each argument as `record` takes it, with "?" for an open extent or number. Empty if unknown."""
    arguments = function.body.blocks[0].args
    return [_declared(argument) for argument in arguments if not may_be_left_out(argument.type)]


def with_unused_filled(function: Function) -> list[str]:
    """As `declared_arguments`, with an empty view for each that has no shape because nothing uses it."""
    arguments = [x for x in function.body.blocks[0].args if not may_be_left_out(x.type)]
    pairs = zip(arguments, declared_arguments(function), strict=True)
    return [text or (UNUSED if _is_unused(argument) else "") for argument, text in pairs]


def _is_unused(argument: SSAValue) -> bool:
    users = _users(argument, set())
    return all(isinstance(op, util.CallOp | func.CallOp) and _callee(op) for op in users)


def record_declared(caller: Caller, declared: Sequence[str]) -> RecordedCall:
    """Record with one number in place of each "?". No kernel runs."""
    if "" in declared:
        raise Error(f"the IR does not give the shape of argument {declared.index('')}")
    failures: list[Error] = []
    stand_ins = _STAND_INS if any(OPEN in text for text in declared) else _STAND_INS[:1]
    for stand_in in stand_ins:
        arguments = [text.replace(OPEN, str(stand_in)) for text in declared]
        try:
            return record(caller, arguments, may_run=False)
        except InternalError:
            raise
        except Error as error:
            failures.append(error)
    raise failures[0]


def _declared(argument: SSAValue) -> str:
    if integer_bits(argument.type) or isinstance(argument.type, AnyFloat):
        return OPEN
    if is_tensor(argument.type):
        return _shape_text(argument.type)
    for op in _users(argument, set()):
        if isinstance(op, ImportOp):
            return _shape_text(op.result_encoding)
        if isinstance(op, hal_tensor.ImportOp):
            return _shape_text(op.encoding)
        # At the `hal` phase, only an assertion still says what an argument is.
        if isinstance(op, AssertOp) and isinstance(element := op.element_type.owner, ElementTypeOp):
            return shaped_name(
                [*map(Ranges().exact, op.shape)], ElementType.from_code(element.code)
            )
    return ""


def _shape_text(type: Attribute) -> str:
    if not is_tensor(type) or (element := stored_type(type)) is None:
        return ""
    return shaped_name([None if extent < 0 else extent for extent in shape_of(type)], element)


def _users(value: SSAValue, seen: set[SSAValue]) -> Iterator[Operation]:
    """With those in the functions that it is passed to, as Torch's `main` does to `main$async`."""
    seen.add(value)
    for use in value.uses:
        yield (op := use.operation)
        if isinstance(op, util.CallOp | func.CallOp) and (callee := _callee(op)):
            for argument in callee.body.blocks[0].args[use.index : use.index + 1]:
                if argument not in seen:
                    yield from _users(argument, seen)


def _callee(call: util.CallOp | func.CallOp) -> Function | None:
    holder = enclosing_function(call)
    if holder is None or holder.parent is None:
        return None
    callee = function_named(holder.parent, call.callee.root_reference.data)
    return callee if callee and callee.body.blocks else None
