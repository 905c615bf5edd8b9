"""Compiles one export for the CPU, and plans its launches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects import memref as stock_memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue

from hal_explore.abi.entry_point import ARGUMENTS, SYMBOL
from hal_explore.abi.perturbation import Perturbation
from hal_explore.backends.cpu.driver.launch import Launch
from hal_explore.backends.cpu.emitter.function import Emitted, emit_llvm
from hal_explore.backends.kernels import isolate, may_run, most_bytes, tile_count
from hal_explore.dialects import kernel
from hal_explore.dialects.hal.executable import (
    ExportOp,
    Function,
    exports_in,
)
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.ranges import Interval, Ranges
from hal_explore.dialects.upstream import memref
from hal_explore.errors import Error
from hal_explore.passes.pipelines import cpu_pipeline
from hal_explore.passes.running import run_passes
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
            count = min(tile_count(self.function, ranges), count[0]), 1, 1
        ranges = self._ranges(constants, size, count)
        ends = (
            ranges[x.byte_shift].high + most_bytes(x, x.sizes, ranges)
            for x in self.allocations
            if may_run(x, ranges)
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


def compile_for_cpu(export: ExportOp, overlapping: bool, perturbation: Perturbation) -> Kernel:
    """`overlapping` says that a subspan which is written may share bytes with another."""
    from hal_explore.backends.cpu.driver.device import cpu_device  # Loads LLVM.

    device, module = cpu_device(), isolate(export)
    run_passes(
        module,
        cpu_pipeline(
            device.machine, device.narrow_floats, overlapping=overlapping, perturbation=perturbation
        ),
    )
    return kernel_of(export, module)


def kernel_of(export: ExportOp, module: ModuleOp) -> Kernel:
    """`module` is what the CPU's pipeline has made of the export."""
    from hal_explore.backends.cpu.driver.device import cpu_device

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
