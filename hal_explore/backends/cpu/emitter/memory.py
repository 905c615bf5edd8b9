"""Loads and stores in LLVM IR. None assumes any alignment, since a subspan may have none.

A `Tile` moves a vector row by row, and picks each row's instruction from the step between its
elements: a splat for 0, a plain or masked access for 1, and a gather or scatter in general.
"""

from collections.abc import Sequence

import numpy as np

from hal_explore.backends.cpu.emitter.arithmetic import row_mask
from hal_explore.backends.cpu.emitter.shuffles import columns_from_rows, rows_from_columns, shuffle
from hal_explore.backends.cpu.emitter.text import I8, I64, Rows, Type, Value, Writer, iota

Mixed = int | Value
_MOST_SKIPPED = 4
"""Up to this step, a contiguous load and a shuffle are faster than a gather."""


def _stored(type: Type) -> Type:
    return type.of("i8") if type.element == "i1" else type


def _loaded(w: Writer, value: Value, type: Type) -> Value:
    return w.compare("icmp ne", value, 0) if type.element == "i1" else value


def _packed_place(w: Writer, base: Value, index: Value, bits: int) -> tuple[Value, Value]:
    """The address of the byte that holds a packed element, and the element's bit offset in it."""
    position = w.binary("mul", index, bits)
    return w.address(base, I8, w.binary("lshr", position, 3)), w.cast(
        "trunc", w.binary("and", position, 7), "i8"
    )


def load(w: Writer, base: Value, index: Value, type: Type) -> Value:
    stored = _stored(type)
    if stored.bits >= 8:
        return _loaded(
            w,
            w.instruction(stored, f"load {stored}, {w.address(base, stored, index)}, align 1"),
            type,
        )
    address, shift = _packed_place(w, base, index, type.bits)
    return w.cast(
        "trunc", w.binary("lshr", w.instruction(I8, f"load i8, {address}"), shift), type.element
    )


def store(w: Writer, base: Value, index: Value, value: Value) -> None:
    stored = _stored(value.type)
    if stored.bits >= 8:
        w.statement(
            f"store {w.cast('zext', value, stored.element)}, {w.address(base, stored, index)}, align 1"
        )
        return
    # Another workgroup may own the rest of the byte.
    address, shift = _packed_place(w, base, index, stored.bits)
    others = w.binary("xor", w.binary("shl", I8.constant(2**stored.bits - 1), shift), -1)
    w.instruction(I8, f"atomicrmw and {address}, {others} monotonic")
    w.instruction(
        I8,
        f"atomicrmw or {address}, {w.binary('shl', w.cast('zext', value, 'i8'), shift)} monotonic",
    )


def _index(value: Mixed) -> Value:
    return I64.constant(value) if isinstance(value, int) else value


