"""The columns of a recording's picture. Where buffers are many, those of a kind share one."""

from collections.abc import Sequence

from hal_explore.analysis.program.commands import ByteRange, RecordedBuffer
from hal_explore.errors import counted

_MOST_COLUMNS, _NAME_LENGTH = 7, 12
_SHARED_FIRST = ("weights", "argument", "external", "variable")
_WEIGHTS = ("constant", "parameter")
_SHORT_KINDS = {
    "argument": "arg",
    "external": "ext",
    "constant": "const",
    "variable": "var",
    "buffer": "buf",
}


def _kind(buffer: RecordedBuffer) -> str:
    return "weights" if buffer.lifetime in _WEIGHTS else buffer.lifetime


class Column:
    """One buffer, or several end to end."""

    def __init__(self, buffers: Sequence[RecordedBuffer]) -> None:
        self.buffers, self.is_transient = buffers, buffers[0].lifetime == "transient"
        self.starts: dict[RecordedBuffer, int] = {}
        self.size = 0
        for buffer in buffers:
            self.starts[buffer] = self.size
            self.size += buffer.size

    @property
    def title(self) -> str:
        first, *others = self.buffers
        return f"{counted(len(self.buffers), 'buffer')}, end to end" if others else first.name

    @property
    def name(self) -> str:
        """Short, since a column is narrow unless it is transient."""
        first, *others = self.buffers
        if others:
            return f"{len(self.buffers):,} {_SHORT_KINDS.get(_kind(first), _kind(first))}"
        if first.lifetime == "parameter":
            # The keys of a model differ at their ends, as in "layers.0.mlp.up.weight".
            name = first.name.removeprefix("parameter ")
            return name if len(name) <= _NAME_LENGTH else f"…{name[1 - _NAME_LENGTH :]}"
        kind, _, number = first.name.rpartition(" ")
        return f"{_SHORT_KINDS.get(kind, kind)} {number}"

    def extent(self, part: ByteRange) -> tuple[float, float]:
        """Where a range's mark starts and how wide it is, as percentages."""
        size = max(self.size, 1)
        width = min(max(100 * part.length / size, 1.5), 100)
        start = 100 * (self.starts[part.buffer] + part.offset) / size
        return max(min(start, 100 - width), 0), width


def columns_for(buffers: Sequence[RecordedBuffer]) -> list[Column]:
    """Every buffer is in one. Kinds share a column, the weights first, until the columns are few enough."""
    kinds = [*dict.fromkeys((*_SHARED_FIRST, *map(_kind, buffers)))]
    groups: dict[object, list[RecordedBuffer]] = {}
    for count in range(len(kinds) + 1):
        groups = {}
        for buffer in buffers:
            key = _kind(buffer) if _kind(buffer) in kinds[:count] else buffer
            groups.setdefault(key, []).append(buffer)
        if len(groups) <= _MOST_COLUMNS:
            break
    return [*map(Column, groups.values())]
