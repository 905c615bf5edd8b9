"""Verifies a whole module, and reports an error at its place in the user's text.

It stands in for xDSL's `verify`: it checks dominance, terminators and symbols itself, and then calls
each op's own verifier. Of an opaque op, it checks only that its operands are defined.
"""

from xdsl.dialects import cf, scf
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator

from hal_explore.dialects.opaque import is_opaque
from hal_explore.dialects.origin import error_at, line_of, place_at, position_of
from hal_explore.dialects.symbols import ContainerOp
from hal_explore.errors import Error, InternalError, listed
from hal_explore.reader.blame import is_our_bug

_SYMBOL_TABLES = (ModuleOp, ContainerOp)


def verify(module: ModuleOp) -> None:
    _verify_op(module, set())


def _verify_op(op: Operation, visible: set[SSAValue]) -> None:
    if (
        op.name in ("hal.executable", "util.func")
        and (at := position_of(op))
        and op in at.source.verified
    ):
        return
    for operand in op.operands:
        if operand not in visible:
            raise _use_before_definition(op, operand)
    if is_opaque(op):
        for region in op.regions:
            _verify_region(region, visible)
        return
    for region in op.regions:
        _verify_region(region, set() if op.has_trait(IsolatedFromAbove) else visible)
        _verify_terminators(op, region)
    if isinstance(op, _SYMBOL_TABLES):
        _verify_symbols(op)
    if isinstance(op, ModuleOp) or _may_depend_on_opaque_op(op):
        return
    try:
        op.verify_()
        _verify_branches(op)
        _verify_yields(op)
    except Error:
        raise
    except Exception as error:
        if is_our_bug(error):
            place = place_at(position_of(op))
            raise InternalError.during(f"verifying {op.name}", error, place) from error
        raise error_at(op, f"invalid {op.name}: {error}") from None


def _may_depend_on_opaque_op(op: Operation) -> bool:
    """Whether xDSL's verifier would check the op against a parent or callee that may be opaque."""
    if op.name == "func.call":
        return True
    parent = op.parent_op() if op.next_op is None else None
    return parent is not None and is_opaque(parent) and op.has_trait(IsTerminator)


def _verify_region(region: Region, visible: set[SSAValue]) -> None:
    """Blocks are visited down the dominator tree, with what their dominators define in scope."""
    children = _dominator_tree(region)
    pending: list[Block | list[SSAValue]] = list(children[None])
    while pending:
        block = pending.pop()
        if isinstance(block, list):
            visible.difference_update(block)
            continue
        defined: list[SSAValue] = list(block.args)
        visible.update(defined)
        for op in block.ops:
            _verify_op(op, visible)
            defined += op.results
            visible.update(op.results)
        pending += [defined, *children.get(block, ())]


def _dominator_tree(region: Region) -> dict[Block | None, list[Block]]:
    """xDSL's `DominanceInfo` answers for a pair of blocks, and gives no tree."""
    blocks = list(region.blocks)
    if len(blocks) < 2:
        return {None: blocks}
    bit = {block: 1 << i for i, block in enumerate(blocks)}
    reachable = blocks[:1]
    for block in reachable:
        successors = block.last_op.successors if block.last_op else ()
        reachable += [
            successor for successor in dict.fromkeys(successors) if successor not in reachable
        ]
    dominators = dict.fromkeys(blocks, -1) | {blocks[0]: 1}
    before = None
    while dominators != before:
        before = dict(dominators)
        for block in reachable[1:]:
            shared = -1
            for predecessor in block.predecessors():
                shared &= dominators[predecessor]
            dominators[block] = shared | bit[block]
    by_dominators = {dominators[block]: block for block in reachable}
    children: dict[Block | None, list[Block]] = {}
    for previous, block in zip([None, *blocks], blocks, strict=False):
        # An unreachable block may use anything, so it goes under the block before it.
        parent = (
            previous
            if dominators[block] == -1
            else by_dominators.get(dominators[block] ^ bit[block])
        )
        children.setdefault(parent, []).append(block)
    return children


def _use_before_definition(op: Operation, operand: SSAValue) -> Error:
    name = f"%{operand.name_hint}" if operand.name_hint else f"operand {op.operands.index(operand)}"
    if not isinstance(operand, OpResult | BlockArgument):
        return error_at(op, f"{name} is not defined")
    owner = operand.owner if isinstance(operand.owner, Operation) else operand.owner.parent_op()
    line = owner and line_of(owner)
    return error_at(
        op,
        f"{name} is used before its definition, or outside the region that defines it",
        f"it is defined on line {line}" if line else None,
    )


def _verify_terminators(op: Operation, region: Region) -> None:
    for block in region.blocks:
        for inner in block.ops:
            if inner.next_op and inner.has_trait(IsTerminator, value_if_unregistered=False):
                raise error_at(inner, f"{inner.name} must be the last op of its block")
        last = block.last_op
        if not op.has_trait(NoTerminator) and not (last and last.has_trait(IsTerminator)):
            hint = "end it with 'return'" if op.name == "func.func" else None
            raise error_at(op, f"a block of this {op.name} has no terminator", hint)


def _verify_branches(op: Operation) -> None:
    match op:
        case cf.BranchOp():
            passed = [op.arguments]
        case cf.ConditionalBranchOp():
            passed = [op.then_arguments, op.else_arguments]
        case cf.SwitchOp():
            passed = [op.default_operands, *op.case_operand]
        case _:
            return
    for block, values in zip(op.successors, passed, strict=True):
        if (types := tuple(value.type for value in values)) != tuple(block.arg_types):
            raise error_at(
                op, f"this passes {listed(types)} to a block that takes {listed(block.arg_types)}"
            )


def _verify_yields(op: Operation) -> None:
    """What xDSL leaves unchecked in `scf.if` and `scf.while`."""
    if isinstance(op, scf.IfOp):
        wanted = [(region, op.result_types) for region in op.regions if region.blocks or op.results]
    elif isinstance(op, scf.WhileOp):
        wanted = [(op.before_region, op.result_types), (op.after_region, op.operand_types)]
        if op.after_region.block.arg_types != op.result_types:
            raise error_at(op, "the arguments of the 'do' region must have the result types")
    else:
        return
    for region, types in wanted:
        last = region.block.last_op if region.blocks else None
        ending = (
            scf.ConditionOp
            if isinstance(op, scf.WhileOp) and region is op.before_region
            else scf.YieldOp
        )
        skipped = 1 if ending is scf.ConditionOp else 0  # The condition itself.
        if not isinstance(last, ending) or tuple(last.operand_types[skipped:]) != tuple(types):
            names = ", ".join(map(str, types)) or "nothing"
            raise error_at(
                last or op, f"this region of {op.name} must end in an {ending.name} of {names}"
            )


def _verify_symbols(table: Operation) -> None:
    seen: dict[str, Operation] = {}
    for op in table.regions[0].block.ops:
        if isinstance(name := op.properties.get("sym_name"), StringAttr):
            first = seen.setdefault(name.data, op)
            if first is not op:
                raise error_at(op, f"@{name.data} is already defined, on line {line_of(first)}")
