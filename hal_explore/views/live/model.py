"""The widget of a model's explorer."""

from collections.abc import Callable, Iterable
from typing import NotRequired, TypedDict, cast

import anywidget
import ipywidgets
import traitlets

from hal_explore.views.explorer.model import ModelPage
from hal_explore.views.explorer.pages import (
    START,
    Json,
    Question,
    answer_or_error,
    key_of,
    packed,
)
from hal_explore.views.explorer.scripts import style_sheet, widget_script
from hal_explore.views.html import Picture
from hal_explore.views.live.panel import Explorer


class _Request(TypedDict):
    """A question or, with `arguments`, an entry to record with them."""

    id: str
    question: NotRequired[list[str | int]]
    entry: NotRequired[int]
    arguments: NotRequired[list[str]]


class ModelPanel(anywidget.AnyWidget):
    _esm = widget_script()
    _css = style_sheet()

    answers = traitlets.Bytes().tag(sync=True)
    """What the first view needs, which then shows even while the kernel is busy with later cells."""
    selected = traitlets.Int(None, allow_none=True).tag(sync=True)
    """The number of the selected command."""

    def __init__(self, page: ModelPage, questions: Iterable[Question]) -> None:
        known = {key_of(question): answer_or_error(page, question) for question in questions}
        super().__init__(answers=packed({key_of(START): page.answer(START), **known}))
        self.page = page
        self.on_msg(_reply)


def _reply(panel: ipywidgets.Widget, request: _Request, _buffers: object) -> None:
    assert isinstance(panel, ModelPanel)
    # The browser waits for a reply, so even an interrupt or a bug must give one.
    answer: Json = {"error": "this was interrupted, or failed; JupyterLab's log has the cause"}
    try:
        if "question" in request:
            answer = answer_or_error(panel.page, cast(Question, tuple(request["question"])))
        else:
            answer = panel.page.with_arguments(
                request.get("entry", 0), request.get("arguments", ())
            )
    finally:
        panel.send({"id": request["id"]}, [packed(answer)])


def explore_model(picture: Callable[[], Picture], page: ModelPage) -> Explorer:
    return Explorer(picture, [], ModelPanel(page, page.first_questions()))
