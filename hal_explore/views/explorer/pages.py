"""What the browser may ask of Python. A widget answers when asked, and a report has every answer."""

import gzip
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from hal_explore.errors import Error, InternalError

Json = str | int | float | bool | Sequence["Json"] | Mapping[str, "Json"] | None
Question = tuple[str, *tuple[int, ...]]
"""A topic, and the numbers of what is asked about, as in `("command", 0, 12)`."""
START: Question = ("start",)
"""Every page answers this, with its `kind`, which picks the browser's view of it, and its `tab`."""


class Page(Protocol):
    def answer(self, question: Question) -> Json: ...

    def questions(self) -> Iterable[Question]:
        """All that a reader with no kernel can ask, after `START`."""
        ...


@dataclass(frozen=True)
class PicturePage:
    """A static picture. `html` must come of `views/html.py`, which escapes users' text."""

    tab: str
    html: str

    def answer(self, question: Question) -> Json:
        return {"kind": "picture", "tab": self.tab, "html": str(self.html)}

    def questions(self) -> Iterable[Question]:
        return ()


def key_of(question: Question) -> str:
    return "/".join(map(str, question))


def answer_or_error(page: Page, question: Question) -> Json:
    """What cannot be answered is shown in its place, and spoils no other answer."""
    try:
        return page.answer(question)
    except InternalError:
        raise
    except Error as error:
        return {"error": str(error)}


def to_json(value: Json) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False, check_circular=False)


def packed(value: Json) -> bytes:
    """For a widget's message, where time counts for more than size."""
    return gzip.compress(to_json(value).encode(), compresslevel=1, mtime=0)
