"""Writes the parts of Khronos' Vulkan registry and SPIR-V grammar that the package uses.

Run it after using a new `vk…`, `Vk…` or `VK_…` name in `backends/vulkan/driver`.
"""

import json
import re
import tempfile
from pathlib import Path

from vulkan_object import get_vulkan_object

from hal_explore.backends.vulkan.driver.install import fetch

PACKAGE = Path(__file__).parent.parent / "hal_explore"
SPIRV_ENUMS = (
    "AddressingModel BuiltIn Capability Decoration ExecutionMode ExecutionModel GroupOperation "
    "MemoryAccess MemoryModel MemorySemantics Scope StorageClass"
)


def vulkan_table():
    vk = get_vulkan_object()
    source = "".join(path.read_text() for path in (PACKAGE / "backends/vulkan/driver").glob("*.py"))
    used = set(re.findall(r"\b(?:vk|Vk|VK_)\w+", source))
    numbers = {field.name: field.value for enum in vk.enums.values() for field in enum.fields}
    numbers |= {flag.name: flag.value for mask in vk.bitmasks.values() for flag in mask.flags}
    numbers |= {name: constant.value for name, constant in vk.constants.items()}
    structs = {}

    def c_type(field):
        if field.pointer:
            return "pointer"
        if field.type in vk.structs:
            return add_struct(field.type)
        if field.type in vk.handles:
            return "pointer" if vk.handles[field.type].dispatchable else "uint64_t"
        if sized := vk.flags.get(field.type) or vk.bitmasks.get(field.type):
            return f"uint{sized.bitWidth}_t"
        plain = {"VkBool32": "uint32_t", "VkDeviceSize": "uint64_t"}
        return "int32_t" if field.type in vk.enums else plain.get(field.type, field.type)

    def add_struct(name):
        struct = vk.structs[name]
        fields = [
            [
                member.name,
                c_type(member),
                *(numbers.get(n) or int(n) for n in member.fixedSizeArray),
            ]
            for member in struct.members
        ]
        structs[name] = {"sType": numbers.get(struct.sType), "fields": fields}
        return name

    for name in sorted(used & vk.structs.keys()):
        add_struct(name)
    return {
        "source": f"Vulkan registry {vk.headerVersionComplete}, The Khronos Group Inc., Apache-2.0",
        "structs": structs,
        "commands": {
            name: [vk.commands[name].returnType, *map(c_type, vk.commands[name].params)]
            for name in sorted(used & vk.commands.keys())
        },
        "constants": {name: numbers[name] for name in sorted(used & numbers.keys())},
        "results": {field.value: field.name for field in vk.enums["VkResult"].fields},
    }


def spirv_table():
    with tempfile.TemporaryDirectory() as folder:
        fetch(["spirv-headers"], Path(folder))
        core, glsl = (
            json.loads(Path(folder, f"include/spirv/unified1/{name}.grammar.json").read_text())
            for name in ("spirv.core", "extinst.glsl.std.450")
        )
    version = f"{core['major_version']}.{core['minor_version']}.{core['revision']}"
    enums = {
        kind["kind"]: {
            name: int(str(enumerant["value"]), 0)
            for enumerant in kind["enumerants"]
            for name in (enumerant["enumerant"], *enumerant.get("aliases", ()))
        }
        for kind in core["operand_kinds"]
        if kind["kind"] in SPIRV_ENUMS.split()
    }
    return {
        "source": f"SPIR-V grammar {version}, The Khronos Group Inc., MIT",
        "opcodes": {
            instruction["opname"][2:]: instruction["opcode"] for instruction in core["instructions"]
        },
        "glsl": {
            instruction["opname"]: instruction["opcode"] for instruction in glsl["instructions"]
        },
        **enums,
    }


def write(path, table):
    rows = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in table.items())
    (PACKAGE / path).write_text("{\n" + ",\n".join(rows) + "\n}\n")


write("backends/vulkan/driver/registry.json", vulkan_table())
write("abi/spirv_grammar.json", spirv_table())
