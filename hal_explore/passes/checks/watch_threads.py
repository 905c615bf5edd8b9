"""For a checked run: finds races between the threads of a workgroup, and barriers that some skip.

Barriers cut time into *epochs*. Each granule of memory that threads share has a *cell*
(`abi/shadow.py`), which says who read it and who wrote it in the latest epoch in which any did. So
what is found does not depend on the order in which we happen to run the threads.

Threads that all store the same value do not race, and each of them may read it back.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerType, StringAttr, UnitAttr, i1, i64
from xdsl.ir import SSAValue

from hal_explore.abi import shadow
from hal_explore.abi.shadow import Cell
from hal_explore.dialects import kernel, threads
from hal_explore.dialects.builder import Builder, ByteRange, Condition, Extent, Term
from hal_explore.dialects.shapes import integer_bits, stored_bits
from hal_explore.dialects.syntax import INDEX
from hal_explore.passes.extents import load
from hal_explore.passes.structured import store

_THREAD_MASK = (1 << shadow.THREAD_BITS) - 1
_SET_MASK = (1 << shadow.THREAD_SHIFT) - 1


def leave_unless(b: Builder, condition: Condition) -> None:
    """End the workgroup, with no error."""
    check = kernel.CheckOp.create(
        operands=[b.value(condition, i1)], properties={"message": StringAttr("")}
    )
    b.insert(check).attributes[kernel.QUIET] = UnitAttr()


def begin_epoch(b: Builder, table: SSAValue, clocks: Sequence[int]) -> Sequence[Term]:
    for clock in clocks:
        store(b, load(b, table, [clock]) + 1, table, [clock])
    return ()


def watch_barrier(b: Builder, op: threads.BarrierOp, table: SSAValue, thread: Term) -> None:
    if not isinstance(op.parent_op(), threads.ThreadsOp):
        query = threads.FirstInactiveOp.create(result_types=[INDEX])
        absent = b.term(b.before(op).insert(query).result)
        all_came = b.compare("slt", absent, 0)
        message = threads.DIVERGENT_BARRIER.replace("{}", "{thread}")
        b.report(all_came, "divergent-barrier", message, None, absent + 1)
        leave_unless(b, all_came)
    fenced = {shadow.BINDINGS_EPOCH: op.bindings, shadow.WORKGROUP_EPOCH: op.workgroup_memory}
    clocks = [clock for clock, is_fenced in fenced.items() if is_fenced is not None]
    assert op.next_op is not None
    # Thread 0 is the first to be resumed.
    b.before(op.next_op).branch(b.compare("eq", thread, 0), lambda: begin_epoch(b, table, clocks))


def note_holder(b: Builder, cells: SSAValue, at: Extent, thread: Extent, *, writes: bool) -> None:
    """Record, for the picture, which thread reads or writes a granule."""
    place = [at * Cell.SIZE.value + (Cell.WRITER if writes else Cell.READER).value]
    old, own = load(b, cells, place), b.convert(thread + 1, i64)
    is_alone = b.any([b.compare("eq", old, 0), b.compare("eq", old, own)])
    store(b, b.select(b.term(is_alone, i1), own, -1), cells, place)


class Accessor(NamedTuple):
    """One thread at one access. Its `stamp` is what a cell holds if nobody else has come."""

    b: Builder
    cells: SSAValue
    stamp: Term

    @staticmethod
    def of(b: Builder, cells: SSAValue, epoch: Term, line: Extent, thread: Extent) -> "Accessor":
        id = b.convert(thread, i64)
        own_set = id | (id ^ _THREAD_MASK) << shadow.THREAD_BITS
        place = b.convert(line, i64) << shadow.LINE_SHIFT | id << shadow.THREAD_SHIFT
        return Accessor(b, cells, epoch << shadow.EPOCH_SHIFT | place | own_set)

    def read(self, at: Extent, where: ByteRange) -> None:
        b, cell = self.b, at * Cell.SIZE.value
        writers, readers = (self._load(cell, word) for word in (Cell.WRITERS, Cell.READERS))
        is_among_writers = b.compare("eq", self.stamp & _SET_MASK & (writers ^ -1), 0)
        is_safe = b.any([self._is_stale(writers), is_among_writers])
        self._report(is_safe, "this reads what thread {thread} writes{line}", writers, where)
        self._store(cell, Cell.READERS, self._joined(readers, unless=self._is_stale(readers)))

    def write(self, at: Extent, value: Term, where: ByteRange) -> None:
        b, cell = self.b, at * Cell.SIZE.value
        writers, readers = (self._load(cell, word) for word in (Cell.WRITERS, Cell.READERS))
        differs = b.compare("ne", self._load(cell, Cell.VALUE), value)
        is_new = b.term(b.any([self._is_stale(writers), differs]), i1)
        for others, message in (
            (writers, "this writes another value than thread {thread} does{line}"),
            (readers, "this writes what thread {thread} reads{line}"),
        ):
            is_own = b.compare("eq", (others ^ self.stamp) & _SET_MASK, 0)
            is_safe = b.any([is_new ^ -1, self._is_stale(others), is_own])
            self._report(is_safe, message, others, where)
        self._store(cell, Cell.WRITERS, self._joined(writers, unless=is_new))
        self._store(cell, Cell.VALUE, value)

    def _load(self, cell: Extent, word: Cell) -> Term:
        return load(self.b, self.cells, [cell + word.value])

    def _store(self, cell: Extent, word: Cell, value: Term) -> None:
        store(self.b, value, self.cells, [cell + word.value])

    def _is_stale(self, stamp: Term) -> Term:
        """Whether a barrier has come since."""
        return self.b.term(self.b.compare("ne", (stamp ^ self.stamp) >> shadow.EPOCH_SHIFT, 0), i1)

    def _joined(self, stamp: Term, *, unless: Term) -> Term:
        return self.b.select(unless, self.stamp, stamp | self.stamp & _SET_MASK)

    def _report(self, is_safe: Condition, message: str, others: Term, where: ByteRange) -> None:
        b = self.b

        def report() -> Sequence[Term]:
            first, own = (s >> shadow.THREAD_SHIFT & _THREAD_MASK for s in (others, self.stamp))
            line = others >> shadow.LINE_SHIFT & shadow.MAX_LINES
            # The cell names only the first thread that came, which may be this one.
            is_own = b.term(b.compare("eq", first, own), i1)
            values = b.select(is_own, 0, first + 1), b.select(is_own, 0, line)
            b.report(False, "race", f"{message}, with no barrier between", where, *values)
            return ()

        b.branch(is_safe, tuple, report)


def bits_at(b: Builder, memory: SSAValue, at: Extent) -> Term:
    """An element as an i64 that is equal only for the same bits."""
    value = load(b, memory, [at])
    if not integer_bits(value.type):
        value = b.cast("bitcast", value, IntegerType(stored_bits(memory.type) or 0))
    return b.convert(value, i64)
