"""`hal-explore report`: one HTML page for a module or a log, which needs no other file and runs no script."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from markupsafe import Markup

from hal_explore.api.display import Shown
from hal_explore.api.function import parts_of
from hal_explore.api.module import Module, load
from hal_explore.api.trace import Trace
from hal_explore.diagnosis.logs import LogSource
from hal_explore.errors import Error, counted
from hal_explore.execution.declared_arguments import declared_arguments
from hal_explore.paths import has_suffix, write_text
from hal_explore.progress import working
from hal_explore.reader.log import read_log_at
from hal_explore.views.html import Child, page, section
from hal_explore.views.trace import whole_trace_html

_MOST_EXPORTS = 200


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path)
    parser.add_argument("-o", "--output", type=Path, help="default: FILE.html, in this folder")


def run(options: Namespace) -> None:
    target = options.output or Path(f"{options.file.resolve().name}.html")
    write_report(options.file, target)
    print(f"Wrote {target}")


def _picture(shown: Shown) -> Markup:
    return Markup(shown._repr_html_())  # pyright: ignore[reportPrivateUsage]


def _of_module(module: Module) -> Iterator[Child]:
    yield _picture(module)
    for function in module.functions.values():
        try:
            shapes = declared_arguments(parts_of(function)[0].function)
            if (
                all(shape and "?" not in shape for shape in shapes)
                and (recording := function.record(*shapes)).commands
            ):
                yield _picture(recording)
        except Error as error:
            yield section(f"@{function.name} cannot be recorded", str(error), is_open=False)
    for name, export in list(module.exports.items())[:_MOST_EXPORTS]:
        pictures = map(_picture, (export.layout, export.subspans, export))
        yield section(f"@{name}", pictures, is_open=len(module.exports) <= 3)
    if (more := len(module.exports) - _MOST_EXPORTS) > 0:
        yield f"and {counted(more, 'more export')}"


@working("Writing the report")
def write_report(source: Path, target: Path) -> None:
    if target.resolve() == source.resolve():
        raise Error(f"the report would overwrite {source}", hint="choose another file with -o")
    dumps = () if has_suffix(source, ".mlirbc") else read_log_at(source)
    body = (
        whole_trace_html(Trace(LogSource(source.name, dumps), Module))
        if dumps
        else _of_module(load(source))
    )
    write_text(target, page(source.name, body))
