"""`Device`: somewhere to run."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.element_type import ElementType, Kind
from hal_explore.abi.memory import MemoryType
from hal_explore.abi.perturbation import UNDISTURBED, Perturbation
from hal_explore.api.buffer_view import BufferView, as_view
from hal_explore.api.profile import DeviceDescription, Profile
from hal_explore.errors import Error, listed, suggest
from hal_explore.paths import has_suffix
from hal_explore.runtime.buffer import Allocator, Buffer

if TYPE_CHECKING:
    from hal_explore.backends.vulkan.driver.device import VulkanDevice


class Device(DeviceDescription):
    """The CPU or a Vulkan device. `hx.device(name)` and `hx.devices()` give them."""

    perturbation = UNDISTURBED

    def __init__(
        self, name: str, device_info: DeviceInfo, driver: "VulkanDevice | None" = None
    ) -> None:
        self.name, self.device_info, self.driver = name, device_info, driver

    @property
    def profile(self) -> Profile:
        """Its features and limits on paper, to save or to edit."""
        return Profile.of(self.device_info)

    @property
    def _heading(self) -> tuple[str, str]:
        return "device", self.name

    def limited_to(self, features: Mapping[str, int]) -> "Device":
        """The same device, with no more than these bits for each key that is given."""
        if limits := (profile := Profile(features)).limits:
            hint = "put limits in an hx.Profile, for module.fit"
            raise Error(
                f"a device's features can be taken away, but not its {listed(limits)}", hint=hint
            )
        masks = profile.features
        bits = {
            key: mask & masks[key] if key in features else mask
            for key, mask in self.device_info.bits.items()
        }
        return Device(self.name, replace(self.device_info, bits=bits), self.driver)

    def keeps_subnormals(self, element_type: ElementType) -> bool:
        """Whether kernels keep this type's subnormal values. If not, any may be taken for zero."""
        if self.driver is None:
            return True
        width = _width_that_may_flush(element_type)
        return width is None or width in self.driver.adapter.subnormal_widths

    def upload(self, value: Any) -> BufferView:
        """A copy of an array, view or text that stays in the device's memory.

        A call with such an input leaves its results there too. `np.asarray` fetches them.
        """
        view = as_view(value)
        data = view.buffer.read()[: view.byte_length]
        if self.driver is None:
            return BufferView.of(Allocator().clone(data), view.type)
        (held := self.driver.allocate(data.size)).upload(data)
        return BufferView.of(Buffer(held, 0, data.size, MemoryType.DEVICE_LOCAL), view.type)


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


_CPU = Device(
    "cpu",
    DeviceInfo(
        "this process",
        {"compute.bitwidths.fp": 3, "compute.bitwidths.int": 7, "storage.bitwidths": 3},
        runs_spirv=False,
        is_on_paper=False,
    ),
)


@lru_cache(maxsize=64)
def perturbed_cpu(like: Device, perturbation: Perturbation) -> Device:
    """The CPU with its arithmetic disturbed. It picks the variants that `like` does."""
    if like.driver is None and perturbation == like.perturbation:
        return like
    device = Device("cpu", like.device_info)
    device.perturbation = perturbation
    return device


@cache
def vulkan_devices() -> tuple[Device, ...]:
    from hal_explore.backends.vulkan.driver.adapter import adapters
    from hal_explore.backends.vulkan.driver.device import VulkanDevice

    return tuple(
        Device(f"vulkan:{number}" if number else "vulkan", each.device_info, VulkanDevice(each))
        for number, each in enumerate(adapters())
    )


def devices() -> list[Device]:
    """The CPU, then each Vulkan device, best first."""
    try:
        return [_CPU, *vulkan_devices()]
    except Error:
        return [_CPU]


def device(name: str | Device = "cpu") -> Device:
    """The device called "cpu", "vulkan" (the best GPU), or "vulkan:1" and so on."""
    if isinstance(name, Device):
        return name
    if name == "cpu":
        return _CPU
    if isinstance(name, Profile):
        raise Error(
            "a profile is a device on paper, and runs nothing", hint="use module.fit(profile)"
        )
    known = {"cpu": _CPU, "vulkan": None}
    if str(name).startswith("vulkan"):
        known |= {each.name: each for each in vulkan_devices()}
    if found := known.get(str(name).removesuffix(":0")):
        return found
    raise Error(f"unknown device {name!r}", hint=suggest(str(name), known))


as_device = device


def as_device_info(given: str | Device | Profile) -> DeviceInfo:
    if isinstance(given, Mapping) or has_suffix(given, ".json"):
        hint = "use hx.Profile(features, bindings=…), or hx.Profile.load(path)"
        raise Error(f"expected a device or a Profile, not {given!r:.60}", hint=hint)
    return (given if isinstance(given, Profile) else device(given)).device_info
