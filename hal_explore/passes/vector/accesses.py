"""Rules for the ops that move a vector to or from a memref.

A small vector whose mask is a box becomes one `kernel.load` or `kernel.store`. Any other goes
through an allocation, one element at a time. Either way an element that is masked off, or that a
transfer leaves out as out of bounds, touches no memory, and all the others are checked.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineMap

from hal_explore.abi.encoding import linear_index
from hal_explore.dialects.builder import Condition, Extent, Term
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of, shape_of, stored_bits
from hal_explore.dialects.syntax import INDEX
from hal_explore.dialects.upstream import memref, vector
from hal_explore.dialects.upstream import vector_memory as masked
from hal_explore.passes.bounds import BOUNDS, ELEMENT_BOUNDS, check_index
from hal_explore.passes.extents import carried_over, extents_of, load
from hal_explore.passes.structured import alloc, load_tile, store, store_tile
from hal_explore.passes.vector.masks import Box, box_mask, box_of
from hal_explore.passes.vector.tables import (
    LOWERINGS,
    Shape,
    Table,
    Vectors,
    shaped,
)

_Place = Callable[[Sequence[Extent], Extent], tuple[Sequence[Extent], Condition]]
"""From an element's indices and linear position in the vector: its indices in the memref, and
whether it is accessed."""


@dataclass(frozen=True)
class _Window:
    """The elements of a memref from `at`. Tables have its shape, which has the memref's rank."""

    v: Vectors
    memory: SSAValue
    at: Sequence[Extent]
    shape: Shape
    mask: Table | None = None
    clipped: Sequence[int] = ()
    """The axes along which elements past the memref's end are left out."""
    is_guarded: bool = False
    """Whether `kernel-guard` has checked the bounds."""

    def read(self, padding: Table | None) -> Table:
        v, b = self.v, self.v.b
        if (box := self._box()) is None:
            return _read_elements(v, self.memory, self.shape, self.mask, self._place, padding)
        valid, touches = box
        steps, counts, shape = self._tile(valid)
        type = shaped(element_of(self.memory.type), shape)

        def padded() -> Sequence[Term]:
            assert padding is not None
            return [b.term(v.in_registers(padding, shape))]

        def loaded() -> Sequence[Term]:
            self._check(valid)
            if not shape:
                return [load(b, self.memory, self.at)]
            tile = load_tile(b, self.memory, self.at, steps, counts, type)
            if tuple(counts) == shape:
                return [tile]
            is_valid = v.in_registers(box_mask(v, shape, counts), shape)
            return [b.select(b.term(is_valid), tile, padded()[0])]

        return v[b.branch(touches, loaded, padded)[0].value].reshape(self.shape)

    def write(self, values: Table) -> None:
        v, b = self.v, self.v.b
        if (box := self._box()) is None:
            return _write_elements(v, self.memory, self.mask, self._place, values)
        valid, touches = box
        steps, counts, shape = self._tile(valid)
        tile = b.term(v.in_registers(values, shape))

        def stored() -> Sequence[Term]:
            self._check(valid)
            if shape:
                store_tile(b, tile, self.memory, self.at, steps, counts)
            else:
                store(b, tile, self.memory, self.at)
            return ()

        b.branch(touches, stored)
        return None

    def _box(self) -> tuple[list[Extent], Condition] | None:
        """How many elements are accessed along each axis, and whether any are. None if no tile will do."""
        b = self.v.b
        if math.prod(self.shape) > self.v.most_in_registers:
            return None
        if (box := Box(self.shape) if self.mask is None else box_of(self.v, self.mask)) is None:
            return None
        valid = list(box.counts)
        for axis in self.clipped:
            valid[axis] = b.minimum(valid[axis], extents_of(b, self.memory)[axis] - self.at[axis])
        is_packed = (stored_bits(self.memory.type) or 0) < 8
        if is_packed and tuple(valid) != self.shape:
            return None
        return valid, b.all([box.is_on, *(b.compare("sgt", count, 0) for count in valid)])

    def _tile(self, valid: Sequence[Extent]) -> tuple[list[list[Extent]], list[Extent], Shape]:
        """The steps, counts and shape of a `kernel.load`, which has no axis of extent 1."""
        axes = range(len(self.shape))
        moving = [axis for axis in axes if self.shape[axis] > 1]
        steps: list[list[Extent]] = [[int(axis == own) for axis in axes] for own in moving]
        return steps, [valid[axis] for axis in moving], tuple(self.shape[axis] for axis in moving)

    def _check(self, valid: Sequence[Extent]) -> None:
        b = self.v.b
        for axis, extent in enumerate([] if self.is_guarded else extents_of(b, self.memory)):
            first = self.at[axis]
            fits = axis in self.clipped or b.compare("sle", first, extent - valid[axis])
            b.check(
                b.all([b.compare("sge", first, 0), fits]),
                f"a transfer of {{}} at {{}} is out of bounds for dimension {axis}, of extent {{}}",
                *(valid[axis], first, extent),
                marks=BOUNDS,
            )

    def _place(self, lane: Sequence[Extent], _: Extent) -> tuple[Sequence[Extent], Condition]:
        b = self.v.b
        at = [first + index for first, index in zip(self.at, lane, strict=True)]
        extents = extents_of(b, self.memory)
        return at, b.all(b.compare("slt", at[axis], extents[axis]) for axis in self.clipped)


