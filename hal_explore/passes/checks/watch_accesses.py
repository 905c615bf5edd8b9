"""For a checked run: instruments each load and store to find races and uninitialized reads.

Each binding gets *shadows* (`abi/shadow.py`): arrays with one stamp for each granule of its memory.
One records which workgroup read the granule, and one which workgroup wrote it, and at which line.
An access first compares the stamps with its own workgroup, and then leaves its own stamp. A vector
access tests a whole row at once, and goes element by element only if some lane looks wrong.

An allocation's shadow says only whether each element has been written. Last, each `kernel.report`
becomes a counter in a table, with the details of its first occurrence.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

from xdsl.dialects.builtin import MemRefType, StringAttr, UnitAttr, VectorType, i1, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.abi import shadow
from hal_explore.abi.encoding import bytes_for
from hal_explore.abi.layout import Binding, DescriptorSet
from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder, ByteRange, Condition, Extent, Term, mixed
from hal_explore.dialects.hal.attributes import LayoutAttr, SpelledLayout
from hal_explore.dialects.hal.executable import ExportOp
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.origin import line_of
from hal_explore.dialects.shapes import shape_of, stored_bits
from hal_explore.dialects.slices import dynamic_of, static_of
from hal_explore.dialects.syntax import INDEX, index_attr, int_of
from hal_explore.dialects.upstream import memref
from hal_explore.dialects.upstream.vector import combining_kind
from hal_explore.passes.editing import erase, ops_in, sweep
from hal_explore.passes.extents import extents_of, load
from hal_explore.passes.structured import alloc, flat_workgroup, load_tile, store, store_tile

_Access = memref.LoadOp | memref.StoreOp | kernel.TileAccess


@dataclass(frozen=True)
class Site:
    """A row of the table of reports. Each `{}` takes a value, and each `{workgroup}` a stamp's."""

    kind: str
    message: str
    line: int | None
    binding: int | None


@dataclass(frozen=True)
class Watched:
    sites: Sequence[Site]
    shadows: Sequence[tuple[int, bool]]
    """For each shadow, its binding's flat index and whether it records writes. They are bound last."""


def watch_accesses(export: ExportOp, shapes: Sequence[shadow.Shape]) -> Watched:
    """The export's memrefs must be flat. `shapes` has one for each binding."""
    return _Watcher(export, shapes).run()


