"""Finds which way round a tile is, from the layout that its lanes will hold it in.

IREE drops an `inner_tiled`'s permutations when it vectorizes it. That does no harm there: each lane
later gives the instruction the elements that the operand's `to_layout` assigns to it.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation, SSAValue

from hal_explore.abi.matrix_layouts import Layout, extents_in, number_of
from hal_explore.dialects.matrix.inner_tiled import InnerTiledOp
from hal_explore.dialects.matrix.vector_ext import NestedLayout, ToLayoutOp
from hal_explore.dialects.shapes import is_vector, shape_of
from hal_explore.dialects.slices import integers_in


def _lanes_of(value: SSAValue) -> NDArray[np.int64] | None:
    """The first lane that holds each element of a vector, if a `to_layout` says so."""
    op, shape = value.owner, shape_of(value.type)
    if isinstance(op, ToLayoutOp) and isinstance(op.layout, NestedLayout):
        fields = [
            op.layout.numbers(key) for key in ("element_tile", "thread_tile", "thread_strides")
        ]
        if any(len(field) != len(shape) for field in fields) or 0 in (*fields[0], *fields[1]):
            return None
        lanes = np.zeros(shape, np.int64)
        for index, run, threads, stride in zip(
            np.indices(shape, sparse=True), *fields, strict=True
        ):
            lanes += index // run % threads * stride
        return lanes
    if not isinstance(op, Operation) or op.name not in ("vector.shape_cast", "vector.transpose"):
        return None
    if (lanes := _lanes_of(op.operands[0])) is None or lanes.size != math.prod(shape):
        return None
    if op.name == "vector.transpose":
        order = integers_in(op.properties["permutation"])
        return lanes.transpose(order) if sorted(order) == list(range(lanes.ndim)) else None
    return lanes.reshape(shape)


def order_of(op: InnerTiledOp, operand: int, layout: Layout | None) -> Sequence[int]:
    """As `op.permutation_of`. `layout` is the instruction's for this operand."""
    value, written = op.operands[operand], op.permutation_of(operand)
    if op.permutations or layout is None or len(written) != 2 or not is_vector(value.type):
        return written
    if (lanes := _lanes_of(value)) is None:
        return written
    tile = lanes[(0,) * (lanes.ndim - 2)]
    axis, along, across = ("n", tile[0], tile[:, 0]) if operand == 1 else ("m", tile[:, 0], tile[0])
    extent = extents_in(layout.digits)[axis]
    wanted = [number_of(layout.lanes, {axis: index}) for index in range(extent)]
    return (1, 0) if along.tolist() != wanted == across.tolist() else written
