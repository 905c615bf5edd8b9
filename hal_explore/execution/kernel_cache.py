"""Kernels by the text that they come from, so that an edit compiles only what it touched."""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property

from xdsl.ir import Block, Operation, SSAValue

from hal_explore.backends.base import Backend, Kernel, KernelOptions
from hal_explore.caches import Cache
from hal_explore.dialects.collector import collector_paused
from hal_explore.dialects.hal.executable import ExportOp
from hal_explore.dialects.origin import position_of
from hal_explore.errors import Error
from hal_explore.progress import working
from hal_explore.reader import reuse
from hal_explore.runtime.launch import Triple
from hal_explore.runtime.steps import Fault

_kernels: Cache[Hashable, Kernel] = Cache("kernels")


class BorrowedKernel:
    """The kernel of an earlier text. Its errors would name that text's lines, so they compile it again."""

    def __init__(self, kernel: Kernel, compile: Callable[[], Kernel]) -> None:
        self._kernel, self._compile = kernel, compile
        self.export, self.ir, self.is_scheduled = kernel.export, kernel.ir, kernel.is_scheduled

    @cached_property
    def own(self) -> Kernel:
        return self._compile()

    def plan(self, constants: tuple[int, ...], count: Triple) -> Hashable:
        return self._kernel.plan(constants, count)

    def error(self, fault: Fault) -> Error:
        return self.own.error(fault)


def kernel_for(export: ExportOp, backend: Backend, options: KernelOptions) -> Kernel:
    position, variant = position_of(export), export.parent_op()
    content = position and variant and position.source.contents.get(variant.parent_op())
    variant_name = variant and variant.properties.get("sym_name")
    if variant and variant.parent is None:  # We made it, so it has no text.
        content, variant_name = _structure_of(variant), None
    key = content, variant_name, export.sym_name.data, backend, options
    if content and (known := _kernels.get(key)):
        return BorrowedKernel(known, lambda: backend.compile(export, options))
    with working(f"Compiling @{export.sym_name.data}"), collector_paused():
        kernel = backend.compile(export, options)
    if content and position and len(position.source.text) <= reuse.LONGEST_KEPT:
        _kernels.put(key, kernel)
    return kernel


def _structure_of(holder: Operation) -> Hashable:
    """Equal for executables that differ only in their own names, and in their lines."""
    numbers: dict[SSAValue | Block, int] = {}

    def numbered(parts: Iterable[SSAValue | Block]) -> tuple[int, ...]:
        return tuple(numbers.setdefault(part, len(numbers)) for part in parts)

    def describe(op: Operation) -> object:
        # As text, since the attributes for 0.0 and -0.0 are equal.
        settings = {key: str(value) for key, value in (op.properties | op.attributes).items()}
        regions = tuple(tuple(map(describe_block, region.blocks)) for region in op.regions)
        values = numbered(op.operands), numbered(op.successors), numbered(op.results)
        return op.name, settings, values, [*map(str, op.result_types)], regions

    def describe_block(block: Block) -> object:
        return (
            numbered((block, *block.args)),
            [*map(str, block.arg_types)],
            *map(describe, block.ops),
        )

    position = position_of(holder)
    text = str((describe_block(holder.regions[0].block), position and position.source.aliases))
    return None if "dense_resource" in text else text
