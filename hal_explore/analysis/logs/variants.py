"""Which variant a dump belongs to, where several have a function of the same name.

A dump of a function does not say. But without threads, MLIR finishes one variant before it starts the
next, and dumps a variant after all that is inside it.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property

from hal_explore.reader.dump import Part
from hal_explore.reader.log import Dump

_MOST_UNDONE = 2
"""How often the passes on one variant may undo each other before we suspect threads."""


def functions_in(part: Part) -> set[str]:
    return {inner.name for inner in part.walk() if inner.kind == "func"}


class Variants:
    def __init__(self, dumps: Sequence[Dump], root: Callable[[int], Part]) -> None:
        """`root` gives a dump's op with its children."""
        self._dumps, self._root = dumps, root
        self._outer = [
            number
            for number, dump in enumerate(dumps)
            if dump.root.kind != "func" and not dump.is_cut and dump.scope is None
        ]
        self._owners: dict[int, str | None] = {}

    @cached_property
    def shared(self) -> set[str]:
        """The functions that several variants have."""
        numbers = [n for n in self._outer if self._dumps[n].root.kind == "variant"]
        if len({self._dumps[n].root.name for n in numbers}) < 2:
            return set()
        holders: dict[str, set[str]] = {}
        for variant in map(self._root, numbers):
            for function in functions_in(variant):
                holders.setdefault(function, set()).add(variant.name)
        return {function for function, names in holders.items() if len(names) > 1}

    @cached_property
    def _start(self) -> int:
        """The last dump that holds the variants before a pass runs on one, if there is such a dump."""
        first = next(n for n in self._outer if self._dumps[n].root.kind == "variant")
        earlier = reversed(self._outer[: bisect_left(self._outer, first)])
        return next(
            (n for n in earlier if any(part.kind == "variant" for part in self._root(n).walk())), 0
        )

    @cached_property
    def is_interleaved(self) -> bool:
        """Whether the log shows signs of threads. If so, the order of its dumps says nothing."""
        is_out_of_order = any(dump.is_out_of_order for dump in self._dumps)
        return is_out_of_order or self._text_comes_back() or self._variant_comes_back()

    def _text_comes_back(self) -> bool:
        """Whether dumps alternate A, B, A, B, as those of two threads do when passes change nothing."""
        seen: set[object] = set()
        last = None
        returns = 0
        for number, dump in enumerate(self._dumps):
            if dump.root.kind == "variant":
                seen, returns = set[object](), 0
            elif dump.root.kind == "func" and self.is_contested(number):
                if dump.content in seen and dump.content != last:
                    returns += 1
                if returns > _MOST_UNDONE:
                    return True
                seen.add(last := dump.content)
        return False

    def _variant_comes_back(self) -> bool:
        """Whether passes return to a variant after moving on to another, which one thread never does."""
        left: set[tuple[str, str]] = set()
        current: set[tuple[str, str]] = set()
        for number in self._outer:
            kind = self._dumps[number].root.kind
            if kind != "variant" and not (left or current):
                continue
            now = {
                (variant.name, function)
                for variant in self._root(number).walk()
                if variant.kind == "variant"
                for function in functions_in(variant)
            }
            if kind != "variant":  # What holds them is dumped once they are all done.
                left, current = left - now, current - now
            elif now & left:
                return True
            else:
                left, current = left | (current - now), now
        return False

    def of(self, number: int, part: Part) -> str | None:
        """The name of the variant around a part of a dump, if the dump or its place shows one."""
        root = self._root(number)
        for outer in root.walk():
            if outer.kind == "variant" and outer.start <= part.start < outer.end:
                return outer.name
        if number not in self._owners:
            self._owners[number] = self._by_order(number) if self.is_contested(number) else None
        return self._owners[number]

    def is_contested(self, number: int) -> bool:
        """Whether a dump is of a function or module that any of several variants could hold."""
        if not self.shared or self._dumps[number].scope is not None or number < self._start:
            return False
        root = self._root(number)
        if any(part.kind in ("variant", "executable") for part in root.walk()):
            return False
        return not self.shared.isdisjoint(functions_in(root))

    def _by_order(self, number: int) -> str | None:
        if self.is_interleaved:
            return None
        functions, place = functions_in(self._root(number)), bisect_left(self._outer, number)
        is_before = self._dumps[number].is_before
        for other in self._outer[:place][::-1] if is_before else self._outer[place:]:
            if self._dumps[other].is_before != is_before or self.is_contested(other):
                continue
            root = self._root(other)
            if not functions.isdisjoint(functions_in(root)):
                return root.name if root.kind == "variant" else None
        return None
