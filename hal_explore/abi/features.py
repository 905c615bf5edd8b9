"""The `hal.dispatch` device queries: each bit, and what SPIR-V, Vulkan and IREE's targets call it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

CATEGORY = "hal.dispatch"


class Feature(NamedTuple):
    key: str
    bit: int
    label: str
    capabilities: tuple[str, ...]
    """The SPIR-V capabilities that need it."""
    vulkan: tuple[str, ...]
    """The Vulkan features that a driver must all report for the bit to be set."""
    gpu_target: str
    """The field and word of an `#iree_gpu.target` that ask for it."""


# fmt: off
FEATURES = (
    Feature("compute.bitwidths.fp", 1, "f16", ("Float16",), ("shaderFloat16",), "compute fp16"),
    Feature("compute.bitwidths.fp", 2, "f64", ("Float64",), ("shaderFloat64",), "compute fp64"),
    Feature("compute.bitwidths.int", 1, "i8", ("Int8",), ("shaderInt8",), "compute int8"),
    Feature("compute.bitwidths.int", 2, "i16", ("Int16",), ("shaderInt16",), "compute int16"),
    Feature("compute.bitwidths.int", 4, "i64", ("Int64",), ("shaderInt64",), "compute int64"),
    Feature(
        "storage.bitwidths", 1, "8-bit storage",
        ("StorageBuffer8BitAccess", "UniformAndStorageBuffer8BitAccess"),
        ("storageBuffer8BitAccess", "uniformAndStorageBuffer8BitAccess"), "storage b8",
    ),
    Feature(
        "storage.bitwidths", 2, "16-bit storage",
        ("StorageBuffer16BitAccess", "StorageUniform16", "UniformAndStorageBuffer16BitAccess"),
        ("storageBuffer16BitAccess", "uniformAndStorageBuffer16BitAccess"), "storage b16",
    ),
    Feature(
        "subgroup.ops", 1, "subgroup shuffle", ("GroupNonUniformShuffle",),
        ("VK_SUBGROUP_FEATURE_SHUFFLE_BIT",), "subgroup shuffle",
    ),
    Feature(
        "subgroup.ops", 2, "subgroup arithmetic", ("GroupNonUniformArithmetic",),
        ("VK_SUBGROUP_FEATURE_ARITHMETIC_BIT",), "subgroup arithmetic",
    ),
    Feature(
        "dotprod.ops", 1, "dot product", ("DotProduct", "DotProductInput4x8Bit"),
        ("shaderIntegerDotProduct",), "dot dp4xi8toi32",
    ),
    Feature(
        "coopmatrix.ops", 1, "f16 16×16×16 matrices", ("CooperativeMatrixKHR",),
        ("cooperativeMatrixF16x16x16x16",), "mma F16_16x16x16_F16",
    ),
    Feature(
        "address.mode", 1, "device addresses", ("PhysicalStorageBufferAddresses",),
        ("bufferDeviceAddress",), "",
    ),
)
# fmt: on
KEYS = tuple(dict.fromkeys(feature.key for feature in FEATURES))
_PART_OF_DOT_PRODUCT = ("DotProductInputAll", "DotProductInput4x8BitPacked")
_ASSUMED_CAPABILITIES = (
    "Shader",
    "Matrix",
    "GroupNonUniform",
    "SignedZeroInfNanPreserve",
    "DenormPreserve",
)
"""The capabilities that no query covers, and that we take every device to have."""


def bits_of(features: Iterable[Feature]) -> dict[str, int]:
    """The mask for each key that has one, in the order of `KEYS`."""
    chosen = set(features)
    masks = {key: sum(feature.bit for feature in chosen if feature.key == key) for key in KEYS}
    return {key: mask for key, mask in masks.items() if mask}


def features_in(bits: Mapping[str, int]) -> list[Feature]:
    return [feature for feature in FEATURES if bits.get(feature.key, 0) & feature.bit]


def is_covered_by_queries(capability: str) -> bool:
    """Whether a device's feature bits tell if it has a SPIR-V capability."""
    implied = (*_ASSUMED_CAPABILITIES, *_PART_OF_DOT_PRODUCT)
    return capability in implied or bool(features_needed_by([capability]))


def features_needed_by(capabilities: Iterable[str]) -> list[Feature]:
    wanted = set(capabilities)
    return [feature for feature in FEATURES if wanted.intersection(feature.capabilities)]
