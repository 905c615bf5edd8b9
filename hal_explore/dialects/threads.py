"""The `kernel` ops to which every use of threads is lowered.

The threads of a `kernel.threads` go in step. Each in turn runs up to the next `kernel.sync`, where
it is set aside to be resumed once the others have come as far. Threads that part at a branch or a
loop meet again at its end, and until then those on the other path are *inactive*.
"""

from typing import Self

from xdsl.dialects.builtin import IndexType, IntegerAttr, UnitAttr, i1
from xdsl.ir import Operation
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.traits import IsTerminator, MemoryReadEffect, Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.syntax import INDEX, index_attr

MAX_THREADS = 1024
DIVERGENT_BARRIER = "only some threads reach this barrier: thread {} does not"
THREADED = "kernel.threaded"
"""On a function whose threads are yet to be forked: the name of the op that first needed them."""
FORKED = "kernel.forked"
"""Marks a function that has a `kernel.threads`."""
SERIAL = "kernel.serial"
"""Marks a function whose workgroups must run in turn."""
ALIKE = "kernel.alike"
"""Marks a shader whose threads all do the same, so that two of them stand for all."""
SHARED_BY = "kernel.shared_by"
"""On an allocation among threads: how many neighbours share one copy, which starts with any values."""
WORKGROUP_MEMORY = "kernel.workgroup_memory"
"""On an allocation that the source placed in workgroup memory: the type that it had there."""


@op_definition
class ThreadsOp(IRDLOperation):
    """Runs its body on `count` threads, and ends when they all have.

    Their ids are `stride` apart, from 0 or, inside another such op, from the id of its thread.
    """

    name = "kernel.threads"
    count = prop_def(IntegerAttr[IndexType])
    stride = prop_def(IntegerAttr[IndexType])
    body = region_def("single_block")
    assembly_format = "$count `stride` $stride attr-dict-with-keyword $body"

    @property
    def last_id(self) -> int:
        outer = threads_around(self)
        own = (self.count.value.data - 1) * self.stride.value.data
        return own + (outer.last_id if outer else 0)

    def verify_(self) -> None:
        if min(self.count.value.data, self.stride.value.data) < 1 or self.last_id >= MAX_THREADS:
            raise error_at(self, f"a workgroup has from 1 to {MAX_THREADS:,} threads")


@op_definition
class JoinOp(IRDLOperation):
    name = "kernel.join"
    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict"


@op_definition
class ThreadIdOp(IRDLOperation):
    """This thread's number in a workgroup of `count`, with x fastest."""

    name = "kernel.thread_id"
    count = prop_def(IntegerAttr[IndexType])
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "`of` $count attr-dict"

    @classmethod
    def among(cls, count: int) -> Self:
        return cls.create(properties={"count": index_attr(count)}, result_types=[INDEX])

    def verify_(self) -> None:
        threads = threads_around(self)
        if self.count.value.data <= (threads.last_id if threads else 0):
            raise error_at(self, "the workgroup has more threads than this says")


@op_definition
class SyncOp(IRDLOperation):
    """Every active thread has run what comes before this op when any runs what comes after."""

    name = "kernel.sync"
    assembly_format = "attr-dict"


@op_definition
class BarrierOp(IRDLOperation):
    """A sync that all the workgroup's threads must reach, and that orders their accesses."""

    name = "kernel.barrier"
    workgroup_memory = opt_prop_def(UnitAttr)
    bindings = opt_prop_def(UnitAttr)
    assembly_format = "(`workgroup_memory` $workgroup_memory^)? (`bindings` $bindings^)? attr-dict"

    @classmethod
    def of(cls, *, workgroup_memory: bool, bindings: bool) -> Self:
        orders = {"workgroup_memory": workgroup_memory, "bindings": bindings}
        return cls.create(properties={name: UnitAttr() for name in orders if orders[name]})


@op_definition
class IsActiveOp(IRDLOperation):
    """Whether there is a thread `distance` places after this one, and it is active.

    Only a branch or loop with a sync inside makes threads inactive.
    """

    name = "kernel.is_active"
    distance = operand_def(IndexType)
    result = result_def(i1)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$distance attr-dict"


@op_definition
class FirstInactiveOp(IRDLOperation):
    """The id of the first thread that is inactive, or -1 if all are active."""

    name = "kernel.first_inactive"
    result = result_def(IndexType)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "attr-dict"


Sync = SyncOp | BarrierOp
Query = ThreadIdOp | IsActiveOp | FirstInactiveOp


def threads_around(op: Operation) -> ThreadsOp | None:
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, ThreadsOp):
        parent = parent.parent_op()
    return parent


def ops_in_step(fork: ThreadsOp) -> set[Operation]:
    """The syncs of these threads, and the branches and loops around them."""
    found: set[Operation] = set()

    def visit(op: Operation) -> bool:
        inner = [child for region in op.regions for block in region.blocks for child in block.ops]
        is_own = op is fork or not isinstance(op, ThreadsOp)
        if is_own and (sum(map(visit, inner)) or isinstance(op, Sync)):
            found.add(op)
        return op in found

    visit(fork)
    return found


OPS = (ThreadsOp, JoinOp, ThreadIdOp, SyncOp, BarrierOp, IsActiveOp, FirstInactiveOp)