def _for_elements(
    v: Vectors,
    memory: SSAValue,
    shape: Shape,
    mask: Table | None,
    place: _Place,
    access: Callable[[Sequence[Extent], Extent], None],
) -> None:
    """In row-major order, call `access` with each element's checked indices and its position."""
    b = v.b
    flags = None if mask is None else v.in_memory(mask)

    def visit(lane: Sequence[Extent]) -> Sequence[Term]:
        if len(lane) < len(shape):
            return b.loop((0, shape[len(lane)], 1), lambda index, _: visit([*lane, index]))
        position = linear_index(lane, shape)
        at, is_wanted = place(lane, position)

        def checked() -> Sequence[Term]:
            access(at, position)
            return ()

        return b.branch(b.all([flags is None or load(b, flags, [position]), is_wanted]), checked)

    visit([])


def _check_element(v: Vectors, memory: SSAValue, at: Sequence[Extent]) -> None:
    for axis, (index, extent) in enumerate(zip(at, extents_of(v.b, memory), strict=True)):
        check_index(v.b, axis, index, extent, ELEMENT_BOUNDS)


def _read_elements(
    v: Vectors,
    memory: SSAValue,
    shape: Shape,
    mask: Table | None,
    place: _Place,
    padding: Table | None,
) -> Table:
    b = v.b
    size, element = math.prod(shape), element_of(memory.type)
    result = alloc(b, [size], element) if padding is None else v.copy_of(padding)

    def read(at: Sequence[Extent], position: Extent) -> None:
        _check_element(v, memory, at)
        store(b, load(b, memory, at), result, [position])

    _for_elements(v, memory, shape, mask, place, read)
    return v.add(result, shape)


def _write_elements(
    v: Vectors, memory: SSAValue, mask: Table | None, place: _Place, values: Table
) -> None:
    held = v.in_memory(values)

    def write(at: Sequence[Extent], position: Extent) -> None:
        value = load(v.b, held, [position])
        _check_element(v, memory, at)
        store(v.b, value, memory, at)

    _for_elements(v, memory, values.shape, mask, place, write)


def _trailing(op: Operation, shape: Shape, rank: int) -> Shape:
    """The window of a vector that lies along a memref's last axes."""
    extra = max(len(shape) - rank, 0)
    if math.prod(shape[:extra]) != 1:
        raise cannot_run(op, "with a vector of higher rank than the memref")
    return (*[1] * (rank - len(shape)), *shape[extra:])


@LOWERINGS.register(memref.LoadOp, memref.StoreOp)
def _load_or_store(v: Vectors, op: memref.LoadOp | memref.StoreOp) -> Sequence[Table] | None:
    if not op.name.startswith("vector."):
        return None
    own = shape_of(op.value.type)
    shape = _trailing(op, own, len(op.indices))
    window = _Window(v, op.memref, v.b.extents(op.indices), shape, is_guarded=True)
    if isinstance(op, memref.LoadOp):
        return [window.read(None).reshape(own)]
    window.write(v[op.value].reshape(shape))
    return ()


@LOWERINGS.register(masked.MaskedLoadOp, masked.MaskedStoreOp)
def _masked_access(v: Vectors, op: masked.MaskedAccessOp) -> Sequence[Table]:
    values = v[op.vector]
    shape = _trailing(op, values.shape, len(op.indices))
    window = _Window(v, op.base, v.b.extents(op.indices), shape, v[op.mask].reshape(shape))
    if op.READS:
        return [window.read(values.reshape(shape)).reshape(values.shape)]
    window.write(values.reshape(shape))
    return ()


