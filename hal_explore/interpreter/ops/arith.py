"""Arithmetic: the `arith`, `math` and `affine` dialects."""

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Operation

from hal_explore.dialects.dense import float_array
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.shapes import element_of, is_tensor
from hal_explore.dialects.upstream import affine
from hal_explore.errors import Error
from hal_explore.interpreter import scalars
from hal_explore.interpreter.constants import constant_view
from hal_explore.interpreter.core import Frame, Results, runs

_SCALAR_OPS = [
    op
    for op in (*OPS.values(), *arith.Arith.operations, *math.Math.operations)
    if op.dialect_name() in ("arith", "math")
]
"""Ours, and those of xDSL's that we replace, since a pass may make either."""


@runs(*_SCALAR_OPS, shapes_only=True)
def run_scalar_op(frame: Frame, op: Operation) -> Results:
    if len(op.results) != 1 or element_of(op.results[0].type) is not op.results[0].type:
        raise cannot_run(op, "in this form on the host")
    return [scalars.arithmetic(op, [frame.scalar(value) for value in op.operands])]


@runs(OPS["arith.select"], arith.SelectOp, shapes_only=True)
def run_select(frame: Frame, op: Operation) -> Results:
    condition, if_true, if_false = frame.values(op.operands)
    if not isinstance(condition, int):
        raise cannot_run(op, "in this form on the host")
    return [if_true if condition else if_false]


@runs(arith.ConstantOp, shapes_only=True)
def run_constant(frame: Frame, op: arith.ConstantOp) -> Results:
    if isinstance(op.value, IntegerAttr):
        return [scalars.scalar(op.value.value.data, op.result.type)]
    if isinstance(op.value, FloatAttr):
        return [float_array(op.value.value.data, op.value.type).flat[0]]
    if is_tensor(op.result.type):
        return [constant_view(op, op.value)]
    raise cannot_run(op, "in a host function")


@runs(affine.MapOp, affine.BasisOp, shapes_only=True)
def run_affine(frame: Frame, op: affine.MapOp | affine.BasisOp) -> Results:
    try:
        values = op.values(frame.integers(op.operands))
    except ZeroDivisionError:
        raise Error("division by zero") from None
    return [op.pick(values)] if isinstance(op, affine.MapOp) else values
