"""What the passes that lower a kernel share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.transforms.dead_code_elimination import would_be_trivially_dead

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.hal.executable import Function, exports_in, is_public
from hal_explore.dialects.hal.interface import LayoutUser, WorkgroupOp
from hal_explore.dialects.upstream import linalg, memref, tensor


@dataclass(frozen=True)
class KernelPass(ModulePass):
    """A pass over each exported function, and each other public one that uses the interface."""

    SWEEPS: ClassVar[bool] = True
    """Whether it also erases all that nothing uses."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in kernel_functions(op):
            self.rewrite(function, Builder(function.body.blocks[0]))
            if self.SWEEPS:
                sweep(function)

    @abstractmethod
    def rewrite(self, function: Function, b: Builder) -> None: ...


def kernel_functions(root: Operation) -> list[Function]:
    exported = {export.function for export in exports_in(root)}
    return [f for f in _functions_in(root) if f.body.blocks and (f in exported or _is_kernel(f))]


def _functions_in(op: Operation) -> Iterator[Function]:
    for region in op.regions:
        for block in region.blocks:
            for inner in block.ops:
                yield from (inner,) if isinstance(inner, Function) else _functions_in(inner)


def host_functions_in(module: ModuleOp) -> list[Function]:
    """The functions, public or not, that are outside any executable and use no interface."""
    return [op for op in module.ops if isinstance(op, Function) and not _is_kernel(op)]


def retype(function: Function, convert: Callable[[Attribute], Attribute]) -> None:
    """Change the type of a function and of each value in it."""
    for op in (function, *ops_in(function)):
        arguments = (
            each for region in op.regions for block in region.blocks for each in block.args
        )
        for value in (*op.results, *arguments):
            if (type := convert(value.type)) != value.type:
                Rewriter.replace_value_with_new_type(value, type)
    old = function.function_type
    function.function_type = FunctionType.from_lists(
        [*map(convert, old.inputs)], [*map(convert, old.outputs)]
    )


def _is_kernel(function: Function) -> bool:
    return is_public(function) and any(
        isinstance(op, LayoutUser | WorkgroupOp) for op in ops_in(function)
    )


def ops_in(root: Operation) -> list[Operation]:
    """All the ops nested in one, each before those nested in it. Safe to rewrite while iterating."""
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


def erase(op: Operation) -> None:
    op.detach()
    op.drop_all_references()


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


def ancestor_in(block: Block | None, op: Operation | None) -> Operation | None:
    """The op of `block` that is, or contains, `op`."""
    while op is not None and op.parent is not block:
        op = op.parent_op()
    return op
