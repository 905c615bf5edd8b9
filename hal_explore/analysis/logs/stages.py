"""Finds the IR that each dump of a trace is diffed against.

A pass may run on one function or on an op around it, and dumps of different functions interleave.
So the IR before a pass is put together from the last dump of each of its parts: the modules,
executables, variants and functions in it. Where several parts have one name and the log does not
say which was dumped, the most similar is taken, and the stage is marked ambiguous.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from hal_explore.analysis.logs.diff import is_renaming
from hal_explore.analysis.logs.variants import Variants, functions_in
from hal_explore.reader.dump import Part, Printout, find_parts
from hal_explore.reader.log import Dump

_TEXTS_KEPT, _TWINS_TRIED, _DUMPS_TRIED = 8, 4, 256


class Version(NamedTuple):
    """A part of the IR, as it is in the dump with this number."""

    dump: int
    part: Part


class Stages:
    def __init__(self, dumps: Sequence[Dump]) -> None:
        self.dumps = dumps
        self._first = dict[object, int]()
        self._by_root: dict[tuple[str, str], list[int]] = {}
        for number, dump in enumerate(dumps):
            self._first.setdefault(dump.content, number)
            if not dump.is_cut:
                self._by_root.setdefault(_key(dump.root), []).append(number)
        self._holders = [
            n for n, dump in enumerate(dumps) if dump.root.kind != "func" and not dump.is_cut
        ]
        self._searched = set[object]()
        self._changed: dict[int, bool] = {}
        self._guessed = set[int]()
        self.variants = Variants(dumps, self.root)
        self._printout = lru_cache(_TEXTS_KEPT)(lambda n: Printout(dumps[n].read(), dumps[n].root))  # pyright: ignore[reportUnknownLambdaType, reportUnknownArgumentType, reportUnknownMemberType]
        self._plain = lru_cache(8 * _TEXTS_KEPT)(self._own_text)

    def printout(self, number: int) -> Printout:
        return self._printout(self._first[self.dumps[number].content])

    def root(self, number: int) -> Part:
        """A dump's outermost op, with its children, which are found on first use."""
        dump = self.dumps[number]
        if dump.content not in self._searched and dump.root.kind != "func":
            self._searched.add(dump.content)
            find_parts(self.printout(number).text, dump.root)
        return dump.root

    def scope(self, number: int) -> str:
        scope, root = self.dumps[number].scope, self.root(number)
        if self.variants.is_contested(number) and (variant := self.variants.of(number, root)):
            return f"{root} in @{variant}"
        return scope or str(root)

    def ambiguity(self, number: int) -> str:
        """What the log leaves open about a stage, if anything."""
        self.changed(number)
        doubts: list[str] = []
        if self.dumps[number].is_out_of_order:
            doubts.append(
                "Threads printed several headers at once, so this may be another pass's IR."
            )
        if number in self._guessed:
            doubts.append(
                "Several functions have one name, and the log does not say which each dump is of. "
                "The diff is against the likeliest."
            )
        if doubts:
            doubts.append(
                "Use --mlir-disable-threading with --mlir-print-ir-module-scope to be sure."
            )
        return " ".join(doubts)

    def _variant(self, version: Version) -> str | None:
        """The variant that holds a part, if that is known and several variants share a function name."""
        return self.variants.of(*version) if self.variants.shared else None

    def _is_unplaced(self, version: Version) -> bool:
        return self.variants.is_contested(version.dump) and self._variant(version) is None

    def _may_be_in(self, version: Version, variant: str | None) -> bool:
        return variant is None or self._variant(version) in (None, variant)

    def _own_text(self, number: int, part: Part) -> str:
        return self.printout(number).plain(part.start, part.end, part.indent)

    def text_of(self, version: Version) -> str:
        return self._plain(self._first[self.dumps[version.dump].content], version.part)

    def text(self, number: int) -> str:
        dump = self.dumps[number]
        return (
            self.text_of(Version(number, dump.root)) if dump.language == "mlir" else dump.read()[1:]
        )

    def holder(self, number: int, part: Part) -> list[Version]:
        """Every part with this one's name, in the last earlier dump that contains one.

        If the part could belong to any variant, use the last dump that contains all the variants,
        and append a few matches from later dumps.
        """
        own = Version(number, part)
        later: list[Version] = []
        variant, is_unplaced = self._variant(own), self._is_unplaced(own)
        for place in reversed(range(bisect_left(self._holders, number))):
            earlier = self._holders[place]
            root = self.dumps[earlier].root
            if root.kind == part.kind == "executable" and root.name != part.name:
                continue
            found = [
                Version(earlier, inner)
                for inner in self.root(earlier).walk()
                if inner.is_same(part)
            ]
            found = [version for version in found if self._may_be_in(version, variant)]
            if part.kind == "module":  # An executable and its kernel may have one name.
                alike = [
                    version
                    for version in found
                    if _has_executables(version.part) == _has_executables(part)
                ]
                found = alike or found
            if is_unplaced and (root.kind == "variant" or self.variants.is_contested(earlier)):
                later += found
            elif found:
                return found + later[:_TWINS_TRIED]
        return later[:_TWINS_TRIED]

    def dumps_of(
        self, part: Part, start: int, stop: int, variant: str | None = None
    ) -> Iterator[Version]:
        """The dumps of this part alone, between dumps `start` and `stop`, the latest first."""
        numbers = self._by_root.get(_key(part), [])
        for number in reversed(
            numbers[bisect_left(numbers, start + 1) : bisect_left(numbers, stop)]
        ):
            version = Version(number, self.root(number))
            if version.part.is_same(part) and self._may_be_in(version, variant):
                yield version

    def _most_like(self, text: str, namesakes: Sequence[Version], stop: int) -> Version:
        """Pick the candidate whose lines are closest to `text`.

        Names do not always tell: initializers have none, and variants have functions of the same
        name.
        """
        later = self.dumps_of(namesakes[0].part, namesakes[0].dump, stop)
        different = {
            self.dumps[version.dump].content: version
            for version in reversed([*islice(later, _DUMPS_TRIED)])
        }
        recent = sorted(different.values(), key=lambda version: -version.dump)
        candidates = [*recent[: _TWINS_TRIED * len(namesakes)], *namesakes]
        lines = set(text.split("\n"))
        distances = [len(lines ^ set(self.text_of(version).split("\n"))) for version in candidates]
        # Two variants often go through the same forms, so even an exact match may be the other's.
        is_shared = not self.variants.shared.isdisjoint(functions_in(namesakes[0].part))
        if len({*map(self.text_of, candidates)}) > 1 and (is_shared or min(distances) > 0):
            self._guessed.add(stop)
        return candidates[distances.index(min(distances))]

    def _previous(self, number: int) -> Version | None:
        dump = self.dumps[number]
        if dump.scope is not None:
            last = number - 1
            is_alike = number and self.dumps[last].language == dump.language
            return Version(last, self.dumps[last].root) if is_alike else None
        root = self.root(number)
        held = self.holder(number, root)
        if len(held) > 1:
            return self._most_like(self.text(number), held, number)
        start = held[0].dump if held else -1
        variant = self._variant(Version(number, root))
        previous = next(self.dumps_of(root, start, number, variant), held[0] if held else None)
        if previous and (self._is_unplaced(previous) or self._is_unplaced(Version(number, root))):
            self._guessed.add(number)
        return previous

    def _updates(self, old: Version, number: int) -> list[tuple[Part, Version]]:
        """The parts inside `old` that have been dumped again before `number`, each with its last dump."""
        if self.dumps[number].scope is not None or old.dump == number - 1:
            return []
        found: list[tuple[Part, Version]] = []
        pending = list(reversed(old.part.children))
        keys = [_key(inner) for inner in old.part.walk()]
        while pending:
            part = pending.pop()
            variant = self._variant(Version(old.dump, part))
            later = next(self.dumps_of(part, old.dump, number, variant), None)
            has_twin = part.kind == "func" and keys.count(_key(part)) > 1
            if later and self._variant(later) is None and (has_twin or self._is_unplaced(later)):
                twins = [other for other in old.part.walk() if other.is_same(part)]
                now = [other for other in self.root(number).walk() if other.is_same(part)]
                like = (
                    Version(number, now[twins.index(part)])
                    if len(now) == len(twins)
                    else Version(old.dump, part)
                )
                later = self._most_like(
                    self.text_of(like), [Version(old.dump, twin) for twin in twins], number
                )
            if later:
                found.append((part, later))
            else:
                pending += reversed(part.children)
        return found

    def _updated(self, old: Version, number: int) -> str:
        """The text of `old`, with the later dumps of its inner parts spliced in."""
        if not (updates := self._updates(old, number)):
            return self.text_of(old)
        pieces: list[str] = []
        position = old.part.start
        printout, indent = self.printout(old.dump), old.part.indent
        for part, later in updates:
            margin = " " * (part.indent - indent)
            own = margin + self._updated(later, number).replace("\n", f"\n{margin}")
            pieces += [printout.plain(position, part.start, indent), own]
            position = part.end
        return "".join((*pieces, printout.plain(position, old.part.end, indent)))

    def before(self, number: int) -> str | None:
        """The text of the IR that this dump shows, as it was before the pass. None if never dumped."""
        if (old := self._previous(number)) is None:
            return None
        return (
            self._updated(old, number)
            if self.dumps[number].language == "mlir"
            else self.text(old.dump)
        )

    def last_related(self, number: int) -> int:
        """The number of the last earlier dump that shares a function with this one, or else `number`."""

        own = functions_in(self.root(number))
        variant = self._variant(Version(number, self.root(number)))
        for earlier in reversed(range(number)):
            root = self.root(earlier)
            if own & functions_in(root) and self._may_be_in(Version(earlier, root), variant):
                return earlier
        return number

    def changed(self, number: int) -> bool:
        if number not in self._changed:
            old, dump = self._previous(number), self.dumps[number]
            if old and old.part is dump.root and not self._updates(old, number):
                self._changed[number] = False
            else:
                before = self.before(number)
                self._changed[number] = before is None or not is_renaming(before, self.text(number))
        return self._changed[number]


def _has_executables(module: Part) -> bool:
    return any(part.kind == "executable" for part in module.children)


def _key(part: Part) -> tuple[str, str]:
    return part.kind, "" if part.kind == "module" else part.name
