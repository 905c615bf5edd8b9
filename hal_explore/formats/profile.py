"""Device profiles as JSON: ours, and what `vulkaninfo --json` writes."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from hal_explore.abi.device_info import LIMITS, TRIPLES, DeviceInfo
from hal_explore.abi.encoding import integers
from hal_explore.abi.features import KEYS
from hal_explore.errors import Error, suggest
from hal_explore.paths import write_text
from hal_explore.reader.text import read_file_text

FORMAT, VERSION = "hal_explore.profile", 1
_Fields = dict[str, object]


def described_by(name: str, given: Mapping[str, object]) -> DeviceInfo:
    """A device on paper, from features and limits that a user or a file gives."""
    for key in given:
        if key not in (*KEYS, *LIMITS):
            raise Error(
                f"unknown feature or limit {key!r}", hint=suggest(str(key), (*KEYS, *LIMITS))
            )
    masks = {key: _checked(key, given[key])[0] for key in KEYS if key in given}
    limits = {key: _checked(key, given[key]) for key in LIMITS if key in given}
    return DeviceInfo(
        name,
        {key: mask for key, mask in masks.items() if mask},
        {key: values if key in TRIPLES else values[0] for key, values in limits.items()},
    )


def write_profile(path: Path, device_info: DeviceInfo) -> None:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "name": device_info.name,
        "features": {key: device_info.bits.get(key, 0) for key in KEYS},
        "limits": dict(device_info.limits),
    }
    write_text(path, f"{json.dumps(document, indent=2)}\n")


def read_profile(path: Path) -> DeviceInfo:
    text = read_file_text(path, "JSON")
    try:
        document: object = json.loads(text, parse_float=_number)
    except (ValueError, RecursionError) as error:
        raise Error(
            f"{path} is not JSON: {error}", hint="write it with vulkaninfo --json -o FILE"
        ) from None
    if (fields := _fields_of(document)) and fields.get("format") == FORMAT:
        return _ours(path, fields)
    if "deviceName" not in (reported := _flattened(document)):
        raise Error(f"{path} is neither a saved profile nor the output of vulkaninfo --json")
    try:
        found = DeviceInfo.from_vulkan(reported)
    except TypeError:
        raise Error(f"the limits in {path} are not as vulkaninfo writes them") from None
    return described_by(str(found.name), {**found.bits, **found.limits})


def _ours(path: Path, fields: _Fields) -> DeviceInfo:
    version = fields.get("version")
    features, limits = _fields_of(fields.get("features")), _fields_of(fields.get("limits"))
    if version == VERSION and features is not None and limits is not None:
        return described_by(str(fields.get("name") or ""), features | limits)
    if isinstance(version, int) and version > VERSION:
        raise Error(
            f"{path} is a profile of version {version}", hint="upgrade hal_explore to read it"
        )
    raise Error(
        f'{path} needs "version": {VERSION}, as a number, and the objects "features" and "limits"'
    )


def _fields_of(value: object) -> _Fields | None:
    """Those of a JSON object."""
    return cast(_Fields, value) if isinstance(value, dict) else None


def _number(text: str) -> float:
    """Some tools write every number with a point."""
    return int(value) if (value := float(text)).is_integer() else value


def _checked(key: str, value: object) -> tuple[int, ...]:
    numbers = integers(value, f"the values of {key}")  # pyright: ignore[reportArgumentType]
    count = 3 if key in TRIPLES else 1
    least = int(key in ("offset_alignment", "subgroup_size"))
    if len(numbers) != count or not all(least <= number < 2**32 for number in numbers):
        raise Error(
            f"{key} takes {'three numbers' if count > 1 else 'a number'} from {least} to 2^32 - 1, not {value!r:.40}"
        )
    return numbers


def _flattened(document: object) -> _Fields:
    """Every field of `vulkaninfo`'s nested structures, and each flag that it lists."""
    found: _Fields = {}
    pending = [document]
    while pending:
        fields = _fields_of(pending.pop()) or {}
        pending += fields.values()
        found |= fields
    flags = found.get("subgroupSupportedOperations") or found.get("supportedOperations")
    return found | dict.fromkeys(re.findall(r"VK_\w+", str(flags)), True)
