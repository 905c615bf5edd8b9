"""A buffer that is cut at the edges of the ranges seen so far, with something known of each piece."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Generic, TypeVar

from hal_explore.analysis.program.commands import ByteRange

_Known = TypeVar("_Known")


class Pieces(Generic[_Known]):
    """`pieces[i]` is what is known of the bytes from `edges[i]` to the next edge."""

    def __init__(self, at_first: _Known) -> None:
        self.edges, self.pieces = [-(1 << 128)], [at_first]

    def covering(self, bytes: ByteRange) -> range:
        return range(self._cut(bytes.offset), self._cut(bytes.end))

    def split(self, bytes: ByteRange) -> Iterator[tuple[ByteRange, _Known]]:
        for index in self.covering(bytes):
            start, end = self.edges[index : index + 2]
            yield ByteRange(bytes.buffer, start, end - start), self.pieces[index]

    def replace(self, bytes: ByteRange, known: _Known) -> None:
        """Make one piece of a range that is not empty."""
        covered = self.covering(bytes)
        self.pieces[covered.start : covered.stop] = [known]
        del self.edges[covered.start + 1 : covered.stop]

    def _cut(self, edge: int) -> int:
        index = bisect_left(self.edges, edge)
        if index == len(self.edges) or self.edges[index] != edge:
            self.edges.insert(index, edge)
            self.pieces.insert(index, self.pieces[index - 1])
        return index
