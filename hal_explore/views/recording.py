"""A recording as a table, with a row for each command and a column for each buffer.

A cell spans the bytes of its buffer. It has one lane for the ranges that the command reads, one for
those that it writes and, in a transient buffer, one for those that stay live after it. At the `hal`
phase a dispatch has the ranges of its bindings instead, and submissions and barriers lie between rows.
"""

from collections.abc import Sequence

from markupsafe import Markup

from hal_explore.analysis.program.commands import (
    ByteRange,
    CommandFacts,
    covers,
)
from hal_explore.analysis.program.events import RecordedEvent
from hal_explore.analysis.program.lifetimes import Lifetime
from hal_explore.analysis.program.recording import RecordingFacts
from hal_explore.analysis.program.tensors import operands_of
from hal_explore.errors import counted, listed
from hal_explore.views.events import event_html, event_text
from hal_explore.views.findings import findings_html, findings_text
from hal_explore.views.html import (
    LINE,
    MONO,
    SMALL,
    WARNING,
    Child,
    Picture,
    binding_colour,
    div,
    frame,
    note,
    short_size,
    shortened,
    size_text,
    span,
    tint,
)
from hal_explore.views.kernel_names import kernel_label
from hal_explore.views.recording_columns import Column, columns_for

_COMMANDS_SHOWN, _RANGES_SHOWN = 48, 24
_LABEL_PERCENT = 28
_MARK = "float:left;box-sizing:border-box;overflow:hidden;font-size:9px;line-height:10px;"
_LANES = {
    "may read or write": ("?", 0.12, 10),
    "reads": ("R", 0.25, 10),
    "writes": ("W", 0.75, 10),
    "keeps": ("", 0.55, 3),
}
_CELL = f"float:left;box-sizing:border-box;border-left:1px solid {LINE};padding:1px 2px;"


def _variants(commands: Sequence[CommandFacts]) -> list[str]:
    return [*dict.fromkeys(command.variant for command in commands if command.variant)]


def has_live_bytes(recorded: RecordingFacts) -> bool:
    """What is alive follows from the bytes that are touched, which a compiled kernel does not tell."""
    return not _variants(recorded.commands) and recorded.peak_bytes > 0


def recording_summary(recorded: RecordingFacts, other_findings: int = 0) -> list[str]:
    transient = sum(buffer.size for buffer in recorded.buffers if buffer.lifetime == "transient")
    if recorded.is_from_file and not recorded.buffers:  # A profile says nothing of memory.
        return [counted(len(recorded.commands), "command")]
    variants = _variants(recorded.commands)
    is_on_tensors = any(command.op.dialect_name() == "flow" for command in recorded.commands)
    has_peak = transient and not variants
    peak = f" (at most {size_text(recorded.peak_bytes)} alive)" if has_peak else ""
    return [
        counted(len(recorded.commands), "command") + (" until it stopped" if recorded.stop else ""),
        *([f"compiled for {listed(variants)}"] if variants else []),
        *(["a buffer for each tensor, since this IR allocates none"] if is_on_tensors else []),
        counted(len(recorded.buffers), "buffer"),
        f"{size_text(transient)} transient{peak}",
        counted(len(recorded.findings) + other_findings, "finding"),
    ]


