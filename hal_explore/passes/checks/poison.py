"""For a checked run: follows poison, element by element, from each `ub.poison` to the bindings.

Each value that poison may reach gets a second value of *marks* (`abi/poison.py`), and each such
memory a second memory. An op's marks are made as its elements are: moved, selected, or combined from
all its operands. What is marked in a binding when the dispatch ends has reached a result. Poison in
an index or a branch is undefined behaviour at once, and is reported where it happens.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.dialects import vector as stock_vector
from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, Operation, OpResult, SSAValue, SSAValues

from hal_explore.abi import poison
from hal_explore.dialects import kernel, threads
from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.origin import line_of
from hal_explore.dialects.shapes import is_memref, is_vector
from hal_explore.dialects.syntax import INDEX
from hal_explore.dialects.upstream import memref, ub, vector
from hal_explore.dialects.upstream.arith import SelectOp, shaped_like
from hal_explore.passes.checks.rows import Access
from hal_explore.passes.destinations import ControlFlow, Handover, handovers_of
from hal_explore.passes.extents import extents_of, load
from hal_explore.passes.structured import alloc, load_tile, store, store_tile

_MOVES = kernel.PickOp | stock_vector.BroadcastOp | stock_vector.ExtractOp
_Store = memref.StoreOp | kernel.StoreOp


@dataclass
class Tracked:
    """What the numbers in the marks stand for."""

    origins: list[int | None] = field(default_factory=list[int | None])
    """The line of each `ub.poison`."""
    stores: list[int | None] = field(default_factory=list[int | None])
    bindings: list[int] = field(default_factory=list[int])
    """The flat indices of the bindings that have marks."""


class Shadow(NamedTuple):
    """The marks of a memref, which has so many for each element."""

    memory: SSAValue
    per_element: int = 1


def reached_by_poison(
    ops: Sequence[Operation], aliases: Callable[[SSAValue], Sequence[SSAValue]]
) -> set[SSAValue]:
    """The values and memrefs that may hold poison. `aliases` gives those that share a memref's bytes."""
    pending: list[SSAValue] = [op.result for op in ops if isinstance(op, ub.PoisonOp)]
    reached = set(pending)
    while pending:
        for use in pending.pop().uses:
            following = [
                value for value in _fed(use.operation, use.index, aliases) if value not in reached
            ]
            reached.update(following)
            pending += following
    return reached


def _fed(
    op: Operation, operand: int, aliases: Callable[[SSAValue], Sequence[SSAValue]]
) -> Sequence[SSAValue]:
    if isinstance(op, _Store):
        return aliases(op.memref) if operand == 0 else ()
    if isinstance(op, Access):
        return op.results if operand == 0 else ()
    owner = op.parent_op() if isinstance(op, scf.YieldOp | scf.ConditionOp) else op
    if not isinstance(owner, ControlFlow):
        return [result for result in op.results if not is_memref(result.type)]
    return [
        value
        for handover in handovers_of(owner)
        if (op, operand) in handover.senders
        for value in handover.receivers
    ]


class _Marks(NamedTuple):
    term: Term
    covered: frozenset[Term] = frozenset()
    """Other marks, which are set only where these are."""


