"""Rules for the `scf` and `cf` dialects."""

from xdsl.dialects import cf, scf

from hal_explore.dialects.builder import Builder
from hal_explore.passes.bounds import (
    GUARDS,
    refuse_memory,
)
from hal_explore.passes.editing import erase


@GUARDS.register(scf.ForOp)
def _guard_for(b: Builder, op: scf.ForOp) -> None:
    refuse_memory(op)
    step = b.extent(op.step)
    b.check(b.compare("sgt", step, 0), "a loop's step must be positive, not {}", step)


@GUARDS.register(cf.AssertOp)
def _guard_assert(b: Builder, op: cf.AssertOp) -> None:
    # In a check's message, braces would stand for values.
    b.check(b.term(op.arg), op.msg.data.replace("{", "(").replace("}", ")"))
    erase(op)
