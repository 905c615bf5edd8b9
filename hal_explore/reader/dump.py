"""Finds the modules, executables and functions in printed IR without parsing it.

A log is too long to parse. MLIR's printer closes a region with a `}` at the indentation of the op that
opened it, so a text search finds where each op ends. The result is a tree of `Part`s.
"""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from hal_explore.reader.lexer import STRING, SUFFIX

_PART = re.compile(
    r'\n( *+)"?(?:builtin\.)?((?:\w+\.)?module|\w+\.(?:executable(?:\.variant|\.source)?|func|initializer))(?![.\w])'
)
_SYMBOL = re.compile(
    rf'(?: (?:[a-zA-Z]\w*+))*? @({STRING}|[\w$.\-]+)|"\(\) <\{{.*?sym_name = ({STRING})'
)
_FIRST_OP = re.compile(r'\n[a-z"%]')
_DEFINITION = re.compile(rf"\n([#!]{SUFFIX}) = ")
_ALIAS = re.compile(rf"[#!]{SUFFIX}(?!<)")
_TRAILER = re.compile(r"(?:\s*+(?:#loc\d* = [^\n]*+|\{-#(?:[^#]++|#(?!-\}))*+#-\}))*+")
_LONG_STRING = re.compile(r'"0x[0-9A-Fa-f]{200}[0-9A-Fa-f]*+"')
_PARENS = r"[^()\n]*+"
for _ in range(24):
    _PARENS = rf'(?:[^()"\n]++|{STRING}|\({_PARENS}\))*+'  # pyright: ignore[reportConstantRedefinition]
_LOCATION = re.compile(rf" loc\({_PARENS}\)")
_NAMED_IN_PARENS = re.compile(r"\(#[\w.]++<")
_LONGEST_ALIAS = 1 << 20


