"""Finds a kernel's one parallel loop, if workgroups can take turns at its iterations.

Every workgroup repeats what is outside the loop. So nothing there may compute a tensor, write memory
or read what the loop writes, and each result must be computed where it is stored.
"""

import math

from xdsl.dialects import arith
from xdsl.dialects import memref as stock_memref
from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Block, Operation, SSAValue

from hal_explore.abi.machine import Machine
from hal_explore.dialects import dispatch, kernel
from hal_explore.dialects.builder import Builder, Extent
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.interface import SubspanOp, needs_distribution
from hal_explore.dialects.shapes import is_memref, is_tensor, stored_bits
from hal_explore.dialects.upstream import memref, tensor
from hal_explore.dialects.upstream.forall import ForallOp
from hal_explore.passes.editing import ops_in
from hal_explore.passes.in_place import InPlaceAnalysis, loads_from
from hal_explore.passes.parallel_loops import ParallelLoop, trip_counts
from hal_explore.passes.spirv.loops import iterations_in

_ITERATIONS_WORTH_SHARING = 1 << 12
"""On the CPU, a tile of an update runs about this many iterations, with those of its inner loops."""
_READS = (dispatch.LoadOp, stock_tensor.ExtractSliceOp, stock_tensor.ExtractOp)


def spread(b: Builder, function: Function, machine: Machine) -> Extent | None:
    """Mark the loop as `kernel.SPREAD` and count its tiles. None if there is no such loop."""
    *ops, _ = function.body.block.ops
    loop = next((op for op in ops if isinstance(op, ParallelLoop)), None)
    if loop is None:
        return None
    is_bufferized = isinstance(loop, ForallOp) and loop.is_on_workgroups and not loop.results
    can_repeat = _touches_only_its_own if is_bufferized else _can_repeat
    if not all(op is loop or can_repeat(op, loop) for op in ops):
        return None
    if isinstance(loop, ForallOp) and loop.mapping and not loop.is_on_workgroups:
        return None
    if not _works_in_place(function, loop):
        return None
    size = 1
    if isinstance(loop, kernel.UpdateOp) and not machine.is_gpu:
        inner = iterations_in(loop, b.ranges)
        if not inner.has_unbounded:
            size = max(_ITERATIONS_WORTH_SHARING // (inner.bounded + 1), 1)
    loop.attributes[kernel.SPREAD] = IntegerAttr(size, i64)
    return (math.prod(trip_counts(b.before(loop), loop)) + (size - 1)) // size


def _can_repeat(op: Operation, loop: ParallelLoop) -> bool:
    if isinstance(op, dispatch.StoreOp):
        return op.value.owner is loop
    if op.regions or isinstance(op, memref.AllocOp):
        return False
    if isinstance(op, (*_READS, tensor.EmptyOp, arith.ConstantOp)):
        return True
    if any(map(is_memref, op.operand_types)):
        return any(map(is_memref, op.result_types))  # It only makes a view.
    return not any(map(is_tensor, (*op.operand_types, *op.result_types)))


def _root_of(memory: SSAValue) -> Operation | Block:
    """What made the memref that this one is a view of."""
    while isinstance(op := memory.owner, Operation) and any(map(is_memref, op.operand_types[:1])):
        memory = op.operands[0]
    return memory.owner


def _touches_only_its_own(op: Operation, loop: ParallelLoop) -> bool:
    """Whether an op beside a forall on memrefs does the same when each workgroup runs it.

    Each has its own allocations then, as in IREE, so no op may use what the loop leaves in one.
    """
    for inner in (op, *ops_in(op)):
        if isinstance(inner, dispatch.LoadOp) or needs_distribution(inner):
            return False
        if isinstance(inner, stock_memref.DeallocOp) or any(map(is_memref, inner.result_types)):
            continue
        for operand in filter(lambda value: is_memref(value.type), inner.operands):
            root = _root_of(operand)
            if isinstance(root, SubspanOp):
                if not root.is_read_only_in(root.required_layout().layout):
                    return False
            elif loop.is_before_in_block(op):
                return False
    return True


def _works_in_place(function: Function, loop: ParallelLoop) -> bool:
    # Elements that share a byte cannot be written at the same time.
    if any((stored_bits(output.type) or 0) < 8 for output in loop.outputs):
        return False
    analysis = InPlaceAnalysis(ops_in(function), overlapping=False)
    if any(op.parent is loop.parent for op in analysis.snapshots):
        return False
    stores = (store for store in analysis.stores if store.parent is loop.parent)
    if any(analysis.direct.get(store.value) is not store for store in stores):
        return False
    for result in loop.results:
        start = loop.outputs[result.index]
        store = analysis.direct.get(result)
        if store is None:
            return False
        if not (isinstance(start.owner, tensor.EmptyOp) or loads_from(start, store)):
            return False
        loads = [use.operation for use in store.subspan.uses if use.operation is not store]
        if any(use.operation is not loop for load in loads for use in load.results[0].uses):
            return False
    return True
