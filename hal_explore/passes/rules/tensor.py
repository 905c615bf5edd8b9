"""Rules for the `tensor` ops that make or cast a tensor, or access one element."""

from collections.abc import Sequence

from xdsl.dialects import tensor as stock_tensor
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from hal_explore.abi.encoding import linear_index
from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.shapes import element_of, shape_of
from hal_explore.dialects.slices import merge
from hal_explore.dialects.upstream import linalg, tensor
from hal_explore.passes.bounds import (
    BOUNDS,
    ELEMENT_BOUNDS,
    GUARDS,
    check_indices,
    fold_dim,
    guard_new_memory,
    guard_result_sizes,
    guard_same_shape,
)
from hal_explore.passes.buffers import BUFFERIZATIONS, Buffers
from hal_explore.passes.destinations import Insertion, VectorWrite, Writer
from hal_explore.passes.editing import replace
from hal_explore.passes.extents import SHAPES, SameShapeAs, extents_of, load, rank_of
from hal_explore.passes.generalization import GENERALIZATIONS, by_element, inline_body
from hal_explore.passes.structured import copy, empty_like, fill, generic, store

GUARDS.register(tensor.EmptyOp, stock_tensor.SplatOp)(guard_new_memory)
GUARDS.register(stock_tensor.FromElementsOp, tensor.GenerateOp, tensor.RankOp)(guard_result_sizes)
GUARDS.register(stock_tensor.CastOp, tensor.BitcastOp)(guard_same_shape)
GUARDS.register(stock_tensor.DimOp)(fold_dim)
by_element(tensor.GenerateOp)(inline_body)


@SHAPES.register(tensor.EmptyOp, tensor.GenerateOp)
def _given_shape(b: Builder, op: tensor.EmptyOp | tensor.GenerateOp) -> list[Extent]:
    return b.extents(merge(shape_of(op.result.type), op.dynamic_sizes))


@BUFFERIZATIONS.register(tensor.EmptyOp)
def _bufferize_empty(buffers: Buffers, op: tensor.EmptyOp) -> bool:
    """An op finds memory for what it would overwrite, so only other uses need an allocation."""
    if inputs := [use for use in op.result.uses if not _is_overwritten(use.operation, use.index)]:
        buffers.memrefs[op.result] = buffers.alloc_like(op.result)
        if any(_needs_values(use.operation, use.index) for use in inputs):
            fill(buffers.b, buffers.memrefs[op.result], 0)
    buffers.replaced.append(op)
    return True


def _is_overwritten(op: Operation, number: int) -> bool:
    if isinstance(op, linalg.GenericOp):
        return number >= len(op.inputs)
    if isinstance(op, Insertion):
        return op.operands[number] is op.dest and (number > 0 or isinstance(op, VectorWrite))
    return isinstance(op, Writer)


def _needs_values(op: Operation, number: int) -> bool:
    return not isinstance(op, linalg.GenericOp) or op.uses_values_of(number)


@SHAPES.register(stock_tensor.SplatOp)
def _splat_shape(b: Builder, op: stock_tensor.SplatOp) -> list[Extent]:
    return b.extents(merge(shape_of(op.result.type), op.operands[1:]))


@GENERALIZATIONS.register(stock_tensor.SplatOp)
def _generalize_splat(b: Builder, op: stock_tensor.SplatOp) -> Sequence[SSAValue]:
    return fill(b, empty_like(b, op.result), op.operands[0]).results


@by_element(stock_tensor.FromElementsOp)
def _listed_element(b: Builder, op: stock_tensor.FromElementsOp, at: list[Term]) -> Term:
    position = linear_index(at, extents_of(b, op.result))
    chosen = b.term(op.elements[0] if op.elements else 0, element_of(op.result.type))
    for number, element in enumerate(op.elements[1:], 1):
        chosen = b.term(b.select(b.compare("eq", position, number), element, chosen))
    return chosen


@GENERALIZATIONS.register(tensor.RankOp)
def _generalize_rank(b: Builder, op: tensor.RankOp) -> Sequence[SSAValue]:
    return [b.value(rank_of(op.source))]


@SHAPES.register(stock_tensor.CastOp, tensor.BitcastOp)
def _cast_shape(b: Builder, op: Operation) -> list[Extent]:
    return extents_of(b, op.operands[0])


@GENERALIZATIONS.register(stock_tensor.CastOp)
def _generalize_cast(b: Builder, op: stock_tensor.CastOp) -> Sequence[SSAValue]:
    return copy(b, op.source, empty_like(b, op.results[0])).results


@GENERALIZATIONS.register(tensor.BitcastOp)
def _generalize_bitcast(b: Builder, op: tensor.BitcastOp) -> Sequence[SSAValue]:
    def body(elements: Sequence[Term]) -> list[Term]:
        return [b.cast("bitcast", elements[0], element_of(op.result.type))]

    maps = [AffineMap.identity(rank_of(op.source))] * 2
    return generic(b, [op.source], [empty_like(b, op.result)], maps, body).results


@GUARDS.register(stock_tensor.ExtractOp)
def _guard_extract(b: Builder, op: stock_tensor.ExtractOp) -> None:
    check_indices(b, op.tensor, op.indices, ELEMENT_BOUNDS)


@BUFFERIZATIONS.register(stock_tensor.ExtractOp)
def _bufferize_extract(buffers: Buffers, op: stock_tensor.ExtractOp) -> bool:
    b = buffers.b
    replace(op, [load(b, buffers.memrefs[op.tensor], b.extents(op.indices))])
    return True


@SHAPES.register(stock_tensor.InsertOp)
def _insert_shape(b: Builder, op: stock_tensor.InsertOp) -> SameShapeAs:
    return SameShapeAs([op.dest])


@GUARDS.register(stock_tensor.InsertOp)
def _guard_insert(b: Builder, op: stock_tensor.InsertOp) -> None:
    check_indices(b, op.dest, op.indices, BOUNDS)


@by_element(stock_tensor.InsertOp)
def _insert_element(b: Builder, op: stock_tensor.InsertOp, at: list[Term]) -> Term:
    here = b.all(b.compare("eq", *pair) for pair in zip(at, op.indices, strict=True))
    return b.term(b.select(here, op.scalar, load(b, op.dest, at)))


@BUFFERIZATIONS.register(stock_tensor.InsertOp)
def _bufferize_insert(buffers: Buffers, op: stock_tensor.InsertOp) -> bool:
    b = buffers.b
    target = buffers.memrefs[op.result] = buffers.writable(op, op.dest, op.result)
    store(b, b.term(op.scalar), target, b.extents(op.indices))
    buffers.replaced.append(op)
    return True