class PoisonTracker:
    def __init__(
        self,
        b: Builder,
        reached: set[SSAValue],
        shadow_of_subspan: Callable[[SubspanOp], Shadow],
        tracked: Tracked,
    ) -> None:
        self.b = b
        self.reached = reached
        self.shadow_of_subspan = shadow_of_subspan
        self.tracked = tracked
        self.marks: dict[SSAValue, _Marks] = {}
        self.shadows: dict[SSAValue, Shadow] = {}
        self.passed_on: dict[Operation, list[SSAValue]] = {}
        """For an op that hands values over, those whose marks it is to hand over too."""

    def track(self, op: Operation) -> None:
        """Ops must come in order."""
        b = self.b.before(op)
        if deciding := [value for value in _deciding(op) if value in self.marks]:
            is_clean = b.compare("eq", self._combined(deciding, INDEX).term, 0)
            what = "an index" if isinstance(op, Access) else "the condition or a bound"
            b.report(is_clean, "poison", f"{what} of this op is poison", None)
        if isinstance(op, ControlFlow):
            for handover in handovers_of(op):
                self._carry(handover)
        if op in self.passed_on:
            op.operands = [*op.operands, *(self._of(value).value for value in self.passed_on[op])]
        elif isinstance(op, _Store):
            self._store(op)
        elif not op.regions and any(result in self.reached for result in op.results):
            assert op.next_op is not None
            b.before(op.next_op).location = op.location
            if is_memref(op.results[0].type):
                self.shadows[op.results[0]] = self._shadow(op)
            else:
                self.marks |= dict.fromkeys(op.results, self._made_by(op))

    def _of(self, value: SSAValue) -> Term:
        if value in self.marks:
            return self.marks[value].term
        return self.b.term(0, shaped_like(value.type, i32))

    def _carry(self, handover: Handover) -> None:
        if handover.receivers[0] not in self.reached:
            return
        for sender, number in handover.senders:
            self.passed_on.setdefault(sender, []).append(sender.operands[number])
        for value in handover.receivers:
            type, owner = shaped_like(value.type, i32), value.owner
            if isinstance(owner, Operation):
                added = OpResult(type, owner, len(owner.results))
                owner.results = SSAValues((*owner.results, added))
            else:
                added = owner.insert_arg(type, len(owner.args))
            self.marks[value] = _Marks(self.b.term(added))

    def _shadow(self, op: Operation) -> Shadow:
        if isinstance(op, SubspanOp):
            return self.shadow_of_subspan(op)
        memory = alloc(self.b, extents_of(self.b, op.results[0]), i32)
        if threads.SHARED_BY in op.attributes:
            assert isinstance(memory, OpResult)
            memory.op.attributes[threads.SHARED_BY] = op.attributes[threads.SHARED_BY]
        return Shadow(memory)

    def _made_by(self, op: Operation) -> _Marks:
        b, type = self.b, shaped_like(op.results[0].type, i32)
        if isinstance(op, ub.PoisonOp):
            origin = _number(self.tracked.origins, line_of(op))
            return _Marks(b.term(min(origin, poison.MOST_ORIGINS), type))
        if isinstance(op, Access):
            marks = reduce(self._larger, self._loaded(op))
            return _Marks(marks & poison.MOST_ORIGINS if _is_bound(op) else marks)
        if isinstance(op, _MOVES):
            return _Marks(b.op(op.name, *map(self._of, op.operands), type=type, **op.properties))
        if isinstance(op, vector.ReductionOp | vector.MultiReductionOp):
            properties = op.properties | {"kind": vector.combining_kind("maxui")}
            properties.pop("fastmath", None)
            return _Marks(b.op(op.name, *map(self._of, op.operands), type=type, **properties))
        if isinstance(op, SelectOp) and not self._covers(op.condition, op.operands[1:]):
            chosen = b.select(b.term(op.condition), self._of(op.lhs), self._of(op.rhs))
            if op.condition in self.marks:
                chosen = self._larger(chosen, self._combined([op.condition], op.result.type).term)
            return _Marks(chosen)
        return self._combined(op.operands, op.results[0].type)

    def _covers(self, value: SSAValue, others: Sequence[SSAValue]) -> bool:
        """Whether `value` is poison wherever any of the others is."""
        if (own := self.marks.get(value)) is None:
            return False
        terms = (self.marks[other].term for other in others if other in self.marks)
        return all(term == own.term or term in own.covered for term in terms)

    def _combined(self, values: Sequence[SSAValue], like: Attribute) -> _Marks:
        """Poison wherever any of the values is. A long formula of one value needs no new marks."""
        type = shaped_like(like, i32)
        values = [value for value in values if value in self.marks]
        if not values:
            return _Marks(self.b.term(0, type))
        first = next((value for value in values if self._covers(value, values)), None)
        parts = [self.marks[value] for value in ([first] if first else values)]
        if len(parts) == 1 and parts[0].term.type == type:
            return parts[0]
        terms = [
            self.b.op("vector.broadcast", term, type=type) if term.type != type else term
            for term, _ in parts
        ]
        covered = frozenset(term for part in parts for term in (part.term, *part.covered))
        return _Marks(reduce(self._larger, terms), covered)

    def _larger(self, first: Term, second: Term) -> Term:
        return self.b.op("arith.maxui", first, second)

    def _places(self, op: Access) -> Iterator[tuple[list[Extent], list[list[Extent]]]]:
        """The index and steps at which an access has its marks, for each mark that an element has."""
        b, count = self.b, self.shadows[op.memref].per_element
        steps = op.mixed_steps if isinstance(op, kernel.TileAccess) else []
        for part in range(count):
            at = b.extent(op.indices[0]) * count + part
            yield [at], [[b.extent(step) * count] for (step,) in steps]

    def _loaded(self, op: Access) -> Iterator[Term]:
        b, memory = self.b, self.shadows[op.memref].memory
        for at, steps in self._places(op):
            if isinstance(op, kernel.LoadOp):
                type = shaped_like(op.result.type, i32)
                yield load_tile(b, memory, at, steps, b.extents(op.mixed_valid), type)
            else:
                yield load(b, memory, at)

    def _store(self, op: _Store) -> None:
        if op.memref not in self.shadows:
            return
        b, memory, marks = self.b, self.shadows[op.memref].memory, self._of(op.value)
        if _is_bound(op) and op.value in self.marks:
            marks = b.select(b.compare("ne", marks, 0), marks | self._signature(op), marks)
        for at, steps in self._places(op):
            if isinstance(op, kernel.StoreOp):
                store_tile(b, marks, memory, at, steps, b.extents(op.mixed_valid))
            else:
                store(b, marks, memory, at)

    def _signature(self, op: _Store) -> Term:
        """The bits of a mark that name a store and its thread."""
        b, number = self.b, _number(self.tracked.stores, line_of(op))
        bits = b.term(number << poison.STORE_SHIFT if number <= poison.MOST_STORES else 0, i32)
        if fork := threads.threads_around(op):
            id = b.insert(threads.ThreadIdOp.among(fork.last_id + 1)).result
            bits |= b.convert(id, i32) + 1 << poison.THREAD_SHIFT
        if is_vector(op.value.type):
            return b.op("vector.broadcast", bits, type=shaped_like(op.value.type, i32))
        return bits


def _number(lines: list[int | None], line: int | None) -> int:
    if line not in lines:
        lines.append(line)
    return lines.index(line) + 1


def _is_bound(op: Access) -> bool:
    return isinstance(op.memref.owner, SubspanOp)


def _deciding(op: Operation) -> Sequence[SSAValue]:
    """The operands that say what runs, or what is accessed."""
    if isinstance(op, scf.IfOp | scf.ConditionOp):
        return op.operands[:1]
    if isinstance(op, scf.ForOp):
        return op.operands[:3]
    return op.indices if isinstance(op, Access) else ()
