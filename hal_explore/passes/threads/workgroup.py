"""`Workgroup`: the few steps from which every op on threads is built."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerAttr, StringAttr, UnitAttr, i1, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from hal_explore.dialects import threads
from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.hal.interface import enclosing_function, exports_reaching
from hal_explore.dialects.opaque import cannot_run, name_of
from hal_explore.dialects.shapes import element_of, is_vector, shape_of
from hal_explore.dialects.syntax import INDEX, index_attr
from hal_explore.passes.extents import load
from hal_explore.passes.structured import alloc, load_tile, store, store_tile


class Scan(NamedTuple):
    exclusive: Term
    inclusive: Term
    total: Term


class Workgroup:
    """The threads that run `op`, as one of them sees them. Its methods build at `b`'s insertion point.

    Use it in a rule of `kernel-guard` or in any pass before. What it builds needs no guard. A
    subgroup op is an `exchange` or, for a layout of your own: stores to `subgroup_memory`, `sync`,
    and loads. Under divergent control flow only the active lanes run these.
    """

    def __init__(self, b: Builder, op: Operation) -> None:
        self.b = b
        self._op = op
        function = enclosing_function(op)
        assert function is not None
        self._function = function
        self._export = next(exports_reaching(op), None)

    @property
    def has_size(self) -> bool:
        return self._setting("workgroup_size") is not None

    @property
    def has_subgroup_size(self) -> bool:
        return self._setting("subgroup_size") is not None

    def _setting(self, name: str) -> Attribute | None:
        return self._export.get_attr_or_prop(name) if self._export else None

    def _require(self, name: str, example: str) -> Attribute:
        if (setting := self._setting(name)) is None:
            hint = f"give the export <{name} = {example}>"
            raise cannot_run(self._op, f"without knowing the {name.replace('_', ' ')}", hint)
        return setting

    @property
    def size(self) -> tuple[int, int, int]:
        self._require("workgroup_size", "[64, 1, 1]")
        assert self._export is not None
        if (count := math.prod(self._export.size)) > threads.MAX_THREADS:
            hint = f"a workgroup has at most {threads.MAX_THREADS:,}"
            raise cannot_run(self._op, f"on {count:,} threads", hint)
        return self._export.size

    @property
    def thread_count(self) -> int:
        return math.prod(self.size)

    @property
    def subgroup_size(self) -> int:
        """Threads form subgroups in the order of their ids. The last one may lack some lanes."""
        setting = self._require("subgroup_size", "32")
        size = setting.value.data if isinstance(setting, IntegerAttr) else 0
        if not 0 < size <= threads.MAX_THREADS or size.bit_count() != 1:
            raise cannot_run(self._op, f"with the subgroup size {setting}", "use a power of two")
        return size

    def mark(self) -> None:
        """Say that the kernel has threads for `kernel-fork-threads` to start."""
        self._function.attributes.setdefault(threads.THREADED, StringAttr(name_of(self._op)))

    def _insert(self, op: Operation) -> Operation:
        if threads.FORKED not in self._function.attributes:
            self.mark()
        return self.b.insert(op)

    def fork(self, count: int, body: Callable[[], object], *, stride: int = 1) -> threads.ThreadsOp:
        """A `kernel.threads` around what `body` builds."""
        self._function.attributes[threads.FORKED] = UnitAttr()
        properties = {"count": index_attr(count), "stride": index_attr(stride)}
        op = threads.ThreadsOp.create(properties=properties, regions=[Region(Block())])
        with self.b.inside(self.b.insert(op).body.block):
            body()
            self.b.insert(threads.JoinOp.create())
        return op

    def thread_id(self) -> Term:
        """From 0, with x fastest."""
        return self.b.term(self._insert(threads.ThreadIdOp.among(self.thread_count)).results[0])

    def coordinate(self, axis: int) -> Extent:
        """The thread's id along x, y or z."""
        return self.thread_id() // math.prod(self.size[:axis]) % self.size[axis]

    def lane_id(self) -> Extent:
        return self.thread_id() % self.subgroup_size

    def is_active(self, lane: Extent) -> Term:
        """Whether a lane of this subgroup, below `subgroup_size`, takes part in the nearest sync.

        That is the `sync` or `exchange` in this block or, if it has none, in the block around it.
        """
        distance = self.b.value(lane - self.lane_id())
        op = threads.IsActiveOp.create(operands=[distance], result_types=[i1])
        return self.b.term(self._insert(op).results[0])

    def barrier(self, *, workgroup_memory: bool = True, bindings: bool = True) -> None:
        """Wait for the whole workgroup. The arguments say which accesses that puts in order."""
        self._insert(threads.BarrierOp.of(workgroup_memory=workgroup_memory, bindings=bindings))

    def sync(self) -> None:
        """Wait until the other active lanes have come this far."""
        self._insert(threads.SyncOp.create())

    def subgroup_memory(self, shape: Sequence[int], element: Attribute) -> SSAValue:
        """A memref that the lanes of a subgroup share. What none of them has stored is arbitrary."""
        memory = alloc(self.b, shape, element)
        assert isinstance(memory.owner, Operation)
        memory.owner.attributes[threads.SHARED_BY] = index_attr(self.subgroup_size)
        return memory

    def exchange(self, value: Term) -> Callable[[Extent], Term]:
        """Publish a scalar or a vector, and get a function that reads the one of any lane.

        The lane is taken modulo `subgroup_size`. An inactive lane's value is arbitrary.
        """
        b, element = self.b, element_of(value.type)
        stored = b.convert(value, i64) if element == INDEX else value
        shape = shape_of(value.type)
        memory = self.subgroup_memory([self.subgroup_size, *shape], element_of(stored.type))
        corner = [0] * len(shape)
        steps = [
            [0, *(int(axis == own) for axis in range(len(shape)))] for own in range(len(shape))
        ]
        if is_vector(value.type):
            store_tile(b, stored, memory, [self.lane_id(), *corner], steps, shape)
        else:
            store(b, stored, memory, [self.lane_id()])
        self.sync()

        def read(lane: Extent) -> Term:
            at = [b.integer("andi", lane, self.subgroup_size - 1), *corner]
            if is_vector(value.type):
                return b.convert(load_tile(b, memory, at, steps, shape, stored.type), element)
            return b.convert(load(b, memory, at), element)

        return read

    def first_active_lane(self) -> Extent:
        def earlier(step: Extent, found: Sequence[Term]) -> Sequence[Term]:
            lane = self.subgroup_size - 1 - step
            return [self.b.select(self.is_active(lane), lane, found[0])]

        return self.b.loop((0, self.subgroup_size, 1), earlier, [self.b.term(0)])[0]

    def scan(
        self,
        value: Term,
        combine: Callable[[Term, Term], Term],
        identity: Term | None = None,
        *,
        size: int | None = None,
        stride: int = 1,
    ) -> Scan:
        """Combine, in order, the values of the active lanes in this lane's cluster.

        A cluster is `size` lanes that are `stride` apart, and by default the whole subgroup.
        `identity` is the exclusive result of its first active lane.
        """
        b, read, own = self.b, self.exchange(value), self.lane_id()
        span = (size or self.subgroup_size) * stride
        first = own // span * span + own % stride

        def add_lane(offset: Extent, carried: Sequence[Term]) -> Sequence[Term]:
            is_first, before, through, total = carried
            lane = first + offset
            is_active, is_own = self.is_active(lane), b.term(b.compare("eq", lane, own), i1)
            theirs, has_both = read(lane), b.select(is_first, False, is_active)
            (added,) = b.branch(has_both, lambda: [combine(total, theirs)], lambda: [theirs])
            return [
                b.select(is_active, False, is_first),
                b.select(is_own, total, before),
                b.select(is_own, added, through),
                b.select(is_active, added, total),
            ]

        start = [b.term(True, i1), value, value, identity or value]
        return Scan(*b.loop((0, span, stride), add_lane, start)[1:])
