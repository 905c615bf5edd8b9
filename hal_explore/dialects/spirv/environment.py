"""What a variant asks of a device, from its target and its `spirv.module`s.

`#spirv.vce`, `#spirv.target_env` and `#iree_gpu.target` change with every release, so they stay
opaque and only the fields that matter here are read.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, ModuleOp
from xdsl.ir import Attribute, Operation

from hal_explore.abi.features import FEATURES, Feature, features_in, features_needed_by
from hal_explore.dialects.hal.attributes import TargetAttr
from hal_explore.dialects.hal.executable import ExportOp, VariantOp
from hal_explore.dialects.opaque import OpaqueAttr
from hal_explore.dialects.spirv import structure

FEATURE_LIST = "iree.spirv.features"
TARGET_ENV = "spirv.target_env"
CONVERTED_FROM = "kernel.converted_from"
"""On a shader of ours that is about to run as a trace's stage: the kernel that it came from."""
_GPU_TARGET_KEYS = ("iree.gpu.target", "iree_codegen.target_info")
_ADDRESS_ROOT_FORMAT = "vulkan-spirv-bda-v1"
_VCE = re.compile(r"vce<\s*v(\d)\.(\d)\s*,\s*\[([^]]*)\]\s*,\s*\[([^]]*)\]")


class Requirements(NamedTuple):
    """A version, capabilities and extensions."""

    version: tuple[int, int]
    capabilities: tuple[str, ...]
    extensions: tuple[str, ...]

    @staticmethod
    def of(attribute: Attribute | None) -> "Requirements | None":
        if not (match := _VCE.search(str(attribute))):
            return None
        capabilities, extensions = (tuple(re.findall(r"\w+", match[n])) for n in (3, 4))
        return Requirements((int(match[1]), int(match[2])), capabilities, extensions)

    @property
    def attribute(self) -> Attribute:
        lists = ", ".join(f"[{', '.join(names)}]" for names in (self.capabilities, self.extensions))
        return OpaqueAttr(f"#spirv.vce<v{self.version[0]}.{self.version[1]}, {lists}>")


def configuration(holder: Operation | None) -> Mapping[str, Attribute]:
    given = holder.target.configuration if isinstance(holder, VariantOp) else None
    return given.data if isinstance(given, DictionaryAttr) else {}


def uses_addresses(holder: Operation | None) -> bool:
    """Whether a variant's bindings are device addresses. A layout's `Indirect` flag does not count."""
    format = holder.target.format.data if isinstance(holder, VariantOp) else ""
    return (
        "hal.bindings.indirect" in configuration(holder)
        or format.endswith("-ptr")
        or format == _ADDRESS_ROOT_FORMAT
    )


def spirv_modules(holder: Operation | None) -> list[structure.ModuleOp]:
    inner = (op for op in holder.regions[0].ops if isinstance(op, ModuleOp)) if holder else ()
    return [op for module in inner for op in module.ops if isinstance(op, structure.ModuleOp)]


def shader_of(export: ExportOp) -> structure.FuncOp | None:
    functions = (op for module in spirv_modules(export.parent_op()) for op in module.body.ops)
    return next(
        (
            op
            for op in functions
            if isinstance(op, structure.FuncOp) and op.sym_name == export.sym_name
        ),
        None,
    )


def _declared(shader: structure.FuncOp, mode: str, field: str) -> tuple[int, ...]:
    """An execution mode or, before `spirv-lower-abi-attrs`, the field that will become it."""
    for op in shader.parent.ops if shader.parent else ():
        if (
            isinstance(op, structure.ExecutionModeOp)
            and op.function.root_reference == shader.sym_name
            and op.mode.data == mode
        ):
            return tuple(number.value.data for number in op.numbers)
    return tuple(_numbers(_field(str(shader.attributes.get("spirv.entry_point_abi")), field)))


def workgroup_size_of(shader: structure.FuncOp) -> tuple[int, ...] | None:
    """A driver goes by this, whatever the export says."""
    size = _declared(shader, "LocalSize", "workgroup_size")
    return size if len(size) == 3 else None


def subgroup_size_of(export: ExportOp, shader: structure.FuncOp) -> int | None:
    """The one that the export or the shader asks for or, failing that, the one that its target prefers."""
    required = export.get_attr_or_prop("subgroup_size")
    sizes = (
        *([required.value.data] if isinstance(required, IntegerAttr) else ()),
        *_declared(shader, "SubgroupSize", "subgroup_size"),
        *subgroup_sizes(export.parent_op()),
    )
    return sizes[0] if sizes else None


def has_address_root(export: ExportOp, shader: structure.FuncOp) -> bool:
    """Whether its first push constants lead to a table of its bindings' addresses."""
    holder = export.parent_op()
    is_variant = isinstance(holder, VariantOp)
    target = holder.target if is_variant else shader.attributes.get("hal.executable.target")
    return isinstance(target, TargetAttr) and target.format.data == _ADDRESS_ROOT_FORMAT


def _gpu_target(holder: Operation | None) -> str:
    return next(
        (str(value) for key, value in configuration(holder).items() if key in _GPU_TARGET_KEYS), ""
    )


def _field(text: str, name: str) -> str:
    match = re.search(rf"\b{name}\s*=\s*(\[[^]]*\]|[\w|]+)", text)
    return match[1] if match else ""


def declared_capabilities(holder: Operation | None) -> list[str] | None:
    """The capabilities of a variant's `spirv.module`s or, failing that, of its target."""
    modules = [Requirements.of(module.requires) for module in spirv_modules(holder)]
    given = [requirements for requirements in modules if requirements] or [
        Requirements.of(configuration(holder).get(TARGET_ENV))
    ]
    return (
        [name for requirements in given if requirements for name in requirements.capabilities]
        if any(given)
        else None
    )


def required_features(holder: Operation | None) -> list[Feature]:
    capabilities, target = declared_capabilities(holder), _gpu_target(holder)
    needed = [*(capabilities or ())]
    if uses_addresses(holder):
        needed.append("PhysicalStorageBufferAddresses")
    found = features_needed_by(needed)
    for feature in FEATURES if capabilities is None else ():
        field, _, word = feature.gpu_target.partition(" ")
        if word and re.search(rf"(?<![a-z0-9]){word}\b", _field(target, field)):
            found.append(feature)
    listed = configuration(holder).get(FEATURE_LIST)
    masks = re.findall(r'"([\w.]+)=(\d{1,9})"', str(listed))
    found += features_in({key: int(mask) for key, mask in masks})
    return [feature for feature in FEATURES if feature in found]


def subgroup_sizes(holder: Operation | None) -> list[int]:
    """The sizes that the target was described with."""
    environment = str(configuration(holder).get(TARGET_ENV))
    given = _field(_gpu_target(holder), "subgroup_size_choices") or _field(
        environment, "subgroup_size"
    )
    return _numbers(given)


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\b\d{1,9}\b", text)]
