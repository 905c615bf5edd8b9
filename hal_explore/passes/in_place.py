"""Decides which tensors bufferization can keep in their subspans, and which it must copy.

A tensor is a value, so no later write may change it. By default a load is a view of its subspan, a
`linalg.generic` writes to a new allocation, and a store copies. There are three exceptions:

- A load is copied if something may write its subspan before its last use.
- A generic overwrites its output operand if that is another generic's result with no other use.
- A chain of such generics that ends in a store is computed in the store's slice, unless that would
  change what some load of the subspan reads.
"""

from collections.abc import Iterator, Sequence

from xdsl.ir import Operation, OpResult, SSAValue

from hal_explore.dialects import dispatch, kernel
from hal_explore.dialects.slices import dynamic_of
from hal_explore.dialects.upstream import linalg, memref, vector
from hal_explore.passes.editing import ancestor_in
from hal_explore.passes.extents import keeps_outputs_in_registers


class InPlaceAnalysis:
    def __init__(self, ops: Sequence[Operation], *, overlapping: bool) -> None:
        """`overlapping` says that a subspan that is written may share bytes with another."""
        self.overlapping = overlapping
        self.stores = [op for op in ops if isinstance(op, dispatch.StoreOp)]
        self.writers = [*filter(_writes_memory, ops)] if overlapping else []
        self.snapshots = {
            op for op in ops if isinstance(op, dispatch.LoadOp) and self._may_change(op)
        }
        """The loads that must be copied."""
        self.direct: dict[SSAValue, dispatch.StoreOp] = {}
        """Each result that is computed in the slice of a store, with that store."""
        for store in self.stores:
            self.direct |= dict.fromkeys(self._chain_into(store), store)

    def _may_change(self, op: dispatch.LoadOp) -> bool:
        """Whether a store may come between a load and a use of what it loaded."""
        users = {ancestor_in(op.parent, use.operation) for use in op.result.uses}
        own = (store for store in self.stores if store.subspan is op.subspan)
        writers = self.writers if self.overlapping else own
        stores = {ancestor_in(op.parent, writer) for writer in writers}
        later = op.next_op if stores else None
        while users and later is not None:
            if later in stores:
                return True
            users.discard(later)
            later = later.next_op
        return False

    def _chain_into(self, store: dispatch.StoreOp) -> list[SSAValue]:
        """The results that can be computed in the store's slice, last first."""
        chain = list(_overwritten_results(store.value))
        first = chain[-1].owner
        if (
            self.overlapping
            or not isinstance(first, linalg.GenericOp)
            or first.parent is not store.parent
        ):
            return []
        if chain[-1] in self.direct or store.value in self.direct:
            return []
        # The slice must be known before the first op of the chain runs.
        places = (store.subspan, *(value for field in store.slice for value in dynamic_of(field)))
        if any(
            (isinstance(p.owner, Operation) and first.is_before_in_block(p.owner))
            or p.owner is first
            for p in places
        ):
            return []
        others = (use.operation for use in store.subspan.uses if use.operation is not store)
        return (
            chain if all(_reads_in_step(user, store, first, chain[-1]) for user in others) else []
        )


def _writes_memory(op: Operation) -> bool:
    if isinstance(op, linalg.GenericOp | vector.TransferWriteOp):
        return not op.results
    return isinstance(op, dispatch.StoreOp | memref.StoreOp | kernel.StoreOp)


def may_overwrite(start: SSAValue, op: Operation) -> bool:
    """Whether `op` may write its result over `start`, its output operand."""
    return (
        isinstance(start.owner, linalg.GenericOp)
        and start.owner.parent is op.parent
        and start.has_one_use()
    )


def _overwritten_results(value: SSAValue) -> Iterator[SSAValue]:
    """The value, and each earlier result that was overwritten to make it."""
    yield value
    while isinstance(value, OpResult) and isinstance(op := value.op, linalg.GenericOp):
        if not may_overwrite(value := op.outputs[value.index], op):
            return
        yield value


def _reads_in_step(
    op: Operation, store: dispatch.StoreOp, writer: linalg.GenericOp, result: SSAValue
) -> bool:
    """Whether `op` loads the stored slice only for `writer`, which reads each element, then writes it."""
    if (
        not isinstance(op, dispatch.LoadOp)
        or op.slice != store.slice
        or op.parent is not store.parent
    ):
        return False
    assert isinstance(result, OpResult)
    own = len(writer.inputs) + result.index
    start = writer.outputs[result.index]
    is_pointwise = not writer.reductions and keeps_outputs_in_registers(writer)
    # Any other start would be copied in before the op reads its inputs.
    is_pointwise &= not writer.body.block.args[own].first_use or loads_from(start, store)
    return op.result.type == store.value.type and all(
        use.operation is writer
        and (
            use.index == own
            or (
                is_pointwise
                and use.index < len(writer.inputs)
                and writer.maps[use.index] == writer.maps[own]
            )
        )
        for use in op.result.uses
    )


def loads_from(value: SSAValue, store: dispatch.StoreOp) -> bool:
    return isinstance(value.owner, dispatch.LoadOp) and value.owner.subspan is store.subspan