@dataclass(frozen=True)
class _Row:
    """Evenly spaced elements. Without lanes it is one element."""

    b: Builder
    at: Extent
    step: Extent = 0
    valid: Extent = 1
    lanes: int = 0

    def stamps(self, memory: SSAValue) -> Term:
        if not self.lanes:
            return load(self.b, memory, [self.at])
        type = VectorType(i32, [self.lanes])
        return load_tile(self.b, memory, [self.at], [[self.step]], [self.valid], type)

    def stamp(self, memory: SSAValue, value: Term) -> None:
        if self.lanes:
            store_tile(self.b, value, memory, [self.at], [[self.step]], [self.valid])
        else:
            store(self.b, value, memory, [self.at])

    def spread(self, value: Term) -> Term:
        type = VectorType(value.type, [self.lanes])
        return self.b.op("vector.broadcast", value, type=type) if self.lanes else value

    def examine_if(self, suspect: Condition, examine: Callable[["_Row"], None]) -> None:
        """Examine each element, if any is suspect."""
        b = self.b
        if not self.lanes:
            return examine(self)
        assert isinstance(suspect, Term)  # Comparisons of vectors are never folded.
        inside = b.op("vector.create_mask", b.term(self.valid), type=suspect.type)
        found = b.op("vector.reduction", suspect & inside, type=i1, kind=combining_kind("or"))

        def examine_lane(lane: Extent, _: Sequence[Term]) -> Sequence[Term]:
            return examine(_Row(b, self.at + lane * self.step)) or ()

        b.branch(found, lambda: b.loop((0, self.valid, 1), examine_lane))
        return None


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
        self.accesses = [op for op in ops_in(self.function) if isinstance(op, _Access)]
        self.bindings = {
            op: int(self.layout.flat_index(*source.slot))
            for op in self.accesses
            if isinstance(source := op.memref.owner, SubspanOp)
        }
        self.shadows = sorted(
            {
                (other, not op.results)
                for op, index in self.bindings.items()
                for other in self.bindings.values()
                if self.groups[other] == self.groups[index]
            }
        )
        self.memories: dict[tuple[SSAValue, bool], SSAValue] = {}
        self.sites: list[Site] = []

    def run(self) -> Watched:
        b = self.b
        ops = ops_in(self.function)
        b.before(next(op for op in ops if op.name != "arith.constant"))
        # The table grows with each site, so no size is claimed for it.
        self.table = self._subspan(0, 0, 0, i64)
        self.workgroup = b.term(flat_workgroup(b)[0])
        self.own_stamp = b.convert(self.workgroup + 1, i32)
        only = b.convert(load(b, self.table, [shadow.ONLY_WORKGROUP]), i32)
        is_due = b.any([b.compare("eq", only, 0), b.compare("eq", only, self.own_stamp)])
        leave = kernel.CheckOp.create(
            operands=[b.value(is_due)], properties={"message": StringAttr("")}
        )
        b.insert(leave).attributes[kernel.QUIET] = UnitAttr()
        for op in ops:
            if isinstance(op, SubspanOp) or kernel.WATCHED in op.attributes:
                self._add_shadows(op)
            elif isinstance(op, _Access):
                self._watch(op)
        for op in ops_in(self.function):
            if isinstance(op, kernel.ReportOp):
                self._lower_report(op)
        sweep(self.function)
        added = tuple(Binding(self.set, ordinal) for ordinal in range(len(self.shadows) + 1))
        sets = (*self.layout.sets, DescriptorSet(self.set, added))
        self.export.layout = LayoutAttr(SpelledLayout(replace(self.layout, sets=sets), True))
        return Watched(self.sites, self.shadows)

    def _subspan(self, binding: int, offset: Extent, count: Extent, element: Attribute) -> SSAValue:
        size = mixed([count])
        op = SubspanOp.build(
            operands=[self.b.value(offset), dynamic_of(size)],
            properties={"set": index_attr(self.set), "binding": index_attr(binding)},
            result_types=[MemRefType(element, static_of(size))],
        )
        return self.b.insert(op).result

    def _add_shadows(self, op: Operation) -> None:
        assert op.next_op is not None
        b = self.b.before(op.next_op)
        memory = op.results[0]
        count = extents_of(b, memory)[0]
        if not isinstance(op, SubspanOp):
            self.memories[memory, True] = alloc(b, [count], i32)
            return
        index = self.layout.flat_index(*op.slot)
        granule = self.granules[index]
        offset = b.extent(op.byte_offset or 0)
        for number, (binding, writes) in enumerate(self.shadows, 1):
            if binding == index:
                start = offset * 8 // granule * shadow.STAMP_BYTES
                stamps = count * ((stored_bits(memory.type) or 8) // granule)
                self.memories[memory, writes] = self._subspan(number, start, stamps, i32)

    def _watch(self, op: _Access) -> None:
        b = self.b.before(op)
        if op in self.bindings:
            granules = (stored_bits(op.memref.type) or 8) // self.granules[self.bindings[op]]

            def visit(row: _Row) -> None:
                def part(number: Extent, _: Sequence[Term]) -> Sequence[Term]:
                    at = row.at * granules + number
                    step = row.step * granules
                    return self._watch_binding(op, replace(row, at=at, step=step)) or ()

                b.loop((0, granules, 1), part)

            self._for_rows(op, visit)
        elif (op.memref, True) in self.memories:
            self._for_rows(op, lambda row: self._watch_allocation(op, row))

    def _for_rows(self, op: _Access, visit: Callable[[_Row], None]) -> None:
        b = self.b
        if not isinstance(op, kernel.TileAccess):
            return visit(_Row(b, b.extent(op.indices[0])))
        steps = [b.extent(step) for (step,) in op.mixed_steps]
        valid = b.extents(op.mixed_valid)
        lanes = shape_of((op.results or op.operands)[0].type)[-1]

        def rows(axis: int, at: Extent) -> Sequence[Term]:
            step = steps[axis]
            if axis == len(steps) - 1:
                return (
                    visit(_Row(b, at) if step == 0 else _Row(b, at, step, valid[-1], lanes)) or ()
                )
            count = 1 if step == 0 else valid[axis]
            return b.loop((0, count, 1), lambda i, _: rows(axis + 1, at + i * step))

        rows(0, b.extent(op.indices[0]))
        return None

    def _watch_allocation(self, op: _Access, row: _Row) -> None:
        b = self.b
        written = self.memories[op.memref, True]
        if not op.results:
            # The zero fill that bufferization adds has the location of its allocation.
            is_clearing = op.location is cast(Operation, op.memref.owner).location
            return row.stamp(written, row.spread(b.term(int(not is_clearing), i32)))

        def examine(one: _Row) -> None:
            bits = stored_bits(op.memref.type) or 8
            where = ByteRange(None, one.at * bits // 8, bytes_for(1, bits))
            message = "this reads an element of an allocation that nothing has written"
            b.report(b.compare("ne", one.stamps(written), 0), "uninitialized-read", message, where)

        return row.examine_if(b.compare("eq", row.stamps(written), 0), examine)

    def _is_another(self, row: _Row, stamps: Term) -> Condition:
        """Whether each stamp is that of another workgroup."""
        return self.b.compare("ne", stamps, 0) & self.b.compare(
            "ne", stamps, row.spread(self.own_stamp)
        )

    def _watch_binding(self, op: _Access, row: _Row) -> None:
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
        mine = row.spread(
            self.own_stamp << shadow.SITE_BITS
            | [*self._stores(op)].index(line_of(op)) % (1 << shadow.SITE_BITS)
        )
        row.stamp(writers, b.select(suspects[-1], mine | shadow.SEVERAL, mine))
        if subspan.is_read_only_in(self.layout):
            b.report(
                False, "read-only-write", "this writes to a read-only binding", self._bytes(op, row)
            )
        return None

    def _stores(self, op: _Access) -> dict[int | None, Operation]:
        """The stores to the op's binding or to one that overlaps it, one for each line."""
        group = self.groups[self.bindings[op]]
        own = (access for access, index in self.bindings.items() if self.groups[index] == group)
        return {line_of(access): access for access in own if not access.results}

    def _bytes(self, op: _Access, row: _Row) -> ByteRange:
        subspan = cast(SubspanOp, op.memref.owner)
        bits = stored_bits(op.memref.type) or 8
        granule = self.granules[self.bindings[op]]
        start = row.at // (bits // granule) * bits // 8 + self.b.extent(subspan.byte_offset or 0)
        return ByteRange(self.bindings[op], start, bytes_for(1, bits))

    def _report_races(self, op: _Access, one: _Row) -> None:
        """A race is reported at its write."""
        b = self.b
        where = self._bytes(op, one)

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
        for site, write in enumerate(self._stores(op).values()):
            is_site = b.compare("eq", stamp & (1 << shadow.SITE_BITS) - 1, site)
            b.location = write.location
            message = f"line {line_of(op)} reads what workgroup {{workgroup}} writes here"
            report(b.all([was_written, is_site]), message, writer)
        b.location = op.location

    def _lower_report(self, op: kernel.ReportOp) -> None:
        b = self.b.before(op)
        site = Site(op.kind.data, op.message.data, line_of(op), int_of(op.binding))
        if site not in self.sites:
            self.sites.append(site)
        row = shadow.row_start(self.sites.index(site))

        def save_details() -> Sequence[Term]:
            for column, value in enumerate((self.workgroup, *op.values), shadow.Column.WORKGROUP):
                store(b, b.convert(value, i64), self.table, [row + column])
            return ()

        def count_finding() -> Sequence[Term]:
            count = load(b, self.table, [row])
            store(b, count + 1, self.table, [row])
            return b.branch(b.compare("eq", count, 0), save_details)

        b.branch(b.term(op.condition), tuple, count_finding)
        erase(op)
