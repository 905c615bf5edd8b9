"""The state of bufferization, and the table of the rules that work on it."""

import math
from collections.abc import Sequence

from xdsl.dialects import memref as stock_memref
from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    MemRefType,
    StridedLayoutAttr,
)
from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.dialects import dispatch, kernel
from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.shapes import (
    element_of,
    shape_of,
)
from hal_explore.dialects.slices import Mixed, segmented, static_of
from hal_explore.passes.extents import (
    extents_of,
    kept_axes,
    slice_of,
)
from hal_explore.passes.in_place import InPlaceAnalysis
from hal_explore.passes.op_table import OpTable
from hal_explore.passes.structured import (
    alloc,
    copy,
)


class Buffers:
    """The memref that holds each tensor of one function."""

    def __init__(self, function: Function, b: Builder, analysis: InPlaceAnalysis) -> None:
        self.function = function
        self.b = b
        self.analysis = analysis
        self.memrefs: dict[SSAValue, SSAValue] = {}
        self.replaced: list[Operation] = []
        """Ops to erase at the end. Until then, later rules can still look at their tensors."""
        self.is_bufferized = kernel.SCHEDULED in function.attributes and not analysis.stores
        """Whether this is the pass's own output, whose allocations have been zeroed as needed."""

    def alloc_like(self, like: SSAValue) -> SSAValue:
        return alloc(self.b, extents_of(self.b, like), element_of(like.type))

    def view(self, op: Operation) -> SSAValue:
        """A memref for an op's slice: a subview, unless the slice is the whole."""
        slice, whole, _ = slice_of(op)
        source = self.memrefs[whole]
        kept = kept_axes(op)
        shape = static_of(slice.sizes)
        is_whole = not any(slice.offsets) and set(slice.strides) <= {1} and len(kept) == len(shape)
        if is_whole and self.b.extents(slice.sizes) == extents_of(self.b, source):
            return source
        type = _strided(source.type, [shape[axis] for axis in kept], kept, slice.strides)
        operands = [source, *slice.operands]
        return self.b.insert(
            segmented(
                stock_memref.SubviewOp,
                operands=operands,
                properties=slice.properties,
                result_types=[type],
            )
        ).result


BUFFERIZATIONS = OpTable[Buffers, bool]()
"""A rule builds its op's equivalent on memrefs. It returns False if it does not apply to the op."""


def bufferize_slice(buffers: Buffers, op: dispatch.LoadOp | stock_tensor.ExtractSliceOp) -> bool:
    """The slice is a view, or a copy if its source may be overwritten while it is in use."""
    view = buffers.memrefs[op.result] = buffers.view(op)
    if op in buffers.analysis.snapshots:
        buffers.memrefs[op.result] = buffers.alloc_like(op.result)
        copy(buffers.b, view, buffers.memrefs[op.result])
    buffers.replaced.append(op)
    return True


def _strided(
    source: Attribute, shape: list[int], kept: list[int], steps: Sequence[Mixed]
) -> MemRefType[Attribute]:
    """The type of a subview, with the strides that are known."""
    whole = shape_of(source)
    strides: list[int | None] = []
    for axis in kept:
        step = steps[axis]
        inner = whole[axis + 1 :]
        if isinstance(step, int) and DYNAMIC_INDEX not in inner:
            strides.append(step * math.prod(inner))
        else:
            strides.append(None)
    return MemRefType(element_of(source), shape, StridedLayoutAttr(strides, None))
