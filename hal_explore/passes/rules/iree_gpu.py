"""Rules for the `iree_gpu` dialect.

A tensor that passes a barrier has what every thread put into it. So it lies in memory that they
share, and each must change it in place.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, SSAValue

from hal_explore.dialects import iree_gpu, threads
from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import is_tensor, shape_of
from hal_explore.dialects.upstream import tensor
from hal_explore.passes.bounds import GUARDS
from hal_explore.passes.buffers import BUFFERIZATIONS, Buffers
from hal_explore.passes.editing import replace
from hal_explore.passes.extents import SHAPES, SameShapeAs
from hal_explore.passes.rules.gpu import cluster_of
from hal_explore.passes.structured import fill
from hal_explore.passes.threads.workgroup import Workgroup


@SHAPES.register(iree_gpu.ValueBarrierOp, iree_gpu.BufferResourceCastOp)
def _same_shape(b: Builder, op: Operation) -> SameShapeAs:
    return SameShapeAs(op.operands)


@GUARDS.register(iree_gpu.BufferResourceCastOp)
def _drop_cast(b: Builder, op: iree_gpu.BufferResourceCastOp) -> None:
    replace(op, [op.source])


@GUARDS.register(iree_gpu.ValueBarrierOp)
def _guard_barrier(b: Builder, op: iree_gpu.ValueBarrierOp) -> None:
    Workgroup(b, op).mark()


@GUARDS.register(iree_gpu.BarrierRegionOp, iree_gpu.SubgroupScanOp)
def _wait_for_body(b: Builder, op: Operation) -> None:
    """The op is replaced at its `yield`, when its body has been guarded."""


@GUARDS.register(iree_gpu.YieldOp)
def _replace_parent(b: Builder, op: iree_gpu.YieldOp) -> None:
    match parent := op.parent_op():
        case iree_gpu.BarrierRegionOp():
            _split_region(b.before(parent), parent)
        case iree_gpu.SubgroupScanOp():
            _lower_scan(b.before(parent), parent)
        case _:
            raise cannot_run(op, "outside a barrier region or a scan")


def _split_region(b: Builder, op: iree_gpu.BarrierRegionOp) -> None:
    def after_barrier(values: Sequence[SSAValue]) -> Sequence[SSAValue]:
        types = [value.type for value in values]
        return b.insert(iree_gpu.ValueBarrierOp.create(operands=values, result_types=types)).results

    Workgroup(b, op).mark()
    *body, ending = op.body.block.ops
    for argument, value in zip(op.body.block.args, after_barrier(op.inputs), strict=True):
        argument.replace_all_uses_with(value)
    for inner in body:
        inner.detach()
        b.place(inner)
    replace(op, after_barrier(ending.operands))


def _lower_scan(b: Builder, op: iree_gpu.SubgroupScanOp) -> None:
    group, block = Workgroup(b, op), op.combiner.block

    def combine(left: Term, right: Term) -> Term:
        values = dict[SSAValue, SSAValue](zip(block.args, (left.value, right.value), strict=True))
        *steps, ending = (inner.clone(values) for inner in block.ops)
        for step in steps:
            b.place(step)
        combined = ending.operands[0]
        ending.drop_all_references()
        return b.term(combined)

    identity = None if op.identity is None else b.term(op.identity)
    scan = group.scan(b.term(op.value), combine, identity, **cluster_of(group, op))
    replace(op, [scan.exclusive if op.inclusive is None else scan.inclusive, scan.total])


@BUFFERIZATIONS.register(iree_gpu.ValueBarrierOp)
def _bufferize_barrier(buffers: Buffers, op: iree_gpu.ValueBarrierOp) -> bool:
    for value, result in zip(op.inputs, op.outputs, strict=True):
        if is_tensor(value.type):
            buffers.memrefs[result] = _shared_memory(buffers, op, value)
        else:
            result.replace_all_uses_with(value)
    buffers.b.before(op).insert(threads.BarrierOp.of(workgroup_memory=True, bindings=True))
    buffers.replaced.append(op)
    return True


def _shared_memory(buffers: Buffers, op: Operation, value: SSAValue) -> SSAValue:
    fork = threads.threads_around(op)
    assert fork is not None
    if isinstance(value.owner, tensor.EmptyOp) and DYNAMIC_INDEX not in shape_of(value.type):
        buffers.b.before(fork).location = value.owner.location
        return fill(buffers.b, buffers.alloc_like(value), 0).outputs[0]
    memory = buffers.memrefs[value]
    if fork.is_ancestor(memory.owner):
        raise cannot_run(op, "on a tensor that its threads do not share and change in place")
    return memory