def _scattered(v: Vectors, op: masked.MaskedAccessOp, offsets: Table) -> Sequence[Table]:
    """Access the elements at these offsets from the op's indices. They run on from row to row."""
    b, held = v.b, v.in_memory(offsets)
    extents = extents_of(b, op.base)
    if not extents:
        raise ValueError("its base has rank 0")
    *outer, first = b.extents(op.indices)

    def place(_: Sequence[Extent], position: Extent) -> tuple[Sequence[Extent], Condition]:
        last = first + b.convert(load(b, held, [position]), INDEX)
        return carried_over(b, [*outer, last], extents), True

    if op.READS:
        return [_read_elements(v, op.base, offsets.shape, v[op.mask], place, v[op.vector])]
    _write_elements(v, op.base, v[op.mask], place, v[op.vector])
    return ()


@LOWERINGS.register(masked.GatherOp, masked.ScatterOp)
def _gather_or_scatter(v: Vectors, op: masked.MaskedAccessOp) -> Sequence[Table]:
    return _scattered(v, op, v[op.offsets])


@LOWERINGS.register(masked.ExpandLoadOp, masked.CompressStoreOp)
def _expand_or_compress(v: Vectors, op: masked.MaskedAccessOp) -> Sequence[Table]:
    """An element's offset is how many before it are not masked off."""
    b, mask = v.b, v[op.mask]
    if mask.ndim != 1:
        raise cannot_run(op, "on vectors of several dimensions")
    flags, offsets = v.in_memory(mask), alloc(b, [mask.size], INDEX)

    def count(lane: Extent, before: Sequence[Term]) -> Sequence[Term]:
        store(b, before[0], offsets, [lane])
        return [before[0] + b.convert(load(b, flags, [lane]), INDEX, unsigned=True)]

    b.loop((0, mask.size, 1), count, [b.term(0)])
    return _scattered(v, op, v.add(offsets, mask.shape))


def _axes_of(op: vector.TransferReadOp | vector.TransferWriteOp) -> dict[int, int]:
    """The memref's axis for each of the vector's, but for those along which it is broadcast."""
    rank, own = len(op.indices), len(shape_of(op.vector.type))
    if op.permutation_map is None:
        return {axis: axis + rank - own for axis in range(max(own - rank, 0), own)}
    map: AffineMap = op.permutation_map.data
    axes = {n: to.position for n, to in enumerate(map.results) if isinstance(to, AffineDimExpr)}
    broadcasts = map.results.count(AffineConstantExpr(0))
    if (map.num_dims, len(map.results), len(set(axes.values())) + broadcasts) != (rank, own, own):
        raise ValueError(f"its map {map} is no permutation of the base's axes")
    return axes


@LOWERINGS.register(vector.TransferReadOp, vector.TransferWriteOp)
def _transfer(v: Vectors, op: vector.TransferReadOp | vector.TransferWriteOp) -> Sequence[Table]:
    if element_of(op.base.type) != element_of(op.vector.type):
        raise cannot_run(op, "between different element types")
    own, axes = shape_of(op.vector.type), _axes_of(op)
    in_order = sorted(axes, key=axes.__getitem__)
    sizes = {axes[axis]: own[axis] for axis in axes}
    shape = tuple(sizes.get(axis, 1) for axis in range(len(op.indices)))
    promised = [axis for axis, flag in enumerate(op.in_bounds or ()) if flag.value.data]
    clipped = [axes[axis] for axis in axes if axis not in promised]
    # A mask has the memref's order of axes, and none for a broadcast.
    if op.mask and v[op.mask].shape != (tuple(own[axis] for axis in in_order) or (1,)):
        raise ValueError("its mask has the wrong shape")
    mask = v[op.mask].reshape(shape) if op.mask else None
    window = _Window(v, op.base, v.b.extents(op.indices), shape, mask, clipped)
    if isinstance(op, vector.TransferWriteOp):
        window.write(v[op.vector].transpose(in_order).reshape(shape))
        return ()
    padding = v.splat(op.padding, shape) if op.mask or clipped else None
    read = window.read(padding).reshape([own[axis] for axis in in_order])
    broadcast = [axis for axis in range(len(own)) if axis not in axes]
    return [np.broadcast_to(np.expand_dims(read.transpose(np.argsort(in_order)), broadcast), own)]
