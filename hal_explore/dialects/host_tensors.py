"""Which of a host function's ops on tensors need a kernel, and which the interpreter does itself."""

from collections.abc import Iterator

from xdsl.dialects import arith, func
from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp
from xdsl.ir import Operation

from hal_explore.dialects import util
from hal_explore.dialects.flow.dispatch import RegionOp, WorkgroupsOp
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.opaque import is_opaque, name_of
from hal_explore.dialects.shapes import is_tensor, shape_of
from hal_explore.dialects.upstream import tensor

_COMPUTING = ("linalg", "tensor", "arith", "math", "complex", "iree_linalg_ext", "iree_encoding")
_WITHOUT_KERNEL = (
    *(arith.ConstantOp, tensor.EmptyOp, tensor.RankOp, tensor.ReshapeOp),
    *(stock_tensor.CastOp, stock_tensor.DimOp, stock_tensor.ExtractOp),
)
STATIC_RESHAPES = (stock_tensor.CollapseShapeOp, stock_tensor.ExpandShapeOp)
"""They need no kernel if their shapes are static. Otherwise its guards check their sizes."""


def needs_kernel(op: Operation) -> bool:
    if isinstance(op, RegionOp | WorkgroupsOp):
        return True
    types = (*op.operand_types, *op.result_types)
    if not any(map(is_tensor, types)) or is_opaque(op) or isinstance(op, _WITHOUT_KERNEL):
        return False
    if isinstance(op, STATIC_RESHAPES):
        return any(DYNAMIC_INDEX in shape_of(type) for type in types)
    if op.name == "arith.select":
        return is_tensor(types[0])
    return op.dialect_name() in _COMPUTING or op.name == "scf.forall"


def is_stablehlo(op: Operation) -> bool:
    return name_of(op).startswith("stablehlo.")


def host_tables(module: ModuleOp) -> Iterator[ModuleOp]:
    """A module, and those in it that are not part of an executable."""
    yield module
    for op in module.ops:
        if isinstance(op, ModuleOp):
            yield from host_tables(op)


def host_ops(holder: Operation) -> Iterator[Operation]:
    """The ops in a function, but not those inside an op that needs a kernel."""
    for op in (op for region in holder.regions for block in region.blocks for op in block.ops):
        yield op
        if op.regions and not needs_kernel(op):
            yield from host_ops(op)


def program_ops(module: ModuleOp) -> Iterator[Operation]:
    """The globals, and the `host_ops` of each function and initializer."""
    for op in (op for table in host_tables(module) for op in table.ops):
        if isinstance(op, Function | util.InitializerOp):
            yield from host_ops(op)
        elif isinstance(op, util.GlobalOp):
            yield op


def works_on_tensors(module: ModuleOp) -> bool:
    """Whether its host program must go through `passes/outlining` before it can run."""
    return any(map(_works_on_tensors, program_ops(module)))


def _works_on_tensors(op: Operation) -> bool:
    if isinstance(op, util.GlobalOp):
        return is_tensor(op.type)
    if isinstance(op, func.ReturnOp | util.ReturnOp):  # An argument may be a result's storage.
        function = op.parent_op()
        has_attributes = function is not None and "arg_attrs" in function.properties
        return has_attributes and any(map(is_tensor, op.operand_types))
    return op.dialect_name() == "flow" or needs_kernel(op) or is_stablehlo(op)
