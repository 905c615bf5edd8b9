from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.upstream.affine import BasisOp, MapOp
from hal_explore.passes.editing import ops_in, replace


@dataclass(frozen=True)
class LowerAffine(ModulePass):
    """The `affine` ops that compute indices are `arith` ops. `mod` is never negative."""

    name = "kernel-lower-affine"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        builders: dict[object, Builder] = {}
        for nested in ops_in(op):
            if isinstance(nested, MapOp | BasisOp) and nested.parent:
                b = builders.setdefault(nested.parent, Builder(nested.parent)).before(nested)
                values = nested.values([b.term(operand) for operand in nested.operands])
                if isinstance(nested, MapOp):
                    values = [nested.pick(values, b.minimum, b.maximum)]
                replace(nested, b.results_for(nested, values))
