"""Selections and loops as `scf`.

A function's variable that is only loaded and stored whole is no memory here. Its value is carried
through the branches and loops that store to it, and starts undefined.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import integer_bits
from hal_explore.dialects.spirv import memory, structure
from hal_explore.dialects.spirv.instructions import Instruction
from hal_explore.dialects.syntax import INDEX
from hal_explore.passes.editing import ops_in
from hal_explore.passes.from_spirv.addresses import pointee_of
from hal_explore.passes.from_spirv.values import as_term, filled, undefined

_MOST_COPIES = 64
"""A block is raised once for each path to it inside its construct. Structured code has few."""


class Shader(Protocol):
    b: Builder

    def term(self, value: SSAValue) -> Term: ...

    def define(self, values: Sequence[SSAValue], terms: Sequence[Term]) -> None: ...

    def raise_op(self, op: Operation) -> None: ...


_HAS_RETURNED = Block(arg_types=[i1]).args[0]
"""Stands for one more variable, which says whether the thread is to skip all that follows."""
_Path = Callable[[], Sequence[Term]]
_Ending = Callable[[Operation, Sequence[Term]], Sequence[Term]]
"""What a path yields, from the op that ends it and the values which that op passes on."""


class _Counted(NamedTuple):
    """A loop whose first argument counts up to a limit, as `scf.for` becomes."""

    body: Block
    stop: SSAValue
    step: SSAValue


class ControlFlow:
    def __init__(self, shader: Shader) -> None:
        self._shader, self._b = shader, shader.b
        self._variables: dict[SSAValue, Term | None] = {}
        self._copies = Counter[Block]()
        self._may_return = set[Operation]()

    def declare(self, variable: SSAValue, value: Term | None) -> None:
        self._variables[variable] = value

    def holds(self, variable: SSAValue) -> bool:
        return variable in self._variables

    def value_of(self, variable: SSAValue) -> Term:
        return self._variables[variable] or as_term(undefined(self._b, pointee_of(variable.type)))

    def raise_function(self, function: structure.FuncOp) -> None:
        self._follow(self._start_of(function.body.blocks[0]), None, lambda _ending, _passed: ())

    def raise_construct(self, op: structure.Construct) -> None:
        if not op.body.blocks:
            return
        inner = ops_in(op)
        stores = (store for store in inner if isinstance(store, memory.StoreOp))
        changed = [*dict.fromkeys(store.pointer for store in stores if self.holds(store.pointer))]
        if any(isinstance(ending, structure.ReturnOp) for ending in inner):
            self._may_return.add(op)
            self._variables[_HAS_RETURNED] = self._b.term(False, i1)
            changed.append(_HAS_RETURNED)
        is_selection = op.name == structure.SelectionOp.name
        after = self._selection(op, changed) if is_selection else self._loop(op, changed)
        self._shader.define(op.results, after[: len(op.results)])
        self._variables |= zip(changed, after[len(op.results) :], strict=True)

    def _follow(self, first: Operation, header: Block | None, end: _Ending) -> Sequence[Term]:
        """Raise every path from an op on, up to a merge, a return or a branch to `header`."""
        shader, last = self._shader, self._raise_from(first)

        def take(target: Block, passed: Sequence[SSAValue]) -> Sequence[Term]:
            if [value.type for value in passed] != list(target.arg_types):
                raise error_at(last, "this branch does not pass what its block takes")
            terms = [*map(shader.term, passed)]
            if target is header:
                return end(last, terms)
            shader.define(target.args, terms)
            return self._follow(self._start_of(target), header, end)

        match last:
            case structure.BranchOp():
                return take(last.target, last.passed)
            case structure.BranchConditionalOp():
                return self._branch(
                    shader.term(last.condition),
                    lambda: take(last.true_target, last.if_true),
                    lambda: take(last.false_target, last.if_false),
                )
            case structure.MergeOp():
                return end(last, [*map(shader.term, last.operands)])
            case structure.ReturnOp():
                self._variables[_HAS_RETURNED] = self._b.term(True, i1)
                return end(last, ())
            case structure.Construct(next_op=Operation() as rest):
                return self._branch(
                    self.value_of(_HAS_RETURNED),
                    lambda: end(last, ()),
                    lambda: self._follow(rest, header, end),
                )
            case _:
                raise cannot_run(last)

    def _branch(self, condition: Term, then: _Path, otherwise: _Path) -> Sequence[Term]:
        before = self._variables

        def from_here(path: _Path) -> Sequence[Term]:
            self._variables = dict(before)
            return path()

        results = self._b.branch(condition, lambda: from_here(then), lambda: from_here(otherwise))
        self._variables = before
        return results

    def _start_of(self, block: Block) -> Operation:
        holder = block.parent_op()
        assert holder is not None
        self._copies[block] += 1
        if block.first_op is None or self._copies[block] > _MOST_COPIES:
            raise cannot_run(holder, "with branches that are not structured")
        return block.first_op

    def _raise_from(self, op: Operation) -> Operation:
        """Raise ops up to the block's last, or through one that may return. Gives that op."""
        while op.next_op is not None:
            self._shader.raise_op(op)
            if op in self._may_return:
                break
            op = op.next_op
        self._b.location = op.location
        return op

    def _unused(self, type: Attribute) -> Term:
        """A value for a path on which nothing reads it."""
        return filled(self._b, type, lambda plain: self._b.term(0, plain))

    def _results(
        self, op: structure.Construct, ending: Operation, passed: Sequence[Term]
    ) -> Sequence[Term]:
        if not isinstance(ending, structure.MergeOp):
            return [*map(self._unused, op.result_types)]
        if ending.operand_types != op.result_types:
            raise error_at(ending, f"this does not give the results of its {op.name}")
        return passed

    def _selection(self, op: structure.Construct, changed: Sequence[SSAValue]) -> Sequence[Term]:
        def end(ending: Operation, passed: Sequence[Term]) -> Sequence[Term]:
            return [*self._results(op, ending, passed), *map(self.value_of, changed)]

        return self._follow(self._start_of(op.body.blocks[0]), None, end)

    def _loop(self, op: structure.Construct, changed: Sequence[SSAValue]) -> Sequence[Term]:
        entry = self._raise_from(self._start_of(op.body.blocks[0]))
        if not isinstance(entry, structure.BranchOp) or (
            tuple(entry.passed.types) != entry.target.arg_types
        ):
            raise error_at(op, "a loop must start with a branch that passes what its header takes")
        header, first = entry.target, [*map(self._shader.term, entry.passed)]
        if counted := self._as_counted(op, header):
            return self._for(op, header, counted, first, changed)
        return self._while(op, header, first, changed)

    def _while(
        self,
        op: structure.Construct,
        header: Block,
        first: Sequence[Term],
        changed: Sequence[SSAValue],
    ) -> Sequence[Term]:
        """All of the loop is in the first region, which says whether it came back to the header."""
        b, start, count = self._b, [*first, *map(self.value_of, changed)], len(first)
        before = Block(arg_types=[term.type for term in start])
        state = [*map(b.term, before.args)]

        def end(ending: Operation, passed: Sequence[Term]) -> Sequence[Term]:
            repeats = bool(ending.successors)
            return [
                b.term(repeats, i1),
                *(passed if repeats else state[:count]),
                *map(self.value_of, changed),
                *self._results(op, ending, passed),
            ]

        with b.inside(before):
            self._shader.define(header.args, state[:count])
            self._variables |= zip(changed, state[count:], strict=True)
            yielded = self._follow(self._start_of(header), header, end)
            repeats, *onward = (term.value for term in yielded)
            b.insert(scf.ConditionOp(repeats, *onward))
        types = [value.type for value in onward]
        after = Block(arg_types=types)
        with b.inside(after):
            b.insert(scf.YieldOp(*after.args[: len(start)]))
        loop = scf.WhileOp([term.value for term in start], types, Region(before), Region(after))
        b.location = op.location
        last = [*map(b.term, b.insert(loop).results)]
        return [*last[len(start) :], *last[count : len(start)]]

    def _as_counted(self, op: structure.Construct, header: Block) -> _Counted | None:
        """Only if `scf.for` is sure to mean the same: the step is positive, and nothing wraps."""
        test, branch = header.first_op, header.last_op
        if not (
            header.args
            and test is not None
            and test.name == "spirv.SLessThan"
            and test.next_op is branch
            and isinstance(branch, structure.BranchConditionalOp)
            and [*branch.operands] == [*test.results]
            and test.results[0].has_one_use()
            and test.operands[0] is header.args[0]
            and isinstance(branch.false_target.first_op, structure.MergeOp)
            and isinstance(back := branch.true_target.last_op, structure.BranchOp)
            and back.target is header
            and tuple(back.passed.types) == header.arg_types
            and isinstance(advance := back.passed[0].owner, Instruction)
            and advance.name == "spirv.IAdd"
            and advance.operands[0] is header.args[0]
            and not op.results
            and op not in self._may_return
        ):
            return None
        stop, step = test.operands[-1], advance.operands[-1]
        if any(_is_defined_in(op, value) for value in (stop, step)):
            return None
        stops, steps = (self._b.range(self._shader.term(value)) for value in (stop, step))
        may_wrap = stops.high + steps.high > 1 << (integer_bits(stop.type) or 1) - 1
        return None if may_wrap or steps.low < 1 else _Counted(branch.true_target, stop, step)

    def _for(
        self,
        op: structure.Construct,
        header: Block,
        counted: _Counted,
        first: Sequence[Term],
        changed: Sequence[SSAValue],
    ) -> Sequence[Term]:
        b, shader, count = self._b, self._shader, len(first) - 1
        start, stop, step = first[0], shader.term(counted.stop), shader.term(counted.step)
        if b.range(start).high < b.range(stop).low:
            # Poison is costly to follow, and here the first trip is sure to replace it.
            for variable in _only_overwritten(counted.body, changed):
                self._variables[variable] = self._unused(pointee_of(variable.type))

        def trip(counter: Extent, state: Sequence[Term]) -> Sequence[Term]:
            shader.define(header.args, [b.convert(counter, start.type), *state[:count]])
            self._variables |= zip(changed, state[count:], strict=True)
            back = self._raise_from(self._start_of(counted.body))
            return [*map(shader.term, back.operands[1:]), *map(self.value_of, changed)]

        b.location = op.location
        lower, upper, by = (b.convert(bound, INDEX) for bound in (start, stop, step))
        return b.loop((lower, upper, by), trip, [*first[1:], *map(self.value_of, changed)])[count:]


def _is_defined_in(op: Operation, value: SSAValue) -> bool:
    return op.is_ancestor(value.owner)


def _only_overwritten(body: Block, variables: Sequence[SSAValue]) -> Iterator[SSAValue]:
    """The variables that a block stores to each time that it runs, and never loads."""
    for variable in variables:
        users = [use.operation for use in variable.uses if body.is_ancestor(use.operation)]
        if all(isinstance(user, memory.StoreOp) and user.parent is body for user in users):
            yield variable
