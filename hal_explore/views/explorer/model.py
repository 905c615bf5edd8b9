"""The explorer of a model: its IR, its kernels, and a recording of each function."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup
from xdsl.ir import Operation

from hal_explore.analysis.kernel.outline import Outline
from hal_explore.dialects.collector import collector_paused
from hal_explore.dialects.origin import line_of
from hal_explore.errors import Error, InternalError
from hal_explore.execution.recording import Replayable
from hal_explore.execution.snapshots import Snapshot
from hal_explore.formats.reproducer import save_reproducer
from hal_explore.views.buffer_view import values_html
from hal_explore.views.explorer.call import call_data, command_data
from hal_explore.views.explorer.pages import Json, Question
from hal_explore.views.explorer.text import text_data
from hal_explore.views.export import export_heading
from hal_explore.views.findings import Mark
from hal_explore.views.html import binding_colour, error_box, join
from hal_explore.views.kernel_names import kernel_kind, kernel_label
from hal_explore.views.layout import layout_picture
from hal_explore.views.module import is_long, module_facts, module_interface
from hal_explore.views.subspans import subspans_picture

_COLOURS_SENT = 64


class Entry(NamedTuple):
    """A host function, and the ways to record it."""

    name: str
    line: int | None
    declared: Sequence[str]
    """Its arguments, with "?" for what the IR leaves open."""
    first_recording: Callable[[], Replayable]
    record: Callable[[Sequence[str]], Replayable] | None


class Focus(NamedTuple):
    """What an explorer of one recording is about, and the command that it opens on."""

    kind: str
    command: int | None = None
    marks: Sequence[Mark] = ()
    html: str = ""
    """A picture for the top of the summary."""


class ModelPage:
    """Call `i` is the first recording of entry `i`. Those with other arguments come after them."""

    def __init__(
        self,
        name: str,
        outline: Outline | None,
        entries: Sequence[Entry],
        focus: Focus | None = None,
    ) -> None:
        self._name, self._outline, self._entries, self._focus = name, outline, entries, focus
        self._recordings: dict[int, Replayable] = {}
        self._next_call = itertools.count(len(entries))
        self._exports = [*outline.exports.items()] if outline else []

    def answer(self, question: Question) -> Json:
        match question:
            case ("text",):
                return self._outline and text_data(self._outline)
            case ("call", entry):
                return self._first_call(entry)
            case ("command", call, number):
                return command_data(self._recordings[call].facts, number)
            case ("kernel", number):
                return {"html": self._kernel_html(number)}
            case ("values", call, number):
                return {"html": _values(self._recordings[call].snapshot(number))}
            case ("save", call, number):
                return {"path": _saved(self._recordings[call], number)}
            case _:
                return self._start()

    def questions(self) -> Iterator[Question]:
        yield ("text",)
        for entry in range(len(self._entries)):
            yield "call", entry
            if recording := self._recordings.get(entry):
                yield from (("command", entry, n) for n in range(len(recording.facts.commands)))
        yield from (("kernel", number) for number in range(len(self._exports)))

    def first_questions(self) -> Iterator[Question]:
        """Those that a widget comes with. A long module opens first, and is then recorded."""
        yield ("text",)
        is_slow = not self._focus and self._outline and is_long(self._outline.module)
        if self._entries and not is_slow:
            yield "call", 0
        if self._focus and self._focus.command is not None:
            yield "command", 0, self._focus.command
        if self._exports and not self._entries:
            yield "kernel", 0

    def with_arguments(self, entry: int, arguments: Sequence[str]) -> Json:
        """The first arguments give the first recording again, which may have values."""
        first, record = self._recordings.get(entry), self._entries[entry].record
        if record is None or (first and [*arguments] == [*first.facts.arguments]):
            return self._call(entry)
        try:
            recording = record(arguments)
        except InternalError:
            raise
        except Error as error:
            return {"error": str(error)}
        self._recordings[call := next(self._next_call)] = recording
        return self._call(call)

    @collector_paused()
    def _start(self) -> Json:
        focus, whole = self._focus, None if self._focus else self._outline
        return {
            "kind": "model",
            "tab": "Model",
            "bindingColours": [binding_colour(index) for index in range(_COLOURS_SENT)],
            "subject": focus.kind if focus else "module",
            "title": self._name,
            "facts": module_facts(whole) if whole else [],
            "interface": whole and module_interface(whole),
            "picture": focus and focus.html,
            "command": focus and focus.command,
            "entries": [
                {
                    "name": entry.name,
                    "line": entry.line,
                    "declared": entry.declared,
                    "takesArguments": entry.record is not None,
                }
                for entry in self._entries
            ],
            "kernels": [
                {
                    "name": name,
                    "label": kernel_label(export.name),
                    "kind": kernel_kind(export.name),
                    "line": line_of(export.code),
                }
                for name, export in self._exports
            ],
        }

    @collector_paused()
    def _first_call(self, entry: int) -> Json:
        if entry not in self._recordings:
            self._recordings[entry] = self._entries[entry].first_recording()
        return self._call(entry)

    def _call(self, call: int) -> Json:
        marks = self._focus.marks if self._focus and call == 0 else ()
        kernels: dict[Operation, int] = {
            export.op: number for number, (_, export) in enumerate(self._exports)
        }
        return call_data(self._recordings[call].facts, kernels, marks) | {"id": call}

    def _kernel_html(self, number: int) -> Markup:
        _, export = self._exports[number]
        subspans = subspans_picture(export, export.subspans, remedy="each dispatch gives its own")
        pictures = layout_picture(export), subspans
        return join(export_heading(export), (Markup(picture.html) for picture in pictures))


def _values(snapshot: Snapshot) -> Markup:
    """A command that fails still has its inputs."""
    pictures = (
        values_html(f"{side} {number}", value.view.type, value.view.buffer)
        for side, values in (("Input", snapshot.inputs), ("Output", snapshot.outputs))
        for number, value in enumerate(values)
    )
    return join(snapshot.error and error_box(snapshot.error), pictures)


def _saved(call: Replayable, number: int) -> str:
    """In a new folder, so that no earlier reproducer is lost."""
    command = call.facts.commands[number]
    if command.export is None:
        raise Error(f"command {number} has no kernel to save")
    first = f"command-{number}"
    names = itertools.chain([first], (f"{first}-{copy}" for copy in itertools.count(2)))
    folder = Path(next(name for name in names if not os.path.lexists(name)))
    return str(save_reproducer(command.export, command, call.snapshot(number), folder))
