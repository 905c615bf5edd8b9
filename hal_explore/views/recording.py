"""A recording as a table, with a row for each command and a column for each buffer.

A cell spans the bytes of its buffer. It has one lane for the ranges that the command reads, one for
those that it writes and, in a transient buffer, one for those that stay live after it. At the `hal`
phase a dispatch has the ranges of its bindings instead, and submissions and barriers lie between rows.
"""

from collections import Counter
from collections.abc import Sequence

from markupsafe import Markup

from hal_explore.analysis.program.commands import (
    ByteRange,
    CommandFacts,
    RecordedBuffer,
    covers,
    merged,
)
from hal_explore.analysis.program.events import RecordedEvent
from hal_explore.analysis.program.lifetimes import Lifetime
from hal_explore.analysis.program.recording import RecordingFacts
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
    join,
    note,
    short_size,
    shortened,
    size_text,
    span,
    tint,
)

COMMANDS_SHOWN, _BUFFERS_SHOWN, _RANGES_SHOWN = 48, 7, 24
_LABEL_WIDTH, _NAME_LENGTH = 300, 12
_MADE_FOR_WRITING = ("transient", "buffer")
_SHORT_KINDS = {
    "argument": "arg",
    "external": "ext",
    "constant": "const",
    "variable": "var",
    "buffer": "buf",
}
_MARK = "float:left;overflow:hidden;font-size:9px;line-height:10px;"
_LANES = {
    "may read or write": ("?", 0.12, 10),
    "reads": ("R", 0.25, 10),
    "writes": ("W", 0.75, 10),
    "keeps": ("", 0.55, 3),
}
_CELL = f"float:left;box-sizing:border-box;border-left:1px solid {LINE};padding:1px 2px;"


def _variants(commands: Sequence[CommandFacts]) -> list[str]:
    return [*dict.fromkeys(command.variant for command in commands if command.variant)]


def _summary(recorded: RecordingFacts) -> list[str]:
    transient = sum(buffer.size for buffer in recorded.buffers if buffer.lifetime == "transient")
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
        counted(len(recorded.findings), "finding"),
    ]


def _in_order(recorded: RecordingFacts, first: int) -> list[CommandFacts | RecordedEvent]:
    """One page of commands, with the events that come before each, and after the last of all."""
    commands = recorded.commands[first : first + COMMANDS_SHOWN]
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
    lines = [f"Recording of {recorded.title}: {', '.join(_summary(recorded))}"]
    lines += [
        f"  {_command_text(step)}" if isinstance(step, CommandFacts) else f"  -- {event_text(step)}"
        for step in _in_order(recorded, 0)
    ]
    if len(recorded.commands) > COMMANDS_SHOWN:
        lines.append(f"  and {len(recorded.commands) - COMMANDS_SHOWN:,} more")
    return "\n".join((*lines, *findings_text(recorded.findings)))


def _extent(byte_range: ByteRange) -> tuple[float, float]:
    """Where a range's mark starts and how wide it is, as percentages of its buffer."""
    size = max(byte_range.buffer.size, 1)
    width = min(max(100 * byte_range.length / size, 1.5), 100)
    return max(min(100 * byte_range.offset / size, 100 - width), 0), width


def _binding_lanes(command: CommandFacts, buffer: RecordedBuffer, colour: str) -> list[Markup]:
    """An outline for each range that is bound, with the numbers of its bindings."""
    numbers: dict[ByteRange, list[str]] = {}
    for number, bound in enumerate(command.bindings):
        if bound.buffer == buffer:
            numbers.setdefault(bound, []).append(str(number))
    lanes: list[Markup] = []
    for bound, own in numbers.items():
        start, width = _extent(bound)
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


def _lane(ranges: Sequence[ByteRange], buffer: RecordedBuffer, colour: str, kind: str) -> Markup:
    letter, opacity, height = _LANES[kind]
    own = merged([byte_range for byte_range in ranges if byte_range.buffer == buffer])
    if len(own) > _RANGES_SHOWN:
        own = [ByteRange(buffer, own[0].offset, own[-1].end - own[0].offset)]
    marks: list[Markup] = []
    position = 0.0
    for byte_range in own:
        start, width = _extent(byte_range)
        style = f"{_MARK}height:{height}px;margin-left:{start - position:.2f}%;width:{width:.2f}%;"
        marks.append(
            div(
                f"{style}background-color:{tint(colour, opacity)};",
                letter,
                title=f"{kind} {byte_range}",
            )
        )
        position = start + width
    return div(f"height:{height + 1}px;", marks)


def _cell(
    command: CommandFacts, lifetimes: Sequence[Lifetime], buffer: RecordedBuffer, colour: str
) -> Child:
    if command.variant:
        return _binding_lanes(command, buffer, colour)
    lanes = [
        _lane(command.reads, buffer, colour, "reads"),
        _lane(command.writes, buffer, colour, "writes"),
    ]
    if command.unknown:
        lanes.append(_lane(command.unknown, buffer, colour, "may read or write"))
    if buffer.lifetime != "transient":
        return lanes
    kept = [
        lifetime.range for lifetime in lifetimes if lifetime.first <= command.number < lifetime.last
    ]
    return [*lanes, _lane(kept, buffer, "#808690", "keeps")]


