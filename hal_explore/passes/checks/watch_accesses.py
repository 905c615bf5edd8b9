"""For a checked run: instruments each load and store to find races and uninitialized reads.

Each binding gets *shadows* (`abi/shadow.py`): arrays with one stamp for each granule of its memory.
One records which workgroup read the granule, and one which workgroup wrote it, and at which line.
An access first compares the stamps with its own workgroup, and then leaves its own stamp. A vector
access tests a whole row at once, and goes element by element only if some lane looks wrong.

An allocation's shadow says only whether each element has been written. `watch_threads.py` looks
for races within a workgroup, `poison.py` follows poison, and `reports.py` writes down what is found.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, i1, i32, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from hal_explore.abi import shadow
from hal_explore.abi.encoding import bytes_for
from hal_explore.abi.layout import Binding, DescriptorSet
from hal_explore.dialects import kernel, threads
from hal_explore.dialects.builder import Builder, ByteRange, Condition, Extent, Term, mixed
from hal_explore.dialects.hal.attributes import LayoutAttr, SpelledLayout
from hal_explore.dialects.hal.executable import ExportOp
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.origin import line_of
from hal_explore.dialects.shapes import element_of, integer_bits, shape_of, stored_bits
from hal_explore.dialects.slices import dynamic_of, static_of
from hal_explore.dialects.syntax import INDEX, index_attr
from hal_explore.dialects.upstream import memref
from hal_explore.dialects.upstream.atomics import CompareExchangeOp
from hal_explore.passes.checks import watch_threads
from hal_explore.passes.checks.poison import PoisonTracker, Shadow, Tracked, reached_by_poison
from hal_explore.passes.checks.reports import Reports, Site
from hal_explore.passes.checks.routines import Routines
from hal_explore.passes.checks.rows import Access, Row, for_rows
from hal_explore.passes.editing import ops_in, sweep
from hal_explore.passes.extents import extents_of, load
from hal_explore.passes.structured import alloc, flat_workgroup, store

UNWRITTEN_WORKGROUP_MEMORY = "this reads workgroup memory that no thread has written, and uses it"
"""A site with this message is a fault only if what it reads changes a result."""
_MOST_WATCHED_IN_LINE = 24
"""With more accesses, the time to compile matters more than that of a call at each."""
_ATOMIC_SITE = (1 << shadow.SITE_BITS) - 1
"""In a stamp, it stands for no store. So a load of the word that holds its byte is no race."""
_OWN_LINE = "{own line}"


class SharedAllocation(NamedTuple):
    """An allocation that threads share."""

    elements: int
    line: int | None
    declared: Attribute | None
    """Its type in the source, if that has it in workgroup memory."""


@dataclass(frozen=True)
class Watched:
    """What the instrumented kernel binds after its own: the table, `shadows`, the marks of
    `poison`, and then `cells`."""

    sites: Sequence[Site]
    shadows: Sequence[tuple[int, bool]]
    """For each shadow, its binding's flat index and whether it records writes."""
    cells: Sequence[int | SharedAllocation]
    """The bindings, by flat index, and the allocations that threads access."""
    lines: Sequence[int | None]
    """The lines that have an access, by their numbers in the shadows."""
    poison: Tracked


def watch_accesses(export: ExportOp, shapes: Sequence[shadow.Shape]) -> Watched:
    """The export's memrefs must be flat. `shapes` has one for each binding."""
    return _Watcher(export, shapes).run()


class _Occasion(NamedTuple):
    """What differs between the accesses that one routine watches."""

    line: Extent
    store: Extent
    """Which of its binding's stores it is."""
    racer: Extent
    """The thread or, in a forall on subgroups, the subgroup's first."""
    thread: Extent


