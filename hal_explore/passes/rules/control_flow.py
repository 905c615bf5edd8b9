"""Rules for `scf.for`, `scf.while`, `scf.if` and the `cf` dialect.

A tensor that a loop carries has one memref for the whole loop, so it must keep its shape. Whatever a
region yields is copied there, unless it was computed there.
"""

from collections.abc import Sequence

from xdsl.dialects import cf, scf
from xdsl.ir import Operation, SSAValue

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import is_tensor
from hal_explore.passes.bounds import GUARDS, is_memory
from hal_explore.passes.buffers import BUFFERIZATIONS, Buffers
from hal_explore.passes.destinations import (
    carries_tensors,
    is_defined_in,
    kept_positions,
    passed_on,
    start_of,
)
from hal_explore.passes.editing import erase
from hal_explore.passes.extents import SHAPES, SameShapeAs, ShapeByResult, extents_of


@SHAPES.register(scf.ForOp)
def _for_shapes(b: Builder, op: scf.ForOp) -> SameShapeAs:
    return SameShapeAs(op.iter_args)


@SHAPES.register(scf.WhileOp)
def _while_shapes(b: Builder, op: scf.WhileOp) -> ShapeByResult:
    def shape(number: int) -> list[Extent]:
        return _shape_outside(b, op, passed_on(op.before_region)[number])

    return ShapeByResult(shape)


@SHAPES.register(scf.IfOp)
def _if_shapes(b: Builder, op: scf.IfOp) -> ShapeByResult:
    def shape(number: int) -> list[Extent]:
        sides = (_shape_outside(b, op, passed_on(region)[number]) for region in op.regions)
        return [
            first if first == second else b.select(b.term(op.cond), first, second)
            for first, second in zip(*sides, strict=True)
        ]

    return ShapeByResult(shape)


def _shape_outside(b: Builder, op: Operation, value: SSAValue) -> list[Extent]:
    """The shape of a tensor that leaves a region. Its memory is found before the region runs."""
    extents = extents_of(b, value)
    needed = [extent.value for extent in extents if isinstance(extent, Term)]
    for part in needed:
        if is_defined_in(op, part):
            raise cannot_run(op, "with a result whose shape is computed inside it")
        if isinstance(part.owner, Operation):
            needed += [operand for operand in part.owner.operands if operand not in needed]
    return extents


@GUARDS.register(scf.ForOp)
def _guard_for(b: Builder, op: scf.ForOp) -> None:
    _refuse_memrefs(b, op)
    check_step(b, b.extent(op.step))


def check_step(b: Builder, step: Extent) -> None:
    b.check(b.compare("sgt", step, 0), "a loop's step must be positive, not {}", step)


def _refuse_memrefs(b: Builder, op: Operation) -> None:
    types = (*op.operand_types, *op.result_types)
    if any(is_memory(type) and not is_tensor(type) for type in types):
        raise cannot_run(op, "on memrefs or subspans")


GUARDS.register(scf.WhileOp, scf.IfOp, scf.ConditionOp)(_refuse_memrefs)


@GUARDS.register(scf.YieldOp)
def _guard_yield(b: Builder, op: scf.YieldOp) -> None:
    if not isinstance(op.parent_op(), scf.ForOp | scf.WhileOp):
        return
    for value, carried in zip(op.operands, _receivers(op), strict=True):
        pairs = zip(extents_of(b, carried), extents_of(b, value), strict=True)
        for axis, (before, after) in enumerate(pairs):
            message = (
                "a tensor that a loop carries must keep its shape, "
                f"but dimension {axis} goes from {{}} to {{}}"
            )
            b.check(b.compare("eq", before, after), message, before, after)


def _receivers(op: scf.YieldOp | scf.ConditionOp) -> Sequence[SSAValue]:
    """The arguments or results that take what a region ends with."""
    parent = op.parent_op()
    assert parent is not None
    if isinstance(parent, scf.WhileOp) and isinstance(op, scf.YieldOp):
        return parent.before_region.block.args
    return parent.results


@BUFFERIZATIONS.register(scf.ForOp)
def _bufferize_for(buffers: Buffers, op: scf.ForOp) -> bool:
    if not carries_tensors(op):
        return False
    for start, argument, result in zip(
        op.iter_args, op.body.block.args[1:], op.results, strict=True
    ):
        if is_tensor(start.type):
            memory = buffers.writable(op, start, result)
            buffers.memrefs[argument] = buffers.memrefs[result] = memory
    buffers.carriers.append(op)
    return True


@BUFFERIZATIONS.register(scf.WhileOp)
def _bufferize_while(buffers: Buffers, op: scf.WhileOp) -> bool:
    if not carries_tensors(op):
        return False
    memrefs = buffers.memrefs
    kept = dict(zip(kept_positions(op), op.results, strict=True))
    for argument, start in zip(op.before_region.block.args, op.arguments, strict=True):
        if is_tensor(start.type):
            result = kept.get(argument.index)
            memrefs[argument] = buffers.writable(op, start, result)
            if result is not None:
                memrefs[result] = memrefs[argument]
    for argument, result in zip(op.after_region.block.args, op.results, strict=True):
        if is_tensor(result.type):
            if result not in memrefs:
                memrefs[result] = buffers.memory_for(result)
            memrefs[argument] = memrefs[result]
    buffers.carriers.append(op)
    return True


@BUFFERIZATIONS.register(scf.IfOp)
def _bufferize_if(buffers: Buffers, op: scf.IfOp) -> bool:
    if not carries_tensors(op):
        return False
    for result in op.results:
        if is_tensor(result.type):
            start = start_of(result)
            if start is not None and buffers.analysis.may_overwrite(start, op):
                buffers.memrefs[result] = buffers.memrefs[start]
            else:
                buffers.memrefs[result] = buffers.memory_for(result)
    buffers.carriers.append(op)
    return True


@BUFFERIZATIONS.register(scf.YieldOp, scf.ConditionOp)
def _bufferize_ending(buffers: Buffers, op: scf.YieldOp | scf.ConditionOp) -> bool:
    values = op.args if isinstance(op, scf.ConditionOp) else op.operands
    buffers.copy_at_once(
        [
            (value, buffers.memrefs[receiver])
            for value, receiver in zip(values, _receivers(op), strict=True)
            if is_tensor(value.type)
        ]
    )
    return True


@GUARDS.register(cf.AssertOp)
def _guard_assert(b: Builder, op: cf.AssertOp) -> None:
    # In a check's message, braces would stand for values.
    b.check(b.term(op.arg), op.msg.data.replace("{", "(").replace("}", ")"))
    erase(op)