@dataclass(eq=False)
class Part:
    """A module, executable, variant or function, between two offsets of its dump."""

    op: str
    name: str
    start: int
    end: int
    indent: int
    children: list["Part"] = field(default_factory=list["Part"])

    @cached_property
    def kind(self) -> str:
        """Such as "func" or "executable", which stays the same when a pass converts the op's dialect."""
        last = self.op.rpartition(".")[2]
        return (
            self.op
            if last == "module"
            else {"initializer": "func", "source": "executable"}.get(last, last)
        )

    def walk(self) -> Iterator["Part"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @cached_property
    def _members(self) -> set[str]:
        """The names of the symbols inside, which identify a module or variant across dumps."""
        inner = (
            child._members if "module" in child.kind else {child.name} for child in self.children
        )
        return set[str]().union(*inner) - {""}

    def is_same(self, other: "Part") -> bool:
        """Whether the two may be the same op in different dumps."""
        if self.kind != other.kind or (self.name != other.name and self.kind != "module"):
            return False
        if self.kind in ("func", "executable"):
            return True
        return not self._members.isdisjoint(other._members) or self._members == other._members

    def __str__(self) -> str:
        own = f" @{self.name}" if self.name else ""
        is_kernels = not own and "module" in self.op and len(self._members) == 1
        return f"{self.op}{own}" + (f" of @{min(self._members)}" if is_kernels else "")


def _part_at(text: str, match: re.Match[str], limit: int) -> Part:
    indent = len(match[1])
    line_end = text.find("\n", match.end(), limit)
    line_end = limit if line_end < 0 else line_end
    symbol = _SYMBOL.match(text, match.end(), line_end)
    end = line_end
    if text[line_end - 1] == "{":
        closer = text.find(f"\n{match[1]}}}", line_end, limit)
        end = limit if closer < 0 or (end := text.find("\n", closer + 1, limit)) < 0 else end
    name = (symbol[1] or symbol[2]).strip('"') if symbol else ""
    return Part(match[2], name, match.start() + 1, end, indent)


def root_of(text: str) -> tuple[Part, int | None]:
    """A dump's op, with no children yet, and where the dump ends, unless it was cut off.

    `text` starts with a line break.
    """
    first = _FIRST_OP.search(text)
    if first is None:
        return Part("", "", len(text), len(text), 0), None
    if match := _PART.match(text, first.start()):
        root = _part_at(text, match, len(text))
    else:
        other = re.compile(r'\n()(?:%[^=\n]*= )?"?([\w.]*)').match(text, first.start())
        assert other is not None
        root = _part_at(text, other, len(text))
    last_line = text[text.rfind("\n", 0, root.end) + 1 : root.end]
    is_whole = last_line.startswith("}") or (root.end < len(text) and "{" not in last_line[-1:])
    trailer = _TRAILER.match(text, root.end)
    return root, trailer.end() if is_whole and trailer else None


def find_parts(text: str, outer: Part) -> Part:
    """Fill in the children. Functions that are only declared are left out."""
    position = outer.start
    while (
        outer.kind != "func"
        and outer.indent < 64
        and (match := _PART.search(text, position, outer.end))
    ):
        part = _part_at(text, match, outer.end)
        if text.find("\n", part.start, part.end) >= 0:
            outer.children.append(find_parts(text, part) if part.indent > outer.indent else part)
        position = part.end
    return outer


def op_naming(text: str, outer: Part, op: str, symbol: str) -> Part | None:
    """The first op of a kind inside `outer` whose first symbol is this one, with all its regions."""
    pattern = re.compile(rf'\n( *+)"?({re.escape(op)})(?![.\w])')
    for match in pattern.finditer(text, outer.start, outer.end):
        part = _part_at(text, match, outer.end)
        if part.name == symbol:
            while text[part.end - 1] == "{":  # Its next region opens where one closes.
                closer = text.find(f"\n{match[1]}}}", part.end, outer.end)
                if closer < 0:
                    break
                part.end = text.index("\n", closer + 1)
            return part
    return None


def excerpt(text: str, root: Part, part: Part, around: Part | None = None) -> str:
    """A dump with only one part of its op, on the same lines, and at most the op `around` that."""
    if part is root:
        return text
    kept = [(part.start, part.end)]
    if around:
        kept.insert(0, (around.start, text.index("\n", around.start)))
        kept.append((text.rindex("\n", 0, around.end), around.end))
    pieces, position = [text[: root.start]], root.start
    for start, end in (*kept, (root.end, len(text))):
        pieces += ["\n" * text.count("\n", position, start), text[start:end]]
        position = end
    return "".join(pieces)


def _shortened(match: re.Match[str]) -> str:
    return f'{match[0][:35]}…{zlib.crc32(match[0].encode()):08X}"'


class Printout:
    """Gives any stretch of a dump as it would be printed on its own, in a form that can be compared."""

    def __init__(self, text: str, root: Part) -> None:
        self.text = text
        self._aliases: dict[str, str] = {}
        _, *pieces = _DEFINITION.split(text[: root.start])
        for name, value in zip(pieces[::2], pieces[1::2], strict=True):
            if not name.startswith("#loc"):
                full = self._expanded(_LONG_STRING.sub(_shortened, value.rstrip()))
                self._aliases[name] = full if len(full) < _LONGEST_ALIAS else name

    def _expanded(self, text: str) -> str:
        aliases = self._aliases
        return _ALIAS.sub(lambda match: aliases.get(match[0], match[0]), text) if aliases else text

    def plain(self, start: int, end: int, indent: int) -> str:
        """With no aliases, locations or outer indentation, and with long constants cut short."""
        text = self._expanded(_LONG_STRING.sub(_shortened, _LOCATION.sub("", self.text[start:end])))
        text = _NAMED_IN_PARENS.sub("(<", text).replace("builtin.module", "module")
        return _dedented(text, indent)

    def expanded(self, start: int, end: int) -> str:
        """With no aliases or locations."""
        return self._expanded(_LOCATION.sub("", self.text[start:end]))

    def standalone(self, part: Part) -> str:
        """Text that can be parsed without the rest of the dump."""
        return _dedented(self.expanded(part.start, part.end), part.indent)


def _dedented(text: str, indent: int) -> str:
    return f"\n{text}".replace("\n" + " " * indent, "\n")[1:]
