"""The machine's Vulkan devices, and what their drivers report."""

import ctypes
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.features import FEATURES
from hal_explore.backends.vulkan.driver.api import (
    INSTALL_HINT,
    DriverError,
    Struct,
    array,
    declare,
    enumerated,
    output,
    vk,
)
from hal_explore.errors import Error

_VERSION_1_2, _VERSION_1_3 = (1 << 22 | minor << 12 for minor in (2, 3))
_KINDS = {
    vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: "discrete GPU",
    vk.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: "integrated GPU",
    vk.VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU: "virtual GPU",
    vk.VK_PHYSICAL_DEVICE_TYPE_OTHER: "device",
    vk.VK_PHYSICAL_DEVICE_TYPE_CPU: "CPU",
}
"""Best first."""
_TIED_WIDTHS = {
    vk.VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL: [(32,), (64,)],
    vk.VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY: [(32,), (16, 64)],
    vk.VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE: [(16, 32, 64)],
}
"""The groups of float widths that must have the same mode for subnormals."""
_PORTABILITY_ENUMERATION = b"VK_KHR_portability_enumeration"
_ALSO_ENABLED = ("shaderSubgroupExtendedTypes",)


@dataclass(frozen=True, eq=False)
class Adapter:
    """A physical device."""

    handle: int
    reported: dict[str, Any]
    """The fields of all the feature and property structures."""
    queue_family: int
    extensions: tuple[bytes, ...]

    @property
    def device_info(self) -> DeviceInfo:
        return replace(DeviceInfo.from_vulkan(self.reported), is_on_paper=False)

    @property
    def kind(self) -> str:
        return _KINDS[self.reported["deviceType"]]

    @property
    def may_cut_loops(self) -> bool:
        """Some lavapipes silently leave an invocation's loops after 65,535 iterations in all."""
        return self.reported["driverID"] == vk.VK_DRIVER_ID_MESA_LLVMPIPE

    @property
    def special_float_widths(self) -> tuple[int, ...]:
        """The widths at which a shader may ask it to keep NaN, infinity and the sign of zero."""
        return tuple(
            width
            for width in (32, 64)
            if self.reported[f"shaderSignedZeroInfNanPreserveFloat{width}"]
        )

    @property
    def subnormal_widths(self) -> tuple[int, ...]:
        """The widths at which a shader may ask it to keep subnormals, if it asks for all at once.

        Shaders never compute in f16, so 16 is here only if the driver ties it to another width.
        """
        tied = _TIED_WIDTHS[self.reported["denormBehaviorIndependence"]]
        return tuple(
            width
            for group in tied
            if all(self.reported[f"shaderDenormPreserveFloat{member}"] for member in group)
            for width in group
        )

    def open(self, *, is_robust: bool) -> int:
        """Create a logical device, and enable each of `FEATURES` that the driver has."""
        wanted = {*(name for feature in FEATURES for name in feature.vulkan), *_ALSO_ENABLED}
        if is_robust:
            wanted.add("robustBufferAccess")
        chain = _feature_chain(self.reported["apiVersion"])
        for struct in (chain[0].features, *chain):
            for name in wanted.intersection(name for name, *_ in struct._fields_):
                setattr(struct, name, self.reported[name])
        queue = vk.VkDeviceQueueCreateInfo(
            queueFamilyIndex=self.queue_family, queueCount=1, pQueuePriorities=ctypes.c_float(1)
        )
        # A driver on top of another API lists this extension, which must then be enabled.
        names = [name for name in self.extensions if name == b"VK_KHR_portability_subset"]
        info = vk.VkDeviceCreateInfo(
            pNext=chain[0],
            queueCreateInfoCount=1,
            pQueueCreateInfos=queue,
            enabledExtensionCount=len(names),
            ppEnabledExtensionNames=array(names, ctypes.c_char_p),
        )
        return output(vk.vkCreateDevice, self.handle, info, None)


def _chain(*kinds: type[Struct]) -> list[Struct]:
    """An empty structure of each kind, linked in order through `pNext`."""
    structs: list[Struct] = []
    for kind in reversed(kinds):
        structs.insert(0, kind(pNext=structs[0] if structs else None))
    return structs


