"""Rules for the `memref` ops that work on a memref's base, offset and strides.

Such a view may reach past its memory so long as no access does. `kernel-flatten-subspans` knows the
addresses, and checks each access.
"""

import math

from xdsl.dialects import memref as stock_memref

from hal_explore.abi.encoding import bytes_for
from hal_explore.dialects.builder import Builder, Extent
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of, shape_of, stored_bits
from hal_explore.dialects.slices import Slice, merge
from hal_explore.dialects.upstream import memref
from hal_explore.passes.bounds import (
    GUARDS,
    check_range,
    check_same_shape,
    check_size,
    guard_new_memory,
)
from hal_explore.passes.extents import SHAPES, extents_of


@SHAPES.register(stock_memref.ReinterpretCastOp)
def _reinterpreted_shape(b: Builder, op: stock_memref.ReinterpretCastOp) -> list[Extent]:
    return b.extents(Slice.of(op).sizes)


@GUARDS.register(stock_memref.ReinterpretCastOp)
def _guard_reinterpretation(b: Builder, op: stock_memref.ReinterpretCastOp) -> None:
    if element_of(op.source.type) != element_of(op.result.type):
        raise cannot_run(op, "to another element type")
    offsets, sizes, strides = map(b.extents, Slice.of(op))
    if len(offsets) != 1 or len(sizes) != len(strides):
        raise cannot_run(op, "without one offset, and a stride for each size")
    check_size(b, sizes)
    check_same_shape(b, sizes, extents_of(b, op.result))


@GUARDS.register(memref.MetadataOp)
def _guard_metadata(b: Builder, op: memref.MetadataOp) -> None:
    for size, extent in zip(op.sizes, extents_of(b, op.source), strict=True):
        if size.first_use:
            size.replace_all_uses_with(b.value(extent))


@SHAPES.register(stock_memref.ViewOp)
def _view_shape(b: Builder, op: stock_memref.ViewOp) -> list[Extent]:
    return b.extents(merge(shape_of(op.result.type), op.sizes))


@GUARDS.register(stock_memref.ViewOp)
def _guard_view(b: Builder, op: stock_memref.ViewOp) -> None:
    guard_new_memory(b, op)
    extents = extents_of(b, op.source)
    if len(extents) != 1:
        raise cannot_run(op, f"of a {op.source.type}")
    length = bytes_for(math.prod(extents_of(b, op.result)), stored_bits(op.result.type) or 0)
    check_range(b, 0, b.extent(op.byte_shift), length, 1, extents[0])
