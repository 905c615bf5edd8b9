"""The shape and guard of every structured op, and the bufferization of `linalg.generic`."""

from collections.abc import Sequence

from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineDimExpr, AffineExpr

from hal_explore.dialects.builder import Builder, Extent
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.upstream import linalg
from hal_explore.dialects.upstream.affine import evaluate
from hal_explore.passes.bounds import BOUNDS, GUARDS
from hal_explore.passes.buffers import BUFFERIZATIONS, Buffers
from hal_explore.passes.extents import (
    SHAPES,
    SameShapeAs,
    StructuredOp,
    extents_of,
    keeps_outputs_in_registers,
    loop_extents,
)
from hal_explore.passes.structured import generic

_MAX_COEFFICIENT = 2**16
"""A larger factor in an indexing map could overflow with an extent near `MAX_ELEMENTS`."""


@SHAPES.register(linalg.DestinationOp)
def _result_shapes(b: Builder, op: linalg.DestinationOp) -> SameShapeAs:
    return SameShapeAs(op.outputs)


def guard_loops(b: Builder, op: StructuredOp) -> None:
    """The operands agree on the extent of each loop, and every computed index is in bounds."""
    loops = loop_extents(b, op)
    for number, (operand, map) in enumerate(zip(op.operands, op.maps, strict=True)):
        for axis, (expr, extent) in enumerate(
            zip(map.results, extents_of(b, operand), strict=True)
        ):
            where = f"dimension {axis} of operand {number}"
            if isinstance(expr, AffineDimExpr):
                loop = loops[expr.position]
                message = f"the shapes disagree: loop {expr} has extent {{}}, but {where} is {{}}"
                b.check(b.compare("eq", loop, extent), message, loop, extent)
                continue
            low, high = _bounds(b, op, expr, loops)
            inside = b.all([b.compare("sge", low, 0), b.compare("slt", high, extent)])
            no_work = b.any(b.compare("eq", loop_extent, 0) for loop_extent in loops)
            message = f"indices {{}} to {{}} are out of bounds for {where}, of extent {{}}"
            b.check(b.any([inside, no_work]), message, low, high, extent, marks=BOUNDS)


GUARDS.register(linalg.GenericOp, linalg.NamedOp, linalg.AxesOp)(guard_loops)


def _bounds(
    b: Builder, op: Operation, expr: AffineExpr, loops: Sequence[Extent], scale: int = 1
) -> tuple[Extent, Extent]:
    """The least and greatest values of an index expression."""
    if isinstance(expr, AffineDimExpr):
        extent = loops[expr.position]
        if scale > _MAX_COEFFICIENT:
            b.check(
                b.compare("ule", extent, 2**60 // scale),
                "the indices overflow for an extent of {}",
                extent,
            )
        return 0, extent - 1
    if not isinstance(expr, AffineBinaryOpExpr) or not expr.used_dims():
        return evaluate(expr, ()), evaluate(expr, ())
    if expr.kind == AffineBinaryOpKind.Add:
        first, second = (_bounds(b, op, side, loops, scale) for side in (expr.lhs, expr.rhs))
        return first[0] + second[0], first[1] + second[1]
    swapped = expr.kind == AffineBinaryOpKind.Mul and expr.rhs.used_dims()
    term, number = (expr.rhs, expr.lhs) if swapped else (expr.lhs, expr.rhs)
    if number.used_dims() or (evaluate(number, ()) <= 0 and expr.kind != AffineBinaryOpKind.Mul):
        raise cannot_run(op, f"with the index {expr}")
    factor: int = evaluate(number, ())
    low, high = _bounds(
        b, op, term, loops, scale * abs(factor) if expr.kind == AffineBinaryOpKind.Mul else scale
    )
    if expr.kind == AffineBinaryOpKind.Mod:
        return 0, b.minimum(high, factor - 1) if b.range(low).low >= 0 else factor - 1
    step = AffineBinaryOpExpr(expr.kind, AffineDimExpr(0), number)
    ends = evaluate(step, [low]), evaluate(step, [high])
    return ends if factor >= 0 else (ends[1], ends[0])


@BUFFERIZATIONS.register(linalg.GenericOp)
def _bufferize_generic(buffers: Buffers, op: linalg.GenericOp) -> bool:
    if not op.results and not any(operand in buffers.memrefs for operand in op.inputs):
        return False
    if op.results and len(op.results) != len(op.outputs):
        raise cannot_run(op, "on both tensors and memrefs")
    outputs = [_destination(buffers, op, result) for result in op.results] or op.outputs
    inputs = [buffers.memrefs.get(operand, operand) for operand in op.inputs]
    generic(buffers.b, inputs, outputs, op.maps, op.detach_region(0), op.reductions)
    buffers.memrefs |= zip(op.results, outputs, strict=False)
    buffers.replaced.append(op)
    return True


def _destination(buffers: Buffers, op: linalg.GenericOp, result: OpResult) -> SSAValue:
    """The memref for a result. It holds the output operand's values if the op reads them."""
    argument = op.body.block.args[len(op.inputs) + result.index]
    is_read = bool(argument.first_use or op.reductions) or not keeps_outputs_in_registers(op)
    return buffers.writable(op, op.outputs[result.index], result, is_read=is_read)
