"""`Profile`: a device on paper."""

import json
import os
import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from hal_explore.abi.device_info import LIMITS, TRIPLES, DeviceInfo
from hal_explore.abi.encoding import integers
from hal_explore.abi.features import KEYS
from hal_explore.api.display import Shown
from hal_explore.errors import Error, suggest
from hal_explore.paths import as_path, write_text
from hal_explore.reader.text import read_file_text

if TYPE_CHECKING:
    from hal_explore.views.live.panel import Explorer

FORMAT, VERSION = "hal_explore.profile", 1


class DeviceDescription(Shown):
    """What devices and profiles share."""

    device_info: DeviceInfo

    @property
    def features(self) -> Mapping[str, int]:
        """The bits of each `hal.dispatch` key."""
        return MappingProxyType({key: self.device_info.bits.get(key, 0) for key in KEYS})

    @property
    def limits(self) -> Mapping[str, Any]:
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
    """A device on paper. It offers 0 for a key that it is not given, and has no other limits.

    >>> Profile({"compute.bitwidths.int": 1}, subgroup_size=32).query("hal.dispatch", "address.mode")
    0
    """

    def __init__(self, features: Mapping[str, int] = {}, name: str = "", **limits: Any) -> None:
        if not isinstance(features, Mapping):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise Error(
                "a profile takes a dict of features",
                hint='write it like {"address.mode": 1}, or use Profile.load',
            )
        given = {**features, **limits}
        for key in given:
            if key not in (*KEYS, *LIMITS):
                raise Error(
                    f"unknown feature or limit {key!r}", hint=suggest(str(key), (*KEYS, *LIMITS))
                )
        bits = {key: mask for key in KEYS if key in given and (mask := _checked(key, given[key]))}
        self.device_info = DeviceInfo(
            str(name), bits, {key: _checked(key, given[key]) for key in LIMITS if key in given}
        )

    @staticmethod
    def of(device_info: DeviceInfo) -> "Profile":
        """The profile with the same name, features and limits."""
        return Profile(device_info.bits, device_info.name, **device_info.limits)

    @property
    def name(self) -> str:
        """What it is a profile of."""
        return self.device_info.name

    @property
    def _heading(self) -> tuple[str, str]:
        return "profile", ""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON."""
        document = {"format": FORMAT, "version": VERSION, "name": self.name}
        text = json.dumps(
            document | {"features": dict(self.features), "limits": dict(self.limits)}, indent=2
        )
        write_text(as_path(path), f"{text}\n")

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Profile":
        """Read what `save` or `vulkaninfo --json` wrote."""
        text = read_file_text(as_path(path), "JSON")
        try:
            document = json.loads(text, parse_float=_number)
        except (ValueError, RecursionError) as error:
            raise Error(
                f"{path} is not JSON: {error}", hint="write it with vulkaninfo --json -o FILE"
            ) from None
        match document:
            case {
                "format": "hal_explore.profile",
                "version": 1,
                "features": {**features},
                "limits": {**limits},
            }:  # pyright: ignore
                return Profile(features | limits, document.get("name") or "")  # pyright: ignore
            case {"format": "hal_explore.profile", "version": int(version)} if version > VERSION:
                raise Error(
                    f"{path} is a profile of version {version}",
                    hint="upgrade hal_explore to read it",
                )
            case {"format": "hal_explore.profile"}:
                raise Error(
                    f'{path} needs "version": {VERSION}, as a number, and the objects "features" and "limits"'
                )
            case _ if "deviceName" in (reported := _flattened(document)):
                try:
                    return Profile.of(DeviceInfo.from_vulkan(reported))
                except TypeError:
                    raise Error(f"the limits in {path} are not as vulkaninfo writes them") from None
            case _:
                raise Error(
                    f"{path} is neither a saved profile nor the output of vulkaninfo --json"
                )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Profile) and self.device_info == other.device_info

    def __hash__(self) -> int:
        return hash(self.name)


def _number(text: str) -> float:
    """Some tools write every number with a point."""
    return int(value) if (value := float(text)).is_integer() else value


def _checked(key: str, value: Any) -> Any:
    numbers, count = integers(value, f"the values of {key}"), 3 if key in TRIPLES else 1
    least = int(key in ("offset_alignment", "subgroup_size"))
    if len(numbers) != count or not all(least <= each < 2**32 for each in numbers):
        raise Error(
            f"{key} takes {'three numbers' if count > 1 else 'a number'} from {least} to 2^32 - 1, not {value!r:.40}"
        )
    return numbers if count > 1 else numbers[0]


def _flattened(document: Any) -> dict[str, Any]:
    """Every field of `vulkaninfo`'s nested structures, and each flag that it lists."""
    found: dict[str, Any] = {}
    pending: list[Any] = [document]
    while pending:
        part = pending.pop()
        for name in part.keys() if hasattr(part, "keys") else ():
            pending.append(part[name])
            found[name] = part[name]
    flags: Any = found.get("subgroupSupportedOperations") or found.get("supportedOperations")
    return found | dict.fromkeys(re.findall(r"VK_\w+", str(flags)), True)
