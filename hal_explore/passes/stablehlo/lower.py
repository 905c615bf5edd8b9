"""Replaces each StableHLO op of a host function by what its rule builds."""

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, Operation, SSAValue

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.host_tensors import host_ops, is_stablehlo
from hal_explore.dialects.opaque import OpaqueOp, mark_refused, name_of
from hal_explore.dialects.shapes import element_of, shape_of
from hal_explore.dialects.upstream import linalg
from hal_explore.errors import Error
from hal_explore.passes.editing import replace
from hal_explore.passes.stablehlo import reductions as reductions  # Fills the table of rules.
from hal_explore.passes.stablehlo.source_op import (
    RULES,
    Refusal,
    SourceOp,
    require,
    retyped,
    signless,
)
from hal_explore.reader.stablehlo import to_generic_form


def lower_stablehlo(function: Operation) -> dict[Operation, Operation]:
    """Gives the op that each new one came from. One that is refused stays, marked with the reason."""
    custom_forms, origins = to_generic_form(function), dict[Operation, Operation]()
    b = Builder(function.regions[0].blocks[0])
    for op in [op for op in host_ops(function) if _is_outermost(op)]:
        if name_of(op).removeprefix("stablehlo.") not in RULES:
            mark_refused(op, "in a host function")
        elif not isinstance(op, OpaqueOp):
            origins |= dict.fromkeys(_lower(b, op), custom_forms.get(op, op))
    return origins


def _is_outermost(op: Operation) -> bool:
    """The ops in a StableHLO op's body are its rule's business."""
    parent = op.parent_op()
    return is_stablehlo(op) and not (parent and is_stablehlo(parent))


def _lower(b: Builder, op: Operation) -> list[Operation]:
    """Builds in a block of its own, so that a refusal leaves nothing behind."""
    scratch = Block()
    try:
        with b.before(op).inside(scratch):
            results = _results(b, op)
    except Error as error:
        scratch.drop_all_references()
        is_worded = isinstance(error, Refusal)
        mark_refused(op, error.message if is_worded else f"in this form: {error.message}")
        return []
    built = list(scratch.ops)
    for new in built:
        new.detach()
        b.before(op).place(new)
    replace(op, results)
    return built


def _results(b: Builder, op: Operation) -> list[SSAValue]:
    source = SourceOp(op)
    operands = [retyped(b, x, shape_of(x.type), signless(x.type)) for x in op.operands]
    results = RULES[source.name](b, source, operands)
    source.require_all_read()
    wanted = [TensorType(signless(type), shape_of(type)) for type in op.result_types]
    require([result.type for result in results] == wanted)
    if isinstance(made := results[0].owner, linalg.GenericOp):
        made.verify_()
    return [
        retyped(b, result, shape_of(type), element_of(type))
        for result, type in zip(results, op.result_types, strict=True)
    ]
