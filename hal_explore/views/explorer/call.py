"""A recording as data: its commands, its tensors and its findings."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from hal_explore.analysis.program.commands import CommandFacts, RecordedBuffer
from hal_explore.analysis.program.layers import repeated_layers
from hal_explore.analysis.program.meanings import meanings_of
from hal_explore.analysis.program.recording import RecordingFacts
from hal_explore.analysis.program.tensors import Operand
from hal_explore.analysis.program.timing import Timing
from hal_explore.dialects.origin import line_of
from hal_explore.views.command import command_remark
from hal_explore.views.events import event_text
from hal_explore.views.explorer.pages import Json
from hal_explore.views.export import computation_text
from hal_explore.views.findings import Mark
from hal_explore.views.kernel_names import kernel_kind, kernel_label
from hal_explore.views.recording import has_live_bytes, recording_summary
from hal_explore.views.timing import roofline_html, work_text

_MOST_RUNS = 64
"""A slice in more pieces is drawn as one hatched block, from its first byte to its last."""


class _Names(NamedTuple):
    name: str
    label: str
    kind: str


def _names_of(command: CommandFacts) -> _Names:
    """Before there are dispatches, most ops have one name, and their bodies tell them apart."""
    written = command.export and command.export.as_written
    if body := written and computation_text(written):
        return _Names(command.name, body, body)
    return _Names(command.name, kernel_label(command.name), kernel_kind(command.name))


def _is_outlined(command: CommandFacts) -> bool:
    """Whether its bindings are ours, since the user's IR has no layouts yet."""
    return command.export is not None and command.export.as_written is not None


def _operand_data(operand: Operand, buffers: Mapping[RecordedBuffer, int]) -> dict[str, Json]:
    ranges = operand.ranges
    data: dict[str, Json] = {
        "buffer": buffers[ranges[0].buffer],
        "start": ranges[0].offset,
        "end": ranges[-1].end,
        "size": operand.size,
        "type": operand.type_name,
        "binding": operand.binding,
    }
    if operand.access == "unknown":
        data["isUnknown"] = True
    if len(ranges) > 1:
        data["pieces"] = len(ranges)
    if 1 < len(ranges) <= _MOST_RUNS:
        data["runs"] = [(part.offset, part.end) for part in ranges]
    return data


def _findings_data(facts: RecordingFacts, marks: Sequence[Mark]) -> list[Json]:
    own = (
        {"kind": found.kind, "message": found.message, "command": found.command, "line": found.line}
        for found in facts.findings
    )
    return [*({**mark._asdict(), "html": str(mark.html)} for mark in marks), *own]


def _timing_data(facts: RecordingFacts, timing: Timing) -> Json:
    return {"code": timing.code, "method": timing.method, "roofline": roofline_html(facts, timing)}


def call_data(
    facts: RecordingFacts, kernels: Mapping[Operation, int], marks: Sequence[Mark]
) -> dict[str, Json]:
    """`kernels` numbers the module's export ops."""
    flow, timing = facts.flow, facts.timing
    buffers = {buffer: number for number, buffer in enumerate(facts.buffers)}
    named = [*map(_names_of, facts.commands)]
    name_numbers = {names: number for number, names in enumerate(dict.fromkeys(named))}
    commands: list[Json] = [
        {
            "name": name_numbers[named[command.number]],
            "line": command.line,
            "kernel": command.export and kernels.get(command.export.op),
            "kernelLine": command.export and line_of(command.export.code),
            "hasKernel": command.export is not None,
            "hasBindings": not _is_outlined(command),
            "isExact": command.is_exact,
            "seconds": timing and timing.seconds[command.number],
            "reads": [
                _operand_data(read.operand, buffers) | {"tensors": [t.number for t in read.tensors]}
                for read in reads
            ],
        }
        for command, reads in zip(facts.commands, flow.reads, strict=True)
    ]
    # Two layers often have kernels of their own, which differ only in their numbers.
    keys = [
        (names.label, *(own.operand.size for own in (*reads, *writes)))
        for names, reads, writes in zip(named, flow.reads, flow.writes, strict=True)
    ]
    return {
        "name": facts.name,
        "arguments": facts.arguments,
        "summary": recording_summary(facts, other_findings=len(marks)),
        "names": [names._asdict() for names in name_numbers],
        "buffers": [{"name": b.name, "lifetime": b.lifetime, "size": b.size} for b in buffers],
        "commands": commands,
        "tensors": [
            _operand_data(tensor.operand, buffers)
            | {"writer": tensor.writer, "readers": tensor.readers}
            for tensor in flow.tensors
        ],
        "alive": facts.live_bytes if has_live_bytes(facts) else None,
        "timing": timing and _timing_data(facts, timing),
        "layers": [layers._asdict() for layers in repeated_layers(keys)],
        "events": [{"before": event.before, "text": event_text(event)} for event in facts.events],
        "findings": _findings_data(facts, marks),
    }


def command_data(facts: RecordingFacts, number: int) -> Json:
    """What takes too long to work out for every command before one is selected."""
    command = facts.commands[number]
    export = command.export
    return {
        "work": facts.timing and work_text(facts, facts.timing, number),
        "remark": command_remark(command),
        "workgroups": command.workgroups,
        "workload": [*map(str, command.workload)],
        "bindings": [] if _is_outlined(command) else [*map(str, command.bindings)],
        "constants": [
            {"meaning": found.meaning, "formula": found.formula, "value": f"{found.value:,}"}
            for found in meanings_of(command)
        ],
        "subspans": [
            {"line": subspan.line, "binding": export.layout.flat_index(*subspan.slot)}
            for subspan in export.subspans
        ]
        if export and not _is_outlined(command)
        else [],
    }
