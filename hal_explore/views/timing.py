"""A recording that has times: its slowest commands, and a roofline."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup

from hal_explore.analysis.program.commands import CommandFacts
from hal_explore.analysis.program.recording import RecordingFacts
from hal_explore.analysis.program.timing import Timing
from hal_explore.errors import counted
from hal_explore.views.findings import findings_html, findings_text
from hal_explore.views.html import (
    MONO,
    Picture,
    binding_colour,
    div,
    frame,
    join,
    note,
    short_size,
    shortened,
    span,
    table,
    tint,
)
from hal_explore.views.roofline import Point, roofline
from hal_explore.views.units import prefixed, time_text

_SHOWN = 12
_UNKNOWN = "unknown"


class _Row(NamedTuple):
    command: CommandFacts
    seconds: float
    flops: int | None

    def cells(self) -> list[str]:
        """Its FLOPs and bytes, and the rate of each."""
        size, bound = self.command.bytes, "" if self.command.has_exact_bytes else "≤ "
        return [
            _UNKNOWN if self.flops is None else prefixed(self.flops, "FLOP"),
            prefixed(self.flops / self.seconds, "FLOP/s") if self.flops and self.seconds else "",
            _UNKNOWN if size is None else bound + short_size(size),
            bound + prefixed(size / self.seconds, "B/s") if size and self.seconds else "",
        ]

    def work_text(self) -> str:
        flops, flop_rate, size, byte_rate = self.cells()
        parts = [
            "FLOPs unknown"
            if self.flops is None
            else " at ".join(filter(None, (flops, flop_rate))),
            "bytes unknown" if size == _UNKNOWN else " at ".join(filter(None, (size, byte_rate))),
        ]
        return "; ".join(parts)

    def text(self, total: float) -> str:
        time = f"{time_text(self.seconds)} ({self.seconds / total:.0%})"
        return f"{self.command.number} {self.command.name}: {time}; {self.work_text()}"


def work_text(recorded: RecordingFacts, timing: Timing, number: int) -> str:
    """A command's FLOPs and bytes, with their rates if it was timed."""
    seconds = timing.seconds[number] or 0
    return _Row(recorded.commands[number], seconds, recorded.flops[number]).work_text()


def _points(rows: Sequence[_Row]) -> Iterator[Point]:
    for command, seconds, flops in rows:
        if flops and seconds and (size := command.bytes):
            yield Point(
                command.number, flops / size, flops / seconds, seconds, command.has_exact_bytes
            )


def _table(rows: Sequence[_Row], total: float) -> Markup:
    def share(seconds: float) -> Markup:
        width = 90 * seconds / (rows[0].seconds or 1)
        paint = f"background-color:{tint(binding_colour(0), 0.6)};"
        bar = span(f"display:inline-block;height:9px;margin-right:5px;width:{width:.0f}px;{paint}")
        return span("white-space:nowrap;", bar, f"{seconds / total:.0%}")

    return table(
        ("command", "time", "share", "FLOPs", "", "bytes", ""),
        (
            [
                span(
                    MONO,
                    f"{row.command.number} {shortened(row.command.name, 54)}",
                    title=row.command.name,
                ),
                span("white-space:nowrap;", time_text(row.seconds)),
                share(row.seconds),
                *(span("white-space:nowrap;", cell) for cell in row.cells()),
            ]
            for row in rows
        ),
    )


def _roof_text(timing: Timing) -> str:
    if not (roof := timing.roof):
        return "No roof was measured."
    return (
        f"The roof is what our own kernels reached on {roof.device}, not its peak: "
        f"{prefixed(roof.flops_per_second, 'FLOP/s')} in an f32 product, "
        f"{prefixed(roof.bytes_per_second, 'B/s')} over 128 MiB, and "
        f"{prefixed(roof.cached_bytes_per_second, 'B/s')} over 512 KiB."
    )


def _slowest_first(recorded: RecordingFacts, timing: Timing) -> list[_Row]:
    columns = zip(recorded.commands, timing.seconds, recorded.flops, strict=True)
    rows = [_Row(command, time, flops) for command, time, flops in columns if time is not None]
    return sorted(rows, key=lambda row: -row.seconds)


def roofline_html(recorded: RecordingFacts, timing: Timing) -> Markup:
    """Empty if no command has a place on it."""
    rows = _slowest_first(recorded, timing)
    points = list(_points(rows))
    legend = f"A dot is a dispatch, and a larger one took longer. {_roof_text(timing)}"
    if not all(point.is_exact for point in points):
        legend += " A hollow one may touch fewer bytes."
    if unplotted := len(rows) - len(points):
        legend += f" Not drawn: {counted(unplotted, 'command')} whose FLOPs are zero or unknown."
    return join(roofline(points, timing.roof), note(legend)) if points else join()


def timing_picture(recorded: RecordingFacts, timing: Timing) -> Picture:
    rows = _slowest_first(recorded, timing)
    total, shown, rest = sum(row.seconds for row in rows), rows[:_SHOWN], rows[_SHOWN:]
    count = counted(len(recorded.commands), "command")
    summary = [
        timing.code,
        count if len(rows) == len(recorded.commands) else f"{len(rows):,} of {count} timed",
        f"{time_text(total)} in sum",
    ]
    more = f"and {len(rest):,} more, of {time_text(sum(row.seconds for row in rest))} in sum"
    method = f"Each time is {timing.method}."
    lines = [
        f"Profile of {recorded.title}: {', '.join(summary)}",
        *(f"  {row.text(total or 1)}" for row in shown),
        *([f"  {more}"] if rest else []),
        f"  {method}",
        f"  {_roof_text(timing)}",
        *findings_text(recorded.findings),
    ]
    html = frame(
        "profile",
        recorded.title,
        summary,
        findings_html(recorded.findings),
        div("overflow-x:auto;", _table(shown, total or 1)),
        note(f"{more.capitalize()}. {method}" if rest else method),
        roofline_html(recorded, timing),
    )
    return Picture("\n".join(lines), html)
