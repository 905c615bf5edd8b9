"""Looking up a module's exports and functions by name."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.errors import UnknownName, listed, suggest

_Item = TypeVar("_Item")
_Other = TypeVar("_Other")


class Names(Mapping[str, _Item]):
    """A read-only dict that suggests a name for one that it lacks, and completes them on Tab."""

    def __init__(
        self, kind: str, items: Mapping[str, _Item], aliases: Mapping[str, _Item] = {}
    ) -> None:
        self._kind, self._items, self._every = kind, items, {**aliases, **items}

    def __getitem__(self, name: str) -> _Item:
        for spelling in (str(name), str(name).replace("@", "")):
            if spelling in self._every:
                return self._every[spelling]
        if clashing := [known for known in self._items if known.endswith(f"::{name}")]:
            raise UnknownName(
                f"several exports are called '{name}'", hint=f"choose from {listed(clashing)}"
            )
        raise UnknownName(
            f"there is no {self._kind} {name!r}", hint=suggest(str(name), self._items)
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return "\n".join(self._items) or f"no {self._kind}s"

    def _ipython_key_completions_(self) -> list[str]:
        return list(self._items)

    def converted(self, convert: Callable[[_Item], _Other]) -> "Names[_Other]":
        """The same names for other things. Names of one thing remain so."""
        made = {id(item): item for item in self._every.values()}
        others = {key: convert(item) for key, item in made.items()}
        every = {name: others[id(item)] for name, item in self._every.items()}
        return Names(self._kind, {name: every[name] for name in self._items}, every)


class NamedExport(NamedTuple):
    """What a name stands for."""

    facts: ExportFacts
    in_any_variant: bool = False
    """Whether the name leaves the variant open, so that the device picks one."""


def export_names(exports: Mapping[str, ExportFacts]) -> Names[NamedExport]:
    """Each also answers to `executable::variant::export`, and to `executable::export` for any variant."""
    named = {name: NamedExport(facts) for name, facts in exports.items()}
    aliases = {export.facts.full_name: export for export in named.values()}
    executables: dict[str, set[str]] = {}
    for facts in exports.values():
        executables.setdefault(facts.name, set()).add(facts.executable)
    for facts in exports.values():
        in_any_variant = NamedExport(facts, in_any_variant=True)
        aliases.setdefault(f"{facts.executable}::{facts.name}", in_any_variant)
        if facts.name not in exports and len(executables[facts.name]) == 1:
            aliases.setdefault(facts.name, in_any_variant)
    return Names("export", named, aliases)
