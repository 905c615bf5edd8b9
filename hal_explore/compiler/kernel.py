"""Compiles one export, and launches it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects import memref as stock_memref
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, Region, SSAValue

from hal_explore.abi.encoding import bytes_for
from hal_explore.abi.entry_point import ARGUMENTS, SYMBOL
from hal_explore.compiler.pipelines import cpu_pipeline, run_passes
from hal_explore.dialects import kernel
from hal_explore.dialects.hal.executable import (
    ExportOp,
    Function,
    SourceOp,
    VariantOp,
    exports_in,
    is_entry_point,
)
from hal_explore.dialects.hal.interface import called_by
from hal_explore.dialects.opaque import is_opaque, name_of
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.ranges import Interval, Ranges
from hal_explore.dialects.shapes import shape_of, stored_bits
from hal_explore.dialects.slices import merge
from hal_explore.dialects.upstream import memref
from hal_explore.emit.llvm import Emitted, emit_llvm
from hal_explore.errors import Error
from hal_explore.passes.guard import MAX_ELEMENTS
from hal_explore.runtime.cpu.launch import Launch
from hal_explore.runtime.launch import Triple
from hal_explore.runtime.steps import Fault


@dataclass(frozen=True)
class Kernel:
    export: ExportOp
    """The export after lowering, whose count region may be the scheduler's."""
    is_scheduled: bool
    """Whether we distributed it. Then its workgroups share one fixed amount of work."""
    function: Function
    emitted: Emitted
    code: Any
    allocations: tuple[stock_memref.ViewOp, ...]

    def plan(self, constants: tuple[int, ...], count: Triple) -> Launch:
        size, block = self.export.size, self.function.body.block
        # Workgroups that we scheduled share what one would do alone, and each needs a tile.
        ranges = self._ranges(constants, size, (1, 1, 1) if self.is_scheduled else count)
        steps = self.emitted.steps(block, ranges) * (1 if self.is_scheduled else math.prod(count))
        if self.is_scheduled and all(count) and count[1:] == (1, 1):
            loops = (op for op in block.ops if isinstance(op, scf.ForOp))
            count = min(max((1, *(ranges[each.ub].high for each in loops))), count[0]), 1, 1
        ranges = self._ranges(constants, size, count)
        ends = (
            ranges[x.byte_shift].high + most_bytes(x, x.sizes, ranges) for x in self.allocations
        )
        steps = steps + 16 * math.prod(count) if all(count) else 0
        return Launch(self.code, SYMBOL, constants, count, size, max(ends, default=0), steps)

    def error(self, fault: Fault) -> Error:
        return self.emitted.checks[fault.check].error(fault.values)

    def _ranges(self, constants: Sequence[int], size: Triple, count: Triple) -> Ranges:
        grid = dict(
            zip(
                ARGUMENTS[3:],
                (*(Interval(0, max(n - 1, 0)) for n in count), *size, *count),
                strict=True,
            )
        )

        def argument_name(value: SSAValue) -> str | None:
            is_argument = isinstance(value, BlockArgument) and isinstance(
                value.block.parent_op(), Function
            )
            return ARGUMENTS[value.index] if is_argument else None  # pyright: ignore

        def known(value: SSAValue) -> Interval | int | None:
            if (
                isinstance(load := value.owner, memref.LoadOp)
                and argument_name(load.memref) == "constants"
            ):
                return constants[Ranges()[load.indices[0]].low]
            return grid.get(argument_name(value) or "")

        return Ranges(known)


def runner_for(driver: Any) -> Any:
    """What prepares and runs lists of steps: on a Vulkan device or, with none, on the CPU."""
    if driver is None:
        from hal_explore.runtime.cpu.device import cpu_device  # Loads LLVM.

        return cpu_device()
    from hal_explore.runtime.vulkan.dispatch import Runner

    return Runner(driver)


def most_bytes(allocation: Operation, sizes: Sequence[SSAValue], ranges: Ranges) -> int:
    type = allocation.results[0].type
    elements = math.prod(max(ranges[each].high, 0) for each in merge(shape_of(type), sizes))
    if elements > MAX_ELEMENTS:
        raise error_at(
            allocation,
            "this allocation is too large, or nothing known before the launch bounds its size",
        )
    return bytes_for(elements, stored_bits(type) or 0)


def kernel_function(export: ExportOp) -> Function:
    """The function that an export names, or the reason that there is none to run."""
    function, name = export.function, export.sym_name.data
    if function is not None and function.body.blocks and not is_entry_point(function):
        return function
    inner = export.inner_module
    lowered = (
        function
        if function and function.body.blocks
        else next(filter(is_opaque, inner.ops if inner else ()), None)
    )
    if lowered is None:
        raise error_at(export, f"@{name} cannot run: its variant has no function of that name")
    raise error_at(
        lowered,
        f"@{name} cannot run: it has been lowered past the HAL's interface ('{name_of(lowered)}')",
        "run it from IR that still has its subspans, such as --compile-to=executable-sources",
    )


def isolate(export: ExportOp) -> ModuleOp:
    """A copy of an export and of what its function needs, in a module of their own."""
    function = kernel_function(export)
    needed = called_by(function)
    assert function.parent is not None
    inner = ModuleOp(
        [
            op.clone()
            for op in function.parent.ops
            if op in needed or isinstance(op, memref.GlobalOp)
        ]
    )
    variant = export.parent_op()
    if isinstance(variant, VariantOp):
        holder = variant.clone_without_regions()
    else:
        holder = SourceOp.create(properties={"sym_name": export.sym_name}, regions=[Region()])
    holder.body.add_block(Block([export.clone(), inner]))
    module = ModuleOp([holder])
    module.location = export.location
    return module


def compile_for_cpu(export: ExportOp, overlapping: bool) -> Kernel:
    """`overlapping` says that a subspan which is written may share bytes with another."""
    from hal_explore.runtime.cpu.device import cpu_device  # Loads LLVM.

    device, module = cpu_device(), isolate(export)
    run_passes(module, cpu_pipeline(device.machine, device.narrow_floats, overlapping))
    return kernel_of(export, module)


def kernel_of(export: ExportOp, module: ModuleOp) -> Kernel:
    """`module` is what the CPU's pipeline has made of the export."""
    from hal_explore.runtime.cpu.device import cpu_device

    device, (lowered,) = cpu_device(), exports_in(module)
    function = lowered.function
    assert function is not None
    if kernel.PHASES in function.attributes:
        raise error_at(
            function, "this kernel has been split in phases for Vulkan, and runs only there"
        )
    emitted = emit_llvm(function)
    allocations = tuple(op for op in function.walk() if isinstance(op, stock_memref.ViewOp))
    is_scheduled = kernel.SCHEDULED in function.attributes
    return Kernel(lowered, is_scheduled, function, emitted, device.load(emitted.text), allocations)
