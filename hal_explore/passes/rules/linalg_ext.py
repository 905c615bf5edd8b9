"""What the rules for the ops of `iree_linalg_ext` share."""

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.linalg_ext.base import LinalgExtOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import is_memref, is_vector
from hal_explore.passes.extents import SHAPES, SameShapeAs


@SHAPES.register(LinalgExtOp)
def _result_shapes(b: Builder, op: LinalgExtOp) -> SameShapeAs:
    return SameShapeAs(op.outputs)


def require_tensors(op: LinalgExtOp) -> None:
    if any(is_memref(operand.type) or is_vector(operand.type) for operand in op.operands):
        raise cannot_run(op, "on memrefs or vectors")
