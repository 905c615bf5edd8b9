from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import tensor as stock_tensor
from xdsl.ir import Operation, SSAValue

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.upstream import tensor
from hal_explore.passes.base import KernelPass
from hal_explore.passes.destinations import Insertion, carries_tensors
from hal_explore.passes.editing import ops_in, replace
from hal_explore.passes.extents import extents_of
from hal_explore.passes.generalization import GENERALIZATIONS
from hal_explore.passes.structured import copy, empty_like, empty_of_type


@dataclass(frozen=True)
class Generalize(KernelPass):
    """Every tensor is a load, an empty, a constant or the result of a `linalg.generic` or a loop.

    A kernel whose loops carry tensors keeps its slices and insertions, which can work in place.
    """

    name = "kernel-generalize"

    def rewrite(self, function: Function, b: Builder) -> None:
        ops = ops_in(function)
        keeps_slices = any(map(carries_tensors, ops))
        for op in ops:
            if keeps_slices and _can_stay(op):
                continue
            rule = GENERALIZATIONS.rule_for(op)
            if keeps_slices and isinstance(op, stock_tensor.ExtractSliceOp):
                rule = _empty_slice
            if rule and op.parent and (results := rule(b.before(op), op)) is not None:
                if keeps_slices:
                    results = [
                        _typed_as(b, *pair) for pair in zip(op.results, results, strict=True)
                    ]
                replace(op, results)


def _can_stay(op: Operation) -> bool:
    if isinstance(op, stock_tensor.ExtractSliceOp):
        return not isinstance(op.source.owner, tensor.EmptyOp)
    return isinstance(op, Insertion)


def _empty_slice(b: Builder, op: Operation) -> Sequence[SSAValue]:
    """A slice of an empty tensor needs no memory for the whole."""
    return [empty_like(b, op.results[0])]


def _typed_as(b: Builder, old: SSAValue, new: SSAValue) -> SSAValue:
    """A rule may find that a dynamic extent is constant, but a loop needs the type that it had."""
    if new.type == old.type:
        return new
    target = empty_of_type(b, old.type, extents_of(b, new))
    return target if isinstance(new.owner, tensor.EmptyOp) else copy(b, new, target).results[0]
