"""Lowers the ops of `iree_vector_ext`."""

from collections.abc import Callable, Sequence

from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import AffineMapAttr
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineSymExpr

from hal_explore.dialects.builder import Builder, Condition, Extent, Term
from hal_explore.dialects.linalg_ext import base, indexing
from hal_explore.dialects.matrix import vector_ext
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of, is_tensor, is_vector, shape_of
from hal_explore.dialects.slices import segmented
from hal_explore.passes.editing import erase
from hal_explore.passes.extents import load
from hal_explore.passes.generalization import load_or
from hal_explore.passes.matrix.lowering import LOWERINGS, Lowering
from hal_explore.passes.structured import empty, store
from hal_explore.passes.vector_ops import as_tensor, as_vector

_Transfer = vector_ext.GatherOp | vector_ext.ScatterOp


@LOWERINGS.register(vector_ext.ToLayoutOp)
def _drop_layout(lowering: Lowering, op: vector_ext.ToLayoutOp) -> Sequence[SSAValue]:
    return [op.source]


@LOWERINGS.register(vector_ext.DistributionCastOp)
def _refuse_cast(lowering: Lowering, op: vector_ext.DistributionCastOp) -> Sequence[SSAValue]:
    raise cannot_run(op, "in a kernel that is only partly distributed to threads")


class _Places:
    """Where each element of a gather or scatter is in the base, and whether the mask has it."""

    def __init__(self, b: Builder, op: _Transfer) -> None:
        self._b = b
        self._op = op
        picked = [*op.index_vectors, *([op.mask] if op.mask else [])]
        self._picked = [as_tensor(b, x) if is_vector(x.type) else x for x in picked]

    def _apply(
        self, map: AffineMapAttr, at: Sequence[Extent], symbols: Sequence[Term]
    ) -> list[Extent]:
        indices: list[Extent] = []
        for expr in map.data.results:
            match expr:
                case AffineDimExpr(position):
                    indices.append(at[position])
                case AffineSymExpr(position) if symbols:
                    indices.append(symbols[position])
                case AffineConstantExpr(value):
                    indices.append(value)
                case _:
                    raise cannot_run(self._op, f"with the map {map}")
        return indices

    def of(self, at: Sequence[Extent]) -> tuple[list[Extent], Condition]:
        b, op = self._b, self._op
        first, *others = op.indexing_maps
        picked = [
            load(b, source, self._apply(map, at, ())) if is_tensor(source.type) else b.term(source)
            for source, map in zip(self._picked, others, strict=True)
        ]
        pairs = zip(b.extents(op.offsets), self._apply(first, at, picked), strict=True)
        return [offset + index for offset, index in pairs], picked[-1] if op.mask else True


def _for_each(
    b: Builder,
    shape: Sequence[int],
    body: Callable[[list[Extent], Sequence[Term]], Sequence[Term]],
    carried: Sequence[Term],
) -> Sequence[Term]:
    if not shape:
        return body([], carried)

    def row(index: Extent, outer: Sequence[Term]) -> Sequence[Term]:
        return _for_each(b, shape[1:], lambda at, inner: body([index, *at], inner), outer)

    return b.loop((0, shape[0], 1), row, carried)


def _inserted(b: Builder, value: Term, tensor: Term, at: Sequence[Extent]) -> Term:
    operands = [value.value, tensor.value, *map(b.value, at)]
    return b.term(
        b.insert(stock_tensor.InsertOp.create(operands=operands, result_types=[tensor.type])).result
    )


@LOWERINGS.register(vector_ext.GatherOp)
def _lower_gather(lowering: Lowering, op: vector_ext.GatherOp) -> Sequence[Term]:
    b, places, shape = lowering.b, _Places(lowering.b, op), shape_of(op.vector.type)

    def gather(at: list[Extent], carried: Sequence[Term]) -> Sequence[Term]:
        place, is_wanted = places.of(at)
        value = load_or(b, is_wanted, op.base, place, lambda: b.term(op.padding))
        return [_inserted(b, value, carried[0], at)]

    start = b.term(empty(b, shape, element_of(op.vector.type)))
    return [as_vector(b, _for_each(b, shape, gather, [start])[0].value)]


@LOWERINGS.register(vector_ext.ScatterOp)
def _lower_scatter(lowering: Lowering, op: vector_ext.ScatterOp) -> Sequence[Term]:
    b, places, values = lowering.b, _Places(lowering.b, op), as_tensor(lowering.b, op.vector)

    def scatter(at: list[Extent], carried: Sequence[Term]) -> Sequence[Term]:
        place, is_wanted = places.of(at)

        def write() -> Sequence[Term]:
            if carried:
                return [_inserted(b, load(b, values, at), carried[0], place)]
            store(b, load(b, values, at), op.base, place)
            return ()

        return b.branch(is_wanted, write, lambda: carried)

    carried = [b.term(op.base)] if is_tensor(op.base.type) else []
    return _for_each(b, shape_of(op.vector.type), scatter, carried)


@LOWERINGS.register(vector_ext.ArgCompareOp)
def _lower_arg_compare(lowering: Lowering, op: vector_ext.ArgCompareOp) -> Sequence[Term]:
    b, ending = lowering.b, op.body.block.last_op
    assert ending is not None
    op.body.block.add_op(base.YieldOp.create(operands=ending.operands, location=ending.location))
    erase(ending)
    vectors = (op.values, op.indices, op.start_value, op.start_index)
    values, indices, *starts = (vector and as_tensor(b, vector) for vector in vectors)
    on_tensors = segmented(
        indexing.ArgCompareOp,
        [values, indices, *starts, op.index_base],
        {"dimension": op.dimension},
        [start.type for start in starts if start],
        [op.detach_region(0)],
    )
    b.insert(on_tensors).verify_()
    return [as_vector(b, result) for result in on_tensors.results]
