from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import SSAValue

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.shapes import is_memref
from hal_explore.dialects.upstream import memref
from hal_explore.passes.base import KernelPass
from hal_explore.passes.destinations import passed_on
from hal_explore.passes.editing import drop_carried, ops_in


@dataclass(frozen=True)
class ForwardMemrefs(KernelPass):
    """No loop or branch passes on a memref that is always the same one.

    MLIR's bufferization leaves such memrefs where the tensors were.
    """

    name = "kernel-forward-memrefs"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        # Inner ops come first, since an outer loop yields their results.
        for op in reversed(ops_in(function)):
            if not isinstance(op, scf.ForOp | scf.IfOp) or not any(map(is_memref, op.result_types)):
                continue
            same = _unchanged_by(op) if isinstance(op, scf.ForOp) else _given_by_both_sides(op)
            if len(same) == sum(map(is_memref, op.result_types)):
                for old, new in same:
                    old.replace_all_uses_with(new)
                if isinstance(op, scf.ForOp):
                    for argument, start in zip(op.body.block.args[1:], op.iter_args, strict=True):
                        if is_memref(start.type):
                            argument.replace_all_uses_with(start)
                drop_carried(b, op, is_memref)


def _uncast(value: SSAValue) -> SSAValue:
    """The earliest value of the same type that this one was made of by casts."""
    found = source = value
    while isinstance(source.owner, memref.CastOp):
        source = source.owner.source
        if source.type == value.type:
            found = source
    return found


def _unchanged_by(op: scf.ForOp) -> list[tuple[SSAValue, SSAValue]]:
    carried = zip(op.results, op.iter_args, op.body.block.args[1:], passed_on(op.body), strict=True)
    return [
        (result, start)
        for result, start, argument, yielded in carried
        if is_memref(result.type) and _uncast(yielded) in (argument, _uncast(start))
    ]


def _given_by_both_sides(op: scf.IfOp) -> list[tuple[SSAValue, SSAValue]]:
    sides = zip(op.results, *map(passed_on, op.regions), strict=True)
    return [
        (result, _uncast(first))
        for result, first, second in sides
        if is_memref(result.type) and _uncast(first) is _uncast(second)
    ]
