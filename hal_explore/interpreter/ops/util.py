"""The `util` ops: calls, globals, constants and small computations."""

from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Attribute, Operation

from hal_explore.abi.encoding import round_up
from hal_explore.dialects import util
from hal_explore.dialects.ranges import PASS_THROUGH
from hal_explore.dialects.shapes import integer_bits, is_tensor
from hal_explore.errors import Error
from hal_explore.interpreter.constants import constant_buffer, constant_view
from hal_explore.interpreter.core import Exit, Frame, Results, runs
from hal_explore.interpreter.values import boolean


@runs(util.ReturnOp, shapes_only=True)
def run_return(frame: Frame, op: util.ReturnOp) -> Exit:
    return Exit(frame.values(op.operands))


@runs(util.CallOp)
def run_call(frame: Frame, op: util.CallOp) -> Results:
    return frame.call(op, op.callee)


def _require_type(declaration: util.GlobalOp, used: Attribute) -> None:
    # A tensor may be used with more of its shape known, or less.
    if declaration.type != used and not (is_tensor(declaration.type) and is_tensor(used)):
        name = declaration.sym_name.data
        raise Error(f"@{name} has the type {declaration.type}, but is used as {used}")


@runs(util.GlobalLoadOp)
def run_global_load(frame: Frame, op: util.GlobalLoadOp) -> Results:
    _require_type(frame.program.declaration(op.global_name), op.result.type)
    return [frame.program.load(op.global_name)]


@runs(util.GlobalStoreOp)
def run_global_store(frame: Frame, op: util.GlobalStoreOp) -> Results:
    _require_type(frame.program.declaration(op.global_name), op.value.type)
    frame.program.store(op.global_name, frame[op.value])
    return ()


@runs(util.BytesOp)
def run_bytes(frame: Frame, op: util.BytesOp) -> Results:
    return [constant_buffer(op, op.value)]


@runs(util.DynamicShapeConstantOp)
def run_dynamic_shape_constant(frame: Frame, op: util.DynamicShapeConstantOp) -> Results:
    return [constant_view(op, op.value)]


@runs(*PASS_THROUGH, shapes_only=True)
def run_hint(frame: Frame, op: Operation) -> Results:
    return frame.values(op.operands)


@runs(util.NullOp, shapes_only=True)
def run_null(frame: Frame, op: util.NullOp) -> Results:
    if integer_bits(op.result.type) or isinstance(op.result.type, AnyFloat):
        raise Error(f"only a reference can be null, not {op.result.type}")
    return [None]


@runs(util.CmpEqOp, util.CmpNeOp)
def run_compare(frame: Frame, op: util.CmpEqOp | util.CmpNeOp) -> Results:
    are_equal = bool(frame[op.lhs] == frame[op.rhs])
    return [boolean(are_equal if isinstance(op, util.CmpEqOp) else not are_equal)]


@runs(util.RangeMinOp, shapes_only=True)
def run_range_min(frame: Frame, op: util.RangeMinOp) -> Results:
    return [min(frame.integers(op.values))]


@runs(util.RangeMaxOp, shapes_only=True)
def run_range_max(frame: Frame, op: util.RangeMaxOp) -> Results:
    return [max(frame.integers(op.values))]


@runs(util.AlignOp, shapes_only=True)
def run_align(frame: Frame, op: util.AlignOp) -> Results:
    return [round_up(frame.integer(op.value), max(frame.integer(op.alignment), 1))]


@runs(util.SwitchOp)
def run_switch(frame: Frame, op: util.SwitchOp) -> Results:
    index = frame.integer(op.index)
    return [frame[op.values[index] if 0 <= index < len(op.values) else op.default_value]]


@runs(util.StatusCheckOkOp, shapes_only=True)
def run_check_ok(frame: Frame, op: util.StatusCheckOkOp) -> Results:
    if status := frame.integer(op.status):
        said = f": {op.message.data:.300}" if op.message else ""
        raise Error(f"the program failed with status {status}{said}")
    return ()
