"""Submissions, barriers and waits, as lines between the commands of a recording."""

from collections.abc import Mapping, Sequence

from markupsafe import Markup

from hal_explore.analysis.program.commands import RecordedBuffer
from hal_explore.analysis.program.events import RecordedEvent
from hal_explore.errors import listed
from hal_explore.views.html import LINE, MONO, SMALL, div, short_size, span, tint

_GREY = "#808690"
_SLOTS_SHOWN = 12


def _commands(runs: Sequence[range]) -> str:
    texts = [str(run[0]) if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs]
    noun = "command" if sum(map(len, runs)) == 1 else "commands"
    return f"{noun} {listed(texts, 4)}"


def _summary(event: RecordedEvent) -> str:
    after = f"after {_commands(event.waits_for)}" if event.waits_for else "waiting for no command"
    match event.kind:
        case "barrier":
            return "barrier"
        case "execute":
            mode = "reusable" if event.is_reusable else "one-shot"
            return f"execute a {mode} command buffer, {after}"
        case "alloca":
            return f"alloca {event.ranges[0].buffer.name}, {short_size(event.ranges[0].length)}"
        case "dealloca":
            return f"dealloca {event.ranges[0].buffer.name}, {after}"
        case "await":
            return f"the host waits for {_commands(event.waits_for)}"


def event_text(event: RecordedEvent) -> str:
    if event.kind == "execute" and event.ranges:
        slots = (f"{slot} = {bytes}" for slot, bytes in enumerate(event.ranges))
        return f"{_summary(event)}; binding table {listed(slots, _SLOTS_SHOWN)}"
    return _summary(event)


def _binding_table(event: RecordedEvent, colours: Mapping[RecordedBuffer, str]) -> Markup:
    chip = f"{MONO}font-size:10px;display:inline-block;border-radius:3px;padding:0 5px;margin:1px 0 1px 4px;"
    slots = [
        span(
            f"{chip}background-color:{tint(colours.get(bytes.buffer, _GREY), 0.25)};",
            f"slot {slot}: {bytes}",
        )
        for slot, bytes in enumerate(event.ranges[:_SLOTS_SHOWN])
    ]
    more = len(event.ranges) - len(slots)
    return div("", span(SMALL, "binding table"), slots, f" and {more:,} more" if more else None)


def event_html(event: RecordedEvent, colours: Mapping[RecordedBuffer, str]) -> Markup:
    title = f"{event_text(event)}; line {event.line}"
    if event.kind == "barrier":
        return div(f"border-top:2px dashed {_GREY};", title=title)
    style = f"border-top:1px solid {LINE};font-size:11px;padding:1px 6px;"
    if event.kind != "execute":
        return div(f"{style}{SMALL}", _summary(event), title=title)
    return div(
        f"{style}background-color:{tint(_GREY, 0.14)};",
        span("font-weight:bold;", _summary(event)),
        _binding_table(event, colours) if event.ranges else None,
        title=title,
    )
