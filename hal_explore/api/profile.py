"""`Profile`: a device on paper."""

import os
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.features import KEYS
from hal_explore.api.display import Shown
from hal_explore.errors import Error
from hal_explore.formats.profile import described_by, read_profile, write_profile
from hal_explore.paths import as_path

if TYPE_CHECKING:
    from hal_explore.views.live.panel import Explorer


class DeviceDescription(Shown):
    """What devices and profiles share."""

    device_info: DeviceInfo

    @property
    def features(self) -> Mapping[str, int]:
        """The bits of each `hal.dispatch` key."""
        return MappingProxyType({key: self.device_info.bits.get(key, 0) for key in KEYS})

    @property
    def limits(self) -> Mapping[str, object]:
        """The limits that it has, such as "subgroup_size" and "push_constant_bytes"."""
        return MappingProxyType(self.device_info.limits)

    def query(self, category: str, key: str) -> int | None:
        """What `hal.device.query` answers, or None for an unknown key."""
        return self.device_info.query(category, key)

    @property
    def _heading(self) -> tuple[str, str]:
        raise NotImplementedError

    def __repr__(self) -> str:
        from hal_explore.views.device import device_text

        return device_text(*self._heading, self.device_info)

    def _html(self) -> str:
        from hal_explore.views.device import device_picture

        return device_picture(*self._heading, self.device_info).html

    def explore(self) -> "Explorer":
        """A widget in which each feature can be switched, to see the bits that it stands for."""
        from hal_explore.views.live.device import explore_device

        return explore_device(*self._heading, self.device_info)


class Profile(DeviceDescription):
    """A device on paper, for `module.fit`, `export.spirv` and `lower`.

    Args:
        features: The bits of some `hal.dispatch` keys. Any other key has none.
        name: What it is a profile of.
        **limits: Such as `subgroup_size` and `bindings`. Any other limit is not checked.

    Example:
        >>> hx.Profile({"compute.bitwidths.int": 1}, subgroup_size=32).query("hal.dispatch", "address.mode")
        0
    """

    def __init__(self, features: Mapping[str, int] = {}, name: str = "", **limits: object) -> None:
        if not isinstance(features, Mapping):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise Error(
                "a profile takes a dict of features",
                hint='write it like {"address.mode": 1}, or use Profile.load',
            )
        self.device_info = described_by(str(name), {**features, **limits})

    @property
    def name(self) -> str:
        """What it is a profile of."""
        return self.device_info.name

    @property
    def _heading(self) -> tuple[str, str]:
        return "profile", ""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON, which `load` reads."""
        write_profile(as_path(path), self.device_info)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Profile":
        """Read a profile from a file.

        Args:
            path: What `save` or `vulkaninfo --json` wrote.

        Example:
            >>> module.fit(hx.Profile.load("vulkaninfo.json"))  # doctest: +SKIP
        """
        found = read_profile(as_path(path))
        return Profile(found.bits, found.name, **found.limits)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Profile) and self.device_info == other.device_info

    def __hash__(self) -> int:
        return hash(self.name)
