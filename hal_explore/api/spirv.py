"""SPIR-V for users: an export's binary, and the type of a memref."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation

from hal_explore.abi import spirv_grammar
from hal_explore.api.display import Shown
from hal_explore.backends.vulkan.emitter import serialize
from hal_explore.dialects.spirv import structure
from hal_explore.dialects.spirv.conversion import convert_memref, storage_class
from hal_explore.dialects.spirv.environment import Requirements
from hal_explore.errors import Error
from hal_explore.execution.launch_options import one_or_many
from hal_explore.reader.printer import print_ir
from hal_explore.reader.text import read_type

if TYPE_CHECKING:
    from hal_explore.views.html import Picture
    from hal_explore.views.live.panel import Explorer


class Spirv(Shown):
    """A shader. `bytes()` gives its binary, and `str()` its `spirv.module`.

    Example:
        >>> shader = list(hx.example("mlp").exports.values())[2].spirv(hx.Profile())
        >>> bytes(shader)[:4].hex(), shader.capabilities[0]
        ('03022307', 'Shader')
    """

    def __init__(self, name: str, module: Operation) -> None:
        assert isinstance(module, structure.ModuleOp)
        self._name, self._module, self._code = name, module, serialize(module)

    @property
    def capabilities(self) -> tuple[str, ...]:
        """Those that the binary declares."""
        requires = Requirements.of(self._module.requires)
        return requires.capabilities if requires else ()

    def __bytes__(self) -> bytes:
        return self._code

    def __str__(self) -> str:
        return str(print_ir(self._module))

    def _picture(self) -> "Picture":
        from hal_explore.views.spirv import shader_picture

        return shader_picture(self._name, self._module, self.capabilities)

    def __repr__(self) -> str:
        from hal_explore.views.spirv import shader_text

        return shader_text(self._name, self._module, self.capabilities)

    def _html(self) -> str:
        return self._picture().html

    def explore(self) -> "Explorer":
        """A widget for the IR: click a value for its definition and uses, fold regions, search."""
        from hal_explore.views import listing, spirv
        from hal_explore.views.live import ir as live

        heading = spirv.shader_heading(self._name, self._module, self.capabilities)
        return live.explore_ir(self._picture, heading, listing.Listing(self._module))


class SpirvType(Shown):
    """What a memref becomes in SPIR-V. `str()` gives the type."""

    def __init__(self, memref: MemRefType[Attribute], capabilities: tuple[str, ...]) -> None:
        self._memref, self._capabilities = memref, capabilities
        self._converted = convert_memref(memref, storage_class(memref, capabilities), capabilities)

    def __str__(self) -> str:
        return str(self._converted.pointer)

    __repr__ = __str__

    def _html(self) -> str:
        from hal_explore.views.spirv_type import type_picture

        return type_picture(self._memref, self._converted).html

    def explore(self) -> "Explorer":
        """A widget with a choice of storage class, and a switch for each capability that matters."""
        from hal_explore.views.live.device import explore_type

        return explore_type(self._memref, self._converted, self._capabilities)


def spirv_type(memref: str, capabilities: Iterable[str] = ("Shader",)) -> SpirvType:
    """The type that `convert-to-spirv` gives a memref on a device with these capabilities.

    Args:
        memref: A memref type, as text.
        capabilities: SPIR-V's names, such as "Float16" or "StorageBuffer16BitAccess".

    Example:
        >>> hx.spirv_type("memref<16xf16, #spirv.storage_class<Input>>")
        !spirv.ptr<!spirv.struct<(!spirv.array<8 x f32>)>, Input>
    """
    names = tuple(
        capabilities.replace(",", " ").split()
        if isinstance(capabilities, str)
        else one_or_many(capabilities)
    )
    for name in names:
        spirv_grammar.number("Capability", str(name))
    type = read_type(str(memref))
    if not isinstance(type, MemRefType):
        raise Error(
            f"expected a memref, not {type}",
            hint="write it like memref<16xf32, #spirv.storage_class<Uniform>>",
        )
    return SpirvType(cast(MemRefType[Attribute], type), names)
