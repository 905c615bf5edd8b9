"""Rules for the `vector` dialect. `vector.load` and `vector.store` are in `memref.py`.

These only take vector ops as far as memrefs. `passes/vector/lowering.py` has their meaning.
"""

from xdsl.ir import Operation

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import is_tensor, shape_of
from hal_explore.dialects.slices import segmented
from hal_explore.dialects.upstream import vector
from hal_explore.dialects.upstream import vector_memory as masked
from hal_explore.passes.bounds import GUARDS
from hal_explore.passes.buffers import BUFFERIZATIONS, Buffers
from hal_explore.passes.destinations import VectorWrite
from hal_explore.passes.editing import replace
from hal_explore.passes.extents import SHAPES, SameShapeAs

_Read = vector.TransferReadOp | masked.MaskedReadOp
_COMPUTED_UNDER_MASKS = vector.ReductionOp | vector.MultiReductionOp | vector.ProductOp


@GUARDS.register(vector.TransferOp, masked.MaskedAccessOp, vector.MaskOp)
def _guard_access(b: Builder, op: Operation) -> None:
    """No check is needed yet: `kernel-lower-vectors` masks or checks each element."""


@GUARDS.register(vector.YieldOp)
def _unwrap_mask(b: Builder, ending: vector.YieldOp) -> None:
    """An access takes the mask as its own operand, so only ops that compute stay in the region."""
    if not isinstance(op := ending.parent_op(), vector.MaskOp):
        raise cannot_run(ending, "outside a vector.mask")
    b.before(op)
    *inside, _ = op.body.block.ops
    results = list(ending.operands)
    for inner in inside:
        if isinstance(inner, _COMPUTED_UNDER_MASKS) and op.passthru is None:
            return
        if isinstance(inner, masked.GatherOp):
            inner.operands[len(inner.operands) - 2] = (b.term(inner.mask) & op.mask).value
            inner.detach()
            b.place(inner)
        elif isinstance(inner, vector.TransferReadOp | vector.TransferWriteOp) and not inner.mask:
            if (
                op.passthru
                and inner.permutation_map
                and not inner.permutation_map.data.is_minor_identity()
            ):
                raise cannot_run(op, "with a passthru, around a transfer that permutes")
            if isinstance(inner, vector.TransferReadOp):
                operands = [inner.base, inner.indices, inner.padding, op.mask]
            else:
                operands = [inner.vector, inner.base, inner.indices, op.mask]
            twin = segmented(type(inner), operands, inner.properties, inner.result_types)
            results = list(b.insert(twin).results)
        else:
            raise cannot_run(op, f"around this {inner.name}")
    if op.passthru is not None:
        if shape_of(op.mask.type) != shape_of(op.passthru.type):
            raise cannot_run(op, "with a passthru whose shape is not the mask's")
        results = [b.select(b.term(op.mask), results[0], op.passthru).value]
    replace(op, results)


@SHAPES.register(vector.TransferWriteOp, masked.MaskedWriteOp)
def _written_shape(b: Builder, op: VectorWrite) -> SameShapeAs:
    return SameShapeAs([op.base])


@BUFFERIZATIONS.register(vector.TransferReadOp, masked.MaskedReadOp)
def _bufferize_read(buffers: Buffers, op: _Read) -> bool:
    if is_tensor(op.base.type):
        op.operands[0] = buffers.memrefs[op.base]
    return True


@BUFFERIZATIONS.register(vector.TransferWriteOp, masked.MaskedWriteOp)
def _bufferize_write(buffers: Buffers, op: VectorWrite) -> bool:
    if not op.results:
        return False
    (result,) = op.results
    target = buffers.memrefs[result] = buffers.writable(op, op.base, result)
    operands = [target if operand is op.base else operand for operand in op.operands]
    buffers.b.insert(op.create(operands=operands, properties=op.properties))
    buffers.replaced.append(op)
    return True
