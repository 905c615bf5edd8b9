"""The CPU as a `Backend`. The compiler and LLVM are loaded when the first kernel is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.perturbation import UNDISTURBED, Perturbation
from hal_explore.backends.base import Backend, Kernel, KernelOptions, Runner
from hal_explore.runtime import memory, spares
from hal_explore.runtime.memory import Memory, Resident
from hal_explore.runtime.steps import Base, Step

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

    from hal_explore.dialects.hal.executable import ExportOp
    from hal_explore.passes.tracing import PassResult


@dataclass(eq=False)
class CpuBackend(Backend):
    device_info: DeviceInfo
    perturbation: Perturbation = UNDISTURBED
    name: str = "cpu"

    def compile(self, export: "ExportOp", options: KernelOptions) -> Kernel:
        from hal_explore.backends.cpu.compiler import compile_for_cpu

        return compile_for_cpu(export, options, self.perturbation)

    def prepare(self, steps: Sequence[Step], bases: Sequence[Base]) -> Runner:
        from hal_explore.backends.cpu.driver.device import cpu_device

        return cpu_device().prepare(steps, len(bases))

    def allocate(self, size: int, *, zeroed: bool) -> Memory:
        return memory.zeroed(size) if zeroed else spares.take(size)[0]

    def holds(self, memory: Memory) -> bool:
        return not isinstance(memory, Resident)

    def with_device_info(self, device_info: DeviceInfo) -> Backend:
        return replace(self, device_info=device_info)

    def pipeline(self) -> Sequence["ModulePass"]:
        from hal_explore.backends.cpu.compiler import pipeline

        return pipeline(KernelOptions(), self.perturbation)

    def listings(self, lowered: "ModuleOp") -> Iterator["PassResult"]:
        from hal_explore.backends.cpu.compiler import listings

        return listings(lowered)


CPU = CpuBackend(
    DeviceInfo(
        "this process",
        {"compute.bitwidths.fp": 3, "compute.bitwidths.int": 7, "storage.bitwidths": 3},
        runs_spirv=False,
        is_on_paper=False,
    )
)


def find_backends() -> Sequence[Backend]:
    return [CPU]


@lru_cache(maxsize=64)
def perturbed_cpu(like: Backend, perturbation: Perturbation) -> Backend:
    """The CPU with its arithmetic disturbed. It picks the variants that `like` does."""
    if like is CPU and perturbation == UNDISTURBED:
        return CPU
    return CpuBackend(like.device_info, perturbation)
