from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects import func

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function, function_named
from hal_explore.dialects.hal.interface import LayoutUser, WorkgroupOp, called_by
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import error_at
from hal_explore.passes.base import KernelPass
from hal_explore.passes.control.lift_branches import lift_branches
from hal_explore.passes.editing import erase, ops_in, replace

MAX_INLINED_OPS = 100_000


@dataclass(frozen=True)
class InlineCalls(KernelPass):
    """No kernel calls a function."""

    name = "kernel-inline-calls"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        _inline(function, lambda _: True)


def inline_interface_users(function: Function) -> None:
    """Inline the helpers that use the interface, which only a kernel itself can reach."""

    def uses_interface(callee: Function) -> bool:
        ops = (op for reached in called_by(callee) for op in ops_in(reached))
        return any(isinstance(op, LayoutUser | WorkgroupOp) for op in ops)

    _inline(function, uses_interface)


def _callee(call: func.CallOp, function: Function) -> Function:
    callee = function.parent and function_named(function.parent, call.callee.root_reference.data)
    if not callee:
        raise error_at(call, f"{call.callee} is not defined")
    return callee


def _inline(function: Function, wanted: Callable[[Function], bool]) -> None:
    pending = [(op, (function,)) for op in ops_in(function) if isinstance(op, func.CallOp)]
    inlined: dict[Function, None] = {}
    size = 0
    while pending:
        call, callers = pending.pop()
        if not wanted(callee := _callee(call, function)):
            continue
        if callee in callers or not callee.body.blocks:
            raise cannot_run(call, "of a function that is recursive, or has no body")
        if (call.operand_types, call.result_types) != (
            callee.function_type.inputs.data,
            callee.function_type.outputs.data,
        ):
            raise error_at(call, f"{call.callee} has the type {callee.function_type}")
        copy = callee.clone()
        if len(copy.body.blocks) > 1:
            lift_branches(copy, Builder(copy.body.blocks[0]))
        ops = ops_in(copy)
        if (size := size + len(ops)) > MAX_INLINED_OPS:
            raise error_at(call, f"inlining makes this kernel over {MAX_INLINED_OPS:,} ops long")
        pending += [(op, (*callers, callee)) for op in ops if isinstance(op, func.CallOp)]
        for argument, operand in zip(copy.body.block.args, call.operands, strict=True):
            argument.replace_all_uses_with(operand)
        *body, ending = copy.body.block.ops
        for op in body:
            op.detach()
        assert call.parent is not None
        call.parent.insert_ops_before(body, call)
        replace(call, ending.operands)
        ending.drop_all_references()
        inlined[callee] = None
    _erase_uncalled(function, list(inlined))


def _erase_uncalled(function: Function, helpers: list[Function]) -> None:
    if helpers and function.parent:
        others = (f for f in function.parent.ops if isinstance(f, Function) and f not in helpers)
        needed = {called for other in others for called in called_by(other)}
        for helper in helpers:
            if (
                helper not in needed
                and helper.sym_visibility
                and helper.sym_visibility.data == "private"
            ):
                erase(helper)
