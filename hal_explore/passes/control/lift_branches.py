from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import cf, func, scf
from xdsl.ir import Block, Operation, Region

from hal_explore.dialects import util
from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.slices import integers_in
from hal_explore.passes.base import KernelPass
from hal_explore.passes.control.acyclic import Nester
from hal_explore.passes.control.graph import ending_of, reverse_postorder
from hal_explore.passes.control.loops import collapse_loops, discard
from hal_explore.passes.editing import erase, ops_in, replace


@dataclass(frozen=True)
class LiftBranches(KernelPass):
    """The only control flow is `scf.for`, `scf.while` and `scf.if`, so each region is one block.

    A loop of blocks that counts as an `scf.for` does is one again.
    """

    name = "kernel-lift-branches"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        lift_branches(function, b)


def lift_branches(function: Function, b: Builder) -> None:
    # Outer regions come first, so that `Ranges` knows the counters around an inner loop.
    _join_blocks(b, function.body)
    ops = ops_in(function)
    for op in ops:
        if isinstance(op, scf.ExecuteRegionOp):
            _join_blocks(b, op.region)
            replace(op, _inline(b.before(op), op.region))
    for op in reversed(ops):
        if isinstance(op, scf.IndexSwitchOp):
            replace(op, _test_cases(b.before(op), op, 0))


def _join_blocks(b: Builder, region: Region) -> None:
    entry, *others = region.blocks
    if not others:
        return
    reached = reverse_postorder(entry, set(others))
    for block in set(others) - set(reached):
        discard(block)
    last = _only_exit(region, reached)
    blocks = [block for block in collapse_loops(b, entry, {*reached, last}) if block is not last]
    first = ending_of(entry)
    jump = Nester(b.before(first), first, blocks).leave(first)
    ending = ending_of(last)
    ending.detach()
    ending.operands = [jump.values[last, argument] for argument in last.args]
    erase(first)
    entry.add_op(ending)
    for block in (*blocks, last):
        discard(block)


def _only_exit(region: Region, blocks: Sequence[Block]) -> Block:
    """Send each block that leaves the region to a new one, which does so for it."""
    endings = [ending for ending in map(ending_of, blocks) if not ending.successors]
    for ending in endings:
        if not isinstance(ending, func.ReturnOp | util.ReturnOp | scf.YieldOp):
            raise cannot_run(ending)
    if not endings:
        raise cannot_run(ending_of(blocks[-1]), "in a loop that has no exit")
    last = Block(arg_types=endings[0].operand_types)
    last.add_op(endings[0].clone())
    ending_of(last).operands = last.args
    region.add_block(last)
    for ending in endings:
        branch: Operation = cf.BranchOp(last, *ending.operands)
        branch.location = ending.location
        assert ending.parent is not None
        ending.parent.add_op(branch)
        erase(ending)
    return last


def _inline(b: Builder, region: Region) -> list[Term]:
    """Move a region's ops to the insertion point, and give what it yields."""
    *ops, ending = region.block.ops
    for op in ops:
        op.detach()
        b.place(op)
    return [b.term(value) for value in ending.operands]


def _test_cases(b: Builder, op: scf.IndexSwitchOp, first: int) -> Sequence[Term]:
    cases = integers_in(op.cases)
    if first == len(cases):
        return _inline(b, op.default_region)
    return b.branch(
        b.compare("eq", op.arg, cases[first]),
        lambda: _inline(b, op.case_regions[first]),
        lambda: _test_cases(b, op, first + 1),
    )
