"""A Vulkan device as a `Backend`. The compiler is loaded when the first kernel is."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.element_type import ElementType, Kind
from hal_explore.backends.base import Backend, Binary, Kernel, KernelOptions, Runner
from hal_explore.backends.vulkan.driver.adapter import adapters
from hal_explore.backends.vulkan.driver.device import VulkanDevice
from hal_explore.backends.vulkan.driver.dispatch import VulkanRunner
from hal_explore.backends.vulkan.driver.install import loader_candidates
from hal_explore.runtime.memory import Memory, is_on
from hal_explore.runtime.steps import Base, Step

if TYPE_CHECKING:
    from xdsl.ir import Operation
    from xdsl.passes import ModulePass

    from hal_explore.dialects.hal.executable import ExportOp


@dataclass(eq=False)
class VulkanBackend(Backend):
    name: str
    device_info: DeviceInfo
    driver: VulkanDevice

    has_own_memory = True
    minds_alignment = True
    timed_span = (
        "between the device's timestamps before and after it, without submitting or transfers"
    )

    def compile(self, export: "ExportOp", options: KernelOptions) -> Kernel:
        from hal_explore.backends.vulkan.compiler import compile_for_vulkan

        return compile_for_vulkan(export, self.device_info, self.driver.adapter, options)

    def prepare(self, steps: Sequence[Step], bases: Sequence[Base]) -> Runner:
        return VulkanRunner(self.driver, steps, bases)

    def allocate(self, size: int, *, zeroed: bool) -> Memory:
        return self.driver.zeros(size) if zeroed else self.driver.allocate(size)

    def holds(self, memory: Memory) -> bool:
        return is_on(memory, self.driver)

    def with_device_info(self, device_info: DeviceInfo) -> Backend:
        return replace(self, device_info=device_info)

    def pipeline(self) -> Sequence["ModulePass"]:
        from hal_explore.backends.vulkan.compiler import pipeline

        return pipeline(self.device_info, self.driver.adapter)

    def keeps_subnormals(self, element_type: ElementType) -> bool:
        width = _width_that_may_flush(element_type)
        return width is None or width in self.driver.adapter.subnormal_widths

    def whereabouts(self) -> tuple[str, Mapping[str, str]]:
        # Loading the Vulkan loader set these, perhaps after the other process was started.
        inherited = ("VK_ADD_DRIVER_FILES", "LP_NUM_THREADS")
        environment = {name: os.environ[name] for name in inherited if name in os.environ}
        for path in filter(os.path.isfile, reversed(loader_candidates())):
            environment["IREE_HAL_VULKAN_LIBVULKAN_PATH"] = os.path.dirname(path)
        return bytes(self.driver.adapter.reported["deviceUUID"]).hex(), environment

    def load_binary(self, export: "ExportOp", code: "Operation") -> Binary:
        from hal_explore.backends.vulkan.finished import FinishedShader

        return FinishedShader(export, code, self.device_info, self.driver.adapter)


def find_backends() -> Sequence[Backend]:
    return [
        VulkanBackend(
            f"vulkan:{number}" if number else "vulkan", adapter.device_info, VulkanDevice(adapter)
        )
        for number, adapter in enumerate(adapters())
    ]


def _width_that_may_flush(element_type: ElementType) -> int | None:
    """The width in which a shader holds the type's smallest values as subnormals, if it does."""
    match element_type.kind:
        case Kind.COMPLEX:
            return element_type.bits // 2
        case Kind.FLOAT if element_type.bits >= 32:
            return element_type.bits
        case Kind.BRAIN_FLOAT | Kind.F8_E8M0_FNU:  # They compute in f32, and have its exponent.
            return 32
        case _:  # The other narrow floats compute in f32 too, where all their values are normal.
            return None
