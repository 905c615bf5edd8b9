from dataclasses import dataclass

from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.shapes import element_of, is_memref, shape_of
from hal_explore.dialects.upstream import memref
from hal_explore.dialects.upstream.vector_memory import MaskedAccessOp
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in
from hal_explore.passes.structured import address_of, reinterpreted

_SUMS_AND_CASTS = ("arith.addi", "arith.index_cast", "arith.index_castui")
_LANE_READS = ("vector.extract", "vector.to_elements")


@dataclass(frozen=True)
class JoinRows(KernelPass):
    """A vector access that IREE means to run on past the end of a row goes by its address.

    MLIR leaves such an access to the target. IREE makes one when it folds a view into a load, whose
    vector then covers whole rows, and when it turns a gather into loads, whose last indices are the
    gather's offsets.
    """

    name = "kernel-join-rows"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            if isinstance(op, memref.LoadOp | memref.StoreOp) and op.name.startswith("vector."):
                _join(b, op, int(isinstance(op, memref.StoreOp)), op.value.type)
            elif isinstance(op, MaskedAccessOp) and not op.HAS_OFFSETS:
                _join(b, op, 0, op.vector.type)


def _join(b: Builder, op: Operation, position: int, vector: Attribute) -> None:
    """The operand at `position` is the memref, and its indices follow it."""
    memory = op.operands[position]
    shape, lanes = shape_of(memory.type), shape_of(vector)
    if len(shape) < 2 or len(lanes) != 1 or element_of(memory.type) != element_of(vector):
        return
    end = position + 1 + len(shape)
    covers_rows = 0 < shape[-1] < lanes[0] and lanes[0] % shape[-1] == 0
    is_gathered = lanes == (1,) and _is_lane_of_vector(op.operands[end - 1])
    if not is_memref(memory.type) or not (covers_rows or is_gathered):
        return
    base, offset = address_of(b.before(op), memory, op.operands[position + 1 : end])
    row = reinterpreted(b, base, offset, lanes, [1])
    op.operands = [*op.operands[:position], row, b.value(0), *op.operands[end:]]


def _is_lane_of_vector(index: SSAValue) -> bool:
    """Whether an index is a lane of a vector, perhaps cast or added to another index."""
    values = [index]
    for value in values:
        if isinstance(op := value.owner, Operation) and op.name in _SUMS_AND_CASTS:
            values += [operand for operand in op.operands if operand not in values]
    return any(isinstance(v.owner, Operation) and v.owner.name in _LANE_READS for v in values)
