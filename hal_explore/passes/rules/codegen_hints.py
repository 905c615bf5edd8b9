"""Rules for the hints of `iree_codegen`, which are dropped."""

from xdsl.dialects.memref import DeallocOp
from xdsl.ir import Operation

from hal_explore.dialects import codegen_hints
from hal_explore.dialects.builder import Builder
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import is_memref
from hal_explore.passes.bounds import GUARDS
from hal_explore.passes.editing import replace
from hal_explore.passes.extents import SHAPES, SameShapeAs


@SHAPES.register(*codegen_hints.OPS)
def _hint_shape(b: Builder, op: Operation) -> SameShapeAs:
    return SameShapeAs(op.operands)


@GUARDS.register(*codegen_hints.OPS)
def _drop_hint(b: Builder, op: Operation) -> None:
    (source,) = op.operands
    others = (use.operation for use in source.uses if use.operation is not op)
    # A permutation of the addresses cannot be seen, so long as every access has it.
    if is_memref(source.type) and not all(isinstance(user, DeallocOp) for user in others):
        raise cannot_run(op, "on a memref that is also used without it")
    replace(op, [source])
