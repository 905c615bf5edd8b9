"""An export: what a call takes and gives, how data flows through it, and its IR."""

from markupsafe import Markup
from xdsl.ir import Operation

from hal_explore.abi.encoding import shaped_name
from hal_explore.analysis.kernel.dataflow import dataflow
from hal_explore.analysis.kernel.effects import unknown_user
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import call_order
from hal_explore.analysis.program.meanings import binding_name
from hal_explore.dialects import early_executables
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.opaque import name_of
from hal_explore.dialects.origin import line_of
from hal_explore.dialects.shapes import element_of, shape_of
from hal_explore.dialects.upstream import linalg
from hal_explore.errors import counted, listed
from hal_explore.views.graph import Graph
from hal_explore.views.html import MONO, Picture, div, frame, join, note, section
from hal_explore.views.listing import Listing, binding_link
from hal_explore.views.subspans import access_text

MOST_NODES = 80


def signature(export: ExportFacts) -> str:
    """`(16x5xf32, 5x16xf32) -> 16x16xf32`, in the order of a call, or the reason that there is none."""
    if export.lowered:
        return f"lowered to {name_of(export.lowered)}, which does not show its inputs and results"
    if not export.has_interface:
        return "no function"
    for subspan in export.subspans:
        if subspan.access == "unknown":
            user, binding = name_of(unknown_user(subspan.op)), binding_name(export, subspan.slot)
            return f"inputs and results unknown: {user} may read or write {binding}"
    inputs, written = call_order(export.subspans)
    taken = ", ".join(group[0].type_name for group in inputs)
    results = [subspan.type_name for subspan in written]
    return f"({taken}) -> {results[0] if len(results) == 1 else '(' + ', '.join(results) + ')'}"


def _origin(written: Operation) -> str:
    module = written.parent_op()
    holder = module and module.parent_op()
    if isinstance(holder, early_executables.ExecutableOp):
        return f"in a {holder.name}"
    return f"the op on line {line_of(written)}"


def _memory_name(export: ExportFacts, op: SubspanOp) -> str:
    """Bindings first appear in `stream`. Until then a kernel takes tensors."""
    written = export.as_written
    arguments = written.function_type.inputs if isinstance(written, Function) else ()
    if written and early_executables.BindingType() not in arguments:
        return f"tensor {op.slot[1]}"
    return binding_name(export, op.slot)


def _facts(export: ExportFacts) -> list[str]:
    layout = export.layout
    if export.as_written:
        return [_origin(export.as_written), "no layout yet"]
    constants = counted(layout.constants, "push constant") if layout.constants else ""
    return list(filter(None, (export.target, counted(len(layout.bindings), "binding"), constants)))


def computation_text(op: Operation) -> str:
    """The ops in the body of a `linalg.generic`, as a short label. Empty for any other op."""
    if not isinstance(op, linalg.GenericOp):
        return ""
    names = dict.fromkeys(name_of(inner).partition(".")[2] for inner in list(op.body.ops)[:-1])
    body = listed(names, 5) if names else "copy"
    return f"{body} (reduction)" if op.reductions else body


def export_text(export: ExportFacts) -> str:
    head = f"Export @{export.name} ({', '.join(_facts(export))})"
    if export.function is None or not export.has_interface:
        return f"{head}\n  {signature(export)}"
    ops = dict.fromkeys(
        op for flow in dataflow(export.function) for op in (flow.source, flow.target)
    )
    steps = [
        f"{name_of(op)} [{computation_text(op)}]" if computation_text(op) else name_of(op)
        for op in export.function.walk()
        if op in ops
    ]
    steps = [step for step in steps if "dispatch.tensor" not in step and step != SubspanOp.name]
    return f"{head}\n  {signature(export)}\n  computes: {listed(steps)}"


def dataflow_graph(export: ExportFacts) -> Markup:
    flows = dataflow(export.function) if export.function else []
    keys = {
        op: f"n{i}"
        for i, op in enumerate(
            dict.fromkeys(op for flow in flows for op in (flow.source, flow.target))
        )
    }
    if not keys or len(keys) > MOST_NODES:
        return note(f"{counted(len(keys), 'op')} handle data, too many to draw") if keys else join()
    graph = Graph("TB" if len(keys) > 12 else "LR")
    subspans = {subspan.op: subspan for subspan in export.subspans}
    for op, key in keys.items():
        if isinstance(op, SubspanOp) and (subspan := subspans.get(op)):
            graph.node(
                key,
                _memory_name(export, op),
                f"{subspan.type_name} {access_text(subspan)}",
                binding_link(op)[1],
            )
        else:
            title = name_of(op).rpartition("dispatch.tensor.")[2]
            graph.node(key, title, computation_text(op) or f"line {line_of(op)}")
    for flow in flows:
        shape = [None if extent < 0 else extent for extent in shape_of(flow.value.type)]
        is_new = (
            isinstance(flow.source, linalg.DestinationOp | linalg.SoftmaxOp)
            and flow.source.name != "linalg.fill"
        )
        graph.edge(
            keys[flow.source],
            keys[flow.target],
            shaped_name(shape, element_of(flow.value.type)) if is_new else "",
        )
    return graph.image(f"The dataflow of {export.name}")


def export_heading(export: ExportFacts) -> Markup:
    call = (
        div(MONO, signature(export))
        if export.function or export.lowered
        else note("Its variant has no function of this name.")
    )
    return frame("export", f"@{export.name}", _facts(export), call, dataflow_graph(export))


def export_listing(export: ExportFacts) -> Listing:
    return Listing(export.code)


def export_picture(export: ExportFacts) -> Picture:
    return Picture(
        export_text(export),
        div(
            "width:100%;max-width:1100px;",
            export_heading(export),
            section("IR", export_listing(export).html()),
        ),
    )
