"""The graph that the branches of `cf` make of a region's blocks."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from xdsl.dialects import cf
from xdsl.dialects.builtin import DenseIntElementsAttr, VectorType, i32
from xdsl.ir import Block, Operation, SSAValue

from hal_explore.dialects.opaque import cannot_run


class Edge(NamedTuple):
    target: Block
    values: Sequence[SSAValue]


def ending_of(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def edges_of(ending: Operation) -> list[Edge]:
    """Where a branch may go. The last edge is the one that it takes by default."""
    match ending:
        case cf.BranchOp():
            return [Edge(ending.successor, ending.arguments)]
        case cf.ConditionalBranchOp():
            return [
                Edge(ending.then_block, ending.then_arguments),
                Edge(ending.else_block, ending.else_arguments),
            ]
        case cf.SwitchOp():
            cases = map(Edge, ending.case_blocks, ending.case_operand)
            return [*cases, Edge(ending.default_block, ending.default_operands)]
        case _:
            raise cannot_run(ending)


def branch_by(number: SSAValue | None, edges: Sequence[Edge]) -> Operation:
    """A branch that takes the edge with this number, an i32. With one edge it needs none."""
    *cases, default = edges
    if not cases:
        return cf.BranchOp(default.target, *default.values)
    assert number is not None
    numbers = DenseIntElementsAttr.from_list(VectorType(i32, [len(cases)]), range(len(cases)))
    return cf.SwitchOp(
        number,
        default.target,
        default.values,
        numbers,
        [case.target for case in cases],
        [case.values for case in cases],
    )


def reverse_postorder(start: Block, inside: Collection[Block]) -> list[Block]:
    """The blocks that `start` reaches through `inside`. Only an edge of a loop goes backward."""
    finished: list[Block] = []
    seen = {start}
    path = [(start, iter(ending_of(start).successors))]
    while path:
        block, successors = path[-1]
        following = next((s for s in successors if s in inside and s not in seen), None)
        if following is None:
            finished.append(block)
            path.pop()
        else:
            seen.add(following)
            path.append((following, iter(ending_of(following).successors)))
    return finished[::-1]


def outermost_loops(start: Block, inside: Collection[Block]) -> list[list[Block]]:
    """The largest sets of blocks that all reach each other, without going back to `start`."""
    order = reverse_postorder(start, inside)[1:]
    remaining = set(order)
    loops: list[list[Block]] = []
    # Kosaraju's algorithm: in this order, what still reaches a block is also reached from it.
    for first in order:
        if first not in remaining:
            continue
        remaining.remove(first)
        members = [first]
        for member in members:
            for predecessor in member.predecessors():
                if predecessor in remaining:
                    remaining.remove(predecessor)
                    members.append(predecessor)
        if len(members) > 1 or first in ending_of(first).successors:
            loops.append(members)
    return loops
