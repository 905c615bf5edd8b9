"""Finds the parallel loops that all of a kernel's ops share, along which it can be cut in tiles."""

from collections.abc import Sequence

from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr

from hal_explore.dialects import dispatch
from hal_explore.dialects.upstream import linalg
from hal_explore.dialects.upstream.affine import coefficients, evaluate
from hal_explore.passes.extents import loops_of

SharedLoop = dict[linalg.GenericOp, int]
"""One loop of the fused kernel: its position among each generic's own loops."""


def shared_loops(
    generics: Sequence[linalg.GenericOp], stores: Sequence[dispatch.StoreOp]
) -> list[SharedLoop]:
    """The loops along which no tile needs what another computes or overwrites."""
    tileable = {*generics, *stores}
    is_whole = any(
        use.operation not in tileable
        for op in generics
        for result in op.results
        for use in result.uses
    )
    is_nested = any(store.value.owner not in tileable for store in stores)
    if (
        is_whole
        or is_nested
        or not stores
        or len({store.subspan for store in stores}) < len(stores)
    ):
        return []
    first = stores[0].value
    assert isinstance(first, OpResult)
    assert isinstance(first.op, linalg.GenericOp)
    found = (_connected(first.op, loop) for loop in range(len(first.op.iterator_types)))
    return [
        loop
        for loop in found
        if loop
        and all(op in loop or not op.reductions for op in generics)
        and all(store.value.owner in loop and _updates_in_place(store, loop) for store in stores)
    ]


def _indices(op: linalg.GenericOp, number: int) -> tuple[AffineExpr, ...]:
    return op.indexing_maps.data[number].data.results


def _connected(start: linalg.GenericOp, loop: int) -> SharedLoop | None:
    """Follow a loop through the tensors that pass between ops. None if anything stops it."""
    shared: SharedLoop = {}
    pending: list[tuple[Operation, AffineExpr]] = [(start, AffineDimExpr(loop))]
    while pending:
        op, expr = pending.pop()
        assert isinstance(op, linalg.GenericOp)
        if not isinstance(expr, AffineDimExpr) or expr.position in op.reductions:
            return None
        if op in shared:
            if shared[op] != expr.position:
                return None
            continue
        shared[op] = expr.position
        for number, operand in enumerate(op.operands):
            indices = _indices(op, number)
            axes = [
                axis for axis, index in enumerate(indices) if expr.position in index.used_dims()
            ]
            if not all(_only_grows(indices[axis], len(op.iterator_types)) for axis in axes):
                return None
            if isinstance(producer := operand.owner, linalg.GenericOp):
                if any(indices[axis] != expr for axis in axes):
                    return None
                pending += [(producer, _output_indices(operand)[axis]) for axis in axes]
            if number >= len(op.inputs):
                if len(axes) != 1 or loops_of(op.maps[number]) is None:
                    return None
                for use in op.results[number - len(op.inputs)].uses:
                    if isinstance(user := use.operation, linalg.GenericOp):
                        pending.append((user, _indices(user, use.index)[axes[0]]))
    return shared


def _only_grows(expr: AffineExpr, loops: int) -> bool:
    steps = coefficients(expr)
    return steps is not None and min(steps.values()) >= 0 and evaluate(expr, [0] * loops) >= 0


def _output_indices(result: SSAValue) -> tuple[AffineExpr, ...]:
    assert isinstance(result, OpResult)
    assert isinstance(result.op, linalg.GenericOp)
    return _indices(result.op, len(result.op.inputs) + result.index)


def stored_axis(store: dispatch.StoreOp, loop: SharedLoop) -> int:
    """The dimension of a store's value that a loop runs along."""
    producer = store.value.owner
    assert isinstance(producer, linalg.GenericOp)
    return _output_indices(store.value).index(AffineDimExpr(loop[producer]))


def _updates_in_place(store: dispatch.StoreOp, loop: SharedLoop) -> bool:
    """Whether each tile reads, of the subspan that it stores to, only its own part."""
    axis = stored_axis(store, loop)
    for load in (use.operation for use in store.subspan.uses if use.operation is not store):
        if (
            not isinstance(load, dispatch.LoadOp)
            or load.slice != store.slice
            or not load.is_before_in_block(store)
        ):
            return False
        for use in load.result.uses:
            user = use.operation
            if (
                not isinstance(user, linalg.GenericOp)
                or user not in loop
                or load.result.type != store.value.type
            ):
                return False
            if _indices(user, use.index)[axis] != AffineDimExpr(loop[user]):
                return False
    return True
