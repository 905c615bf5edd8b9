"""The live views of a recording and of one of its commands."""

import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import ipywidgets
from markupsafe import Markup

from hal_explore.abi.encoding import ViewType
from hal_explore.analysis.program.commands import CommandFacts
from hal_explore.analysis.program.recording import RecordingFacts
from hal_explore.errors import Error
from hal_explore.runtime.buffer import Buffer
from hal_explore.views.buffer_view import view_picture
from hal_explore.views.command import command_picture
from hal_explore.views.html import Child, error_box, join, note, section
from hal_explore.views.live.panel import Explorer, Panel, TextChange, on_change
from hal_explore.views.recording import COMMANDS_SHOWN, recording_html, recording_picture

_WIDE_LABEL = {"description_width": "initial"}
_MOST_BOXES = 6


class BufferViewLike(Protocol):
    """The attributes of `hx.BufferView` that this view uses."""

    @property
    def type(self) -> ViewType: ...
    @property
    def buffer(self) -> Buffer: ...


class CommandLike(Protocol):
    """The attributes of `hx.Command` that this view uses."""

    number: int
    facts: CommandFacts

    @property
    def inputs(self) -> Sequence[BufferViewLike]: ...
    @property
    def outputs(self) -> Sequence[BufferViewLike]: ...
    def save(self, folder: str) -> Path: ...


class RecordingLike(Protocol):
    """The attributes of `hx.Recording` that this view uses."""

    facts: RecordingFacts

    @property
    def commands(self) -> Sequence[CommandLike]: ...


def _values(command: CommandLike) -> Child:
    return [
        section(f"{side} {number}", Markup(view_picture(view.type, view.buffer).html))
        for side, views in (("Input", command.inputs), ("Output", command.outputs))
        for number, view in enumerate(views)
    ]


def _saved(command: CommandLike) -> Child:
    first = f"command-{command.number}"
    names = itertools.chain([first], (f"{first}-{copy}" for copy in itertools.count(2)))
    path = command.save(next(name for name in names if not os.path.lexists(name)))
    return note(f"Saved {path}; its first lines say how to run it.")


def _buttons(
    chosen: Callable[[], CommandLike | None], show: Callable[[Child], None]
) -> list[ipywidgets.Button]:
    def button(label: str, action: Callable[[CommandLike], Child]) -> ipywidgets.Button:
        def clicked(_: object) -> None:
            if (command := chosen()) is None:
                return
            show(note("Running the program up to this command…"))
            try:
                show(action(command))
            except Error as error:
                show(error_box(error))

        made = ipywidgets.Button(description=label)
        made.on_click(clicked)
        return made

    return [button("Show values", _values), button("Save reproducer", _saved)]


def explore_command(command: CommandLike) -> Explorer:
    panel = Panel()
    picture = command_picture(command.number, command.facts)

    def show(answer: Child) -> None:
        panel.html = join(answer, Markup(picture.html))

    show(None)
    return Explorer(lambda: picture, _buttons(lambda: command, show), panel)


def _shape_boxes(shapes: Sequence[str]) -> list[ipywidgets.Text]:
    """A text box for the shape of each argument or, if there are many, one box for all of them."""
    labelled = {f"argument {number}": (text, "200px") for number, text in enumerate(shapes)}
    if len(shapes) > _MOST_BOXES:
        labelled = {"arguments": (", ".join(shapes), "min(100%, 560px)")}
    return [
        ipywidgets.Text(
            text,
            description=label,
            continuous_update=False,
            style=_WIDE_LABEL,
            layout={"width": width},
        )
        for label, (text, width) in labelled.items()
    ]


def explore_recording(
    first: RecordingLike, record: Callable[[Sequence[str]], RecordingLike]
) -> Explorer:
    panel = Panel()
    recording = first
    number = -1  # Of the selected command.
    shapes = _shape_boxes(first.facts.arguments)
    pager = ipywidgets.BoundedIntText(
        step=COMMANDS_SHOWN,
        description="from command",
        style=_WIDE_LABEL,
        layout={"width": "200px"},
    )

    def chosen() -> CommandLike | None:
        return recording.commands[number] if 0 <= number < len(recording.commands) else None

    def show(answer: Child = None, above: Child = None) -> None:
        command, count = chosen(), len(recording.commands)
        pager.max = max(count - 1, 0)
        pager.layout.display = None if count > COMMANDS_SHOWN else "none"
        for button in buttons:
            button.disabled = command is None
        below = (
            (answer, Markup(command_picture(command.number, command.facts).html))
            if command
            else note("Click a command for its ranges, constants and kernel.")
        )
        panel.html = join(above, recording_html(recording.facts, pager.value, below))

    def reshape() -> None:
        nonlocal recording
        texts = [text.strip() for box in shapes for text in box.value.split(",")]
        try:
            recording = first if texts == [*first.facts.arguments] else record(texts)
        except Error as error:
            return show(above=error_box(error))
        return show()

    def select(change: TextChange) -> None:
        nonlocal number
        # A click inside the kernel's listing lights up a value, and keeps the command.
        if change["new"].startswith("command-"):
            number = int(change["new"].removeprefix("command-"))
            show()

    buttons = _buttons(chosen, show)
    pager.observe(lambda _: show(), "value")
    on_change(shapes, reshape)
    panel.observe(select, "selected")
    return Explorer(lambda: recording_picture(recording.facts), [*shapes, pager, *buttons], panel)
