"""One command: its ranges, its push constants and its kernel."""

from collections.abc import Sequence

from markupsafe import Markup

from hal_explore.analysis.program.commands import CommandFacts
from hal_explore.analysis.program.meanings import Meaning, meanings_of
from hal_explore.errors import listed
from hal_explore.views.export import export_heading, export_listing
from hal_explore.views.html import MONO, MUTED, Picture, div, frame, section, span, table


def command_text(number: int, command: CommandFacts) -> str:
    lines = [
        f"reads {listed(command.reads)}",
        f"writes {listed(command.writes)}",
        *([f"may read or write {listed(command.unknown)}"] if command.unknown else []),
        *meanings_of(command),
    ]
    return "\n  ".join((f"Command {number}, line {command.line}: {command.name}", *map(str, lines)))


def _constants(meanings: Sequence[Meaning]) -> Markup:
    rows = (
        (
            str(meaning.ordinal),
            meaning.meaning,
            span(MONO, meaning.formula),
            span(MONO, f"{meaning.value:,}"),
        )
        for meaning in meanings
    )
    return table(("constant", "meaning", "formula", "value"), rows)


def command_picture(number: int, command: CommandFacts) -> Picture:
    meanings = list(meanings_of(command))
    export = command.export
    touched = {"reads": command.reads, "writes": command.writes}
    if command.unknown:
        touched["may read or write"] = command.unknown
    html = frame(
        f"command {number}",
        command.name,
        [f"line {command.line}", "" if command.is_exact else "the ranges are upper bounds"],
        (
            div(
                "",
                span(f"{MUTED}display:inline-block;min-width:42px;margin-right:6px;", verb),
                span(MONO, listed(ranges)),
            )
            for verb, ranges in touched.items()
        ),
        _constants(meanings) if meanings else None,
        export and section("Kernel", export_heading(export), export_listing(export).html()),
    )
    return Picture(command_text(number, command), html)
