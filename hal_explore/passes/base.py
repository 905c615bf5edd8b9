"""What the passes that lower a kernel share."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function, exports_in, is_public
from hal_explore.dialects.hal.interface import LayoutUser, WorkgroupOp
from hal_explore.passes import rules as rules  # Fills the tables that the passes consult.
from hal_explore.passes.editing import ops_in, sweep


@dataclass(frozen=True)
class KernelPass(ModulePass):
    """A pass over each exported function, and each other public one that uses the interface."""

    SWEEPS: ClassVar[bool] = True
    """Whether dead ops are erased after the pass."""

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


def _is_kernel(function: Function) -> bool:
    return is_public(function) and any(
        isinstance(op, LayoutUser | WorkgroupOp) for op in ops_in(function)
    )
