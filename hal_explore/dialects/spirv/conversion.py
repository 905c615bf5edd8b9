"""The SPIR-V type of a memref. `convert-to-spirv` and `hx.spirv_type` both ask here."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    IntegerType,
    MemRefType,
    NoneAttr,
    Signedness,
    StridedLayoutAttr,
    VectorType,
    f16,
    f32,
    f64,
    i8,
    i32,
)
from xdsl.ir import Attribute

from hal_explore.abi import spirv_grammar
from hal_explore.abi.encoding import bytes_for
from hal_explore.dialects.shapes import element_of, integer_bits, is_vector, shape_of, stored_bits
from hal_explore.dialects.spirv.types import (
    Array,
    ArrayType,
    Member,
    PointerType,
    RuntimeArrayType,
    Struct,
    StructType,
    pointer_to,
)
from hal_explore.errors import Error

EXPLICIT_LAYOUT = ("StorageBuffer", "PhysicalStorageBuffer", "Uniform", "PushConstant")
"""The storage classes whose memory the host shares, so that types need explicit offsets and strides."""
_STORAGE_CAPABILITIES = {
    "StorageBuffer": {8: "StorageBuffer8BitAccess", 16: "StorageBuffer16BitAccess"},
    "PhysicalStorageBuffer": {8: "StorageBuffer8BitAccess", 16: "StorageBuffer16BitAccess"},
    "Uniform": {8: "UniformAndStorageBuffer8BitAccess", 16: "StorageUniform16"},
    "PushConstant": {8: "StoragePushConstant8", 16: "StoragePushConstant16"},
    "Input": {16: "StorageInputOutput16"},
    "Output": {16: "StorageInputOutput16"},
}
_IMPLIED = {
    "UniformAndStorageBuffer8BitAccess": "StorageBuffer8BitAccess",
    "StorageUniform16": "StorageBuffer16BitAccess",
}
_RENAMED = {
    "UniformAndStorageBuffer16BitAccess": "StorageUniform16",
    "StorageUniformBufferBlock16": "StorageBuffer16BitAccess",
}
_MEMORY_SPACES = {
    **dict.fromkeys(
        (str(NoneAttr()), "0", "#hal.descriptor_type<storage_buffer>"), "StorageBuffer"
    ),
    **dict.fromkeys(("3", "#gpu.address_space<workgroup>"), "Workgroup"),
    **dict.fromkeys(("4", "#hal.descriptor_type<uniform_buffer>"), "Uniform"),
    "1": "Generic",
    "5": "Private",
    "6": "Function",
    "7": "PushConstant",
    "8": "UniformConstant",
    "9": "Input",
    "10": "Output",
    "11": "CrossWorkgroup",
}


def capability_for(scalar: Attribute, storage: str | None = None) -> str | None:
    """The capability needed to keep a scalar in `storage` or, without that, to compute on it."""
    bits: int = getattr(scalar, "bitwidth", 32)
    if bits in (1, 32):
        return None
    plain = f"{'Int' if isinstance(scalar, IntegerType) else 'Float'}{bits}"
    return _STORAGE_CAPABILITIES.get(storage or "", {}).get(bits, plain)


@dataclass(frozen=True)
class ConvertedType:
    source: Attribute
    """The memref's element."""
    array: Array
    storage: str
    capability: str | None
    """What the memref's own element needs, if that is more than `Shader`."""
    is_emulated: bool

    @property
    def pointer(self) -> PointerType:
        kind = RuntimeArrayType if self.array.length is None else ArrayType
        member = Member(kind(self.array), 0 if self.storage in EXPLICIT_LAYOUT else None)
        return pointer_to(StructType(Struct((member,))), self.storage)


def storage_class(type: MemRefType[Attribute], capabilities: Collection[str] = ()) -> str:
    space = str(type.memory_space)
    if match := re.fullmatch(r"#spirv\.storage_class<\s*(\w+)\s*>", space):
        spirv_grammar.number("StorageClass", match[1])
        return match[1]
    named = _MEMORY_SPACES.get(space.partition(" ")[0])
    # MLIR's 11 was CrossWorkgroup in 2021, and is now a class that needs this capability.
    if named == "CrossWorkgroup" and "PhysicalStorageBufferAddresses" in capabilities:
        return "PhysicalStorageBuffer"
    if named:
        return named
    raise Error(
        f"the memory space {space} is no storage class",
        hint="write it like #spirv.storage_class<Workgroup>",
    )


def is_workgroup_memory(type: MemRefType[Attribute]) -> bool:
    try:
        return storage_class(type) == "Workgroup"
    except Error:
        return False


def convert_memref(
    type: MemRefType[Attribute], storage: str, capabilities: Collection[str]
) -> ConvertedType:
    """The array that holds a memref. Elements that lack their capability are emulated in 32 bits."""
    source: Attribute = type.element_type
    lanes, scalar = shape_of(source), element_of(source)
    if is_vector(source) and (
        lanes not in ((1,), (2,), (3,), (4,)) or (stored_bits(source) or 0) < 8
    ):
        raise Error(
            f"SPIR-V has no {source}", hint="a shader's vectors have 2 to 4 elements of whole bytes"
        )
    scalar = i32 if isinstance(scalar, IndexType) else i8 if integer_bits(scalar) == 1 else scalar
    if (
        (bits := stored_bits(scalar)) is None
        or not hasattr(scalar, "bitwidth")
        or bits & bits - 1
        or bits > 64
    ):
        raise Error(f"SPIR-V has no type for {scalar}")
    exists = bits >= 8 and (integer_bits(scalar) or scalar in (f16, f32, f64))
    capability = capability_for(scalar, storage) if exists else None
    named = {_RENAMED.get(name, name) for name in capabilities}
    offered = {*named, *map(_IMPLIED.get, named), None}
    unit = scalar
    if not exists or capability not in offered:
        if bits > 32:
            raise Error(f"{scalar} needs the capability {capability}, and cannot be emulated")
        signedness = getattr(scalar, "signedness", Signedness.SIGNLESS)
        unit = f32 if scalar == f16 else IntegerType(32, signedness)
    width = math.prod(lanes)
    stride = (stored_bits(unit) or 0) // 8 * width
    count = _element_count(type)
    length = None if count is None else -(-bytes_for(count, bits * width) // stride)
    if length == 0:
        raise Error("a SPIR-V array cannot be empty")
    array = Array(
        VectorType(unit, lanes) if width > 1 else unit,
        length,
        stride if storage in EXPLICIT_LAYOUT else 0,
    )
    return ConvertedType(source, array, storage, capability, unit != scalar)


def _element_count(type: MemRefType[Attribute]) -> int | None:
    """How many elements the memref spans, gaps included."""
    shape, layout = shape_of(type), type.layout
    if DYNAMIC_INDEX in shape:
        return None
    if isinstance(layout, NoneAttr):
        return math.prod(shape)
    if not isinstance(layout, StridedLayoutAttr):
        raise Error(f"the layout {layout} is not strided")
    strides, offset = layout.get_strides(), layout.get_offset()
    if offset is None or None in strides:
        return None
    return offset + max(
        (n * (stride or 0) for n, stride in zip(shape, strides, strict=True)), default=1
    )
