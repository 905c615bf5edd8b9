from dataclasses import dataclass

from xdsl.dialects import tensor as stock_tensor

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.upstream import tensor
from hal_explore.passes.base import KernelPass
from hal_explore.passes.destinations import Insertion, carries_tensors
from hal_explore.passes.editing import ops_in, replace
from hal_explore.passes.generalization import GENERALIZATIONS
from hal_explore.passes.structured import empty_like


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
            if keeps_slices and isinstance(op, stock_tensor.ExtractSliceOp | Insertion):
                if isinstance(op, stock_tensor.ExtractSliceOp) and isinstance(
                    op.source.owner, tensor.EmptyOp
                ):
                    replace(op, [empty_like(b.before(op), op.result)])
                continue
            rule = GENERALIZATIONS.rule_for(op)
            if rule and op.parent and (results := rule(b.before(op), op)) is not None:
                replace(op, results)
