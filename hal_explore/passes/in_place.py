"""Decides which tensors bufferization can keep where they are, and which it must copy.

A tensor is a value, so no later write may change it. By default a load or a slice is a view, an op
that changes a tensor writes to a new allocation, and a store copies. There are three exceptions:

- A view is copied if something may write what it views before its last use.
- An op overwrites its operand if that has memory of its own, and nothing needs it afterwards.
- A chain of such ops that ends in a store is computed in the store's slice, unless that would
  change what some load of the subspan reads.
"""

from collections.abc import Iterator, Sequence

from xdsl.dialects import scf
from xdsl.dialects import tensor as stock_tensor
from xdsl.ir import Block, Operation, OpResult, SSAValue

from hal_explore.dialects import dispatch, kernel
from hal_explore.dialects.codegen import StoreToBufferOp
from hal_explore.dialects.shapes import is_tensor
from hal_explore.dialects.slices import Slice, dynamic_of
from hal_explore.dialects.upstream import linalg, memref
from hal_explore.dialects.upstream.forall import ForallOp, ParallelInsertSliceOp
from hal_explore.passes.destinations import VectorWrite, Writer, start_of, starts_of
from hal_explore.passes.editing import ancestor_in
from hal_explore.passes.extents import keeps_outputs_in_registers


class InPlaceAnalysis:
    def __init__(self, ops: Sequence[Operation], *, overlapping: bool) -> None:
        """`overlapping` says that a subspan that is written may share bytes with another."""
        self.overlapping = overlapping
        self.stores = [op for op in ops if isinstance(op, dispatch.StoreOp)]
        self.writers = [*filter(_writes_memory, ops)] if overlapping else []
        self.overwriters: dict[SSAValue, list[Operation]] = {}
        """The ops that write over each tensor: one, or one in each side of a branch."""
        for op in ops:
            for start in starts_of(op):
                if is_tensor(start.type) and (_is_last_use(start, op) or _goes_back(start, op)):
                    self.overwriters.setdefault(start, []).append(op)
        self.snapshots = {
            op
            for op in ops
            if (isinstance(op, dispatch.LoadOp) and self._may_change(op))
            or (isinstance(op, stock_tensor.ExtractSliceOp) and self._is_overwritten_early(op))
        }
        """The loads and slices that must be copied."""
        self.direct: dict[SSAValue, dispatch.StoreOp] = {}
        """Each result that is computed in the slice of a store, with that store."""
        for store in self.stores:
            self.direct |= dict.fromkeys(self._chain_into(store), store)

    def may_overwrite(self, start: SSAValue, op: Operation) -> bool:
        return op in self.overwriters.get(start, ())

    def is_in_place_already(self, insertion: ParallelInsertSliceOp) -> bool:
        start, update = start_of(insertion.source), insertion.source.owner
        return start is not None and isinstance(update, Operation) and _goes_back(start, update)

    def _is_overwritten_early(self, op: stock_tensor.ExtractSliceOp) -> bool:
        return not all(
            _is_over_before(reader, writer, _block_of(op.source))
            for writer in self.overwriters.get(op.source, ())
            for reader in _readers(op.result)
        )

    def _may_change(self, op: dispatch.LoadOp) -> bool:
        """Whether a store may come between a load and a use of what it loaded."""
        users = {ancestor_in(op.parent, reader) for reader in _readers(op.result)}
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
        chain = [store.value]
        while (start := start_of(chain[-1])) is not None and chain[-1].owner in (
            self.overwriters.get(start, ())
        ):
            chain.append(start)
        first = chain[-1].owner
        if self.overlapping or not isinstance(first, Writer) or first.parent is not store.parent:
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
    if isinstance(op, linalg.GenericOp | VectorWrite | kernel.UpdateOp):
        return not op.results
    return isinstance(op, dispatch.StoreOp | memref.StoreOp | kernel.StoreOp | StoreToBufferOp)


def _block_of(value: SSAValue) -> Block | None:
    return value.owner if isinstance(value.owner, Block) else value.owner.parent


def _readers(value: SSAValue) -> Iterator[Operation]:
    """The ops that use a tensor, or a slice of it."""
    for use in value.uses:
        yield use.operation
        if isinstance(use.operation, stock_tensor.ExtractSliceOp):
            yield from _readers(use.operation.result)


def _is_last_use(start: SSAValue, op: Operation) -> bool:
    """Whether `start` has memory of its own, which nothing needs once `op` has begun."""
    block = _block_of(start)
    if isinstance(start.owner, Block):
        has_own_memory = isinstance(start.owner.parent_op(), scf.ForOp | scf.WhileOp)
    else:
        has_own_memory = isinstance(start.owner, Writer)
    if not has_own_memory:
        return False
    # In a loop, the next iteration would need it again.
    around = op
    while around.parent is not block:
        parent = around.parent_op()
        if not isinstance(parent, scf.IfOp):
            return False
        around = parent
    others = [use.operation for use in start.uses]
    if isinstance(op, scf.IfOp):
        others = [user for user in others if not op.is_ancestor(user)]
    else:
        others.remove(op)
    # A tensor that is stored may have been computed in its subspan.
    return all(
        _is_over_before(user, op, block) and not isinstance(user, dispatch.StoreOp)
        for user in others
    )


def _goes_back(start: SSAValue, op: Operation) -> bool:
    """Whether a forall only takes its output, or a slice of it, for `op`, and inserts that there again.

    IREE counts on this being done in place: the tiles of a scatter overlap, though its writes do not.
    """
    if not isinstance(op, kernel.UpdateOp | ForallOp):
        return False
    taking = start.owner if isinstance(start.owner, stock_tensor.ExtractSliceOp) else None
    shared = taking.source if taking else start
    others = [use.operation for use in shared.uses if use.operation is not (taking or op)]
    if len(others) != 1 or not isinstance(insertion := others[0], ParallelInsertSliceOp):
        return False
    if insertion.dest is not shared or insertion.source.owner is not op:
        return False
    if start_of(insertion.source) is not start:
        return False
    place = Slice.of(insertion)
    if taking:
        return start.has_one_use() and place == Slice.of(taking)
    return op.outputs.count(start) == 1 and not any(place.offsets) and set(place.strides) <= {1}


def _is_over_before(user: Operation, op: Operation, block: Block | None) -> bool:
    """Whether, in one run of a block that holds both, `user` cannot run once `op` has begun."""
    first, second = ancestor_in(block, user), ancestor_in(block, op)
    assert first is not None
    assert second is not None
    if first is not second:
        return first.is_before_in_block(second)
    if not isinstance(first, scf.IfOp) or first in (user, op):
        return False
    side = next(region.block for region in first.regions if region.is_ancestor(op))
    return not side.is_ancestor(user) or _is_over_before(user, op, side)


def _reads_in_step(
    op: Operation, store: dispatch.StoreOp, writer: Operation, result: SSAValue
) -> bool:
    """Whether `op` loads the stored slice only for `writer`, which reads each element, then writes it."""
    if (
        not isinstance(op, dispatch.LoadOp)
        or op.slice != store.slice
        or op.parent is not store.parent
    ):
        return False
    if not isinstance(writer, linalg.GenericOp):
        readers = list(_readers(op.result))
        if op.result is start_of(result) and writer in readers:
            readers.remove(writer)
        return op.result.type == store.value.type and all(
            _is_over_before(reader, writer, op.parent) for reader in readers
        )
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
