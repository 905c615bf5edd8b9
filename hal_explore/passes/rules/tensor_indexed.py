"""Rules for `tensor.gather` and `tensor.scatter`. Each index is checked where it is loaded."""

from collections.abc import Sequence

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.slices import integers_in
from hal_explore.dialects.syntax import INDEX
from hal_explore.dialects.upstream import tensor
from hal_explore.passes.bounds import GUARDS, check_index, check_same_shape
from hal_explore.passes.extents import SHAPES, SameShapeAs, extents_of, load, rank_of
from hal_explore.passes.generalization import by_element


def _picked_shape(b: Builder, op: tensor.IndexedOp) -> list[Extent]:
    """The shape of a gather's result, or of a scatter's source."""
    whole = extents_of(b, op.whole)
    picked = integers_in(op.dims)
    rest = (1 if axis in picked else whole[axis] for axis in op.kept_axes)
    return [*extents_of(b, op.indices)[:-1], *rest]


SHAPES.register(tensor.GatherOp)(_picked_shape)


@SHAPES.register(tensor.ScatterOp)
def _scatter_shape(b: Builder, op: tensor.ScatterOp) -> SameShapeAs:
    return SameShapeAs([op.whole])


@GUARDS.register(tensor.GatherOp)
def _guard_gather(b: Builder, op: tensor.GatherOp) -> None:
    check_same_shape(b, _picked_shape(b, op), extents_of(b, op.result))


@GUARDS.register(tensor.ScatterOp)
def _guard_scatter(b: Builder, op: tensor.ScatterOp) -> None:
    check_same_shape(b, _picked_shape(b, op), extents_of(b, op.source))


def _coordinates(b: Builder, op: tensor.IndexedOp, at: Sequence[Extent]) -> dict[int, Term]:
    """The checked indices that the index tensor holds at `at`, by the axis that each indexes."""
    extents = extents_of(b, op.whole)
    found = {
        axis: b.convert(load(b, op.indices, [*at, position]), INDEX)
        for position, axis in enumerate(integers_in(op.dims))
    }
    for axis, index in found.items():
        check_index(b, axis, index, extents[axis])
    return found


@by_element(tensor.GatherOp)
def _gather_element(b: Builder, op: tensor.GatherOp, at: list[Term]) -> Term:
    batch = rank_of(op.indices) - 1
    picked = _coordinates(b, op, at[:batch])
    rest = dict(zip(op.kept_axes, at[batch:], strict=True))
    return load(b, op.source, [(rest | picked)[axis] for axis in range(rank_of(op.source))])


@by_element(tensor.ScatterOp)
def _scatter_element(b: Builder, op: tensor.ScatterOp, at: list[Term]) -> Term:
    """Each element looks through all the indices for one that points to it."""
    *batch, _ = extents_of(b, op.indices)

    def search(outer: list[Extent], found: Sequence[Term]) -> Sequence[Term]:
        if len(outer) < len(batch):
            return b.loop((0, batch[len(outer)], 1), lambda i, x: search([*outer, i], x), found)
        picked = _coordinates(b, op, outer)
        inner = [0 if axis in picked else at[axis] for axis in op.kept_axes]
        here = b.all(b.compare("eq", at[axis], index) for axis, index in picked.items())
        return [b.select(here, load(b, op.source, [*outer, *inner]), found[0])]

    return search([], [load(b, op.whole, at)])[0]
