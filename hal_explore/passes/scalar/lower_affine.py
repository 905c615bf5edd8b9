from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.upstream.affine import MapOp
from hal_explore.passes.editing import ops_in, replace


@dataclass(frozen=True)
class LowerAffine(ModulePass):
    """`affine.apply`, `min` and `max` are `arith` ops. `mod` is never negative."""

    name = "kernel-lower-affine"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        builders: dict[object, Builder] = {}
        for each in ops_in(op):
            if isinstance(each, MapOp) and each.parent:
                b = builders.setdefault(each.parent, Builder(each.parent)).before(each)
                values = each.values([b.term(argument) for argument in each.arguments])
                result = each.pick(values, b.minimum, b.maximum)
                replace(each, [b.value(result)])
