"""The difference between two printouts of IR, ignoring the names of SSA values.

Lines are matched with all names blanked out. A second walk tracks what each definition is now
called, and marks a matched line as changed if it uses another value than it did.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import count, zip_longest
from typing import NamedTuple

from rapidfuzz import fuzz, process
from rapidfuzz.distance import Indel

from hal_explore.reader.lexer import SUFFIX

_NAME = re.compile(rf"[%^]{SUFFIX}")
_MENTION = re.compile(rf"([%^]{SUFFIX})(?:(?=((?::\d+)?(?:, %{SUFFIX})*+ = |: ))|)")
_TOKEN = re.compile(rf"[%^]{SUFFIX}|[\w.]+|\s+|.")
_OP = re.compile(r'\n *+(?:%[^=\n]*+= )?"?(?:[a-z_]\w*+\.\w|return\b|module\b|call\b)')
_ALIKE, _REACH = 55, 12
"""Lines are side by side if they score this much out of 100, within this many lines."""
_LONGEST_LINE, _MOST_CELLS = 20_000, 1 << 31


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
        self._renamed: dict[int, set[int]] = {}
        """For a new line that is otherwise the same, which of its mentions are of other values."""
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
        others = set[int]()
        pairs = zip_longest(before, after[: len(before)], fillvalue=("", ""))
        for place, ((name, defines), (now, _)) in enumerate(pairs):
            if defines:
                names[name] = now
            elif name[0] == "%" and names.get(name, name) != now:
                others.add(place)
        if others and row.new is not None and len(before) == len(after):
            self._renamed[row.new] = others
        return bool(others)

    def marked(self, row: Row) -> tuple[list[tuple[str, bool]], list[tuple[str, bool]]]:
        """The two lines in pieces, each with whether it differs."""
        lines = [
            "" if n is None else side[n][:_LONGEST_LINE]
            for n, side in ((row.old, self.old), (row.new, self.new))
        ]
        if row.old is None or row.new is None or not row.is_changed:
            return [(lines[0], False)], [(lines[1], False)]
        tokens = [_TOKEN.findall(line) for line in lines]
        others = self._renamed.get(row.new, ())
        keys = [[*_keys(own, others, side)] for side, own in enumerate(tokens)]
        sides: tuple[list[tuple[str, bool]], list[tuple[str, bool]]] = [], []
        for tag, *ends in Indel.opcodes(keys[0], keys[1]).as_list():
            for side, own, start, stop in zip(sides, tokens, ends[::2], ends[1::2], strict=True):
                if stop > start:
                    side.append(("".join(own[start:stop]), tag != "equal"))
        return sides

    @property
    def counts(self) -> tuple[int, int]:
        """How many lines were removed, and how many added. An edited line counts as both."""
        changed = [row for row in self.rows if row.is_changed]
        return sum(row.old is not None for row in changed), sum(
            row.new is not None for row in changed
        )

    def shown(self, context: int = 2) -> list[Row | int]:
        """The changes with the lines around them. A number stands for that many lines left out."""
        near = {
            i + step
            for i, row in enumerate(self.rows)
            if row.is_changed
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


def _keys(tokens: Sequence[str], others: Collection[int], side: int) -> Iterator[str]:
    """A key for each token, such that tokens that count as the same have equal keys."""
    mentions = count()
    for token in tokens:
        if len(token) > 1 and token[0] in "%^":
            yield f"%{side}" if next(mentions) in others else "%"
        else:
            yield token.strip()


def _paired(removed: Sequence[str], added: Sequence[str], old: int, new: int) -> Iterator[Row]:
    """Rows for a block of removed and added lines, with similar lines side by side."""
    j = 0
    for i, line in enumerate(removed):
        nearby = [candidate[:400] for candidate in added[j : j + _REACH]]
        best = (
            process.extractOne(line[:400], nearby, scorer=fuzz.ratio, score_cutoff=_ALIKE)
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
