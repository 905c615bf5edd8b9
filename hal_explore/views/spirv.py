"""A shader: its variables and its IR."""

from collections.abc import Iterator, Sequence

from markupsafe import Markup

from hal_explore.dialects.spirv import memory, structure
from hal_explore.views.html import (
    MONO,
    SMALL,
    Picture,
    card,
    div,
    frame,
    join,
    section,
)
from hal_explore.views.listing import Listing


def _variables(module: structure.ModuleOp) -> Iterator[tuple[str, str]]:
    for op in module.body.ops:
        if isinstance(op, memory.GlobalVariableOp) and not op.built_in:
            place = (
                "set {}, binding {}".format(*op.bound_at)
                if len(op.bound_at) == 2
                else op.pointer.data.storage
            )
            yield place, op.sym_name.data


def shader_text(name: str, module: structure.ModuleOp, capabilities: Sequence[str]) -> str:
    variables = (f"  {place}: @{symbol}" for place, symbol in _variables(module))
    return "\n".join((f"SPIR-V of @{name}: {', '.join(capabilities)}", *variables))


def shader_heading(name: str, module: structure.ModuleOp, capabilities: Sequence[str]) -> Markup:
    cards = (
        card(None, div(SMALL, place), div(MONO, f"@{symbol}"))
        for place, symbol in _variables(module)
    )
    return frame("spir-v", f"@{name}", capabilities, div("", cards))


def shader_picture(name: str, module: structure.ModuleOp, capabilities: Sequence[str]) -> Picture:
    html = join(shader_heading(name, module, capabilities), section("IR", Listing(module).html()))
    return Picture(
        shader_text(name, module, capabilities), div("width:100%;max-width:1100px;", html)
    )
