"""A vector as a table that says where each of its elements is.

A *source* is a scalar, a small vector, or a flat allocation that holds a large vector. A *table* is
a NumPy array in a vector's shape, and each entry names a source and a position in it. So an op that
only moves elements is that same move on tables, and adds no op to the kernel. Elements are put
together only for an op that computes with them: by one `kernel.pick` if they are few, and by a copy
in memory if they are many.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects import memref as stock_memref
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, MemRefType, VectorType, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.dense import dense_attr
from hal_explore.dialects.shapes import element_of, is_memref, is_vector, shape_of
from hal_explore.dialects.slices import integer_array
from hal_explore.dialects.syntax import INDEX
from hal_explore.passes.extents import load
from hal_explore.passes.op_table import OpTable
from hal_explore.passes.structured import alloc, fill, generic, load_tile, store, store_tile

Table = NDArray[np.int64]
Shape = tuple[int, ...]

_LEAST_IN_A_ROW = 8
_BLOCK = 16
"""Scattered elements of an allocation are loaded in blocks of this many."""
_MOST_SCATTERED = 64
"""More are first brought together in a loop, since LLVM is slow to compile so many shuffles."""
_POSITION_BITS = 32


def register_shape(shape: Shape) -> Shape:
    """The shape in which to compute a small vector. Back ends pay by the row, so rows are long."""
    size = math.prod(shape)
    if len(shape) < 2:
        return shape
    return (size // shape[-1], shape[-1]) if shape[-1] >= _LEAST_IN_A_ROW else (size,)


def shaped(element: Attribute, shape: Shape) -> Attribute:
    """A vector, or a scalar in place of a vector of rank 0."""
    return VectorType(element, shape) if shape else element


def source_numbers(table: Table) -> Table:
    return table >> _POSITION_BITS


def distinct_sources(table: Table) -> list[int]:
    """The numbers of a table's sources, in order of their first use."""
    numbers: list[int] = source_numbers(table).ravel().tolist()
    return list(dict.fromkeys(numbers))


def positions(table: Table) -> Table:
    return table & (1 << _POSITION_BITS) - 1


