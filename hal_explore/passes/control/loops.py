"""Replaces the blocks of each loop with one block, which holds an `scf.for` or an `scf.while`."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from xdsl.dialects import arith, cf, scf
from xdsl.dialects.builtin import i1, i32
from xdsl.ir import Block, Operation, Region, SSAValue, Use

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.ranges import Interval
from hal_explore.dialects.semantics import predicate_of
from hal_explore.dialects.shapes import integer_bits
from hal_explore.passes.control.acyclic import Nester, Slot, placeholder
from hal_explore.passes.control.graph import (
    Edge,
    branch_by,
    edges_of,
    ending_of,
    outermost_loops,
    reverse_postorder,
)


def collapse_loops(b: Builder, start: Block, inside: Collection[Block]) -> list[Block]:
    """Afterwards only edges to `start` close a cycle. Gives the other blocks that remain."""
    assert start.parent is not None
    outside = set(start.parent.blocks) - set(inside)
    for members in outermost_loops(start, inside):
        header = _only_entry(b, members)
        _Loop(b, header, collapse_loops(b, header, members)).collapse()
    return reverse_postorder(start, set(start.parent.blocks) - outside)[1:]


def discard(block: Block) -> None:
    assert block.parent is not None
    block.parent.detach_block(block)
    block.drop_all_references()


def _add_block_before(block: Block, new: Block) -> Block:
    assert block.parent is not None
    block.parent.insert_block_before(new, block)
    return new


def _only_entry(b: Builder, members: list[Block]) -> Block:
    """The block by which a loop is entered. If there are several, a new one chooses among them.

    It adds the new blocks that belong to the loop to `members`.
    """
    entries = [m for m in members if any(p not in members for p in m.predecessors())]
    if len(entries) == 1:
        return entries[0]
    arguments = [argument for entry in entries for argument in entry.args]
    header = _add_block_before(entries[0], Block(arg_types=[i32, *(a.type for a in arguments)]))
    for number, entry in enumerate(entries):
        for use in list(entry.uses):
            # The edge goes by way of a block that fills in the other entries' arguments.
            detour = _add_block_before(entry, Block(arg_types=entry.arg_types))
            passed = [
                detour.args[argument.index]
                if argument.block is entry
                else placeholder(b, use.operation, argument.type)
                for argument in arguments
            ]
            detour.add_op(cf.BranchOp(header, b.constant(number, i32), *passed))
            use.operation.successors[use.index] = detour
            if use.operation.parent in members:
                members.append(detour)
    received = dict(zip(arguments, header.args[1:], strict=True))
    edges = [Edge(entry, [received[argument] for argument in entry.args]) for entry in entries]
    header.add_op(branch_by(header.args[0], edges))
    ending_of(header).location = ending_of(entries[0]).location
    return header


class _Counting(NamedTuple):
    """How a loop counts, as an `scf.for` does."""

    position: int
    """The counter's, among the header's arguments."""
    stop: SSAValue
    step: SSAValue


class _Loop:
    def __init__(self, b: Builder, header: Block, body: Sequence[Block]) -> None:
        self.b = b
        self.header = header
        self.body = body
        self.blocks = [header, *body]
        self.test = ending_of(header)
        targets = (target for block in self.blocks for target in ending_of(block).successors)
        self.exits = [target for target in dict.fromkeys(targets) if target not in self.blocks]
        self.kept = {
            block: list(filter(self._uses_after, _values_of(block))) for block in self.blocks
        }
        self.later_uses = {v: self._uses_after(v) for kept in self.kept.values() for v in kept}

    def _block_around(self, op: Operation) -> Block | None:
        block = op.parent
        while block is not None and block.parent is not self.header.parent:
            block = block.parent_block()
        return block

    def _uses_after(self, value: SSAValue) -> list[Use]:
        return [use for use in value.uses if self._block_around(use.operation) not in self.blocks]

    def collapse(self) -> None:
        if not self.exits:
            raise cannot_run(self.test, "in a loop that has no exit")
        whole = _add_block_before(self.header, Block(arg_types=self.header.arg_types))
        starts = list(whole.args)
        for use in list(self.header.uses):
            if use.operation.parent not in self.blocks:
                use.operation.successors[use.index] = whole
        with self.b.inside(whole):
            self.b.location = self.test.location
            counting = self._counting()
            results = self._as_for(starts, counting) if counting else self._as_while(starts)
        for value, uses in self.later_uses.items():
            for use in uses:
                use.operation.operands[use.index] = results[value]
        for block in self.blocks:
            discard(block)

    def _as_while(self, starts: Sequence[SSAValue]) -> dict[SSAValue, SSAValue]:
        """The whole loop is the `before` region, which says at its end whether to go on."""
        b = self.b
        numbers = {target: number for number, target in enumerate((*self.exits, self.header))}
        nester = Nester(b, self.test, self.body, numbers, self.kept)
        slots: list[Slot] = [(to, arg) for to in (self.header, *self.exits) for arg in to.args]
        slots += [(None, value) for value in self.later_uses]
        before = Block(arg_types=self.header.arg_types)
        with b.inside(before):
            jump = nester.enter(Edge(self.header, before.args))
            b.location = self.test.location
            passed = [nester.value_in(jump, slot) for slot in slots]
            goes_on = b.value(nester.goes_to(jump, self.header), i1)
            b.insert(scf.ConditionOp(goes_on, *passed, nester.chosen(jump)))
        types = [*(value.type for value in passed), i32]
        after = Block(arg_types=types)
        with b.inside(after):
            b.insert(scf.YieldOp(*after.args[: len(starts)]))
        *results, chosen = b.insert(scf.WhileOp(starts, types, [before], [after])).results
        ended = dict(zip(slots, results, strict=True))
        edges = [Edge(to, [ended[to, argument] for argument in to.args]) for to in self.exits]
        b.insert(branch_by(chosen, edges))
        return {value: ended[None, value] for value in self.later_uses}

    def _counting(self) -> _Counting | None:
        """Whether the header only tests `counter < stop`, and each trip adds the same step."""
        test = self.test
        if not isinstance(test, cf.ConditionalBranchOp):
            return None
        comparison = test.cond.owner
        if not isinstance(comparison, Operation) or comparison.name != "arith.cmpi":
            return None
        counter, stop = comparison.operands
        others = [op for op in self.header.ops if op not in (test, comparison)]
        leaving = [block for block in self.blocks if {*ending_of(block).successors} & {*self.exits}]
        if (
            predicate_of(comparison) != "slt"
            or counter not in self.header.args
            or not all(isinstance(op, arith.ConstantOp) for op in others)
            or leaving != [self.header]
            or test.then_block in self.exits
            or not test.cond.has_one_use()
            or counter in (*self.later_uses, *test.else_arguments)
        ):
            return None
        position = self.header.args.index(counter)
        steps = {
            self._step(counter, edge.values[position])
            for block in self.blocks
            for edge in edges_of(ending_of(block))
            if edge.target is self.header
        }
        step, stop = steps.pop(), self._before_loop(stop)
        if steps or step is None or stop is None:
            return None
        ranges, every = self.b.ranges, Interval.every(integer_bits(counter.type) or 64)
        may_wrap = ranges[stop].high - 1 + ranges[step].high > every.high
        return None if may_wrap or ranges[step].low < 1 else _Counting(position, stop, step)

    def _step(self, counter: SSAValue, following: SSAValue) -> SSAValue | None:
        if not isinstance(addition := following.owner, Operation) or addition.name != "arith.addi":
            return None
        others = [operand for operand in addition.operands if operand is not counter]
        return self._before_loop(others[0]) if len(others) == 1 else None

    def _before_loop(self, value: SSAValue) -> SSAValue | None:
        """The value, or an equal constant, if the loop has it before it starts."""
        owner = value.owner
        if isinstance(owner, arith.ConstantOp):
            return self.b.constant(self.b.ranges[value].low, value.type)
        block = owner if isinstance(owner, Block) else self._block_around(owner)
        return None if block in self.blocks else value

    def _as_for(self, starts: Sequence[SSAValue], counting: _Counting) -> dict[SSAValue, SSAValue]:
        b = self.b
        for constant in [op for op in self.header.ops if isinstance(op, arith.ConstantOp)]:
            constant.detach()
            b.place(constant)
        counter = self.header.args[counting.position]
        carried = [argument for argument in self.header.args if argument is not counter]
        _, leaving = edges_of(self.test)
        body = Block(arg_types=[argument.type for argument in (counter, *carried)])
        for old, new in zip((counter, *carried), body.args, strict=True):
            old.replace_all_uses_with(new)
        initial = [starts[argument.index] for argument in carried]
        loop = scf.ForOp(starts[counter.index], counting.stop, counting.step, initial, Region(body))
        with b.inside(body):
            jump = Nester(b, self.test, self.body).take(edges_of(self.test)[0])
            b.location = self.test.location
            b.insert(scf.YieldOp(*(jump.values[self.header, argument] for argument in carried)))
        results: dict[SSAValue, SSAValue] = dict(zip(carried, b.insert(loop).results, strict=True))
        b.insert(cf.BranchOp(leaving.target, *(results.get(v, v) for v in leaving.values)))
        return {value: results.get(value, value) for value in self.later_uses}


def _values_of(block: Block) -> list[SSAValue]:
    return [*block.args, *(result for op in block.ops for result in op.results)]
