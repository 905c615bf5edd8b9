"""Rules for the ops that make masks, and the test of whether a mask is a box.

A *box* is set in one corner, from index 0 up to a count along each axis, and nowhere else. Most
masks are boxes, and an access under one moves whole rows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects import arith
from xdsl.dialects.builtin import VectorType, i1
from xdsl.ir import Operation

from hal_explore.dialects.builder import Condition, Extent, Term
from hal_explore.dialects.dense import dense_array, is_dense
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.semantics import predicate_of
from hal_explore.dialects.shapes import is_memref, is_vector, shape_of
from hal_explore.dialects.slices import integers_in
from hal_explore.dialects.syntax import INDEX
from hal_explore.dialects.upstream import vector
from hal_explore.passes.structured import alloc, tabulate
from hal_explore.passes.vector.tables import (
    LOWERINGS,
    Shape,
    Table,
    Vectors,
    positions,
)


class Box(NamedTuple):
    counts: Sequence[Extent]
    """They may be negative, or more than the mask's extents."""
    is_on: Condition = True
    """If this does not hold, no element is set."""


@LOWERINGS.register(vector.CreateMaskOp)
def _create_mask(v: Vectors, op: vector.CreateMaskOp) -> Sequence[Table]:
    return [box_mask(v, shape_of(op.result.type), v.b.extents(op.sizes))]


@LOWERINGS.register(vector.ConstantMaskOp)
def _constant_mask(v: Vectors, op: vector.ConstantMaskOp) -> Sequence[Table]:
    return [box_mask(v, shape_of(op.result.type), integers_in(op.mask_dim_sizes))]


@LOWERINGS.register(OPS["arith.cmpi"])
def _lowered_create_mask(v: Vectors, op: Operation) -> Sequence[Table] | None:
    """MLIR lowers a `vector.create_mask` to `count > [0, 1, ...]`, which is still a box."""
    counts, lanes = v[op.operands[0]], _constant_values(v, v[op.operands[1]])
    if predicate_of(op) != "sgt" or lanes is None or counts.min() != counts.max():
        return None
    if not np.array_equal(lanes, np.arange(lanes.size)):
        return None
    count = v.b.convert(v.in_registers(counts[:1], ()), INDEX)
    return [box_mask(v, counts.shape, [count])]


@LOWERINGS.register(vector.YieldOp)
def _yield(v: Vectors, op: vector.YieldOp) -> Sequence[Table]:
    masking = op.parent_op()
    assert masking is not None
    v.tables |= zip(masking.results, (v[value] for value in op.values), strict=True)
    return ()


def mask_around(v: Vectors, op: Operation) -> Table | None:
    masking = op.parent_op()
    return v[masking.mask] if isinstance(masking, vector.MaskOp) else None


def box_mask(v: Vectors, shape: Shape, counts: Sequence[Extent]) -> Table:
    b, full = v.b, shape or (1,)
    if (size := math.prod(full)) <= v.most_in_registers:
        source = b.op("vector.create_mask", *map(b.value, counts), type=VectorType(i1, full)).value
    else:

        def is_set(at: Sequence[Term]) -> Term:
            return b.term(b.all(map(b.compare, ["slt"] * len(at), at, counts)), i1)

        source = alloc(b, [size], i1)
        tabulate(b, v.view(source, full), is_set)
    v.boxes[len(v.sources)] = full, counts
    v.tables[source] = v.add(source, full)
    return v.tables[source].reshape(shape)


def box_of(v: Vectors, mask: Table) -> Box | None:
    if (number := v.only_source(mask)) is None:
        return None
    source = v.sources[number]
    if number in v.boxes:
        return _part_of_box(v, mask, *v.boxes[number])
    if (values := _constant_values(v, mask)) is not None:
        return _constant_box(values != 0)
    if mask.min() != mask.max():
        return None
    if is_vector(source.type) or is_memref(source.type):
        source = v.in_registers(mask.flat[:1], ())
    return Box(mask.shape, v.b.compare("ne", source, 0))


def _constant_values(v: Vectors, table: Table) -> NDArray[np.generic] | None:
    number = v.only_source(table)
    op = None if number is None else v.sources[number].owner
    if isinstance(op, arith.ConstantOp) and is_dense(op.value):
        return dense_array(op.value).ravel()[positions(table)]
    return None


def _constant_box(values: NDArray[np.bool_]) -> Box | None:
    if not values.any():
        return Box(values.shape, is_on=False)
    counts = [int(indices.max()) + 1 for indices in np.nonzero(np.atleast_1d(values))]
    return Box(counts[: values.ndim]) if values.sum() == math.prod(counts) else None


def _part_of_box(v: Vectors, mask: Table, shape: Shape, limits: Sequence[Extent]) -> Box | None:
    """A box that was sliced, transposed or broadcast is still one."""
    b = v.b
    counts: list[Extent] = list(mask.shape)
    conditions: list[Condition] = []
    own = np.indices(mask.shape, sparse=True)
    for indices, limit in zip(np.unravel_index(positions(mask), shape), limits, strict=True):
        first = int(indices.flat[0])
        if (indices == first).all():
            conditions.append(b.compare("sgt", limit, first))
            continue
        axis = next((n for n in range(mask.ndim) if (indices == first + own[n]).all()), None)
        if axis is None:
            return None
        counts[axis] = b.minimum(counts[axis], b.maximum(limit, 0) - first if first else limit)
    return Box(counts, b.all(conditions))


def factors_of(v: Vectors, mask: Table) -> list[Table]:
    """Masks that are all set just where this one is. For a box, each varies along one axis."""
    if (box := box_of(v, mask)) is None:
        return [mask]
    factors = [] if box.is_on is True else [v[v.b.value(box.is_on, i1)]]
    for axis, (count, extent) in enumerate(zip(box.counts, mask.shape, strict=True)):
        if v.b.range(count).low < extent:
            along = box_mask(v, (extent,), [count])
            factors.append(along.reshape(-1, *[1] * (mask.ndim - axis - 1)))
    return [np.broadcast_to(factor, mask.shape) for factor in factors]
