"""Whether an op reads or writes a memref operand.

`effect_on` answers for one operand, and names the values that alias it, such as a subview or a loop
argument. `uses_of` follows those aliases, so that `effects_of` covers a whole subspan.
"""

from collections.abc import Iterator, Sequence

from xdsl.dialects import arith, func, scf
from xdsl.ir import Operation, SSAValue, Use

from hal_explore.dialects import dispatch, kernel
from hal_explore.dialects.codegen import LoadFromBufferOp, StoreToBufferOp
from hal_explore.dialects.codegen_hints import SwizzleHintOp
from hal_explore.dialects.dispatch import DispatchTensorType
from hal_explore.dialects.hal.executable import enclosing_function, function_named
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.linalg_ext.base import LinalgExtOp
from hal_explore.dialects.matrix import amdgpu, gpu, nvgpu, vector_ext
from hal_explore.dialects.microkernel import ACCUMULATE, SIGNATURES, microkernel_of
from hal_explore.dialects.opaque import is_opaque
from hal_explore.dialects.ranges import PASS_THROUGH, Ranges
from hal_explore.dialects.shapes import is_memref, is_tensor
from hal_explore.dialects.upstream import (
    atomics,
    bufferization,
    linalg,
    memref,
    vector,
    vector_memory,
)

READS, WRITES = frozenset("r"), frozenset("w")
UNKNOWN = frozenset("?")
"""The op may read the memory, write it, pass it on, or do none of these."""
_BOTH, _NEITHER = READS | WRITES, frozenset[str]()
_DECLARED = {"readonly": READS, "writeonly": WRITES, "readwrite": _BOTH}
_OPAQUE_ACCESSES = {"affine.load": READS, "affine.store": WRITES}
"""Ops that we keep as text, but which have one memref operand and a documented effect on it."""


def uses_of(memory: SSAValue) -> Iterator[Use]:
    """The uses of a subspan or memref, and of every view of it."""
    seen = [memory]
    for value in seen:
        for use in value.uses:
            seen += [view for view in effect_on(use.operation, use.index)[1] if view not in seen]
            yield use


def effects_of(op: SubspanOp) -> frozenset[str]:
    """What a dispatch tensor's type declares, or all that the kernel does with a memref."""
    if isinstance(op.result.type, DispatchTensorType):
        return _DECLARED[op.result.type.access.data]
    return _NEITHER.union(*(effect_on(use.operation, use.index)[0] for use in uses_of(op.result)))


def access_name(effects: frozenset[str]) -> str:
    if effects >= _BOTH:
        return "readwrite"
    if effects >= UNKNOWN:
        return "unknown"
    return "writeonly" if effects == WRITES else "readonly"


def unknown_user(op: SubspanOp) -> Operation:
    """An op that makes a subspan's effects `UNKNOWN`."""
    return next(
        use.operation
        for use in uses_of(op.result)
        if effect_on(use.operation, use.index)[0] == UNKNOWN
    )


def effect_on(op: Operation, operand: int) -> tuple[frozenset[str], Sequence[SSAValue]]:
    """An op's effect on its memref operand, and the values that become aliases of that operand."""
    if isinstance(op, memref.LoadOp | vector.TransferReadOp | kernel.LoadOp | dispatch.LoadOp):
        return READS, ()
    if isinstance(op, memref.StoreOp | vector.TransferWriteOp | kernel.StoreOp | dispatch.StoreOp):
        return WRITES, ()
    if isinstance(op, gpu.LoadMatrixOp | nvgpu.LoadMatrixOp | vector_ext.GatherOp):
        return READS, ()
    if isinstance(op, gpu.StoreMatrixOp | vector_ext.ScatterOp):
        return WRITES, ()
    if isinstance(op, amdgpu.TransposeLoadOp):
        return READS, ()
    if isinstance(op, amdgpu.GatherToSharedOp):
        return WRITES if operand else READS, ()
    if isinstance(op, nvgpu.AsyncCopyOp):
        return READS if operand else WRITES, ()
    if isinstance(op, vector_memory.MaskedAccessOp):
        return READS if op.READS else WRITES, ()
    if isinstance(op, memref.CopyOp | linalg.SoftmaxOp | LoadFromBufferOp | StoreToBufferOp):
        return WRITES if operand else READS, ()
    if isinstance(op, linalg.DestinationOp):
        if operand < len(op.inputs):
            return READS, ()
        return _BOTH if op.uses_values_of(operand) else WRITES, ()
    if isinstance(op, LinalgExtOp):
        if op.operands[operand] not in op.outputs:
            return READS, ()
        return _BOTH if op.uses_values_of(operand) else WRITES, ()
    if isinstance(op, atomics.AtomicOp):
        return _BOTH, ()
    if isinstance(op, bufferization.ToTensorOp | bufferization.MaterializeOp):
        return WRITES if operand else READS, ()
    if (name := microkernel_of(op)) in SIGNATURES:
        return _microkernel_effect(op, name, operand), ()
    if (views := _passed_to(op, operand)) is not None:
        return _NEITHER, views
    return _OPAQUE_ACCESSES.get(op.name, UNKNOWN), ()


def _microkernel_effect(op: Operation, name: str, operand: int) -> frozenset[str]:
    earlier = [type for type in op.operand_types[:operand] if is_memref(type) or is_tensor(type)]
    if len(earlier) < SIGNATURES[name].inputs:
        return READS
    flags = Ranges().exact(op.operands[-1])
    accumulates = name == "iree_uk_mmt4d" and (flags is None or flags & ACCUMULATE)
    return _BOTH if accumulates else WRITES


def _passed_to(op: Operation, operand: int) -> Sequence[SSAValue] | None:
    """The aliases that an op makes of an operand, or None if it may touch the operand's bytes."""
    parent, function = op.parent_op(), enclosing_function(op)
    module = function and function.parent
    match op:
        case arith.SelectOp() | memref.CastOp() | SwizzleHintOp():
            return op.results
        case memref.MetadataOp():
            return [op.base]
        case scf.ForOp():
            carried = operand - (len(op.operands) - len(op.iter_args))
            return op.body.block.args[1 + carried], op.results[carried]
        case scf.YieldOp() if isinstance(parent, scf.ForOp):
            return parent.body.block.args[1 + operand], parent.results[operand]
        case scf.YieldOp() if isinstance(parent, scf.IfOp):
            return [parent.results[operand]]
        case func.CallOp() if module:
            callee = function_named(module, op.callee.root_reference.data)
            if callee and callee.body.blocks:
                return callee.body.blocks[0].args[operand : operand + 1]
            return None
        case func.ReturnOp() if function and module:
            return [
                result
                for call in module.walk()
                if isinstance(call, func.CallOp) and call.callee.root_reference == function.sym_name
                for result in call.results[operand : operand + 1]
            ]
        case _ if isinstance(op, PASS_THROUGH):
            return op.results[operand : operand + 1]
        case _ if op.name.startswith("memref.") and not is_opaque(op):
            return [result for result in op.results if is_memref(result.type)]
        case _:
            return None
