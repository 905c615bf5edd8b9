"""A host function: its signature and its IR."""

from markupsafe import Markup

from hal_explore.dialects.hal.executable import Function
from hal_explore.views.host_graph import host_graph, work_text
from hal_explore.views.html import MONO, Picture, div, frame
from hal_explore.views.listing import Listing


def function_signature(function: Function) -> str:
    return f"@{function.sym_name.data}: {function.function_type}"


def function_text(function: Function) -> str:
    head, work = f"Function {function_signature(function)}", work_text(function)
    return f"{head}\n  computes: {work}" if work else head


def function_heading(function: Function) -> Markup:
    return frame(
        "function", f"@{function.sym_name.data}", [], div(MONO, str(function.function_type))
    )


def function_picture(function: Function) -> Picture:
    html = div(
        "width:100%;max-width:1100px;",
        function_heading(function),
        host_graph(function),
        Listing(function).html(),
    )
    return Picture(function_text(function), html)
