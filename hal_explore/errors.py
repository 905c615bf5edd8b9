"""The one exception that bad input raises, and its wording."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rapidfuzz import fuzz, process

_EXCERPT_WIDTH = 110


@dataclass(frozen=True)
class Place:
    """A location in a user's text: `width` characters of one line. `line` and `column` count from 1."""

    file: str
    line: int
    column: int
    text: str
    width: int = 1

    @staticmethod
    def at(file: str, content: str, offset: int, width: int = 1) -> "Place":
        offset = min(offset, len(content.rstrip()))
        start = content.rfind("\n", 0, offset) + 1
        end = content.find("\n", offset)
        text = content[start : None if end < 0 else end].rstrip()
        return Place(file, content.count("\n", 0, start) + 1, offset - start + 1, text, width)

    def excerpt(self) -> str:
        """The line with a caret under the place, cut down where IREE's lines run long."""
        caret = self.column - 1
        indent = min(len(self.text) - len(self.text.lstrip()), caret)
        start = indent if caret - indent < _EXCERPT_WIDTH - 30 else caret - _EXCERPT_WIDTH // 2
        end = start + _EXCERPT_WIDTH
        before = "..." if start > indent else ""
        after = "..." if end < len(self.text) else ""
        shown = "".join(c if c.isprintable() else " " for c in self.text[start:end])
        marks = "^" * max(1, min(self.width, end - caret))
        gutter = f"{self.line:5}"
        return (
            f"{gutter} | {before}{shown}{after}\n"
            f"{' ' * len(gutter)} | {' ' * (len(before) + caret - start)}{marks}"
        )


class Error(Exception):
    """Bad input: IR, arguments or data.

    `.message` names the cause, `.hint` the likely fix, and `.line` the line of the IR, from 1.
    The last two are None where there is nothing to say.
    """

    __module__ = "hal_explore"

    def __init__(self, message: str, place: Place | None = None, hint: str | None = None) -> None:
        super().__init__(message, place, hint)
        self.message = message
        self.place = place
        self.hint = hint
        self.is_from_command = False
        """Whether it arose in compiling or running one of a program's commands."""
        self.find_recording: Callable[[], object] | None = None

    @cached_property
    def recording(self) -> Any:
        """If a command of a call could not run, the `Recording` of the call that far. Otherwise None.

        The call is made again for it, on the same device, from the module's first state.
        """
        return self.find_recording and self.find_recording()

    def __reduce__(self) -> tuple[type["Error"], tuple[object, ...]]:
        """What leads to a recording stays in its own process."""
        return type(self), self.args

    @property
    def line(self) -> int | None:
        """The line of the text that is at fault, from 1."""
        return self.place.line if self.place else None

    def __str__(self) -> str:
        lines = [self.message]
        if place := self.place:
            lines += [f"  --> {place.file}:{place.line}:{place.column}", place.excerpt()]
        if self.hint:
            lines.append(f"hint: {self.hint}")
        return "\n".join(lines)

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback."""
        notes: list[str] = getattr(self, "__notes__", [])
        return [*f"\x1b[1;31mhx.Error\x1b[0m: {self}".split("\n"), *notes]


class UnknownName(Error, KeyError):
    """A look-up by a name or key that does not exist."""

    __str__ = Error.__str__


class KernelFault(Error):
    """A kernel did what it must not, such as reach out of bounds. Other errors only stop it from running."""


class InternalError(Error):
    """A bug in hal_explore, whatever the input. Raise it `from` the exception that shows the bug."""

    @staticmethod
    def during(work: str, cause: Exception, place: Place | None = None) -> "InternalError":
        hint = "this is a bug in hal_explore; please report it with your input"
        return InternalError(f"internal error while {work}: {cause!r}", place, hint)


def suggest(name: str, known: Iterable[str]) -> str:
    """A hint for an unknown name: the closest known one, or else what there is."""
    names = list(known)
    if match := process.extractOne(name, names, scorer=fuzz.WRatio, score_cutoff=75):
        return f"did you mean '{match[0]}'?"
    return f"choose from {listed(names)}" if names else "there are none"


def listed(items: Iterable[object], limit: int = 12) -> str:
    """Join items with commas, as in "a, b and 3 more". Gives "none" if there are none."""
    words = [str(item) for item in items]
    if len(words) > limit:
        return f"{', '.join(words[:limit])} and {len(words) - limit} more"
    return ", ".join(words) or "none"


def counted(number: int, noun: str) -> str:
    """A number with its noun, as in "1 byte" and "2 bytes"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
