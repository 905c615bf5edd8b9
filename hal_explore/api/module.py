"""`Module`: a file of IR, and the ways to get one."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from hal_explore.analysis.kernel.outline import Outline
from hal_explore.api.display import Shown
from hal_explore.api.export import Export
from hal_explore.api.function import Function
from hal_explore.dialects.origin import position_of
from hal_explore.errors import Error, UnknownName, listed, suggest
from hal_explore.execution.launch_options import one_or_many
from hal_explore.paths import as_path, has_suffix
from hal_explore.progress import working
from hal_explore.reader import reuse
from hal_explore.reader.printer import print_ir
from hal_explore.reader.text import decode, read_file, read_text
from hal_explore.reader.verify import verify

if TYPE_CHECKING:
    from hal_explore.api.device import Device
    from hal_explore.api.fit import Fit
    from hal_explore.api.lowering import Target
    from hal_explore.api.profile import Profile
    from hal_explore.api.trace import Trace
    from hal_explore.views.live.panel import Explorer

_Item = TypeVar("_Item")


@working("Reading IR")
def load(path: str | os.PathLike[str], part: int | None = None) -> "Module":
    """Read a file of MLIR text. `part` picks one, from 0, of the parts that `// -----` splits."""
    return _remembered(read_file(as_path(path, "use hx.parse for text"), part))


@working("Reading IR")
def parse(text: str | bytes, part: int | None = None, name: str = "<text>") -> "Module":
    """Read MLIR text. Errors call it `name`."""
    if not isinstance(text, str | bytes):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise Error(
            f"parse takes MLIR text, not {type(text).__name__}", hint="use hx.load for a file"
        )
    if (
        isinstance(text, str)
        and has_suffix(text, ".mlir", ".mlirbc", ".vmfb")
        and len(text.split()) == 1
    ):
        raise Error(f"'{text}' is a path, not MLIR text", hint="use hx.load for a file")
    return _remembered(read_text(text if isinstance(text, str) else decode(text, name), name, part))


def _remembered(op: ModuleOp) -> "Module":
    if position := position_of(op):
        reuse.remember(position.source)
    return Module(op)


class Names(Mapping[str, _Item]):
    """A read-only dict that suggests a name for one that it lacks, and completes them on Tab."""

    def __init__(
        self, kind: str, items: Mapping[str, _Item], aliases: Mapping[str, _Item] = {}
    ) -> None:
        self._kind, self._items, self._every = kind, items, {**aliases, **items}

    def __getitem__(self, name: str) -> _Item:
        for each in (str(name), str(name).replace("@", "")):
            if each in self._every:
                return self._every[each]
        if clashing := [each for each in self._items if each.endswith(f"::{name}")]:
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


class Module(Shown):
    """IR that has been read and verified. It never changes: `apply` gives a new one.

    `module["name"]` is an export or a host function, and `str(module)` is MLIR text in the
    spelling that it was read in.
    """

    def __init__(self, op: ModuleOp) -> None:
        self._op = op
        self._outline = Outline.of(op)
        self._programs: dict[tuple[Any, Device], Any] = {}
        self._initializing = threading.RLock()

    @property
    def op(self) -> ModuleOp:
        """The IR in xDSL. Each is a new copy, so changing it does not change this module."""
        return self._op.clone()

    @cached_property
    def exports(self) -> Mapping[str, Export]:
        """The exports in IR order, by name or, where names clash, by `executable::variant::export`."""
        exports = {name: Export(facts) for name, facts in self._outline.exports.items()}
        every = self._outline.exports
        aliases = {facts.full_name: exports[name] for name, facts in every.items()}
        for facts in every.values():
            twins = (
                {each.executable for each in every.values() if each.name == facts.name}
                if facts.name not in every
                else ()
            )
            for name in (f"{facts.executable}::{facts.name}", *[facts.name] * (len(twins) == 1)):
                aliases.setdefault(name, Export(facts, in_any_variant=True))
        return Names("export", exports, aliases)

    @cached_property
    def functions(self) -> Mapping[str, Function]:
        """The public host functions, by name."""
        return Names(
            "host function",
            {
                name: Function(op, self.exports, self._program)
                for name, op in self._outline.functions.items()
            },
        )

    def _program(self, table: Any, device: "Device") -> Any:
        from hal_explore.execution.queue import RunningQueue
        from hal_explore.host.interpreter import Program

        with self._initializing:
            if (table, device) not in self._programs:
                self._programs[table, device] = Program(table, RunningQueue(self.exports, device))
        return self._programs[table, device]

    @property
    def imports(self) -> Mapping[str, str]:
        """After `hal-to-vm`, each runtime function that is called, with its calling convention."""
        return dict(self._outline.imports)

    def __getitem__(self, name: str) -> Any:
        for names in (self.exports, self.functions):
            if name in names:
                return names[name]
        return Names("export or function", {**self.exports, **self.functions})[name]

    def __iter__(self) -> Iterator[str]:
        return iter((*self.exports, *self.functions))

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    @working("Running passes")
    def apply(self, passes: str | ModulePass | Iterable[str | ModulePass]) -> "Module":
        """The module after some passes: ours, xDSL's or your own, as in "hal-attach-layouts,cse"."""
        from hal_explore.passes.running import as_passes, run_passes

        pipeline = [each for item in one_or_many(passes) for each in as_passes(item)]
        op = self._op.clone()
        run_passes(op, pipeline)
        verify(op)
        return Module(op)

    def lower(self, passes: "Target | Iterable[Target]" = "cpu") -> "Trace":
        """A `Trace` of the pipeline that a call on a device uses, or of any passes, as for `apply`.

        A list may end in a device: `["cse", MyPass(), "cpu"]`.
        """
        from hal_explore.api.lowering import lower

        return lower(self._name, self._op, passes)

    def fit(self, device: "str | Device | Profile") -> "Fit":
        """A verdict for each variant: what it requires, beside what the device offers."""
        from hal_explore.api.device import as_device_info
        from hal_explore.api.fit import Fit

        return Fit(self._op, as_device_info(device))

    @working("Printing IR")
    def __str__(self) -> str:
        return str(print_ir(self._op))

    def __repr__(self) -> str:
        from hal_explore.views.module import module_text

        return module_text(self._outline)

    @property
    def _name(self) -> str:
        position = position_of(self._op)
        return Path(position.source.name).name.removeprefix("<text>") if position else ""

    def _picture(self) -> Any:
        from hal_explore.views.module import module_picture

        return module_picture(self._name, self._op, self._outline)

    def _html(self) -> str:
        return self._picture().html

    def explore(self) -> "Explorer":
        """A widget for the IR: click a value for its definition and uses, fold regions, search."""
        from hal_explore.views import listing, module
        from hal_explore.views.live import ir as live

        heading = module.module_heading(self._name, self._outline, folds=True)
        return live.explore_ir(self._picture, heading, listing.Listing(self._op))
