"""A module: its executables, variants, exports and bindings as a graph, and its IR."""

from collections.abc import Mapping
from itertools import chain, groupby

from markupsafe import Markup
from xdsl.dialects.builtin import ModuleOp

from hal_explore.analysis.kernel.outline import ExportFacts, Outline
from hal_explore.errors import counted
from hal_explore.views.export import signature
from hal_explore.views.function import function_signature
from hal_explore.views.graph import Graph
from hal_explore.views.host_graph import host_graph, work_facts
from hal_explore.views.html import (
    MONO,
    Picture,
    binding_colour,
    card,
    div,
    frame,
    join,
    note,
    section,
    shortened,
    span,
)
from hal_explore.views.listing import Listing
from hal_explore.views.subspans import ACCESS_LABELS

_MOST_DRAWN = 12
_MOST_LISTED = 40
_MOST_BINDINGS = 8
_MOST_UNFOLDED = 4
_LONGEST_SIGNATURE = 300
_OPEN_UP_TO = 40
"""IR of more lines than this starts folded."""


def _facts(outline: Outline) -> list[str]:
    exports, functions = outline.exports, outline.functions
    executables = {export.executable for export in exports.values()}
    facts = work_facts(outline.host_kernels)
    if exports or not facts:
        facts = [counted(len(executables), "executable"), counted(len(exports), "export"), *facts]
    return [*facts, counted(len(functions), "host function")]


def module_text(outline: Outline) -> str:
    exports, functions = outline.exports, outline.functions
    lines = [
        f"  export @{name}: {signature(export)}"
        for name, export in list(exports.items())[:_MOST_LISTED]
    ]
    lines += [
        f"  function {function_signature(function)}"
        for function in list(functions.values())[:_MOST_LISTED]
    ]
    more = len(exports) + len(functions) - len(lines)
    lines += [f"  import @{name}: {convention}" for name, convention in outline.imports.items()]
    if more:
        lines.append(f"  and {more:,} more")
    return "\n".join([f"Module with {', '.join(_facts(outline))}", *lines])


def _binding_cells(export: ExportFacts) -> list[tuple[str, str, str]]:
    cells: list[tuple[str, str, str]] = []
    for index, binding in enumerate(export.layout.bindings[:_MOST_BINDINGS]):
        own = [subspan for subspan in export.subspans if subspan.slot == binding.slot]
        access = "".join(
            sorted({letter for subspan in own for letter in ACCESS_LABELS[subspan.access]})
        )
        name = f"{binding.set}:{binding.ordinal}" if export.has_sets else str(binding.ordinal)
        detail = own[0].type_name if len(own) == 1 else counted(len(own), "subspan")
        if not export.has_interface:
            detail = "use unknown"
        cells.append((f"{name}  {access}", detail, binding_colour(index)))
    more = len(export.layout.bindings) - len(cells)
    if more:
        cells.append(("…", f"{more} more", "#808690"))
    return cells


def structure_graph(exports: Mapping[str, ExportFacts]) -> Markup:
    if not exports:
        return join()
    graph = Graph("LR")
    keys: dict[tuple[str, ...], str] = {}
    # Graphviz stacks separate trees from the bottom up, but a tree's branches from the top down.
    trees = [
        list(own)
        for _, own in groupby(
            list(exports.values())[:_MOST_DRAWN], lambda export: export.executable
        )
    ]
    for export in chain.from_iterable(reversed(trees)):
        count = export.layout.constants
        constants = f", {counted(count, 'constant')}" if count and not export.as_written else ""
        levels = [
            (export.executable, "executable, no layout yet" if export.as_written else "executable"),
            (export.variant, f"variant for {export.target}"),
            (export.name, f"export{constants}"),
        ]
        path: tuple[str, ...] = ()
        for name, detail in (level for level in levels if level[0]):
            parent, path = keys.get(path), (*path, name)
            if path not in keys:
                keys[path] = f"n{len(keys)}"
                graph.node(keys[path], name, detail)
                if parent:
                    graph.edge(parent, keys[path])
        if path and (cells := _binding_cells(export)):
            graph.row(f"{keys[path]}b", cells)
            graph.edge(keys[path], f"{keys[path]}b")
    more = len(exports) - _MOST_DRAWN
    return join(
        graph.image("Executables, variants, exports and bindings"),
        note(f"and {counted(more, 'more export')}") if more > 0 else None,
    )


def module_heading(name: str, outline: Outline, *, folds: bool = False) -> Markup:
    """With `folds`, a tall graph starts folded, so that the IR below it stays in view."""
    functions = list(outline.functions.values())[:_MOST_DRAWN]
    hosts = [
        div(f"{MONO}margin-top:2px;", shortened(function_signature(function), _LONGEST_SIGNATURE))
        for function in functions
    ]
    imports = [
        card(None, span(MONO, f"@{key} "), span(f"{MONO}font-weight:bold;", convention))
        for key, convention in outline.imports.items()
    ]
    calls = section("Imports, with their calling conventions", imports) if imports else None
    graph = structure_graph(outline.exports)
    if folds and len(outline.exports) > _MOST_UNFOLDED:
        graph = section("Executables", graph, is_open=False)
    flows = [] if outline.exports else [*map(host_graph, functions)]
    if folds and any(flows):
        flows = [section("Tensors", flows, is_open=False)]
    return frame("module", name, _facts(outline), graph, hosts, flows, calls)


def module_picture(name: str, op: ModuleOp, outline: Outline) -> Picture:
    listing = Listing(op)
    ir = section(
        f"IR, {counted(len(listing.lines), 'line')}",
        listing.html(),
        is_open=len(listing.lines) <= _OPEN_UP_TO or not (outline.exports or outline.host_kernels),
    )
    return Picture(
        module_text(outline),
        div("width:100%;max-width:1100px;", module_heading(name, outline), ir),
    )
