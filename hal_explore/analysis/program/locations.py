"""The lines of a user's model that an op came from, by the `loc(...)` that IREE gave it."""

import re
from typing import NamedTuple

from xdsl.ir import Operation

from hal_explore.dialects.hal.executable import enclosing_function
from hal_explore.dialects.origin import position_of

_STANDARD_INPUT = "<stdin>"
_PART = re.compile(
    r'"(?P<file>(?:[^"\\]|\\.)*)"(?::(?P<line>\d+))?|(?P<alias>#[\w$.]+)|[()]|\bat\b'
)
_MOST_PARTS = 10_000


class SourceLine(NamedTuple):
    file: str
    line: int
    text: str
    """Empty unless the line is in the program that was compiled."""


def source_lines(op: Operation, name: str, program: str) -> list[SourceLine]:
    """`program` is the text that IREE read from its standard input, and `name` what to call it."""
    if (position := position_of(op)) is None:
        return []
    lines, found = program.split("\n"), list[SourceLine]()
    places = set(_places(position.written, position.source.aliases))
    # What IREE makes for a whole function, such as its results' storage, has that function's place.
    if function := position_of(enclosing_function(op)):
        places = places - set(_places(function.written, function.source.aliases)) or places
    for file, line in places:
        if file == _STANDARD_INPUT and 0 < line <= len(lines):
            found.append(SourceLine(name, line, lines[line - 1].strip()))
        elif line and file != _STANDARD_INPUT:
            found.append(SourceLine(file, line, ""))
    return sorted(set(found))


def _places(location: str, aliases: dict[str, str]) -> list[tuple[str, int]]:
    """The files and lines of a location. Of a `callsite(callee at caller)`, only the callee's."""
    found: list[tuple[str, int]] = []
    pending, seen = [location], set[str]()
    while pending and len(seen) < _MOST_PARTS:
        depth, caller_depth = 0, None
        for part in _PART.finditer(pending.pop()):
            depth += {"(": 1, ")": -1}.get(part[0], 0)
            if caller_depth is not None and depth >= caller_depth:
                continue
            caller_depth = depth if part[0] == "at" else None
            if part["line"]:
                found.append((part["file"], int(part["line"])))
            elif part["alias"] and part["alias"] not in seen:
                seen.add(part["alias"])
                pending.append(aliases.get(part["alias"], ""))
    return found
