"""Turns blocks that have no loop among them into nested `scf.if`s. No op is copied.

The code built so far ends in a `Jump`: the blocks that control may go to next, and a number that
says which. A block is placed as soon as a jump holds all of its incoming edges, which puts it inside
the scope of every block that dominates it.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects import cf, scf
from xdsl.dialects.builtin import AnyFloat, i1, i32
from xdsl.ir import Attribute, Block, Operation, SSAValue

from hal_explore.dialects.builder import Builder, Condition
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of, integer_bits, is_vector
from hal_explore.passes.control.graph import Edge, edges_of, ending_of

Slot = tuple[Block | None, SSAValue]
"""An argument of a target with that target, or a value that is needed afterwards with None."""


@dataclass
class Jump:
    edges: Counter[Block]
    """How many of each target's incoming edges this stands for."""
    chosen: SSAValue | None
    """The number of the target that is taken, if there are several."""
    values: dict[Slot, SSAValue]


def placeholder(b: Builder, op: Operation, type: Attribute) -> SSAValue:
    """A value to pass where a path has none, and nothing will use it."""
    scalar = element_of(type) if is_vector(type) else type
    if not (integer_bits(scalar) or isinstance(scalar, AnyFloat)):
        raise cannot_run(op, f"where a {type} is passed on only some of the paths")
    return b.constant(0, type)


class Nester:
    """Moves the ops of `blocks` to the builder's insertion point, but for their branches."""

    def __init__(
        self,
        b: Builder,
        first: Operation,
        blocks: Collection[Block],
        numbers: Mapping[Block, int] | None = None,
        kept: Mapping[Block, Sequence[SSAValue]] | None = None,
    ) -> None:
        """`first` is the branch that leads into them. `numbers` fixes those of some targets, and
        `kept` has the values of each block that the last jump must hold."""
        self.b = b
        self.first = first
        self.numbers = dict(numbers or {})
        self.kept = kept or {}
        endings = (first, *map(ending_of, blocks))
        counts = Counter(target for ending in endings for target in ending.successors)
        self.incoming = {block: counts[block] for block in blocks}

    def leave(self, ending: Operation) -> Jump:
        """Place a branch, with all the blocks that it dominates."""
        return self._follow(self._branch(ending))

    def take(self, edge: Edge) -> Jump:
        return self._follow(_jump_along(edge))

    def enter(self, edge: Edge) -> Jump:
        """Place the block that ends in the first branch, and all that it dominates."""
        return self._enter_all(_jump_along(edge), edge.target)

    def chosen(self, jump: Jump) -> SSAValue:
        return jump.chosen or self.b.constant(self._number(next(iter(jump.edges))), i32)

    def goes_to(self, jump: Jump, target: Block) -> Condition:
        return self.b.compare("eq", self.chosen(jump), self._number(target))

    def value_in(self, jump: Jump, slot: Slot) -> SSAValue:
        return jump.values.get(slot) or placeholder(self.b, self.first, slot[1].type)

    def _number(self, target: Block) -> int:
        return self.numbers.setdefault(target, len(self.numbers))

    def _follow(self, jump: Jump) -> Jump:
        while ready := next((t for t, n in jump.edges.items() if self.incoming.get(t) == n), None):
            if len(jump.edges) == 1:
                jump = self._enter(jump, ready)
            else:
                sides = partial(self._enter_all, jump, ready), partial(_without, jump, ready)
                jump = self._either(self.goes_to(jump, ready), *sides)
        return jump

    def _enter_all(self, jump: Jump, block: Block) -> Jump:
        return self._follow(self._enter(jump, block))

    def _enter(self, jump: Jump, block: Block) -> Jump:
        passed: dict[SSAValue, SSAValue] = {arg: jump.values[block, arg] for arg in block.args}
        for argument, value in passed.items():
            argument.replace_all_uses_with(value)
        *ops, ending = block.ops
        for op in ops:
            op.detach()
            self.b.place(op)
        onward = self._branch(ending)
        onward.values |= {slot: value for slot, value in jump.values.items() if slot[0] is None}
        onward.values |= {(None, v): passed.get(v, v) for v in self.kept.get(block, ())}
        return onward

    def _branch(self, ending: Operation, case: int = 0) -> Jump:
        """`case` is the first of a switch's edges that is still to be tested."""
        edge, *others = edges_of(ending)[case:]
        if not others:
            return _jump_along(edge)
        self.b.location = ending.location
        if isinstance(ending, cf.SwitchOp):
            assert ending.case_values is not None
            is_taken = self.b.compare("eq", ending.flag, ending.case_values.get_values()[case])
        else:
            is_taken = self.b.term(ending.operands[0])
        return self._either(
            is_taken, lambda: self.take(edge), lambda: self._follow(self._branch(ending, case + 1))
        )

    def _either(
        self, condition: Condition, then: Callable[[], Jump], otherwise: Callable[[], Jump]
    ) -> Jump:
        """An `scf.if`, whose results are what its two sides' jumps disagree on."""
        b = self.b
        blocks = Block(), Block()
        sides: list[Jump] = []
        for block, build in zip(blocks, (then, otherwise), strict=True):
            with b.inside(block):
                sides.append(build())
        joined = Jump(sides[0].edges + sides[1].edges, None, {})
        differing: dict[Slot, list[SSAValue]] = {}
        for slot in sides[0].values | sides[1].values:
            value, *other = {side.values[slot] for side in sides if slot in side.values}
            if other or any(block.is_ancestor(value.owner) for block in blocks):
                differing[slot] = [self.value_in(side, slot) for side in sides]
            else:
                joined.values[slot] = value
        pairs = list(differing.values())
        if len(joined.edges) > 1:
            pairs.append([self.chosen(side) for side in sides])
        for number, block in enumerate(blocks):
            with b.inside(block):
                b.insert(scf.YieldOp(*(pair[number] for pair in pairs)))
        types = [pair[0].type for pair in pairs]
        op = b.insert(scf.IfOp(b.value(condition, i1), types, blocks[:1], blocks[1:]))
        joined.values |= zip(differing, op.results, strict=False)
        if len(joined.edges) > 1:
            joined.chosen = op.results[-1]
        return joined


def _jump_along(edge: Edge) -> Jump:
    slots = ((edge.target, argument) for argument in edge.target.args)
    return Jump(Counter([edge.target]), None, dict(zip(slots, edge.values, strict=True)))


def _without(jump: Jump, target: Block) -> Jump:
    edges = Counter({other: count for other, count in jump.edges.items() if other is not target})
    values = {slot: value for slot, value in jump.values.items() if slot[0] is not target}
    return Jump(edges, jump.chosen if len(edges) > 1 else None, values)
