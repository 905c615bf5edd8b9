"""A module: its executables, variants, exports and bindings, as a graph or a table, and its IR."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain, groupby

from markupsafe import Markup
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from hal_explore.analysis.kernel.outline import ExportFacts, Outline
from hal_explore.dialects.origin import position_of
from hal_explore.errors import counted
from hal_explore.views.export import signature
from hal_explore.views.function import function_signature
from hal_explore.views.graph import Graph
from hal_explore.views.host_graph import host_graph, work_facts
from hal_explore.views.html import (
    LINE,
    MONO,
    MUTED,
    SMALL,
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
    tint,
)
from hal_explore.views.kernel_names import kernel_kind
from hal_explore.views.listing import Listing
from hal_explore.views.subspans import ACCESS_LABELS

_MOST_DRAWN = 6
_MOST_LISTED = 40
_MOST_BINDINGS = 8
_MOST_ROWS = 100
_LONG_TEXT = 5000
_LONGEST_SIGNATURE = 300
_OPEN_UP_TO = 40
"""IR of more lines than this starts folded."""


def module_facts(outline: Outline) -> list[str]:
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
    return "\n".join([f"Module with {', '.join(module_facts(outline))}", *lines])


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


def _within(executable: str, name: str) -> str:
    """IREE starts an export's name with its executable's, which is drawn just beside it."""
    return f"…{name.removeprefix(executable)}" if name.startswith(f"{executable}_") else name


def structure_graph(exports: Mapping[str, ExportFacts]) -> Markup:
    if not exports:
        return join()
    graph = Graph("LR")
    keys: dict[tuple[str, ...], str] = {}
    # Graphviz stacks separate trees from the bottom up, but a tree's branches from the top down.
    trees = [list(own) for _, own in groupby(exports.values(), lambda export: export.executable)]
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
                graph.node(keys[path], _within(export.executable, name) if parent else name, detail)
                if parent:
                    graph.edge(parent, keys[path])
        if path and (cells := _binding_cells(export)):
            graph.row(f"{keys[path]}b", cells)
            graph.edge(keys[path], f"{keys[path]}b")
    return graph.image("Executables, variants, exports and bindings")


def _export_row(name: str, export: ExportFacts) -> Markup:
    chip = f"{MONO}font-size:11px;display:inline-block;border-radius:3px;padding:0 5px;margin:1px 4px 1px 0;"
    bindings = (
        span(f"{chip}background-color:{tint(colour)};", span("font-weight:bold;", use), f" {type}")
        for use, type, colour in _binding_cells(export)
    )
    return div(
        f"overflow:hidden;border-top:1px solid {LINE};padding:1px 0;",
        div(
            f"{MONO}font-size:11px;float:left;width:45%;padding-top:2px;word-break:break-all;", name
        ),
        div("margin-left:47%;", bindings),
    )


def _export_table(exports: Mapping[str, ExportFacts]) -> Markup:
    """Every export is counted under its kind, and the first have a row each."""
    kinds = Counter(kernel_kind(export.name) for export in exports.values())
    counts = [f"{count:,} {shortened(kind, 40)}" for kind, count in kinds.most_common(_MOST_LISTED)]
    if len(kinds) > _MOST_LISTED:
        counts.append(f"and {counted(len(kinds) - _MOST_LISTED, 'more kind')}")
    targets = sorted({export.target for export in exports.values()} - {""})
    rows = [_export_row(*item) for item in list(exports.items())[:_MOST_ROWS]]
    more = len(exports) - len(rows)
    return join(
        div(
            "margin-bottom:6px;",
            ", ".join(counts),
            span(MUTED, f" for {', '.join(targets)}") if targets else None,
        ),
        div(SMALL, "Each export, and its bindings"),
        div(
            f"max-height:300px;overflow:auto;border-bottom:1px solid {LINE};margin-bottom:6px;",
            rows,
        ),
        note(f"{counted(more, 'more export')}; .explore() has them all") if more else None,
    )


def module_interface(outline: Outline) -> Markup:
    """The signatures of its host functions, and what they import."""
    functions = list(outline.functions.values())
    hosts = [
        div(f"{MONO}margin-top:2px;", shortened(function_signature(function), _LONGEST_SIGNATURE))
        for function in functions[:_MOST_LISTED]
    ]
    more = len(functions) - len(hosts)
    imports = [
        card(None, span(MONO, f"@{key} "), span(f"{MONO}font-weight:bold;", convention))
        for key, convention in outline.imports.items()
    ]
    return join(
        hosts,
        note(f"and {counted(more, 'more function')}") if more else None,
        section("Imports, with their calling conventions", imports) if imports else None,
    )


def is_long(module: Operation) -> bool:
    """Whether it is from a text so long that printing it, or recording it, takes over a moment."""
    position = position_of(module)
    return position is not None and position.source.text.count("\n") > _LONG_TEXT


def _ir(op: ModuleOp, outline: Outline) -> Markup:
    has_work = bool(outline.exports or outline.host_kernels)
    if has_work and is_long(op):
        return note("The IR is too long for this picture; .explore() has it.")
    listing = Listing(op)
    is_open = len(listing.lines) <= _OPEN_UP_TO or not has_work
    return section(f"IR, {counted(len(listing.lines), 'line')}", listing.html(), is_open=is_open)


def module_picture(name: str, op: ModuleOp, outline: Outline) -> Picture:
    exports = outline.exports
    structure = structure_graph(exports) if len(exports) <= _MOST_DRAWN else _export_table(exports)
    flows = [] if exports else [*map(host_graph, list(outline.functions.values())[:_MOST_DRAWN])]
    parts = structure, module_interface(outline), flows, _ir(op, outline)
    return Picture(module_text(outline), frame("module", name, module_facts(outline), parts))
