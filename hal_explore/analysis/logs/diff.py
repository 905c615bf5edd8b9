"""The difference between two printouts of IR, ignoring the names of SSA values.

Lines are matched with all names blanked out. A second walk tracks what each definition is now
called, and marks a matched line as changed if it uses another value than it did.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from rapidfuzz import fuzz, process
from rapidfuzz.distance import Indel, Postfix, Prefix

from hal_explore.reader.lexer import SUFFIX

_NAME = re.compile(rf"[%^]{SUFFIX}")
_MENTION = re.compile(rf"([%^]{SUFFIX})(?:(?=((?::\d+)?(?:, %{SUFFIX})*+ = |: ))|)")
_TOKEN = re.compile(rf"[%^]{SUFFIX}|[\w.]{{1,128}}|\s+|.")
_OP = re.compile(r'\n *+(?:%[^=\n]*+= )?"?(?:[a-z_]\w*+\.\w|return\b|module\b|call\b)')
_ALIKE, _REACH = 55, 12
"""Lines are side by side if they score this much out of 100, within this many lines."""
_MOST_CELLS = 1 << 31
_COMPARED = 200
"""The characters at each end of a line by which it is paired. The middle is often boilerplate."""

Pieces = list[tuple[str, bool]]
"""A line's text in order, each piece with whether it differs."""


def op_count(text: str) -> int:
    return len(_OP.findall(f"\n{text}"))


def _numbered(text: str) -> list[int]:
    """For each mention of a value or block, a number for its definition. A name may be defined again."""
    numbers: dict[str, int] = {}
    found: list[int] = []
    for name, defines in _MENTION.findall(text):
        if defines or name not in numbers:
            numbers[name] = len(found)
        found.append(numbers[name])
    return found


def _squeezed(text: str) -> str:
    """The text without spaces or the names of values, which a pass may change to no effect."""
    return _NAME.sub("%", text).replace(" ", "")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def is_renaming(old: str, new: str) -> bool:
    if old == new or old.count("\n") != new.count("\n"):
        return old == new
    return _squeezed(old) == _squeezed(new) and _numbered(old) == _numbered(new)


class Row(NamedTuple):
    """Line numbers from 0. A line that was added or removed has None beside it."""

    old: int | None
    new: int | None
    is_changed: bool


