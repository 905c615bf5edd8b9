"""`hal-explore report`: one HTML page for a module or a log, which needs no other file and runs no script."""

from collections.abc import Iterator
from pathlib import Path

from markupsafe import Markup

from hal_explore.api.log import trace_of
from hal_explore.api.module import Module, load
from hal_explore.errors import Error, counted
from hal_explore.paths import write_text
from hal_explore.progress import working
from hal_explore.reader.log import read_log_at
from hal_explore.views.html import Child, page, section
from hal_explore.views.trace import whole_trace_html

_MOST_EXPORTS = 200


def _of_module(module: Module) -> Iterator[Child]:
    yield Markup(module._repr_html_())  # pyright: ignore[reportPrivateUsage]
    for function in module.functions.values():
        try:
            shapes = function.static_arguments
            if shapes is not None and (recording := function.record(*shapes)).commands:
                yield Markup(recording._repr_html_())  # pyright: ignore[reportPrivateUsage]
        except Error as error:
            yield section(f"@{function.name} cannot be recorded", str(error), is_open=False)
    for name, export in list(module.exports.items())[:_MOST_EXPORTS]:
        pictures = (Markup(each._repr_html_()) for each in (export.layout, export.subspans, export))  # pyright: ignore[reportPrivateUsage]
        yield section(f"@{name}", pictures, is_open=len(module.exports) <= 3)
    if (more := len(module.exports) - _MOST_EXPORTS) > 0:
        yield f"and {counted(more, 'more export')}"


@working("Writing the report")
def write_report(source: Path, target: Path) -> None:
    if target.resolve() == source.resolve():
        raise Error(f"the report would overwrite {source}", hint="choose another file with -o")
    dumps = read_log_at(source)
    body = whole_trace_html(trace_of(source.name, dumps)) if dumps else _of_module(load(source))
    write_text(target, page(source.name, body))
