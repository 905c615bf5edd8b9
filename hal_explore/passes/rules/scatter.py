"""Rules for `iree_linalg_ext.scatter`, which touches only the slices that its indices pick."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.linalg_ext.scatter import ScatterOp
from hal_explore.dialects.syntax import INDEX
from hal_explore.passes.bounds import GUARDS, check_index, check_range, check_same_shape
from hal_explore.passes.extents import extents_of, rank_of
from hal_explore.passes.generalization import GENERALIZATIONS
from hal_explore.passes.updates import Output, apply_region, element_at, repeat, update


@GUARDS.register(ScatterOp)
def _guard_scatter(b: Builder, op: ScatterOp) -> None:
    """Each index is checked later, where it is loaded."""
    updates, whole = extents_of(b, op.updates), extents_of(b, op.original)
    batch = updates[: op.batch_rank]
    depth = len(op.indexed_axes)
    check_same_shape(b, extents_of(b, op.indices), [*batch, depth][: rank_of(op.indices)])
    if op.mask is not None:
        check_same_shape(b, extents_of(b, op.mask), batch)
    for axis, size in enumerate(updates[op.batch_rank :], depth):
        check_range(b, axis, 0, size, 1, whole[axis])


@GENERALIZATIONS.register(ScatterOp)
def _generalize_scatter(b: Builder, op: ScatterOp) -> Sequence[SSAValue]:
    """Slices that may have the same indices are applied in order. Their elements are independent."""
    extents = extents_of(b, op.updates)
    in_order = 0 if op.unique_indices.value.data else op.batch_rank

    def body(parallel: Sequence[Term], outputs: Sequence[Output]) -> None:
        repeat(b, extents[:in_order], lambda at: _scatter(b, op, [*at, *parallel], outputs[0]))

    return update(b, op, [op.original], extents[in_order:], body, is_partial=True)


def _scatter(b: Builder, op: ScatterOp, at: Sequence[Extent], output: Output) -> None:
    """Apply one element of the updates."""
    batch = at[: op.batch_rank]
    whole = extents_of(b, op.original)

    def combine() -> Sequence[Term]:
        new = element_at(b, op.updates, at)
        picked: dict[int, Term] = {}
        for position, axis in enumerate(op.indexed_axes):
            index = element_at(b, op.indices, [*batch, position][: rank_of(op.indices)])
            picked[axis] = b.convert(index, INDEX)
        for axis, index in picked.items():
            check_index(b, axis, index, whole[axis])
        place = [*(picked[axis] for axis in sorted(picked)), *at[op.batch_rank :]]
        # An element that is only replaced is not read: it need not have been written before.
        old = output.read(place) if op.body.block.args[1].first_use else new
        output.write(apply_region(b, op.body, [new, old]), place)
        return ()

    is_wanted = op.mask is None or b.compare("ne", element_at(b, op.mask, batch), 0)
    b.branch(is_wanted, combine)