class Diff:
    def __init__(self, old: str | None, new: str) -> None:
        self.old = [] if old is None else old.split("\n")
        self.new = new.split("\n")
        self._versions = old or "", new
        self._first_lines: dict[str, list[int | None]] = {}
        self._now_called: dict[int, list[str]] = {}
        """For an old line, the new name of each value that it mentions, unless the new line has the same."""
        self.rows = list(self._rows())

    def _rows(self) -> Iterator[Row]:
        old, new = self.old, self.new
        shortest = min(len(old), len(new))
        head = next((i for i in range(shortest) if old[i] != new[i]), shortest)
        tail = next(
            (i for i in range(shortest - head) if old[-1 - i] != new[-1 - i]), shortest - head
        )
        yield from (Row(i, i, False) for i in range(head))
        a, b = (
            _squeezed("\n".join(lines[head : len(lines) - tail])).split("\n")[
                : len(lines) - tail - head
            ]
            for lines in (old, new)
        )
        blocks = [] if len(a) * len(b) > _MOST_CELLS else Indel.opcodes(a, b).as_matching_blocks()
        names: dict[str, str] = {}
        i = j = 0
        for start_a, start_b, size in (*blocks, (len(a), len(b), 0)):
            for row in _paired(a[i:start_a], b[j:start_b], head + i, head + j):
                self._follow(row, names)
                yield row
            for k in range(size):
                row = Row(head + start_a + k, head + start_b + k, False)
                yield row._replace(is_changed=True) if self._follow(row, names) else row
            i, j = start_a + size, start_b + size
        # The same text may now mean other values, up to the end of the region that changed.
        is_in_reach = any(name != now for name, now in names.items())
        depth = min(
            (_indent(line) for line in old[head : len(old) - tail] if "%" in line), default=0
        )
        for row in (Row(len(old) - k, len(new) - k, False) for k in range(tail, 0, -1)):
            if is_in_reach and (line := old[row.old or 0]).lstrip().startswith("}"):
                is_in_reach = _indent(line) >= depth
            yield row._replace(is_changed=True) if is_in_reach and self._follow(row, names) else row

    def _follow(self, row: Row, names: dict[str, str]) -> bool:
        """Note what the row's definitions are now called, and say whether it uses other values."""
        if row.old is None:
            return False
        before = _MENTION.findall(self.old[row.old])
        after = [] if row.new is None else _MENTION.findall(self.new[row.new])
        uses_others = False
        now_called: list[str] = []
        pairs = zip_longest(before, after[: len(before)], fillvalue=("", ""))
        for (name, defines), (now, _) in pairs:
            if defines:
                names[name] = now
            elif name[0] == "%" and names.get(name, name) != now:
                uses_others = True
            now_called.append(names.get(name, name) if name[0] == "%" else now)
        if uses_others:
            self._now_called[row.old] = now_called
        return uses_others

    def marked(self, row: Row) -> tuple[Pieces, Pieces]:
        """The old and the new line in pieces."""
        lines = [
            "" if n is None else side[n] for n, side in ((row.old, self.old), (row.new, self.new))
        ]
        if row.old is None or row.new is None or not row.is_changed:
            return [(lines[0], False)], [(lines[1], False)]
        tokens = [_TOKEN.findall(line) for line in lines]
        keys = [[token.strip() for token in own] for own in tokens]
        # An old value counts as the same if the new line has it under its new name.
        now_called = self._now_called.get(row.old) or _NAME.findall(lines[1])
        places = (place for place, key in enumerate(keys[0]) if _NAME.fullmatch(key))
        for place, name in zip(places, now_called, strict=False):
            keys[0][place] = name
        sides: tuple[Pieces, Pieces] = [], []
        for tag, *ends in _edits(keys[0], keys[1]):
            for side, own, start, stop in zip(sides, tokens, ends[::2], ends[1::2], strict=True):
                if stop > start:
                    side.append(("".join(own[start:stop]), tag != "equal"))
        return sides

    @cached_property
    def has_changes(self) -> bool:
        """Whether there is an old version, and it differs."""
        return bool(self.old) and any(row.is_changed for row in self.rows)

    def is_repeated(self, row: Row, text: str) -> bool:
        """Whether some text of an added or removed line is also above it, or in the other version."""
        if text not in self._first_lines:
            self._first_lines[text] = [
                None if (place := version.find(text)) < 0 else version.count("\n", 0, place)
                for version in self._versions
            ]
        first_old, first_new = self._first_lines[text]
        return (first_old, first_new) != (row.old, row.new)

    @property
    def counts(self) -> tuple[int, int]:
        """How many lines were removed, and how many added. An edited line counts as both."""
        changed = [row for row in self.rows if row.is_changed]
        return sum(row.old is not None for row in changed), sum(
            row.new is not None for row in changed
        )

    def shown(self, context: int = 2, also: Collection[int] = ()) -> list[Row | int]:
        """The changes, and the rows at the indices `also`, with the lines around them.

        A number stands for that many lines left out.
        """
        near = {
            i + step
            for i, row in enumerate(self.rows)
            if row.is_changed or i in also
            for step in range(-context, context + 1)
        }
        found: list[Row | int] = []
        for i, row in enumerate(self.rows):
            if i in near:
                found.append(row)
            elif found and isinstance(skipped := found[-1], int):
                found[-1] = skipped + 1
            else:
                found.append(1)
        return found

    def __str__(self) -> str:
        lines: list[str] = []
        for row in self.shown():
            if isinstance(row, int):
                lines.append("  …")
            elif not row.is_changed:
                lines.append(f"  {self.new[row.new or 0]}")
            else:
                sides = ("-", self.old, row.old), ("+", self.new, row.new)
                lines += [f"{sign} {own[n]}" for sign, own, n in sides if n is not None]
        return "\n".join(lines)


def _edits(old: Sequence[str], new: Sequence[str]) -> list[tuple[str, int, int, int, int]]:
    """Opcodes as difflib has them. Of huge lines, such as weights, only the equal ends are matched."""
    head = Prefix.similarity(old, new)
    tail = Postfix.similarity(old[head:], new[head:])
    old_end, new_end = len(old) - tail, len(new) - tail
    if (old_end - head) * (new_end - head) <= _MOST_CELLS:
        return Indel.opcodes(old, new).as_list()
    return [
        ("equal", 0, head, 0, head),
        ("replace", head, old_end, head, new_end),
        ("equal", old_end, len(old), new_end, len(new)),
    ]


def _ends(line: str) -> str:
    return line if len(line) <= 2 * _COMPARED else line[:_COMPARED] + line[-_COMPARED:]


def _paired(removed: Sequence[str], added: Sequence[str], old: int, new: int) -> Iterator[Row]:
    """Rows for a block of removed and added lines, with similar lines side by side."""
    j = 0
    for i, line in enumerate(removed):
        nearby = [_ends(candidate) for candidate in added[j : j + _REACH]]
        best = (
            process.extractOne(_ends(line), nearby, scorer=fuzz.ratio, score_cutoff=_ALIKE)
            if nearby
            else None
        )
        if best is None:
            yield Row(old + i, None, True)
            continue
        yield from (Row(None, new + k, True) for k in range(j, j + best[2]))
        yield Row(old + i, new + j + best[2], True)
        j += best[2] + 1
    yield from (Row(None, new + k, True) for k in range(j, len(added)))