class _Watcher:
    def __init__(self, export: ExportOp, shapes: Sequence[shadow.Shape]) -> None:
        assert export.function is not None
        self.export = export
        self.function = export.function
        self.granules = [shape.granule for shape in shapes]
        self.groups = [shape.group for shape in shapes]
        self.layout = export.layout.layout
        self.set = (
            max((descriptor_set.ordinal for descriptor_set in self.layout.sets), default=0) + 1
        )
        self.b = Builder(self.function.body.blocks[0])
        self.routines = Routines(self.b, self.function)
        ops = ops_in(self.function)
        self.accesses = [op for op in ops if isinstance(op, Access)]
        atomics = [op for op in ops if isinstance(op, CompareExchangeOp)]
        self.bindings = {
            op: int(self.layout.flat_index(*source.slot))
            for op in self.accesses
            if isinstance(source := op.memref.owner, SubspanOp)
        }
        kinds = {(index, not op.results) for op, index in self.bindings.items()}
        kinds |= {
            (int(self.layout.flat_index(*source.slot)), True)
            for op in atomics
            if isinstance(source := op.memref.owner, SubspanOp)
        }
        self.shadows = sorted(
            {
                (other, writes)
                for index, writes in kinds
                for other, _ in kinds
                if self.groups[other] == self.groups[index]
            }
        )
        self.stores: dict[int, dict[int | None, Operation]] = {group: {} for group in self.groups}
        """For each group of bindings that overlap, a store to them on each line that has any."""
        for op, index in self.bindings.items():
            if not op.results:
                self.stores[self.groups[index]][line_of(op)] = op
        self.lines: dict[int | None, int] = {None: 0}
        self.poison = Tracked()
        self.memories: dict[tuple[SSAValue, bool], SSAValue] = {}
        self.threaded = {op for op in self.accesses if threads.threads_around(op)}
        self.shared = {op.memref for op in self.threaded}
        self.shared |= {op.memref for op in atomics if threads.threads_around(op)}
        self.cell_owners: list[int | SharedAllocation] = []
        self.cells: dict[SSAValue, SSAValue] = {}
        self.own_line = ""
        """How a message names the line of the access that is being watched."""
        self.thread_ids: dict[threads.ThreadsOp, Term] = {}
        self.routine_sites: dict[object, list[tuple[Site, bool]]] = {}
        """The sites of each routine, and whether each is at the line that calls it."""

    def run(self) -> Watched:
        b = self.b
        ops = ops_in(self.function)
        b.before(next(op for op in ops if op.name != "arith.constant"))
        # The table grows with each site, so no size is claimed for it.
        self.table = self._subspan(0, 0, 0, i64)
        workgroup = b.term(flat_workgroup(b)[0])
        self.reports = Reports(b, self.routines, self.table, workgroup)
        self.own_stamp = b.convert(workgroup + 1, i32)
        only = b.convert(load(b, self.table, [shadow.ONLY_WORKGROUP]), i32)
        is_due = b.any([b.compare("eq", only, 0), b.compare("eq", only, self.own_stamp)])
        watch_threads.leave_unless(b, is_due)
        self.is_first = b.any([b.compare("ne", only, 0), b.compare("eq", workgroup, 0)])
        self._track_poison(ops)
        for op in ops:
            if isinstance(op, threads.ThreadsOp):
                self._watch_fork(op)
            elif isinstance(op, threads.BarrierOp):
                watch_threads.watch_barrier(b, op, self.table, b.term(self._thread_ids(op)[0]))
            elif isinstance(op, Access):
                self._watch(op)
            elif isinstance(op, CompareExchangeOp):
                self._note_atomic(op)
            if isinstance(op, SubspanOp) or kernel.WATCHED in op.attributes:
                self._add_shadows(op)
            if op.results and op.results[0] in self.shared:
                self._add_cells(op)
        for op in ops_in(self.function):
            if isinstance(op, kernel.ReportOp):
                row = self.reports.rows_for([Site.of(op)])
                self.reports.lower(op, row, self._thread_ids(op)[-1])
        sweep(self.function)
        count = self._first_of_cells + len(self.cell_owners)
        added = tuple(Binding(self.set, ordinal) for ordinal in range(count))
        sets = (*self.layout.sets, DescriptorSet(self.set, added))
        self.export.layout = LayoutAttr(SpelledLayout(replace(self.layout, sets=sets), True))
        return Watched(
            self.reports.sites, self.shadows, self.cell_owners, list(self.lines), self.poison
        )

    @property
    def _first_of_cells(self) -> int:
        return 1 + len(self.shadows) + len(self.poison.bindings)

    def _track_poison(self, ops: Sequence[Operation]) -> None:
        subspans = {op.memref: index for op, index in self.bindings.items()}

        def aliases(memory: SSAValue) -> list[SSAValue]:
            if memory not in subspans:
                return [memory]
            group = self.groups[subspans[memory]]
            return [other for other, index in subspans.items() if self.groups[index] == group]

        def marks_of(op: SubspanOp) -> Shadow:
            if (index := subspans[op.result]) not in self.poison.bindings:
                self.poison.bindings.append(index)
            number = 1 + len(self.shadows) + self.poison.bindings.index(index)
            return Shadow(self._stamps_for(op, number, 1, i32), self._granules(op.result))

        if reached := reached_by_poison(ops, aliases):
            tracker = PoisonTracker(self.b, reached, marks_of, self.poison)
            for op in ops:
                tracker.track(op)

    def _subspan(self, binding: int, offset: Extent, count: Extent, element: Attribute) -> SSAValue:
        size = mixed([count])
        op = SubspanOp.build(
            operands=[self.b.value(offset), dynamic_of(size)],
            properties={"set": index_attr(self.set), "binding": index_attr(binding)},
            result_types=[MemRefType(element, static_of(size))],
        )
        return self.b.insert(op).result

    def _granules(self, memory: SSAValue) -> int:
        """How many an element has."""
        if not isinstance(op := memory.owner, SubspanOp):
            return 1
        return (stored_bits(memory.type) or 8) // self.granules[self.layout.flat_index(*op.slot)]

    def _stamps_for(self, op: SubspanOp, binding: int, words: int, word: Attribute) -> SSAValue:
        """A subspan's part of an added binding, which has so many words for each granule."""
        b, granule = self.b, self.granules[self.layout.flat_index(*op.slot)]
        first = b.extent(op.byte_offset or 0) * 8 // granule
        count = extents_of(b, op.result)[0] * self._granules(op.result)
        start = first * bytes_for(words, integer_bits(word) or 0)
        return self._subspan(binding, start, count * words, word)

    def _add_shadows(self, op: Operation) -> None:
        assert op.next_op is not None
        b = self.b.before(op.next_op)
        memory = op.results[0]
        if not isinstance(op, SubspanOp):
            self.memories[memory, True] = alloc(b, extents_of(b, memory), i32)
            return
        for number, (binding, writes) in enumerate(self.shadows, 1):
            if binding == self.layout.flat_index(*op.slot):
                self.memories[memory, writes] = self._stamps_for(op, number, 1, i32)

    def _add_cells(self, op: Operation) -> None:
        assert op.next_op is not None
        self.b.before(op.next_op)
        memory, first_number = op.results[0], self._first_of_cells
        if isinstance(op, SubspanOp):
            if (index := int(self.layout.flat_index(*op.slot))) not in self.cell_owners:
                self.cell_owners.append(index)
            number = first_number + self.cell_owners.index(index)
            self.cells[memory] = self._stamps_for(op, number, shadow.Cell.SIZE.value, i64)
        elif isinstance(op, memref.AllocOp) and threads.threads_around(op) is None:
            (count,) = shape_of(memory.type)
            if count != DYNAMIC_INDEX:
                number = first_number + len(self.cell_owners)
                self.cells[memory] = self._subspan(number, 0, count * shadow.Cell.SIZE, i64)
                declared = op.attributes.get(threads.WORKGROUP_MEMORY)
                self.cell_owners.append(SharedAllocation(count, line_of(op), declared))

    def _watch_fork(self, op: threads.ThreadsOp) -> None:
        if threads.threads_around(op) is None:
            clocks = shadow.BINDINGS_EPOCH, shadow.WORKGROUP_EPOCH
            watch_threads.begin_epoch(self.b.before(op), self.table, clocks)
        b = self.b.before(op.body.block.first_op or op)
        self.thread_ids[op] = b.term(b.insert(threads.ThreadIdOp.among(op.last_id + 1)).result)

    def _thread_ids(self, op: Operation) -> list[Extent]:
        """The id in each `kernel.threads` around an op, outermost first, or just -1."""
        ids: list[Extent] = []
        while fork := threads.threads_around(op):
            ids.insert(0, self.thread_ids[fork])
            op = fork
        return ids or [-1]

    def _watch(self, op: Access) -> None:
        if not (
            op in self.bindings or op.memref in self.cells or (op.memref, True) in self.memories
        ):
            return
        # A store is watched once it is done, so that its value can be read back.
        b = self.b.before(op if op.results else op.next_op or op)
        b.location, line = op.location, line_of(op)
        if len(self.lines) <= shadow.MAX_LINES:
            self.lines.setdefault(line, len(self.lines))
        is_stamped = op in self.bindings and not op.results
        store = [*self._stores(op)].index(line) % (1 << shadow.SITE_BITS) if is_stamped else 0
        ids = self._thread_ids(op)
        occasion = _Occasion(self.lines.get(line, 0), store, ids[0], ids[-1])
        is_in_line = op not in self.threaded and len(self.accesses) <= _MOST_WATCHED_IN_LINE
        self.own_line = str(line) if is_in_line else _OWN_LINE
        for_rows(b, op, partial(self._watch_row if is_in_line else self._call_watch, op, occasion))

    def _note_atomic(self, op: CompareExchangeOp) -> None:
        """It counts as a write, but is not examined: atomic updates do not race with each other."""
        b, memory = self.b.before(op), op.memref
        writers, thread = self.memories.get((memory, True)), self._thread_ids(op)[-1]

        def note(one: Row) -> None:
            if writers and isinstance(memory.owner, SubspanOp):
                mine = self.own_stamp << shadow.SITE_BITS | _ATOMIC_SITE
                is_another = self._is_another(one, one.stamps(writers) >> shadow.SITE_BITS)
                one.stamp(writers, b.select(is_another, mine | shadow.SEVERAL, mine))
            elif writers:
                one.stamp(writers, b.term(1, i32))
            if memory in self.cells and threads.threads_around(op):
                b.branch(self.is_first, lambda: note_holder(one))

        def note_holder(one: Row) -> Sequence[Term]:
            watch_threads.note_holder(b, self.cells[memory], one.at, thread, writes=True)
            return ()

        Row(b, b.extent(op.indices[0])).for_granules(self._granules(memory), note)

    def _call_watch(self, op: Access, occasion: _Occasion, row: Row) -> None:
        """Do `_watch_row` in a routine that all such accesses to this memory share."""
        b = self.b
        static = (extent if isinstance(extent, int) else None for extent in (row.step, row.valid))
        key = (op.memref, not op.results, _is_clearing(op), op in self.threaded, row.lanes, *static)

        def build(first_row: Term, at: Term, step: Extent, valid: Extent, *given: Term) -> None:
            self._watch_row(op, _Occasion(*given), Row(b, at, step, valid, row.lanes))
            block = cast(Block, first_row.value.owner)
            reports = [inner for inner in block.walk() if isinstance(inner, kernel.ReportOp)]
            self.routine_sites[key] = [(Site.of(r), r.location is op.location) for r in reports]
            for number, report in enumerate(reports):
                b.before(report)
                self.reports.lower(report, first_row + number, _Occasion(*given).thread)

        def rows() -> int:
            sites = self.routine_sites[key]
            return self.reports.rows_for(
                [_at_line(site, line_of(op), moves=is_own) for site, is_own in sites]
            )

        given = (b.term(row.at), row.step, row.valid, *map(b.term, occasion))
        call = self.routines.call(key, build, b.term(0), *given)
        call.operands[0] = b.value(rows())  # The routine's sites are known only now.

    def _watch_row(self, op: Access, occasion: _Occasion, row: Row) -> None:
        if op in self.bindings:
            watch = partial(self._watch_binding, op, occasion.store)
            row.for_granules(self._granules(op.memref), watch)
        elif (op.memref, True) in self.memories:
            self._watch_allocation(op, occasion.line, row)
        if op in self.threaded and op.memref in self.cells:
            self._watch_thread(op, occasion, row)

    def _watch_thread(self, op: Access, occasion: _Occasion, row: Row) -> None:
        b, cells, granules = self.b, self.cells[op.memref], self._granules(op.memref)

        def note_holder(one: Row) -> None:
            watch_threads.note_holder(b, cells, one.at, occasion.thread, writes=not op.results)

        b.branch(
            self.is_first,
            lambda: row.for_elements(lambda one: one.for_granules(granules, note_holder)),
        )
        if op in self.bindings and not self._stores(op):
            return
        clock = shadow.BINDINGS_EPOCH if op in self.bindings else shadow.WORKGROUP_EPOCH
        epoch = load(b, self.table, [clock])
        accessor = watch_threads.Accessor.of(b, cells, epoch, occasion.line, occasion.racer)

        def watch_element(element: Row) -> None:
            where = self._bytes(op, element.at)
            if op.results:
                return element.for_granules(granules, lambda one: accessor.read(one.at, where))
            value = watch_threads.bits_at(b, op.memref, element.at)
            return element.for_granules(granules, lambda one: accessor.write(one.at, value, where))

        row.for_elements(watch_element)

    def _watch_allocation(self, op: Access, line: Extent, row: Row) -> None:
        b = self.b
        written = self.memories[op.memref, True]
        if not op.results:
            return row.stamp(written, row.spread(b.term(int(not _is_clearing(op)), i32)))
        is_workgroups = threads.WORKGROUP_MEMORY in cast(Operation, op.memref.owner).attributes
        message = "this reads an element of an allocation that nothing has written"

        def spoil(one: Row) -> Sequence[Term]:
            element = element_of(op.memref.type)
            store(
                b, b.term(-1 if integer_bits(element) else math.nan, element), op.memref, [one.at]
            )
            return ()

        def report(one: Row) -> Sequence[Term]:
            text = UNWRITTEN_WORKGROUP_MEMORY if is_workgroups else message
            b.report(False, "uninitialized-read", text, self._bytes(op, one.at))
            if is_workgroups:
                spoiled = b.convert(load(b, self.table, [shadow.SPOILED_LINE]), INDEX)
                is_due = b.any(b.compare("eq", spoiled, due) for due in (line, shadow.EVERY_LINE))
                b.branch(is_due, lambda: spoil(one))
            return ()

        def examine(one: Row) -> None:
            b.branch(b.compare("eq", one.stamps(written), 0), lambda: report(one))

        return row.examine_if(b.compare("eq", row.stamps(written), 0), examine)

    def _is_another(self, row: Row, stamps: Term) -> Condition:
        """Whether each stamp is that of another workgroup."""
        return self.b.compare("ne", stamps, 0) & self.b.compare(
            "ne", stamps, row.spread(self.own_stamp)
        )

    def _watch_binding(self, op: Access, store: Extent, row: Row) -> None:
        b = self.b
        subspan = op.memref.owner
        assert isinstance(subspan, SubspanOp)
        readers, writers = (
            self.memories.get((op.memref, of_writers)) for of_writers in (False, True)
        )
        suspects = (
            [self._is_another(row, row.stamps(readers))] if readers and not op.results else []
        )
        if writers:
            suspects.append(self._is_another(row, row.stamps(writers) >> shadow.SITE_BITS))
            row.examine_if(b.any(suspects), lambda one: self._report_races(op, one))
        if op.results:
            assert readers is not None
            old = row.stamps(readers)
            new = b.select(
                self._is_another(row, old), old | shadow.SEVERAL, row.spread(self.own_stamp)
            )
            return row.stamp(readers, new)
        assert writers is not None
        mine = row.spread(self.own_stamp << shadow.SITE_BITS | b.convert(store, i32))
        row.stamp(writers, b.select(suspects[-1], mine | shadow.SEVERAL, mine))
        if subspan.is_read_only_in(self.layout):
            where = self._bytes(op, row.at // self._granules(op.memref))
            b.report(False, "read-only-write", "this writes to a read-only binding", where)
        return None

    def _stores(self, op: Access) -> dict[int | None, Operation]:
        """The stores to the op's binding or to one that overlaps it, one for each line."""
        return self.stores[self.groups[self.bindings[op]]]

    def _bytes(self, op: Access, element: Extent) -> ByteRange:
        bits, source = stored_bits(op.memref.type) or 8, op.memref.owner
        offset = self.b.extent(source.byte_offset or 0) if isinstance(source, SubspanOp) else 0
        return ByteRange(self.bindings.get(op), element * bits // 8 + offset, bytes_for(1, bits))

    def _report_races(self, op: Access, one: Row) -> None:
        """A race is reported at its write."""
        b = self.b
        where = self._bytes(op, one.at // self._granules(op.memref))

        def report(is_race: Condition, message: str, other: Extent) -> None:
            b.report(b.term(is_race, i1) ^ -1, "race", message, where, b.convert(other, INDEX))

        stamp = one.stamps(self.memories[op.memref, True])
        writer = (stamp & ~shadow.SEVERAL) >> shadow.SITE_BITS
        was_written = self._is_another(one, writer)
        if not op.results:
            report(was_written, "this writes what workgroup {workgroup} writes too", writer)
            if readers := self.memories.get((op.memref, False)):
                reader = one.stamps(readers)
                first = reader & ~shadow.SEVERAL
                other = b.select(b.compare("eq", first, self.own_stamp), 0, first)
                report(
                    self._is_another(one, reader),
                    "this writes what workgroup {workgroup} reads",
                    other,
                )
            return
        for site, write in enumerate([*self._stores(op).values()][: 1 << shadow.SITE_BITS]):
            is_site = b.compare("eq", stamp & (1 << shadow.SITE_BITS) - 1, site)
            b.location = write.location
            message = f"line {self.own_line} reads what workgroup {{workgroup}} writes here"
            report(b.all([was_written, is_site]), message, writer)
        b.location = op.location


def _is_clearing(op: Access) -> bool:
    """The zero fill that bufferization adds has the location of its allocation."""
    return op.location is cast(Operation, op.memref.owner).location


def _at_line(site: Site, line: int | None, *, moves: bool) -> Site:
    """A site as the access at `line` has it. If it `moves`, that line is where it is reported."""
    message = site.message.replace(_OWN_LINE, str(line))
    return replace(site, message=message, line=line if moves else site.line)
