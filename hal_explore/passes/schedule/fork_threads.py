"""Decides which code each thread runs, and which runs once for the whole workgroup."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import MemRefType, StringAttr
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from hal_explore.dialects import iree_gpu, kernel, threads
from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import is_tensor
from hal_explore.dialects.spirv.conversion import is_workgroup_memory
from hal_explore.dialects.upstream import gpu, memref
from hal_explore.dialects.upstream.forall import ForallOp
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, replace
from hal_explore.passes.threads.collectives import is_pure, leave_tiles_to_one_thread
from hal_explore.passes.threads.foralls import FORKS, MAPPED, SHARES, Level, level_of
from hal_explore.passes.threads.workgroup import Workgroup

_Barrier = threads.BarrierOp | iree_gpu.ValueBarrierOp
_TellsThreadsApart = threads.ThreadIdOp | threads.Sync


@dataclass(frozen=True)
class ForkThreads(KernelPass):
    """What each thread runs is in a `kernel.threads`, or in an `scf.forall` that will become one.

    A kernel that uses its thread's id, or a subgroup op, runs whole on each thread. In any other, only
    the foralls that are mapped to threads do, and the rest stands for the work of the workgroup.
    """

    name = "kernel-fork-threads"
    SWEEPS = False

    is_gpu: bool = False
    """Whether a workgroup is one invocation, which cannot have threads."""

    def rewrite(self, function: Function, b: Builder) -> None:
        first_need = function.attributes.pop(threads.THREADED, None)
        group = Workgroup(b, function.body.block.last_op or function)
        if first_need is None and not group.has_size:
            return
        if threads.FORKED in function.attributes and not self.is_gpu:
            return
        ops = ops_in(function)
        outside = _outside_foralls(function)
        is_explicit = any(map(_tells_threads_apart, outside))
        if not is_explicit:
            for barrier in [op for op in outside if isinstance(op, _Barrier)]:
                replace(barrier, barrier.operands)
        if self.is_gpu:
            _refuse_threads(function, first_need)
            return
        for op in ops:
            if isinstance(op, memref.AllocOp) and _is_shared(op):
                op.attributes[threads.WORKGROUP_MEMORY] = op.memref.type
        for loop in _foralls_in(outside):
            if is_explicit:
                _share(loop)
                _end_with_barrier(b, loop)
            else:
                _fork(Workgroup(b, loop), loop)
        if is_explicit:
            leave_tiles_to_one_thread(group, function)
            _fork_function(group, function, outside)


def _is_shared(op: memref.AllocOp) -> bool:
    type = op.memref.type
    return isa(type, MemRefType) and (
        type.memory_space == gpu.WORKGROUP or is_workgroup_memory(type)
    )


def _tells_threads_apart(op: Operation) -> bool:
    return isinstance(op, _TellsThreadsApart) and not isinstance(op, threads.BarrierOp)


def _needs_threads(op: Operation) -> bool:
    return isinstance(op, _TellsThreadsApart | _Barrier | threads.ThreadsOp)


def _outside_foralls(root: Operation) -> list[Operation]:
    """The ops in `root`, but not those inside a forall that is mapped to threads."""
    found: list[Operation] = []
    for op in (op for region in root.regions for block in region.blocks for op in block.ops):
        found.append(op)
        if op.regions and level_of(op) is None:
            found += _outside_foralls(op)
    return found


def _foralls_in(ops: Sequence[Operation]) -> list[ForallOp]:
    return [op for op in ops if isinstance(op, ForallOp) and level_of(op)]


def _refuse_threads(function: Function, first_need: object) -> None:
    if op := next(filter(_needs_threads, ops_in(function)), None):
        name = first_need.data if isinstance(first_need, StringAttr) else op.name
        message = f"cannot run '{name}' on Vulkan, where each workgroup is one invocation"
        raise error_at(op, message, 'a kernel with threads runs on device="cpu"')


def _keep_serial(loop: ForallOp) -> None:
    """One thread runs all the iterations, which it can unless they depend on being threads."""
    if any(map(_needs_threads, ops_in(loop))):
        raise cannot_run(loop, "with a barrier or a subgroup op, in code that each thread runs")


def _share(loop: ForallOp) -> None:
    """Divide a forall among threads that are running already. Their tensors are their own."""
    if loop.results:
        return _keep_serial(loop)
    loop.attributes[MAPPED] = SHARES
    for inner in _foralls_in(_outside_foralls(loop)):
        if (level_of(loop), level_of(inner)) == (Level.SUBGROUP, Level.LANE):
            _share(inner)
        else:
            _keep_serial(inner)
    return None


def _end_with_barrier(b: Builder, loop: ForallOp) -> None:
    """A forall ends when all its iterations have."""
    if MAPPED in loop.attributes and loop.next_op is not None:
        b.before(loop.next_op).location = loop.location
        b.insert(threads.BarrierOp.of(workgroup_memory=True, bindings=True))


def _fork(group: Workgroup, loop: ForallOp) -> None:
    if not group.has_size and not any(map(_needs_threads, ops_in(loop))):
        return
    loop.attributes[MAPPED] = FORKS
    _hoist_shared(loop, loop)
    outside = _outside_foralls(loop)
    if level_of(loop) is Level.SUBGROUP and any(map(_tells_threads_apart, outside)):
        raise cannot_run(loop, "on subgroups, with a thread's op outside any forall on lanes")
    for inner in _foralls_in(outside):
        if (level_of(loop), level_of(inner)) != (Level.SUBGROUP, Level.LANE):
            _keep_serial(inner)
        elif any(isinstance(op, _Barrier) for op in ops_in(inner)):
            raise cannot_run(inner, "on lanes, with a barrier for the whole workgroup inside")
        else:
            _fork(group, inner)


def _hoist_shared(root: Operation, before: Operation) -> None:
    """Workgroup memory is allocated once, whichever threads come to its allocation."""
    assert before.parent is not None
    for op in ops_in(root):
        if threads.WORKGROUP_MEMORY in op.attributes:
            if any(root.is_ancestor(size.owner) for size in op.operands):
                raise cannot_run(op, "of workgroup memory whose size each thread computes")
            op.detach()
            before.parent.insert_op_before(op, before)


def _fork_function(group: Workgroup, function: Function, ops: Sequence[Operation]) -> None:
    b = group.b
    *body, ending = function.body.block.ops
    b.before(ending).location = function.location
    fork = group.fork(group.thread_count, body=tuple)
    (join,) = fork.body.ops
    for loop in (op for op in ops if isinstance(op, ForallOp) and op.is_on_workgroups):
        # One of our workgroups may stand for several of the forall's in turn, in the same memory.
        # At the start of the body, a barrier would hide a race with what comes before the forall.
        b.before(loop.body.block.last_op or loop)
        group.barrier()
    for op in body:
        is_own = any(fork.is_ancestor(operand.owner) for operand in op.operands)
        if is_own or not _runs_once(op):
            op.detach()
            fork.body.block.insert_op_before(op, join)
    _hoist_shared(fork, fork)


def _runs_once(op: Operation) -> bool:
    """Whether one run of an op does for all the threads, if its operands are the same in all."""
    if isinstance(op, kernel.CheckOp):
        return not op.attributes  # A check of bounds must stay next to its access.
    if op.regions or _needs_threads(op) or any(map(is_tensor, op.result_types)):
        return False
    return is_pure(op)
