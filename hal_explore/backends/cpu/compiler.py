"""Compiles one export for the CPU, and plans its launches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import memref as stock_memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.passes import ModulePass

from hal_explore.abi.entry_point import ARGUMENTS, SYMBOL
from hal_explore.abi.perturbation import Perturbation
from hal_explore.backends.base import KernelOptions
from hal_explore.backends.cpu.driver import jit
from hal_explore.backends.cpu.driver.device import cpu_device
from hal_explore.backends.cpu.driver.jit import Library
from hal_explore.backends.cpu.driver.launch import CpuLaunch
from hal_explore.backends.cpu.emitter.function import Emitted, emit_llvm
from hal_explore.backends.kernels import isolate, may_run, most_bytes, tile_count
from hal_explore.dialects import kernel, threads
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
from hal_explore.passes.tracing import PassResult
from hal_explore.progress import working
from hal_explore.runtime.launch import Triple
from hal_explore.runtime.steps import Fault


@dataclass(frozen=True)
class CpuKernel:
    export: ExportOp
    is_scheduled: bool
    ir: Function
    emitted: Emitted
    code: Library
    allocations: tuple[stock_memref.ViewOp, ...]

    def plan(self, constants: tuple[int, ...], count: Triple) -> CpuLaunch:
        size, block = self.export.size, self.ir.body.block
        # Workgroups that we scheduled share what one would do alone, and each needs a tile.
        ranges = self._ranges(constants, size, (1, 1, 1) if self.is_scheduled else count)
        steps = self.emitted.steps(block, ranges) * (1 if self.is_scheduled else math.prod(count))
        if self.is_scheduled and all(count) and count[1:] == (1, 1):
            count = min(tile_count(self.ir, ranges), count[0]), 1, 1
        ranges = self._ranges(constants, size, count)
        ends = (
            ranges[x.byte_shift].high + most_bytes(x, x.sizes, ranges)
            for x in self.allocations
            if may_run(x, ranges)
        )
        steps = steps + 16 * math.prod(count) if all(count) else 0
        scratch_bytes = self.emitted.frame_bytes + max(ends, default=0)
        is_serial = threads.SERIAL in self.ir.attributes
        return CpuLaunch(self.code, SYMBOL, constants, count, size, scratch_bytes, steps, is_serial)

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
            if isinstance(value, BlockArgument) and isinstance(value.block.parent_op(), Function):
                return ARGUMENTS[value.index]
            return None

        def known(value: SSAValue) -> Interval | int | None:
            if (
                isinstance(load := value.owner, memref.LoadOp)
                and argument_name(load.memref) == "constants"
            ):
                return constants[Ranges()[load.indices[0]].low]
            return grid.get(argument_name(value) or "")

        return Ranges(known)


def pipeline(options: KernelOptions, perturbation: Perturbation) -> list[ModulePass]:
    device = cpu_device()
    return cpu_pipeline(
        device.machine,
        device.narrow_floats,
        overlapping=options.overlapping,
        perturbation=perturbation,
    )


def compile_for_cpu(
    export: ExportOp, options: KernelOptions, perturbation: Perturbation
) -> CpuKernel:
    module = isolate(export)
    run_passes(module, pipeline(options, perturbation))
    return kernel_of(export, module)


def kernel_of(export: ExportOp, module: ModuleOp) -> CpuKernel:
    """`module` is what the CPU's pipeline has made of the export."""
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
    return CpuKernel(
        lowered, is_scheduled, function, emitted, device.load(emitted.text), allocations
    )


def listings(lowered: ModuleOp) -> Iterator[PassResult]:
    """For each export of a module that has been through the pipeline: LLVM IR twice, then assembly."""
    for export in exports_in(lowered):
        if (function := export.function) is None or not function.body.blocks:
            continue
        scope = f"@{export.sym_name.data}"
        try:
            text = emit_llvm(function).text
        except Error as error:
            yield PassResult("emit-llvm", "", lowered, scope=scope, error=error)
            return
        with working(f"LLVM on {scope}"):
            tidied, assembly = jit.listings(text)
        emitted = "The entry point is LLVM IR, with each row of a vector a value of its own."
        yield PassResult("emit-llvm", emitted, text, language="llvm", scope=scope)
        optimized = "LLVM has folded constants and merged blocks."
        yield PassResult("llvm-optimize", optimized, tidied, language="llvm", scope=scope)
        assembled = "LLVM has chosen this machine's instructions and registers."
        yield PassResult("assembly", assembled, assembly, language="assembly", scope=scope)
