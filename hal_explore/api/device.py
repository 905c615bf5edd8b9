"""`Device`: somewhere to run."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from numbers import Real
from typing import TYPE_CHECKING

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.element_type import ElementType
from hal_explore.api.buffer_view import BufferView
from hal_explore.api.profile import DeviceDescription, Profile
from hal_explore.backends.base import Backend
from hal_explore.backends.iree.backend import IreeBackend
from hal_explore.backends.registry import IREE, KINDS, backend_named, backends_of_kind
from hal_explore.errors import Error, listed
from hal_explore.execution.transfers import uploaded
from hal_explore.runtime.views import as_view

if TYPE_CHECKING:
    from hal_explore.views.html import Picture
    from hal_explore.views.live.panel import Explorer


class Device(DeviceDescription):
    """The CPU or a Vulkan device. `hx.device(name)` and `hx.devices()` give them.

    Attributes:
        name: "cpu", "vulkan", "vulkan:1" and so on. Any `device=` takes it, or the device itself.
    """

    def __init__(self, backend: Backend) -> None:
        self.backend, self.name, self.device_info = backend, backend.name, backend.device_info

    @property
    def profile(self) -> Profile:
        """Its features and limits on paper, to save or to edit."""
        return Profile(self.device_info.bits, self.device_info.name, **self.device_info.limits)

    @property
    def _heading(self) -> tuple[str, str]:
        return "device", self.name

    def limited_to(self, features: Mapping[str, int]) -> "Device":
        """The same device with fewer features, to try the variants and emulation that another needs.

        Args:
            features: For some `hal.dispatch` keys, the bits that it may keep.

        Example:
            >>> hx.device("cpu").limited_to({"storage.bitwidths": 1}).features["storage.bitwidths"]
            1
        """
        if limits := (profile := Profile(features)).limits:
            hint = "put limits in an hx.Profile, for module.fit"
            raise Error(
                f"a device's features can be taken away, but not its {listed(limits)}", hint=hint
            )
        bits = {
            key: mask & profile.features[key] if key in features else mask
            for key, mask in self.device_info.bits.items()
        }
        return Device(self.backend.with_device_info(replace(self.device_info, bits=bits)))

    def keeps_subnormals(self, element_type: ElementType) -> bool:
        """Whether kernels keep this type's subnormal values. If not, any may be taken for zero."""
        return self.backend.keeps_subnormals(element_type)

    def upload(self, value: object) -> BufferView:
        """Copy an input to the device's memory, where it stays.

        Args:
            value: An array, a `BufferView` or text.

        Returns:
            A view. A call that takes it leaves its results on the device too; `np.asarray` fetches them.

        Example:
            >>> str(hx.device("vulkan").upload("2xf32=1 2"))
            '2xf32=1 2'
        """
        view = as_view(value)
        data = view.buffer.read()[: view.byte_length]
        return BufferView.of(uploaded(self.backend, data), view.type)


class IreeDevice(Device):
    """Real IREE. `hx.device("iree")` and `hx.iree.device(...)` give one."""

    def __init__(self, backend: IreeBackend) -> None:
        self.backend, self.name, self._iree = backend, backend.name, backend

    @property
    def device_info(self) -> DeviceInfo:  # pyright: ignore[reportIncompatibleVariableOverride]
        raise Error(
            "real IREE's features are those of its target and driver",
            hint='hx.device("vulkan") has those of the Vulkan device that it uses',
        )

    def _picture(self) -> "Picture":
        from hal_explore.views.iree_device import iree_device_picture

        return iree_device_picture(self._iree)

    def __repr__(self) -> str:
        return self._picture().text

    def _html(self) -> str:
        return self._picture().html

    def explore(self) -> "Explorer":
        """The same picture, as a widget."""
        from hal_explore.views.live.panel import Explorer, Panel

        panel = Panel()
        panel.html = self._html()
        return Explorer(self._picture, [], panel)


@cache
def _device_of(backend: Backend) -> Device:
    return IreeDevice(backend) if isinstance(backend, IreeBackend) else Device(backend)


def iree_device(driver: str | None, flags: tuple[str, ...], seconds: float | None) -> Device:
    """The same arguments give the same device, which keeps a module's compiled program and globals."""
    if not isinstance(driver, str | None) or (driver or "").startswith("-"):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise Error(f"expected the name of a driver, not {driver!r:.60}", hint="flags go in flags=")
    if seconds is not None and not (isinstance(seconds, Real) and 0 < seconds < math.inf):
        raise Error(f"timeout= takes a number of seconds above 0, not {seconds!r:.40}")
    return _iree_device(driver, flags, seconds)


@cache
def _iree_device(driver: str | None, flags: tuple[str, ...], seconds: float | None) -> Device:
    if not (driver or flags or seconds):
        return device(IREE)
    driver = "local-task" if driver in ("cpu", "local") else driver
    return IreeDevice(IreeBackend(driver, flags, seconds))


_BY_NAME: dict[str, Device] = {}


def devices() -> list[Device]:
    """The CPU, then each Vulkan device, best first.

    Example:
        >>> hx.devices()[0].name
        'cpu'
    """
    found: list[Device] = []
    for kind in KINDS:
        with suppress(Error):
            found += map(_device_of, backends_of_kind(kind))
    return found


def device(name: str | Device = "cpu") -> Device:
    """Find a device by its name.

    Args:
        name: "cpu", "vulkan" (the best GPU), "vulkan:1" and so on, or "iree" for real IREE.

    Raises:
        Error: If there is no such device, with the reason.

    Example:
        >>> hx.device("cpu").query("hal.dispatch", "compute.bitwidths.fp")
        3
    """
    if type(name) is str and name in _BY_NAME:
        return _BY_NAME[name]
    if isinstance(name, Device):
        return name
    if isinstance(name, Profile):
        raise Error(
            "a profile is a device on paper, and runs nothing", hint="use module.fit(profile)"
        )
    return _BY_NAME.setdefault(str(name), _device_of(backend_named(name)))


device_named = device
"""For the functions that have a parameter called `device`."""


def as_device_info(given: str | Device | Profile) -> DeviceInfo:
    if isinstance(given, Mapping) or str(given).endswith(".json"):
        hint = "use hx.Profile(features, bindings=…), or hx.Profile.load(path)"
        raise Error(f"expected a device or a Profile, not {given!r:.60}", hint=hint)
    return (given if isinstance(given, Profile) else device(given)).device_info
