"""Rules for the loops whose iterations are independent: `scf.forall` and `kernel.update`."""

from collections.abc import Sequence

from xdsl.ir import Operation

from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder, Extent
from hal_explore.dialects.upstream.forall import ForallOp, InParallelOp, ParallelInsertSliceOp
from hal_explore.passes.bounds import GUARDS, check_size, guard_slice
from hal_explore.passes.buffers import BUFFERIZATIONS, Buffers
from hal_explore.passes.extents import SHAPES, SameShapeAs
from hal_explore.passes.parallel_loops import ParallelLoop, iterate, trip_counts
from hal_explore.passes.rules.control_flow import check_step


@SHAPES.register(ForallOp, kernel.UpdateOp)
def _result_shapes(b: Builder, op: ParallelLoop) -> SameShapeAs:
    return SameShapeAs(op.outputs)


@GUARDS.register(ForallOp)
def _guard_forall(b: Builder, op: ForallOp) -> None:
    for step in b.extents(op.steps):
        check_step(b, step)
    check_size(b, trip_counts(b, op))


@GUARDS.register(kernel.UpdateOp)
def _guard_update(b: Builder, op: kernel.UpdateOp) -> None:
    check_size(b, trip_counts(b, op))


@GUARDS.register(ParallelInsertSliceOp)
def _guard_insertion(b: Builder, op: ParallelInsertSliceOp) -> None:
    """The checks go before the `in_parallel`, which holds nothing but insertions."""
    ending = op.parent_op()
    assert ending is not None
    b.before(ending).location = op.location
    guard_slice(b, op)


@BUFFERIZATIONS.register(ForallOp, kernel.UpdateOp)
def _bufferize_loop(buffers: Buffers, op: ParallelLoop) -> bool:
    b = buffers.b
    block = op.body.block
    targets = [buffers.writable(op, op.outputs[result.index], result) for result in op.results]
    buffers.memrefs |= zip(op.results, targets, strict=True)
    for argument, target in zip(block.args[len(op.counters) :], targets or op.outputs, strict=True):
        if isinstance(op, ForallOp):
            buffers.memrefs[argument] = target
        else:
            argument.replace_all_uses_with(target)

    def body(at: Sequence[Extent]) -> None:
        for counter, index in zip(op.counters, at, strict=True):
            counter.replace_all_uses_with(b.value(index))
        for inner in list(block.ops):
            inner.detach()
            b.place(inner)

    iterate(b, op, body)
    buffers.replaced.append(op)
    return True


@BUFFERIZATIONS.register(InParallelOp)
def _bufferize_insertions(buffers: Buffers, op: InParallelOp) -> bool:
    insertions = [inner for inner in op.body.ops if isinstance(inner, ParallelInsertSliceOp)]
    moved = [inner for inner in insertions if not buffers.analysis.is_in_place_already(inner)]
    buffers.copy_at_once([(inner.source, buffers.view(inner)) for inner in moved])
    buffers.replaced.append(op)
    return True


@BUFFERIZATIONS.register(ParallelInsertSliceOp)
def _bufferize_insertion(buffers: Buffers, op: Operation) -> bool:
    """Its `in_parallel` has made the copy."""
    return True
