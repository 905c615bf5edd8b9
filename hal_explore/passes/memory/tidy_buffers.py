from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.dialects.memref import CollapseShapeOp, ExpandShapeOp, SubviewOp
from xdsl.ir import Operation, OpResult, SSAValue

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.opaque import is_opaque
from hal_explore.dialects.shapes import is_memref, shape_of
from hal_explore.dialects.slices import Slice
from hal_explore.dialects.upstream import linalg, memref
from hal_explore.passes.base import KernelPass
from hal_explore.passes.destinations import passed_on
from hal_explore.passes.editing import drop_carried, erase, ops_in

_VIEWS = memref.CastOp | SubviewOp | ExpandShapeOp | CollapseShapeOp


@dataclass(frozen=True)
class TidyBuffers(KernelPass):
    """No loop or branch passes on a memref that is always the same, and none is copied onto itself.

    MLIR's bufferization leaves both where tensors were yielded and stored.
    """

    name = "kernel-tidy-buffers"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        ops = ops_in(function)
        # Inner ops come first, since an outer loop yields their results.
        for op in reversed(ops):
            if isinstance(op, scf.ForOp | scf.IfOp) and any(map(is_memref, op.result_types)):
                _forward_memrefs(b, op)
        for op in ops:
            if _is_copy(op) and _are_equal(*op.operands):
                erase(op)


def _forward_memrefs(b: Builder, op: scf.ForOp | scf.IfOp) -> None:
    same = _unchanged_by(op) if isinstance(op, scf.ForOp) else _given_by_both_sides(op)
    if len(same) < sum(map(is_memref, op.result_types)):
        return
    for result, memory in same:
        result.replace_all_uses_with(memory)
        if isinstance(op, scf.ForOp):
            op.body.block.args[1 + result.index].replace_all_uses_with(memory)
    drop_carried(b, op, is_memref)


def _uncast(value: SSAValue) -> SSAValue:
    """The earliest value of the same type that this one was made of by casts."""
    found = source = value
    while isinstance(source.owner, memref.CastOp):
        source = source.owner.source
        if source.type == value.type:
            found = source
    return found


def _unchanged_by(op: scf.ForOp) -> list[tuple[OpResult, SSAValue]]:
    carried = zip(op.results, op.iter_args, op.body.block.args[1:], passed_on(op.body), strict=True)
    return [
        (result, start)
        for result, start, argument, yielded in carried
        if is_memref(result.type) and _uncast(yielded) in (argument, _uncast(start))
    ]


def _given_by_both_sides(op: scf.IfOp) -> list[tuple[OpResult, SSAValue]]:
    sides = zip(op.results, *map(passed_on, op.regions), strict=True)
    return [
        (result, _uncast(first))
        for result, first, second in sides
        if is_memref(result.type) and _uncast(first) is _uncast(second)
    ]


def _is_copy(op: Operation) -> bool:
    if not isinstance(op, linalg.GenericOp) or op.results or len(op.operands) != 2:
        return isinstance(op, memref.CopyOp)
    block = op.body.block
    only_yields = [list(inner.operands) for inner in block.ops] == [[block.args[0]]]
    return only_yields and op.maps[0] == op.maps[1] and op.maps[0].is_minor_identity()


def _are_equal(first: SSAValue, second: SSAValue) -> bool:
    """Whether two views or indices are made of the same values in the same way."""
    pairs = [(first, second)]
    for pair in pairs:
        x, y = map(_unlabelled, pair)
        if x is y:
            continue
        if not (isinstance(x, OpResult) and isinstance(y, OpResult) and _are_alike(x.op, y.op)):
            return False
        if x.index != y.index or x.type != y.type:
            return False
        pairs += [new for new in zip(x.op.operands, y.op.operands, strict=True) if new not in pairs]
    return True


def _unlabelled(value: SSAValue) -> SSAValue:
    """The memref that this one is the whole of."""
    while isinstance(op := value.owner, memref.AssumeAlignmentOp | SubviewOp):
        if isinstance(op, SubviewOp):
            offsets, sizes, strides = Slice.of(op)
            is_whole = tuple(sizes) == shape_of(op.source.type) == shape_of(value.type)
            if not is_whole or any(offsets) or set(strides) - {1}:
                break
        value = op.source
    return value


def _are_alike(first: Operation, second: Operation) -> bool:
    is_view = isinstance(first, _VIEWS)
    return (
        (is_view or first.name.startswith(("affine.", "arith.")))
        and not (first.regions or is_opaque(first))
        and (first.name, first.properties) == (second.name, second.properties)
        and len(first.operands) == len(second.operands)
    )