def _first_shown(recorded: RecordingFacts) -> int:
    """The commands that a picture has room for start at 0 or, to show the first finding, later."""
    faulty = next((found.command for found in recorded.findings if found.command is not None), 0)
    if faulty < _COMMANDS_SHOWN:
        return 0
    return min(faulty - _COMMANDS_SHOWN // 2, len(recorded.commands) - _COMMANDS_SHOWN)


def _in_order(recorded: RecordingFacts, first: int) -> list[CommandFacts | RecordedEvent]:
    """The commands that are shown, with the events that come before each, and after the last of all."""
    commands = recorded.commands[first : first + _COMMANDS_SHOWN]
    end = first + len(commands) + (first + len(commands) == len(recorded.commands))
    events = [event for event in recorded.events if first <= event.before < end]
    return sorted(
        (*events, *commands),
        key=lambda step: step.number if isinstance(step, CommandFacts) else step.before,
    )


def _command_text(command: CommandFacts) -> str:
    if command.variant:
        grid = "x".join(map(str, command.workgroups))
        return f"{command.number} {command.name}: {grid} workgroups; binds {listed(command.bindings, 6)}"
    text = f"{command.number} {command.name}: reads {listed(command.reads, 4)}; writes {listed(command.writes, 4)}"
    return f"{text}; may read or write {listed(command.unknown, 4)}" if command.unknown else text


def recording_text(recorded: RecordingFacts) -> str:
    lines = [f"Recording of {recorded.title}: {', '.join(recording_summary(recorded))}"]
    if first := _first_shown(recorded):
        lines.append(f"  after {counted(first, 'command')}:")
    lines += [
        f"  {_command_text(step)}" if isinstance(step, CommandFacts) else f"  -- {event_text(step)}"
        for step in _in_order(recorded, first)
    ]
    if (more := len(recorded.commands) - first - _COMMANDS_SHOWN) > 0:
        lines.append(f"  and {more:,} more")
    return "\n".join((*lines, *findings_text(recorded.findings)))


def _binding_lanes(command: CommandFacts, column: Column, colour: str) -> list[Markup]:
    """An outline for each range that is bound, with the numbers of its bindings."""
    numbers: dict[ByteRange, list[str]] = {}
    for number, bound in enumerate(command.bindings):
        if bound.buffer in column.starts:
            numbers.setdefault(bound, []).append(str(number))
    lanes: list[Markup] = []
    for bound, own in numbers.items():
        start, width = column.extent(bound)
        may_write = not covers(command.reads, [bound]) or covers(command.unknown, [bound])
        label = ", ".join(own)
        style = (
            f"font-size:9px;line-height:19px;height:21px;box-sizing:border-box;white-space:nowrap;"
            f"margin:1px 0 0 {start:.2f}%;width:{width:.2f}%;padding-left:2px;"
            f"border:1px solid {colour};border-radius:2px;background-color:{tint(colour, 0.12)};"
        )
        text = label if may_write else f"{label} R"
        lanes.append(div(style, text, title=f"binding {label}: {bound}"))
    return lanes or [div("height:22px;")]


def _lane(tensors: Sequence[Sequence[ByteRange]], column: Column, colour: str, kind: str) -> Markup:
    """Each tensor's ranges have a line at their left, so that two that touch do not look like one."""
    letter, opacity, height = _LANES[kind]
    own: list[ByteRange] = []
    for ranges in (ranges for ranges in tensors if ranges[0].buffer in column.starts):
        whole = ranges[0]._replace(length=ranges[-1].end - ranges[0].offset)
        own += ranges if len(ranges) <= _RANGES_SHOWN else [whole]
    paint = f"background-color:{tint(colour, opacity)};border-left:1px solid {colour};"
    marks: list[Markup] = []
    position = 0.0
    for part in sorted(dict.fromkeys(own), key=column.extent):
        start, width = column.extent(part)
        place = f"height:{height}px;margin-left:{start - position:.2f}%;width:{width:.2f}%;"
        marks.append(div(f"{_MARK}{place}{paint}", letter, title=f"{kind} {part}"))
        position = start + width
    return div(f"height:{height + 1}px;", marks)


def _cell(command: CommandFacts, kept: Sequence[Lifetime], column: Column, colour: str) -> Child:
    """`kept` has the lifetimes that go on after the command."""
    if command.variant:
        return _binding_lanes(command, column, colour)
    kinds = {"read": "reads", "write": "writes"}
    if command.unknown:
        kinds["unknown"] = "may read or write"
    operands = [*operands_of(command)]
    lanes = [
        _lane([own.ranges for own in operands if own.access == access], column, colour, kind)
        for access, kind in kinds.items()
    ]
    if column.is_transient:
        lanes.append(_lane([[lifetime.range] for lifetime in kept], column, "#808690", "keeps"))
    return lanes


def _alive(recorded: RecordingFacts, number: int) -> Markup:
    size = recorded.live_bytes[number]
    bar = f"height:4px;background-color:{tint('#808690', 0.7)};width:{100 * size / recorded.peak_bytes:.1f}%;"
    return div(
        "font-size:10px;white-space:nowrap;", short_size(size), div(bar), title=f"{size:,} bytes"
    )


def _row(label: Child, cells: Sequence[Child], shares: Sequence[int]) -> Markup:
    styles = (f"{_CELL}width:{99.9 * share / sum(shares):.3f}%;" for share in shares)
    return div(
        f"overflow:hidden;border-top:1px solid {LINE};",
        div(
            f"{MONO}font-size:11px;float:left;width:{_LABEL_PERCENT}%;padding-top:4px;"
            "white-space:nowrap;overflow:hidden;text-overflow:ellipsis;",
            label,
        ),
        div(f"margin-left:{_LABEL_PERCENT}%;", map(div, styles, cells)),
    )


def _heading(column: Column, colour: str) -> Child:
    style = "font-size:11px;white-space:nowrap;overflow:hidden;"
    return (
        div(f"{style}color:{colour};", column.name, title=column.title),
        div(f"{SMALL}{style}", short_size(column.size)),
    )


def _label(command: CommandFacts, *, is_faulty: bool) -> Child:
    name = span(
        f"color:{WARNING};font-weight:bold;" if is_faulty else "",
        f"{command.number} {shortened(kernel_label(command.name), 60)}",
        title=command.name + (f", line {command.line}" if command.line else ""),
    )
    grid = "×".join(map(str, command.workgroups))
    return name, grid and div(f"{SMALL}font-size:10px;line-height:11px;", f"{grid} workgroups")


def _legend(recorded: RecordingFacts, shown: Sequence[CommandFacts]) -> str:
    legend = "R is read and W is written."
    if has_live_bytes(recorded):
        legend += " A grey line is bytes that a later command still needs."
    if _variants(shown):
        legend += (
            " An outline is the range that a binding claims, with its number:"
            " which bytes of it a compiled kernel touches is unknown, so it can show no hazard."
        )
    if recorded.events:
        legend += " A dashed line is a barrier; commands with none between them may run together."
    if any(command.unknown and not command.variant for command in shown):
        legend += " ? goes to an op that we do not know, which may read or write it."
    if len(shown) < len(recorded.commands):
        legend += (
            f" These are commands {shown[0].number} to {shown[-1].number}"
            f" of {len(recorded.commands):,}, and the buffers that they touch; .explore() has all."
        )
    return legend


def _table(recorded: RecordingFacts, shown: Sequence[CommandFacts], first: int) -> list[Markup]:
    touched = {
        part.buffer
        for command in shown
        for part in (*command.reads, *command.writes, *command.unknown)
    }
    columns = columns_for([buffer for buffer in recorded.buffers if buffer in touched])
    colours = {column: binding_colour(number) for number, column in enumerate(columns)}
    buffer_colours = {buffer: colours[column] for column in columns for buffer in column.buffers}
    shares = [4 if column.is_transient else 1 for column in columns]
    headings = [_heading(*item) for item in colours.items()]
    if is_alive_known := has_live_bytes(recorded):
        shares.append(1)
        headings.append(div(SMALL, "alive"))
    faulty = {finding.command for finding in recorded.findings}
    rows = [_row("", headings, shares)]
    for step in _in_order(recorded, first):
        if isinstance(step, RecordedEvent):
            rows.append(event_html(step, buffer_colours))
            continue
        lifetimes = recorded.lifetimes if is_alive_known else ()
        kept = [lifetime for lifetime in lifetimes if lifetime.first <= step.number < lifetime.last]
        cells = [_cell(step, kept, *item) for item in colours.items()]
        if is_alive_known:
            cells.append(_alive(recorded, step.number))
        rows.append(_row(_label(step, is_faulty=step.number in faulty), cells, shares))
    return rows


def recording_html(recorded: RecordingFacts) -> Markup:
    first = _first_shown(recorded)
    shown = recorded.commands[first : first + _COMMANDS_SHOWN]
    return frame(
        "recording",
        recorded.title,
        recording_summary(recorded),
        findings_html(recorded.findings),
        _table(recorded, shown, first),
        note(_legend(recorded, shown)),
    )


def recording_picture(recorded: RecordingFacts) -> Picture:
    return Picture(recording_text(recorded), recording_html(recorded))
