"""Rules for atomic updates. Each is a loop that tries until no other update has come between."""

from collections.abc import Callable

from xdsl.dialects import scf
from xdsl.dialects.builtin import f32, f64, i1, i8, i16, i32, i64
from xdsl.ir import Block

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.upstream import atomics
from hal_explore.passes.bounds import BOUNDS, GUARDS, check_indices
from hal_explore.passes.editing import erase, replace
from hal_explore.passes.generalization import inline_region

_INTEGER_EXTREMES = ("maxs", "maxu", "mins", "minu")


def _guard_place(b: Builder, op: atomics.AtomicOp) -> None:
    if op.old.type not in (i8, i16, i32, i64, f32, f64):
        raise cannot_run(op, f"on elements of {op.old.type}")
    check_indices(b, op.memref, op.indices, BOUNDS)


GUARDS.register(atomics.CompareExchangeOp)(_guard_place)


@GUARDS.register(atomics.UpdateOp)
def _lower_update(b: Builder, op: atomics.UpdateOp) -> None:
    kind = op.kind_name
    name = f"arith.{kind}i" if kind in _INTEGER_EXTREMES else f"arith.{kind}"
    _retry(b, op, lambda old: b.term(op.value) if kind == "assign" else b.op(name, old, op.value))


@GUARDS.register(atomics.GenericUpdateOp)
def _lower_generic_update(b: Builder, op: atomics.GenericUpdateOp) -> None:
    _retry(b, op, lambda old: inline_region(b, op.detach_region(0), [old])[0])


@GUARDS.register(atomics.YieldOp)
def _erase_yield(b: Builder, op: atomics.YieldOp) -> None:
    """It is all that is left of a generic update's body."""
    erase(op)


def _retry(b: Builder, op: atomics.AtomicOp, update: Callable[[Term], Term]) -> None:
    _guard_place(b, op)
    type = op.old.type

    def exchange(expected: Term, new: Term) -> atomics.CompareExchangeOp:
        operands = [expected.value, new.value, op.memref, *op.indices]
        return b.insert(
            atomics.CompareExchangeOp.create(operands=operands, result_types=[type, i1])
        )

    # This changes nothing, and so is an atomic load.
    first = exchange(b.term(0, type), b.term(0, type))
    attempt, again = Block(arg_types=[type]), Block(arg_types=[type])
    with b.inside(attempt):
        expected = b.term(attempt.args[0])
        tried = exchange(expected, update(expected))
        b.insert(scf.ConditionOp((b.term(tried.has_stored) ^ -1).value, tried.old))
    with b.inside(again):
        b.insert(scf.YieldOp(*again.args))
    replace(op, b.insert(scf.WhileOp([first.old], [type], [attempt], [again])).results)