def _feature_chain(version: int) -> list[Struct]:
    kinds = [
        vk.VkPhysicalDeviceFeatures2,
        vk.VkPhysicalDeviceVulkan11Features,
        vk.VkPhysicalDeviceVulkan12Features,
    ]
    if version >= _VERSION_1_3:
        kinds.append(vk.VkPhysicalDeviceVulkan13Features)
    return _chain(*kinds)


def _has_f16_matrices(instance: int, handle: int) -> bool:
    name = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
    command = declare(name, vk.vkGetInstanceProcAddr(instance, name.encode()))
    return any(
        matrix.MSize == matrix.NSize == matrix.KSize == 16
        and {matrix.AType, matrix.BType, matrix.CType, matrix.ResultType}
        == {vk.VK_COMPONENT_TYPE_FLOAT16_KHR}
        for matrix in enumerated(command, vk.VkCooperativeMatrixPropertiesKHR, handle)
    )


def _examine(instance: int, handle: int) -> Adapter | None:
    vk.vkGetPhysicalDeviceProperties(handle, basics := vk.VkPhysicalDeviceProperties())
    queues = enumerated(
        vk.vkGetPhysicalDeviceQueueFamilyProperties, vk.VkQueueFamilyProperties, handle
    )
    families = [i for i, queue in enumerate(queues) if queue.queueFlags & vk.VK_QUEUE_COMPUTE_BIT]
    if basics.apiVersion < _VERSION_1_2 or not families:
        return None
    features = _feature_chain(basics.apiVersion)
    properties = _chain(
        vk.VkPhysicalDeviceProperties2,
        vk.VkPhysicalDeviceVulkan11Properties,
        vk.VkPhysicalDeviceVulkan12Properties,
    )
    vk.vkGetPhysicalDeviceFeatures2(handle, features[0])
    vk.vkGetPhysicalDeviceProperties2(handle, properties[0])
    reported = {
        name: value.decode(errors="replace") if isinstance(value, bytes) else value
        for struct in (*features, *properties)
        for name, value in struct.fields().items()
    }
    for bit in ("VK_SUBGROUP_FEATURE_SHUFFLE_BIT", "VK_SUBGROUP_FEATURE_ARITHMETIC_BIT"):
        reported[bit] = reported["subgroupSupportedOperations"] & getattr(vk, bit)
    listed = enumerated(
        vk.vkEnumerateDeviceExtensionProperties, vk.VkExtensionProperties, handle, None
    )
    extensions = tuple(extension.extensionName for extension in listed)
    if b"VK_KHR_cooperative_matrix" in extensions:
        reported["cooperativeMatrixF16x16x16x16"] = _has_f16_matrices(instance, handle)
    reported["timestampValidBits"] = queues[families[0]].timestampValidBits
    return Adapter(handle, reported, families[0], extensions)


def _create_instance() -> int:
    """Ask for portability drivers too, such as MoltenVK, which the loader hides by default."""
    offered = enumerated(vk.vkEnumerateInstanceExtensionProperties, vk.VkExtensionProperties, None)
    names = [
        extension.extensionName
        for extension in offered
        if extension.extensionName == _PORTABILITY_ENUMERATION
    ]
    application = vk.VkApplicationInfo(pApplicationName=b"hal_explore", apiVersion=_VERSION_1_3)
    info = vk.VkInstanceCreateInfo(
        flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if names else 0,
        pApplicationInfo=application,
        enabledExtensionCount=len(names),
        ppEnabledExtensionNames=array(names, ctypes.c_char_p),
    )
    return output(vk.vkCreateInstance, info, None)


@cache
def adapters() -> tuple[Adapter, ...]:
    """The devices with Vulkan 1.2 and a compute queue, best first. With none, it raises."""
    try:
        instance = _create_instance()
    except DriverError as error:
        raise Error(f"there is no Vulkan driver ({error.result})", hint=INSTALL_HINT) from None
    try:
        handles = enumerated(vk.vkEnumeratePhysicalDevices, int, instance)
    except DriverError:  # Drivers are installed, but their hardware is not.
        handles = []
    if not (found := [adapter for handle in handles if (adapter := _examine(instance, handle))]):
        vk.vkDestroyInstance(instance, None)
        raise Error("no Vulkan driver here has a device with Vulkan 1.2", hint=INSTALL_HINT)
    kinds = list(_KINDS.values())
    return tuple(
        sorted(
            found, key=lambda adapter: (kinds.index(adapter.kind), -adapter.reported["apiVersion"])
        )
    )
