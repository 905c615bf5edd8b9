"""What a device offers a kernel: feature bits and limits."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hal_explore.abi.features import CATEGORY, FEATURES, KEYS, bits_of, features_in

LIMITS = {
    "subgroup_size": "subgroupSize",
    "workgroup_size": "maxComputeWorkGroupSize",
    "workgroup_invocations": "maxComputeWorkGroupInvocations",
    "workgroup_count": "maxComputeWorkGroupCount",
    "workgroup_memory_bytes": "maxComputeSharedMemorySize",
    "sets": "maxBoundDescriptorSets",
    "bindings": "maxPerStageDescriptorStorageBuffers",
    "push_constant_bytes": "maxPushConstantsSize",
    "offset_alignment": "minStorageBufferOffsetAlignment",
    "storage_range": "maxStorageBufferRange",
}
"""Each limit, and Vulkan's name for it."""
TRIPLES = ("workgroup_size", "workgroup_count")
"""The limits that have a value for x, y and z. The others are one number."""


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    bits: Mapping[str, int]
    limits: Mapping[str, Any] = field(default_factory=dict[str, object])
    runs_spirv: bool = True
    is_on_paper: bool = True
    """Whether the device is only described, as by a saved profile, so that no call can run on it."""

    @staticmethod
    def from_vulkan(reported: Mapping[str, Any]) -> "DeviceInfo":
        """From the fields of a driver's feature and property structures, all in one mapping."""
        features = (feature for feature in FEATURES if all(map(reported.get, feature.vulkan)))
        limits = {
            name: tuple(reported[theirs]) if name in TRIPLES else reported[theirs]
            for name, theirs in LIMITS.items()
            if theirs in reported
        }
        return DeviceInfo(reported.get("deviceName", ""), bits_of(features), limits)

    def query(self, category: str, key: str) -> int | None:
        """The answer to a `hal.device.query`, or None for a key that is not a feature mask."""
        return self.bits.get(key, 0) if category == CATEGORY and key in KEYS else None

    @property
    def capabilities(self) -> tuple[str, ...]:
        return (
            "Shader",
            *(name for feature in features_in(self.bits) for name in feature.capabilities),
        )