class Vectors:
    """The tables of one function."""

    def __init__(self, b: Builder, op: Operation, most_in_registers: int) -> None:
        self.b = b
        self.most_in_registers = most_in_registers
        """A vector with more elements is in memory."""
        self.op = op
        """The op that is being lowered. What is built for it goes just before it."""
        self.sources: list[SSAValue] = []
        self.tables: dict[SSAValue, Table] = {}
        self.boxes: dict[int, tuple[Shape, Sequence[Extent]]] = {}
        """For each source that is set in a corner and nowhere else: its shape, and the corner's."""
        self._built: dict[tuple[object, ...], SSAValue] = {}

    def __getitem__(self, value: SSAValue) -> Table:
        if value not in self.tables:
            self.tables[value] = self.add(value, shape_of(value.type))
        return self.tables[value]

    def add(self, source: SSAValue, shape: Shape) -> Table:
        """The table of a new source's elements, in order."""
        first = len(self.sources) << _POSITION_BITS
        self.sources.append(source)
        return np.arange(first, first + math.prod(shape), dtype=np.int64).reshape(shape)

    def source_at(self, entry: int) -> SSAValue:
        return self.sources[entry >> _POSITION_BITS]

    def only_source(self, table: Table) -> int | None:
        """The number of the source that has all of a table's elements."""
        lowest, highest = int(table.min()) >> _POSITION_BITS, int(table.max()) >> _POSITION_BITS
        return lowest if lowest == highest else None

    def element(self, table: Table) -> Attribute:
        return element_of(self.source_at(int(table.flat[0])).type)

    def splat(self, scalar: SSAValue, shape: Shape) -> Table:
        return np.broadcast_to(self[scalar], shape)

    def poison(self, element: Attribute, shape: Shape) -> Table:
        return self.splat(self.b.op("ub.poison", type=element).value, shape)

    def constant(self, values: NDArray[np.generic], element: Attribute) -> Table:
        """`values` must have the NumPy type in which a literal holds such elements."""
        pieces: list[Table] = []
        for first in range(0, values.size, self.most_in_registers):
            piece = values.flat[first : first + self.most_in_registers]
            type = VectorType(element, piece.shape)
            literal = self.b.op("arith.constant", type=type, value=dense_attr(type, piece))
            pieces.append(self[literal.value])
        return np.concatenate(pieces).reshape(values.shape)

    def _once(self, key: tuple[object, ...], build: Callable[[], SSAValue]) -> SSAValue:
        """What was built for an earlier op, if this one can use it."""
        known = self._built.get(key)
        block = known.owner.parent if known is not None else None
        if known is None or block is None or not block.is_ancestor(self.op):
            known = self._built[key] = build()
        return known

    def in_registers(self, table: Table, shape: Shape | None = None) -> SSAValue:
        """The elements as a vector of `shape`, or of their `register_shape`. Rank 0 is a scalar."""
        shape = register_shape(table.shape) if shape is None else shape
        source = self.source_at(int(table.flat[0]))
        if (
            shape_of(source.type) == shape
            and not is_memref(source.type)
            and _is_whole(table, source)
        ):
            return source
        return self._once((shape, table.tobytes()), lambda: self._pick(table.ravel(), shape))

    def _pick(self, entries: Table, shape: Shape) -> SSAValue:
        numbers = source_numbers(entries)
        operands: list[SSAValue] = []
        picks = np.empty_like(entries)
        count = 0
        for number in distinct_sources(entries):
            source, is_own = self.sources[number], numbers == number
            wanted = positions(entries[is_own])
            pieces = [source]
            if is_memref(source.type):
                pieces, wanted = self._load(source, wanted)
            picks[is_own] = wanted + count
            count += sum(math.prod(shape_of(piece.type)) for piece in pieces)
            operands += pieces
        type = shaped(element_of(operands[0].type), shape)
        if [operand.type for operand in operands] == [type] and (picks == range(count)).all():
            return operands[0]
        order = integer_array(picks.tolist())
        return self.b.op("kernel.pick", *operands, type=type, picks=order).value

    def _load(self, memory: SSAValue, wanted: Table) -> tuple[list[SSAValue], Table]:
        """Values that hold some elements of an allocation, and where in them each element is."""
        b, element = self.b, element_of(memory.type)

        def run(source: SSAValue, first: int, step: int, count: int) -> SSAValue:
            return load_tile(
                b, source, [first], [[step]], [count], VectorType(element, [count])
            ).value

        distinct, places = np.unique(wanted, return_inverse=True)
        if distinct.size == 1:
            return [load(b, memory, [int(distinct[0])]).value], places
        steps = np.unique(np.diff(distinct))
        if len(steps) == 1 and (steps[0] == 1 or distinct.size <= _MOST_SCATTERED):
            return [run(memory, int(distinct[0]), int(steps[0]), distinct.size)], places
        blocks, places = np.unique(wanted // _BLOCK, return_inverse=True)
        if blocks.size * _BLOCK > _MOST_SCATTERED:
            together = alloc(b, [wanted.size], element)
            self._gather(memory, wanted, together)
            return [run(together, 0, 1, wanted.size)], np.arange(wanted.size)
        (size,) = shape_of(memory.type)
        pieces = [
            run(memory, first, 1, min(_BLOCK, size - first)) for first in (blocks * _BLOCK).tolist()
        ]
        return pieces, places * _BLOCK + wanted % _BLOCK

    def in_memory(self, table: Table) -> SSAValue:
        """A flat allocation that holds the elements in order. It must not be written."""
        source = self.source_at(int(table.flat[0]))
        if is_memref(source.type) and _is_whole(table, source):
            return source
        return self._once((table.tobytes(),), lambda: self.copy_of(table))

    def copy_of(self, table: Table) -> SSAValue:
        """As `in_memory`, but the allocation is a new one."""
        memory = alloc(self.b, [table.size], self.element(table))
        self.copy(table, memory)
        return memory

    def copy(self, table: Table, target: SSAValue) -> None:
        """Write the elements, in order, to a flat allocation."""
        b, entries = self.b, table.ravel()
        if entries.size == 1:
            return store(b, b.term(self.in_registers(entries, ())), target, [0])
        if (
            entries.size > self.most_in_registers
            and (number := self.only_source(entries)) is not None
        ):
            source = self.sources[number]
            if not (is_vector(source.type) or is_memref(source.type)):
                fill(b, target, source)
                return None
            if is_memref(source.type) or not _is_whole(entries, source):
                memory = source if is_memref(source.type) else self.in_memory(self[source])
                return self._gather(memory, positions(entries), target)
        for first in range(0, entries.size, self.most_in_registers):
            piece = entries[first : first + self.most_in_registers]
            store_tile(b, b.term(self.in_registers(piece)), target, [first], [[1]], [piece.size])
        return None

    def _gather(self, memory: SSAValue, places: Table, target: SSAValue) -> None:
        """Copy the elements at these places: in a nest of loops if they are regular, or by a list."""
        b = self.b
        if (loops := _as_loops(places)) is None:
            listed = alloc(b, [places.size], i32)
            for first in range(0, places.size, self.most_in_registers):
                piece = self.constant(
                    places[first:][: self.most_in_registers].astype(np.int32), i32
                )
                store_tile(
                    b, b.term(self.in_registers(piece)), listed, [first], [[1]], [piece.size]
                )

            def copy_one(at: Extent, _: Sequence[Term]) -> Sequence[Term]:
                place = b.convert(load(b, listed, [at]), INDEX)
                store(b, load(b, memory, [place]), target, [at])
                return ()

            b.loop((0, places.size, 1), copy_one)
            return
        position = AffineExpr.constant(int(places[0]))
        for loop, (_, step) in enumerate(loops):
            position = position + AffineExpr.dimension(loop) * step
        maps = [AffineMap(len(loops), 0, (position,)), AffineMap.identity(len(loops))]
        view = self.view(target, tuple(count for count, _ in loops))
        generic(self.b, [memory], [view], maps, lambda elements: elements[:1])

    def view(self, memory: SSAValue, shape: Shape) -> SSAValue:
        """A flat allocation in another shape."""
        if len(shape) == 1:
            return memory
        axes = ArrayAttr(IntegerAttr(axis, i64) for axis in range(len(shape)))
        op = stock_memref.ExpandShapeOp.create(
            operands=[memory],
            result_types=[MemRefType(element_of(memory.type), shape)],
            properties={
                "reassociation": ArrayAttr([axes]),
                "static_output_shape": integer_array(shape),
            },
        )
        return self.b.insert(op).result


def _is_whole(table: Table, source: SSAValue) -> bool:
    """Whether a table that starts in a source has all of its elements, in order."""
    first = int(table.flat[0])
    return table.size == math.prod(shape_of(source.type)) and (
        table.size == 1 or table.tobytes() == np.arange(first, first + table.size).tobytes()
    )


def _as_loops(places: Table) -> list[tuple[int, int]] | None:
    """The count and step of each loop of a nest that visits these places, if there is one."""
    loops: list[tuple[int, int]] = []
    while places.size > 1:
        steps = np.diff(places)
        changes = np.flatnonzero(steps != steps[0]) + 1
        count = math.gcd(places.size, *np.unique(changes).tolist())
        if count == 1 or steps[0] < 0:
            return None
        loops.insert(0, (count, int(steps[0])))
        places = places[::count]
    return loops


LOWERINGS = OpTable[Vectors, Sequence[Table] | None]()
"""A rule gives a table for each of its op's results, or None if it does not apply."""
