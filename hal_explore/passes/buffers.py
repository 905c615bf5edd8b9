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
from hal_explore.dialects.hal.interface import needs_distribution
from hal_explore.dialects.shapes import (
    element_of,
    shape_of,
)
from hal_explore.dialects.slices import Mixed, segmented, static_of
from hal_explore.dialects.upstream import tensor
from hal_explore.passes.editing import ops_in
from hal_explore.passes.extents import (
    extents_of,
    kept_axes,
    slice_of,
)
from hal_explore.passes.in_place import InPlaceAnalysis, loads_from
from hal_explore.passes.op_table import OpTable
from hal_explore.passes.structured import (
    alloc,
    copy,
    fill,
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
        self.carriers: list[Operation] = []
        """Loops and branches, which lose their tensors at the end."""
        self.is_bufferized = kernel.SCHEDULED in function.attributes and not any(
            map(needs_distribution, ops_in(function))
        )
        """Whether this is the pass's own output, whose allocations have been zeroed as needed."""

    def alloc_like(self, like: SSAValue) -> SSAValue:
        return alloc(self.b, extents_of(self.b, like), element_of(like.type))

    def memory_for(self, result: SSAValue) -> SSAValue:
        """The slice that a result is stored to, if it can be computed there, or else an allocation."""
        store = self.analysis.direct.get(result)
        return self.view(store) if store else self.alloc_like(result)

    def writable(
        self, op: Operation, start: SSAValue, result: SSAValue | None, *, is_read: bool = True
    ) -> SSAValue:
        """Memory in which `op` may turn `start` into `result`. If `is_read`, it holds `start`."""
        if self.analysis.may_overwrite(start, op):
            return self.memrefs[start]
        store = None if result is None else self.analysis.direct.get(result)
        target = self.alloc_like(start) if result is None else self.memory_for(result)
        if not is_read or (store and loads_from(start, store)):
            return target
        if not isinstance(start.owner, tensor.EmptyOp):
            copy(self.b, self.memrefs[start], target)
        elif kernel.SPREAD not in op.attributes:  # Each workgroup would erase the others' work.
            fill(self.b, target, 0)
        return target

    def copy_at_once(self, moves: Sequence[tuple[SSAValue, SSAValue]]) -> None:
        """Copy each tensor to its memref. One that lies in any of these is set aside first."""
        moves = [(value, target) for value, target in moves if self.memrefs[value] is not target]
        written = {_viewed(target) for _, target in moves}
        sources: list[SSAValue] = []
        for value, _ in moves:
            source = self.memrefs[value]
            if _viewed(source) in written:
                source = copy(self.b, source, self.alloc_like(source)).outputs[0]
            sources.append(source)
        for source, (_, target) in zip(sources, moves, strict=True):
            copy(self.b, source, target)

    def view(self, op: Operation, source: SSAValue | None = None) -> SSAValue:
        """An op's slice of `source`, or of its own operand: a subview, unless that is the whole."""
        slice, whole, _ = slice_of(op)
        if source is None:
            source = self.memrefs[whole]
        kept = kept_axes(op)
        shape = static_of(slice.sizes)
        is_whole = not any(slice.offsets) and set(slice.strides) <= {1} and len(kept) == len(shape)
        if is_whole and self.b.extents(slice.sizes) == extents_of(self.b, source):
            return source
        type = _strided(source, [shape[axis] for axis in kept], kept, slice.strides)
        operands = [source, *slice.operands]
        return self.b.insert(
            segmented(
                stock_memref.SubviewOp,
                operands=operands,
                properties=slice.properties,
                result_types=[type],
            )
        ).result


def _viewed(memory: SSAValue) -> SSAValue:
    """The allocation or subspan that a memref is a part of."""
    while isinstance(memory.owner, stock_memref.SubviewOp):
        memory = memory.owner.source
    return memory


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
    source: SSAValue, shape: list[int], kept: list[int], steps: Sequence[Mixed]
) -> MemRefType[Attribute]:
    """The type of a subview, with the strides that are known."""
    whole = shape_of(source.type)
    is_dense = not isinstance(source.owner, stock_memref.SubviewOp)
    strides: list[int | None] = []
    for axis in kept:
        step = steps[axis]
        inner = whole[axis + 1 :]
        if is_dense and isinstance(step, int) and DYNAMIC_INDEX not in inner:
            strides.append(step * math.prod(inner))
        else:
            strides.append(None)
    return MemRefType(element_of(source.type), shape, StridedLayoutAttr(strides, None))
