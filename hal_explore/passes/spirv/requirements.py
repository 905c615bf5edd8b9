"""The capabilities and extensions that a shader's ops use, and no others."""

from collections.abc import Collection

from xdsl.dialects.builtin import f32, f64
from xdsl.ir import Attribute, Operation

from hal_explore.dialects.origin import error_at
from hal_explore.dialects.spirv.conversion import capability_for
from hal_explore.dialects.spirv.environment import Requirements
from hal_explore.dialects.spirv.types import PointerType, StructType
from hal_explore.passes.editing import ops_in
from hal_explore.passes.spirv.builder import array_element

_VERSION = 1, 3
_EXTENSIONS = {
    "StorageBuffer8BitAccess": "SPV_KHR_8bit_storage",
    "PhysicalStorageBufferAddresses": "SPV_KHR_physical_storage_buffer",
    "SignedZeroInfNanPreserve": "SPV_KHR_float_controls",
    "DenormPreserve": "SPV_KHR_float_controls",
}


def _needed_by(type: Attribute) -> list[str | None]:
    if not isinstance(type, PointerType):
        # Narrower values exist only on their way to or from memory, which their pointers account for.
        return [capability_for(type)] if getattr(type, "bitwidth", 0) == 64 else []
    element = type.data.pointee
    if isinstance(element, StructType):
        element = array_element(element)
    is_physical = type.data.storage == "PhysicalStorageBuffer"
    return [
        capability_for(element, type.data.storage),
        "PhysicalStorageBufferAddresses" if is_physical else None,
    ]


def requirements_of(
    main: Operation,
    offered: Collection[str],
    special_float_widths: Collection[int],
    subnormal_widths: Collection[int],
) -> tuple[Requirements, list[tuple[str, int]]]:
    """A shader's requirements, and the execution modes that go with them."""
    first_users: dict[Attribute, Operation] = {}
    for op in ops_in(main):
        for result in op.results:
            first_users.setdefault(result.type, op)
    capabilities = {"Shader": None}
    for type, op in first_users.items():
        for name in filter(None, _needed_by(type)):
            if name not in offered:
                hint = "an index needs 64 bits where a dynamic shape or offset leaves it unbounded"
                raise error_at(
                    op,
                    f"this needs the capability {name}, which the device lacks",
                    hint if name == "Int64" else None,
                )
            capabilities[name] = None
    used = [type.bitwidth for type in (f32, f64) if type in first_users]
    modes = [("SignedZeroInfNanPreserve", width) for width in used if width in special_float_widths]
    if any(width in subnormal_widths for width in used):
        # A driver may insist that several widths have the same mode, used or not.
        modes += [("DenormPreserve", width) for width in subnormal_widths]
    capabilities |= {mode: None for mode, _ in modes}  # Each has a capability of its own name.
    extensions = dict.fromkeys(_EXTENSIONS[name] for name in capabilities if name in _EXTENSIONS)
    return Requirements(_VERSION, tuple(capabilities), tuple(extensions)), modes
