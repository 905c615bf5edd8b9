"""The elements that a load or store touches, as rows whose stamps can be tested at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import VectorType, i1, i32
from xdsl.ir import SSAValue

from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder, Condition, Extent, Term
from hal_explore.dialects.shapes import shape_of
from hal_explore.dialects.upstream import memref
from hal_explore.dialects.upstream.vector import combining_kind
from hal_explore.passes.extents import load
from hal_explore.passes.structured import load_tile, store, store_tile

Access = memref.LoadOp | memref.StoreOp | kernel.TileAccess


@dataclass(frozen=True)
class Row:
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

    def examine_if(self, suspect: Condition, examine: Callable[["Row"], None]) -> None:
        """Examine each element, if any is suspect."""
        b = self.b
        if not self.lanes:
            return examine(self)
        assert isinstance(suspect, Term)  # Comparisons of vectors are never folded.
        inside = b.op("vector.create_mask", b.term(self.valid), type=suspect.type)
        found = b.op("vector.reduction", suspect & inside, type=i1, kind=combining_kind("or"))
        b.branch(found, lambda: self.for_elements(examine))
        return None

    def for_elements(self, visit: Callable[["Row"], None]) -> Sequence[Term]:
        def visit_lane(lane: Extent, _: Sequence[Term]) -> Sequence[Term]:
            return visit(Row(self.b, self.at + lane * self.step)) or ()

        return self.b.loop((0, self.valid, 1), visit_lane)

    def for_granules(self, count: int, visit: Callable[["Row"], None]) -> None:
        """Visit the row of each element's first granule, then that of its second, and so on."""

        def visit_part(number: Extent, _: Sequence[Term]) -> Sequence[Term]:
            return visit(replace(self, at=self.at * count + number, step=self.step * count)) or ()

        self.b.loop((0, count, 1), visit_part)


def for_rows(b: Builder, op: Access, visit: Callable[[Row], None]) -> None:
    if not isinstance(op, kernel.TileAccess):
        return visit(Row(b, b.extent(op.indices[0])))
    steps = [b.extent(step) for (step,) in op.mixed_steps]
    valid = b.extents(op.mixed_valid)
    lanes = shape_of((op.results or op.operands)[0].type)[-1]

    def rows(axis: int, at: Extent) -> Sequence[Term]:
        step = steps[axis]
        if axis == len(steps) - 1:
            return visit(Row(b, at) if step == 0 else Row(b, at, step, valid[-1], lanes)) or ()
        count = 1 if step == 0 else valid[axis]
        return b.loop((0, count, 1), lambda i, _: rows(axis + 1, at + i * step))

    rows(0, b.extent(op.indices[0]))
    return None