class Tile:
    """A `kernel.load` or `kernel.store` on a flat memref."""

    def __init__(
        self,
        w: Writer,
        base: Value,
        index: Value,
        steps: Sequence[Mixed],
        valid: Sequence[Mixed],
        shape: Sequence[int],
        type: Type,
    ) -> None:
        self.w = w
        self.steps = steps
        self.valid = valid
        self.shape = shape
        self.type = type
        self.stored = _stored(type)
        self.first = w.address(base, self.stored.scalar, index)
        self.rows = list(np.ndindex(*shape[:-1]))

    def _start(self, row: Sequence[int]) -> Value:
        """A row's address. Rows past the valid ones reuse the last valid row's, to stay in bounds."""
        w, address = self.w, self.first
        for index, step, valid, size in zip(row, self.steps, self.valid, self.shape, strict=False):
            if index and step != 0:
                place = _index(index)
                if valid != size:
                    place = w.call(I64, "llvm.smin", place, w.binary("sub", _index(valid), 1))
                address = w.address(address, self.stored.scalar, w.binary("mul", place, step))
        return address

    def _addresses(self, start: Value) -> Value:
        w, lanes = self.w, self.type.lanes
        offsets = w.binary("mul", iota(Type("i64", lanes)), w.splat(_index(self.steps[-1]), lanes))
        return w.address(start, self.stored.scalar, offsets)

    def _mask(self, row: Sequence[int]) -> Value | None:
        counts = [*self.valid[: len(row)], self.valid[-1]]
        if counts == [*self.shape[: len(row)], self.type.lanes]:
            return None
        return row_mask(self.w, row, [_index(count) for count in counts], self.type.lanes)

    def _transposed(self) -> "Tile | None":
        """The same elements by columns, if those are contiguous and rows are not."""
        if len(self.shape) != 2 or self.steps[0] != 1 or self.steps[1] in (0, 1):
            return None
        rows, lanes = self.shape
        if rows > lanes or rows.bit_count() != 1 or lanes.bit_count() != 1:
            return None
        type = Type(self.type.element, rows)
        return Tile(
            self.w,
            self.first,
            I64.constant(0),
            self.steps[::-1],
            self.valid[::-1],
            self.shape[::-1],
            type,
        )

    def load(self) -> Rows:
        if twin := self._transposed():
            return rows_from_columns(self.w, twin.load())
        return [_loaded(self.w, self._load_row(self._start(row)), self.type) for row in self.rows]

    def _load_row(self, start: Value) -> Value:
        w, type, step = self.w, self.stored, self.steps[-1]
        if step == 0:
            return w.splat(
                w.instruction(type.scalar, f"load {type.scalar}, {start}, align 1"), type.lanes
            )
        if isinstance(step, int) and 1 < step <= _MOST_SKIPPED:
            count = w.binary("sub", w.binary("mul", _index(self.valid[-1]), step), step - 1)
            wide = Type(type.element, type.lanes * step)
            nothing = Value(wide, "zeroinitializer")
            every = w.call(
                wide, "llvm.masked.load", _unaligned(start), w.mask(count, wide.lanes), nothing
            )
            return shuffle(w, every, None, range(0, wide.lanes, step))
        mask, zero = self._mask(()), Value(type, "zeroinitializer")
        if step != 1:
            return w.call(
                type,
                "llvm.masked.gather",
                _unaligned(self._addresses(start)),
                mask or type.of("i1").constant(1),
                zero,
            )
        if mask:
            return w.call(type, "llvm.masked.load", _unaligned(start), mask, zero)
        return w.instruction(type, f"load {type}, {start}, align 1")

    def store(self, values: Rows) -> None:
        w = self.w
        if twin := self._transposed():
            twin.store(columns_from_rows(w, values))
            return
        for row, value in zip(self.rows, values, strict=True):
            value = w.cast("zext", value, self.stored.element)
            start = self._start(row)
            mask = self._mask(row)
            if self.steps[-1] != 1:
                mask = mask or self.type.of("i1").constant(1)
                w.statement(
                    f"call void @llvm.masked.scatter({value}, {_unaligned(self._addresses(start))}, {mask})"
                )
            elif mask:
                w.statement(f"call void @llvm.masked.store({value}, {_unaligned(start)}, {mask})")
            else:
                w.statement(f"store {value}, {start}, align 1")


class PackedTile:
    """A `Tile` of elements smaller than a byte, which move singly. All of them must be valid."""

    def __init__(
        self,
        w: Writer,
        base: Value,
        index: Value,
        steps: Sequence[Mixed],
        valid: Sequence[Mixed],
        shape: Sequence[int],
        type: Type,
    ) -> None:
        self.w = w
        self.base = base
        self.type = type
        places = [index]
        for step, extent in zip(steps, shape, strict=True):
            distances = [w.binary("mul", _index(step), lane) for lane in range(extent)]
            places = [
                w.binary("add", place, distance) for place in places for distance in distances
            ]
        self.rows = [places[n : n + type.lanes] for n in range(0, len(places), type.lanes)]

    def load(self) -> Rows:
        w, element = self.w, self.type.scalar
        return [w.assemble([load(w, self.base, at, element) for at in row]) for row in self.rows]

    def store(self, values: Rows) -> None:
        for row, value in zip(self.rows, values, strict=True):
            for lane, at in enumerate(row):
                store(self.w, self.base, at, self.w.extract(value, lane))


def _unaligned(address: Value) -> str:
    return f"{address.type} align 1 {address.name}"
