"""Branches, loops, calls and returns: the `scf`, `cf` and `func` dialects."""

from xdsl.dialects import cf, func, scf
from xdsl.ir import Operation

from hal_explore.errors import Error
from hal_explore.interpreter import scalars
from hal_explore.interpreter.core import Exit, Frame, Results, runs


@runs(func.ReturnOp, scf.YieldOp, scf.ConditionOp, shapes_only=True)
def run_return(frame: Frame, op: Operation) -> Exit:
    return Exit(frame.values(op.operands))


@runs(func.CallOp)
def run_call(frame: Frame, op: func.CallOp) -> Results:
    return frame.call(op, op.callee)


@runs(cf.BranchOp, shapes_only=True)
def run_branch(frame: Frame, op: cf.BranchOp) -> Exit:
    return Exit(frame.values(op.arguments), op.successor)


@runs(cf.ConditionalBranchOp, shapes_only=True)
def run_conditional_branch(frame: Frame, op: cf.ConditionalBranchOp) -> Exit:
    if frame.integer(op.cond):
        return Exit(frame.values(op.then_arguments), op.then_block)
    return Exit(frame.values(op.else_arguments), op.else_block)


@runs(cf.SwitchOp, shapes_only=True)
def run_switch(frame: Frame, op: cf.SwitchOp) -> Exit:
    cases = op.case_values.get_values() if op.case_values else ()
    for case, block, operands in zip(cases, op.case_blocks, op.case_operand, strict=True):
        if scalars.scalar(case, op.flag.type) == frame.integer(op.flag):
            return Exit(frame.values(operands), block)
    return Exit(frame.values(op.default_operands), op.default_block)


@runs(cf.AssertOp, shapes_only=True)
def run_assert(frame: Frame, op: cf.AssertOp) -> Results:
    if not frame.integer(op.arg):
        raise Error(op.msg.data)
    return ()


@runs(scf.IfOp, shapes_only=True)
def run_if(frame: Frame, op: scf.IfOp) -> Results:
    return frame.run_region(op.true_region if frame.integer(op.cond) else op.false_region)


@runs(scf.IndexSwitchOp, shapes_only=True)
def run_index_switch(frame: Frame, op: scf.IndexSwitchOp) -> Results:
    regions = dict(zip(op.cases.get_values(), op.case_regions, strict=True))
    return frame.run_region(regions.get(frame.integer(op.arg), op.default_region))


@runs(scf.ForOp, shapes_only=True)
def run_for(frame: Frame, op: scf.ForOp) -> Results:
    start, stop, step = frame.integers(op.operands[:3])
    if step <= 0:
        raise Error(f"a loop's step must be positive, not {step}")
    carried: Results = frame.values(op.iter_args)
    for counter in range(start, stop, step):
        carried = frame.run_region(op.body, [counter, *carried])
    return carried


@runs(scf.WhileOp, shapes_only=True)
def run_while(frame: Frame, op: scf.WhileOp) -> Results:
    carried: Results = frame.values(op.operands)
    while True:
        goes_on, *passed = frame.run_region(op.before_region, carried)
        if not goes_on:
            return passed
        carried = frame.run_region(op.after_region, passed)