def _alive(recorded: RecordingFacts, number: int) -> Markup:
    size = recorded.live_bytes[number]
    bar = f"height:4px;background-color:{tint('#808690', 0.7)};width:{100 * size / recorded.peak_bytes:.1f}%;"
    return div(
        "font-size:10px;white-space:nowrap;", short_size(size), div(bar), title=f"{size:,} bytes"
    )


def _row(
    label: Child, cells: Sequence[Child], shares: Sequence[int], link: str | None = None
) -> Markup:
    styles = (f"{_CELL}width:{99.9 * share / sum(shares):.3f}%;" for share in shares)
    return div(
        f"overflow:hidden;border-top:1px solid {LINE};",
        div(
            f"{MONO}font-size:11px;float:left;width:{_LABEL_WIDTH}px;padding-top:4px;white-space:nowrap;",
            label,
        ),
        div(f"margin-left:{_LABEL_WIDTH}px;", map(div, styles, cells)),
        data_link=link,
        tabindex=link and "0",
    )


def _short_name(buffer: RecordedBuffer) -> str:
    """Abbreviate a buffer's name for its column, which is narrow unless the buffer is transient."""
    if buffer.lifetime == "parameter":
        # The keys of a model differ at their ends, as in "layers.0.mlp.up.weight".
        name = buffer.name.removeprefix("parameter ")
        return name if len(name) <= _NAME_LENGTH else f"…{name[1 - _NAME_LENGTH :]}"
    kind, _, number = buffer.name.rpartition(" ")
    return f"{_SHORT_KINDS.get(kind, kind)} {number}"


def recording_html(recorded: RecordingFacts, first: int = 0, below: Child = None) -> Markup:
    commands, buffers = recorded.commands, recorded.buffers
    # What is alive follows from the bytes that are touched, which a compiled kernel does not tell.
    has_live_bytes = not _variants(commands) and recorded.peak_bytes > 0
    lifetimes = recorded.lifetimes if has_live_bytes else ()
    shown = commands[first : first + COMMANDS_SHOWN]
    touched = Counter(
        buffer
        for command in shown
        for buffer in {
            range.buffer for range in (*command.reads, *command.writes, *command.unknown)
        }
    )
    written = {range.buffer for command in shown for range in command.writes}
    written |= {buffer for buffer in touched if buffer.lifetime in _MADE_FOR_WRITING}
    kept = sorted(
        (buffer for buffer in buffers if buffer in touched),
        key=lambda buffer: (buffer not in written, -touched[buffer]),
    )[:_BUFFERS_SHOWN]
    columns = {
        buffer: binding_colour(number)
        for number, buffer in enumerate(buffer for buffer in buffers if buffer in kept)
    }
    shares = [4 if buffer.lifetime == "transient" else 1 for buffer in columns]
    faulty = {finding.command for finding in recorded.findings}
    headings: list[Child] = [
        (
            div(
                f"font-size:11px;white-space:nowrap;overflow:hidden;color:{colour};",
                _short_name(buffer),
                title=buffer.name,
            ),
            div(f"{SMALL}white-space:nowrap;", short_size(buffer.size)),
        )
        for buffer, colour in columns.items()
    ]
    if has_live_bytes:
        shares.append(1)
        headings.append(div(SMALL, "alive"))
    rows = [_row("", headings, shares)]
    for command in _in_order(recorded, first):
        if isinstance(command, RecordedEvent):
            rows.append(event_html(command, columns))
            continue
        number = command.number
        label = span(
            f"color:{WARNING};" if number in faulty else "",
            f"{number} {shortened(command.name, 40)}",
            title=command.name + (f", line {command.line}" if command.line else ""),
        )
        lanes = [_cell(command, lifetimes, buffer, colour) for buffer, colour in columns.items()]
        if command.workgroups:
            grid = "×".join(map(str, command.workgroups))
            label = join(
                label, div(f"{SMALL}font-size:10px;line-height:11px;", f"{grid} workgroups")
            )
        if has_live_bytes:
            lanes.append(_alive(recorded, number))
        rows.append(_row(label, lanes, shares, f"command-{number}"))
    left_out = [
        counted(count, noun)
        for count, noun in (
            (len(commands) - len(shown), "command"),
            (len(touched) - len(columns), "buffer"),
        )
        if count
    ]
    legend = "R is read and W is written."
    if has_live_bytes:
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
    if left_out:
        legend += f" Not shown: {' and '.join(left_out)}."
    return frame(
        "recording",
        recorded.title,
        _summary(recorded),
        findings_html(recorded.findings),
        div("overflow-x:auto;", div(f"min-width:{_LABEL_WIDTH + 45 * sum(shares)}px;", rows)),
        note(legend),
        below,
    )


def recording_picture(recorded: RecordingFacts) -> Picture:
    return Picture(recording_text(recorded), recording_html(recorded))
