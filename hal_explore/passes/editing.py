"""Walking and changing IR in place."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.transforms.dead_code_elimination import would_be_trivially_dead

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.upstream import linalg, memref, tensor


def retype(function: Function, convert: Callable[[Attribute], Attribute]) -> None:
    """Change the type of a function and of each value in it."""
    for op in (function, *ops_in(function)):
        arguments = (
            argument for region in op.regions for block in region.blocks for argument in block.args
        )
        for value in (*op.results, *arguments):
            if (type := convert(value.type)) != value.type:
                Rewriter.replace_value_with_new_type(value, type)
    old = function.function_type
    function.function_type = FunctionType.from_lists(
        [*map(convert, old.inputs)], [*map(convert, old.outputs)]
    )


def ops_in(root: Operation) -> list[Operation]:
    """All the ops nested in `root`, in pre-order.

    It is a list, so it is safe to rewrite while iterating, and faster than the generators of `walk`.
    """
    found: list[Operation] = []

    def visit(op: Operation | None) -> None:
        while op is not None:
            found.append(op)
            for region in op.regions:
                for block in region.blocks:
                    visit(block.first_op)
            op = op.next_op

    for region in root.regions:
        for block in region.blocks:
            visit(block.first_op)
    return found


def replace(op: Operation, results: Sequence[Term | SSAValue] = ()) -> None:
    for old, new in zip(op.results, results, strict=True):
        old.replace_all_uses_with(new.value if isinstance(new, Term) else new)
    erase(op)


def wrap_result(b: Builder, op: Operation, wrap: Callable[[Term], Term]) -> None:
    """Replace the existing uses of an op's only result with `wrap(result)`."""
    (result,) = op.results
    assert op.next_op is not None
    uses = list(result.uses)
    b.before(op.next_op).location = op.location
    wrapped = wrap(b.term(result)).value
    for use in uses:
        use.operation.operands[use.index] = wrapped


def erase(op: Operation) -> None:
    op.detach()
    op.drop_all_references()


def drop_carried(b: Builder, op: Operation, is_dropped: Callable[[Attribute], bool]) -> None:
    """Rebuild a loop or branch without its operands, arguments and results of some types."""

    def kept(values: Sequence[SSAValue]) -> list[SSAValue]:
        return [value for value in values if not is_dropped(value.type)]

    for region in op.regions:
        block = region.block
        assert block.last_op is not None
        block.last_op.operands = kept(block.last_op.operands)
        for argument in reversed(block.args):
            if is_dropped(argument.type):
                block.erase_arg(argument, safe_erase=False)
    rebuilt = op.create(
        operands=kept(op.operands),
        result_types=[result.type for result in kept(op.results)],
        attributes=op.attributes,
        regions=[op.detach_region(region) for region in op.regions],
    )
    for old, new in zip(kept(op.results), b.before(op).insert(rebuilt).results, strict=True):
        old.replace_all_uses_with(new)
    erase(op)


def sweep(function: Operation) -> None:
    """Erase the ops whose results nothing uses."""
    for op in reversed(ops_in(function)):
        if op.results and not any(result.first_use for result in op.results) and _is_removable(op):
            erase(op)


def _is_removable(op: Operation) -> bool:
    if isinstance(op, linalg.DestinationOp):
        return len(op.results) == len(op.outputs)
    return isinstance(
        op, memref.AllocOp | tensor.PadOp | tensor.GenerateOp
    ) or would_be_trivially_dead(op)


def ancestor_in(block: Block | None, op: Operation) -> Operation | None:
    return block.find_ancestor_op_in_block(op) if block is not None else None
