"""One command: its ranges, its push constants and its kernel."""

from collections.abc import Sequence

from markupsafe import Markup

from hal_explore.analysis.program.commands import CommandFacts
from hal_explore.analysis.program.meanings import Meaning, meanings_of
from hal_explore.errors import listed
from hal_explore.views.export import export_heading, export_listing
from hal_explore.views.html import MONO, MUTED, Picture, div, frame, section, span, table


def _details(command: CommandFacts) -> list[tuple[str, str]]:
    """Each line's label and text."""
    if command.variant:
        return [
            ("workgroups", " × ".join(map(str, command.workgroups))),
            *((f"binding {index}", str(bytes)) for index, bytes in enumerate(command.bindings)),
        ]
    details = [("reads", listed(command.reads)), ("writes", listed(command.writes))]
    if command.unknown:
        details.append(("may read or write", listed(command.unknown)))
    return details


def command_text(number: int, command: CommandFacts) -> str:
    lines = [*map(" ".join, _details(command)), *map(str, meanings_of(command))]
    place = f", line {command.line}" if command.line else ""
    return "\n  ".join((f"Command {number}{place}: {command.name}", *lines))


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


def command_remark(command: CommandFacts) -> str:
    if command.variant:
        return (
            f"compiled for {command.variant}, so which bytes of its bindings it touches is unknown"
        )
    return "" if command.is_exact else "the ranges are upper bounds"


def command_picture(number: int, command: CommandFacts) -> Picture:
    meanings = list(meanings_of(command))
    export = command.export
    html = frame(
        f"command {number}",
        command.name,
        [f"line {command.line}" if command.line else "", command_remark(command)],
        (
            div(
                "",
                span(f"{MUTED}display:inline-block;min-width:42px;margin-right:6px;", verb),
                span(MONO, text),
            )
            for verb, text in _details(command)
        ),
        _constants(meanings) if meanings else None,
        export and section("Kernel", export_heading(export), export_listing(export).html()),
    )
    return Picture(command_text(number, command), html)
