"""What the shader that a call compiles needs of a device, found by compiling it."""

from itertools import combinations
from typing import NamedTuple
from weakref import WeakKeyDictionary

from hal_explore.backends.vulkan.compiler import convert
from hal_explore.dialects.hal.executable import ExportOp
from hal_explore.errors import Error, InternalError
from hal_explore.passes.spirv.options import ShaderOptions
from hal_explore.progress import working


class ShaderNeeds(NamedTuple):
    lacking: tuple[str, ...]
    """The capabilities that it cannot do without, and that were not offered."""
    descriptors: int
    """How many it binds, counting its launch record and scratch buffer."""


_descriptors: WeakKeyDictionary[ExportOp, dict[frozenset[str], int | None]] = WeakKeyDictionary()


def shader_needs(
    export: ExportOp, offered: tuple[str, ...], absent: tuple[str, ...]
) -> ShaderNeeds | None:
    """What an export's shader needs, or None if it does not compile even with all of `absent`.

    A shader uses some capabilities just because they are offered, so the fewest are tried first.
    """
    for count in range(len(absent) + 1):
        for added in combinations(absent, count):
            if (descriptors := _descriptors_with(export, (*offered, *added))) is not None:
                return ShaderNeeds(added, descriptors)
    return None


def _descriptors_with(export: ExportOp, capabilities: tuple[str, ...]) -> int | None:
    known = _descriptors.setdefault(export, {})
    key = frozenset(capabilities)
    if key not in known:
        try:
            with working(f"Compiling @{export.sym_name.data}"):
                _, converted = convert(export, ShaderOptions(capabilities, has_quads=True))
            known[key] = len({op.bound_at for op in converted.module.bound_variables})
        except InternalError:
            raise
        except Error:
            known[key] = None
    return known[key]
