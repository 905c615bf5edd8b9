from dataclasses import dataclass

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, replace
from hal_explore.passes.generalization import GENERALIZATIONS


@dataclass(frozen=True)
class Generalize(KernelPass):
    """Every tensor is a load, an empty, a constant or the result of a `linalg.generic`."""

    name = "kernel-generalize"

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            rule = GENERALIZATIONS.rule_for(op)
            if rule and op.parent and (results := rule(b.before(op), op)) is not None:
                replace(op, results)
