"""The part of a subspan that a memref is, and the ops that read or write all of a memref."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import memref as stock_memref
from xdsl.ir import Operation, SSAValue, Use
from xdsl.ir.affine import AffineDimExpr

from hal_explore.dialects.codegen import LoadFromBufferOp, StoreToBufferOp
from hal_explore.dialects.shapes import is_memref
from hal_explore.dialects.slices import Mixed, Slice
from hal_explore.dialects.upstream import linalg, memref

_Relabelling = memref.CastOp | memref.AssumeAlignmentOp
_Reshape = stock_memref.ExpandShapeOp | stock_memref.CollapseShapeOp


class Window(NamedTuple):
    """A use of a memref that is a whole subspan, or one slice of it."""

    use: Use
    whole: SSAValue
    """The subspan, or a reshape of it."""
    subview: stock_memref.SubviewOp | None

    def slice(self, shape: Sequence[Mixed]) -> Slice:
        """Its place in `whole`, which has this shape."""
        if self.subview is None:
            return Slice([0] * len(shape), shape, [1] * len(shape))
        return Slice.of(self.subview)

    @property
    def writes(self) -> bool:
        op = self.use.operation
        if isinstance(op, linalg.GenericOp):
            return self.use.index >= len(op.inputs)
        return isinstance(op, StoreToBufferOp)


def windows_of(subspan: SSAValue) -> list[Window] | None:
    """All the accesses to a memref, if each reads or overwrites the whole of a window."""
    found: list[Window] = []
    views: list[tuple[SSAValue, SSAValue, stock_memref.SubviewOp | None]] = [
        (subspan, subspan, None)
    ]
    for value, whole, subview in views:
        for use in value.uses:
            op = use.operation
            if isinstance(op, LoadFromBufferOp | StoreToBufferOp) or _is_elementwise(op):
                found.append(Window(use, whole, subview))
            elif isinstance(op, _Relabelling):
                views += [(result, whole, subview) for result in op.results]
            elif isinstance(op, _Reshape) and subview is None:
                views.append((op.result, op.result, None))
            elif isinstance(op, stock_memref.SubviewOp) and subview is None:
                views.append((op.result, whole, op))
            elif not isinstance(op, memref.DimOp):
                return None
    return found


def _is_elementwise(op: Operation) -> bool:
    """Whether it is a generic on memrefs that uses each input element, and sets each output's once."""
    if not isinstance(op, linalg.GenericOp) or not all(map(is_memref, op.operand_types)):
        return False
    loops = set(map(AffineDimExpr, range(len(op.iterator_types))))
    return (
        all(set(map.results) == loops and len(map.results) == len(loops) for map in op.maps)
        and [op.uses_values_of(number) for number in range(len(op.operands))]
        == [number < len(op.inputs) for number in range(len(op.operands))]
        and all(inner.name.startswith(("arith.", "math.", "linalg.")) for inner in op.body.ops)
    )
