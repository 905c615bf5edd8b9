"""What ops do with the memory that they are given."""

from collections.abc import Iterator, Sequence

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue, Use

from hal_explore.dialects import dispatch, kernel
from hal_explore.dialects.dispatch import DispatchTensorType
from hal_explore.dialects.hal.executable import enclosing_function, function_named
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.opaque import is_opaque
from hal_explore.dialects.shapes import is_memref
from hal_explore.dialects.upstream import linalg, memref, vector

READS, WRITES = frozenset("r"), frozenset("w")
_BOTH, _NEITHER = READS | WRITES, frozenset[str]()


def uses_of(memory: SSAValue) -> Iterator[Use]:
    """The uses of a subspan or memref, and of every view of it."""
    seen = [memory]
    for value in seen:
        for use in value.uses:
            seen += [each for each in effect_on(use.operation, use.index)[1] if each not in seen]
            yield use


def access_of(op: SubspanOp) -> str:
    if isinstance(op.result.type, DispatchTensorType):
        return op.result.type.access.data
    effects = _NEITHER.union(
        *(effect_on(use.operation, use.index)[0] for use in uses_of(op.result))
    )
    return "readwrite" if effects == _BOTH else "writeonly" if effects == WRITES else "readonly"


def effect_on(op: Operation, operand: int) -> tuple[frozenset[str], Sequence[SSAValue]]:
    """What an op does with a memref, and the other memrefs through which it may be reached."""
    if isinstance(op, memref.LoadOp | vector.TransferReadOp | kernel.LoadOp | dispatch.LoadOp):
        return READS, ()
    if isinstance(op, memref.StoreOp | vector.TransferWriteOp | kernel.StoreOp | dispatch.StoreOp):
        return WRITES, ()
    if isinstance(op, memref.CopyOp | linalg.SoftmaxOp):
        return WRITES if operand else READS, ()
    if isinstance(op, linalg.DestinationOp):
        return READS if operand < len(op.inputs) else _BOTH if op.uses_values_of(
            operand
        ) else WRITES, ()
    if isinstance(op, func.CallOp):
        caller = enclosing_function(op)
        callee = (
            caller
            and caller.parent
            and function_named(caller.parent, op.callee.root_reference.data)
        )
        if callee and callee.body.blocks:
            return _NEITHER, callee.body.blocks[0].args[operand : operand + 1]
    if op.name.startswith("memref.") and not is_opaque(op):
        return _NEITHER, [each for each in op.results if is_memref(each.type)]
    return _GUESSES.get(op.name, _BOTH), ()


_GUESSES = {
    **dict.fromkeys(("affine.load", "vector.maskedload", "vector.gather"), READS),
    **dict.fromkeys(("affine.store", "vector.maskedstore", "vector.scatter"), WRITES),
    "iree_codegen.load_from_buffer": READS,
    "iree_codegen.store_to_buffer": WRITES,
}
"""Opaque ops that IREE's later stages use. Any other may both read and write."""
