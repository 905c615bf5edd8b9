"""The live views of a recording and of one of its commands."""

import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import ipywidgets
from markupsafe import Markup

from hal_explore.analysis.program.commands import CommandFacts
from hal_explore.analysis.program.recording import RecordingFacts
from hal_explore.errors import Error
from hal_explore.views.buffer_view import view_picture
from hal_explore.views.command import command_picture
from hal_explore.views.html import Child, error_box, join, note, section
from hal_explore.views.live.panel import Explorer, Panel, on_change
from hal_explore.views.recording import COMMANDS_SHOWN, recording_html, recording_picture

_WIDE_LABEL = {"description_width": "initial"}
_MOST_BOXES = 6


class LiveCommand(Protocol):
    number: int
    facts: CommandFacts

    @property
    def inputs(self) -> Sequence[Any]: ...
    @property
    def outputs(self) -> Sequence[Any]: ...
    def save(self, folder: str) -> Any: ...


class LiveRecording(Protocol):
    facts: RecordingFacts

    @property
    def commands(self) -> Sequence[LiveCommand]: ...


def _values(command: LiveCommand) -> Child:
    return [
        section(f"{side} {number}", Markup(view_picture(each.type, each.buffer).html))
        for side, views in (("Input", command.inputs), ("Output", command.outputs))
        for number, each in enumerate(views)
    ]


def _saved(command: LiveCommand) -> Child:
    names = (f"command-{command.number}{f'-{n}' * (n > 1)}" for n in itertools.count(1))
    path = command.save(next(each for each in names if not os.path.lexists(each)))
    return note(f"Saved {path}; its first lines say how to run it.")


def _buttons(chosen: Callable[[], LiveCommand], show: Callable[[Child], None]) -> list[Any]:
    def button(label: str, action: Callable[[LiveCommand], Child]) -> Any:
        def clicked(_: Any) -> None:
            show(note("Running the program up to this command…"))
            try:
                show(action(chosen()))
            except Error as error:
                show(error_box(error))

        made: Any = ipywidgets.Button(description=label)
        made.on_click(clicked)
        return made

    return [button("Show values", _values), button("Save reproducer", _saved)]


def explore_command(command: LiveCommand) -> Explorer:
    panel, picture = Panel(), command_picture(command.number, command.facts)

    def show(answer: Child) -> None:
        panel.html = join(answer, Markup(picture.html))

    show(None)
    return Explorer(lambda: picture, _buttons(lambda: command, show), panel)


def _shape_boxes(shapes: Sequence[str]) -> list[Any]:
    """One for each argument or, for a model with its weights as arguments, one for them all."""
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
    first: LiveRecording, record: Callable[[Sequence[str]], LiveRecording]
) -> Explorer:
    panel: Any = Panel()
    recording, number = first, -1
    shapes = _shape_boxes(first.facts.arguments)
    pager: Any = ipywidgets.BoundedIntText(
        step=COMMANDS_SHOWN,
        description="from command",
        style=_WIDE_LABEL,
        layout={"width": "200px"},
    )

    def chosen() -> Any:
        return recording.commands[number] if 0 <= number < len(recording.commands) else None

    def show(answer: Child = None, above: Child = None) -> None:
        command, count = chosen(), len(recording.commands)
        pager.max, pager.layout.display = (
            max(count - 1, 0),
            None if count > COMMANDS_SHOWN else "none",
        )
        for each in buttons:
            each.disabled = command is None
        below = (
            (answer, Markup(command_picture(command.number, command.facts).html))
            if command
            else note("Click a command for its ranges, constants and kernel.")
        )
        panel.html = join(above, recording_html(recording.facts, pager.value, below))

    def reshape() -> None:
        nonlocal recording
        texts = [text.strip() for each in shapes for text in each.value.split(",")]
        try:
            recording = first if texts == [*first.facts.arguments] else record(texts)
        except Error as error:
            return show(above=error_box(error))
        return show()

    def select(change: Any) -> None:
        nonlocal number
        # A click inside the kernel's listing lights up a value, and keeps the command.
        if change["new"].startswith("command-"):
            number = int(change["new"].removeprefix("command-"))
            show()

    buttons = _buttons(chosen, show)
    pager.observe(lambda _: show(), "value")  # pyright: ignore[reportUnknownLambdaType]
    on_change(shapes, reshape)
    panel.observe(select, "selected")
    return Explorer(lambda: recording_picture(recording.facts), [*shapes, pager, *buttons], panel)
