import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import memref as stock_memref
from xdsl.dialects.builtin import IntegerAttr, MemRefType
from xdsl.ir import Block, SSAValue
from xdsl.utils.hints import isa

from hal_explore.abi.encoding import bytes_for, round_up
from hal_explore.abi.entry_point import ARGUMENTS, SCRATCH_ALIGNMENT
from hal_explore.dialects import threads
from hal_explore.dialects.builder import Builder, Extent
from hal_explore.dialects.hal.executable import Function, is_entry_point
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of, shape_of, stored_bits
from hal_explore.dialects.upstream import memref
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, replace
from hal_explore.passes.extents import extents_of

_MOST_PRIVATE_ELEMENTS = 1 << 20


@dataclass(frozen=True)
class UseScratch(KernelPass):
    """Each allocation is a view of the entry point's local memory, and lasts as long as its block.

    Threads that are set aside while they hold an allocation each have a copy of their own.
    """

    name = "vmvx-use-scratch"

    def rewrite(self, function: Function, b: Builder) -> None:
        if is_entry_point(function):
            entry = function.body.blocks[0]
            _place(b, entry, entry.args[ARGUMENTS.index("local_memory")], 0)


def _place(b: Builder, block: Block, scratch: SSAValue, offset: Extent) -> None:
    for op in list(block.ops):
        if isinstance(op, memref.AllocOp):
            size = bytes_for(math.prod(extents_of(b.before(op), op.memref)), _bits(op))
            view = _view(b, op, scratch, offset)
            offset = (
                offset + (size + (SCRATCH_ALIGNMENT - 1)) // SCRATCH_ALIGNMENT * SCRATCH_ALIGNMENT
            )
            replace(op, [view])
        inner_offset = offset
        if isinstance(op, threads.ThreadsOp):
            inner_offset = _place_own_copies(b, op, scratch, offset)
        for region in op.regions:
            for inner in region.blocks:
                _place(b, inner, scratch, inner_offset)


def _place_own_copies(
    b: Builder, fork: threads.ThreadsOp, scratch: SSAValue, offset: Extent
) -> Extent:
    """Place the allocations that threads hold while they are set aside, and give their end.

    They share memory with no other, since one thread may be in a block that another has left.
    """
    in_step = threads.ops_in_step(fork)
    end = 0
    for op in ops_in(fork):
        if isinstance(op, memref.AllocOp) and op.parent_op() in in_step:
            own, size = _own_copy(b, op, extents_of(b.before(op), op.memref), _bits(op))
            replace(op, [_view(b, op, scratch, offset + end + own)])
            end += round_up(size, SCRATCH_ALIGNMENT)
    b.before(fork)
    return offset + end


def _bits(op: memref.AllocOp) -> int:
    if not (bits := stored_bits(op.memref.type)):
        raise cannot_run(op, f"on elements of {element_of(op.memref.type)}")
    return bits


def _view(b: Builder, op: memref.AllocOp, scratch: SSAValue, start: Extent) -> SSAValue:
    type = MemRefType(element_of(op.memref.type), shape_of(op.memref.type))
    view = stock_memref.ViewOp.create(
        operands=[scratch, b.value(start), *op.dynamic_sizes], result_types=[type]
    )
    return b.insert(view).result


def _own_copy(
    b: Builder, op: memref.AllocOp, extents: Sequence[Extent], bits: int
) -> tuple[Extent, int]:
    """Where this thread's copy starts among those of all the threads, and their size in bytes."""
    most = math.prod(max(b.range(extent).high, 0) for extent in extents)
    if most > _MOST_PRIVATE_ELEMENTS:
        raise cannot_run(op, "in each thread, with a size that nothing shows to be small")
    size = round_up(bytes_for(most, bits), 16)
    fork, sharing = threads.threads_around(op), op.attributes.get(threads.SHARED_BY)
    assert fork is not None
    sharers = max(sharing.value.data, 1) if isa(sharing, IntegerAttr) else 1
    id = b.term(b.insert(threads.ThreadIdOp.among(fork.last_id + 1)).result)
    return id // sharers * size, (fork.last_id // sharers + 1) * size
