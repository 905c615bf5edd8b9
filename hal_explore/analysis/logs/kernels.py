"""Follows a kernel through a log, and makes each of its stages a module that can run.

A dump of a function lacks its export, and may lack symbols that it uses. They come from the last
earlier dump that has them. Only the lines that are needed are parsed, and they keep their numbers.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, TypeVar

from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Operation

from hal_explore.analysis.kernel.lone_kernels import in_executable, layout_used_by, open_export
from hal_explore.analysis.kernel.lowered import symbol_of
from hal_explore.analysis.logs.stages import Stages
from hal_explore.dialects.hal.executable import ExportOp, function_named
from hal_explore.dialects.hal.interface import WorkgroupIdOp
from hal_explore.dialects.launch_config import (
    CountHintOp,
    DispatchConfigOp,
    is_left_open,
    take_config,
    take_sizes,
)
from hal_explore.dialects.resources import names_used_in, section_with
from hal_explore.dialects.spirv.environment import subgroup_sizes
from hal_explore.dialects.syntax import index_attr
from hal_explore.errors import Error, UnknownName, listed, suggest
from hal_explore.reader.dump import Part, excerpt, op_naming
from hal_explore.reader.text import read_leniently

_SUBSPAN = "hal.interface.binding.subspan"
_PAST_RUNNING = ("llvm.func", "vm.func")
_Op = TypeVar("_Op", bound=Operation)


class Appearance(NamedTuple):
    """A function in a dump."""

    dump: int
    path: Sequence[Part]
    """From the dump's op down to the function."""

    def around(self, kind: str) -> Part | None:
        return next((part for part in reversed(self.path) if part.kind == kind), None)

    @property
    def exporter(self) -> Part | None:
        return self.around("variant") or self.around("executable")

    @property
    def unit(self) -> Part:
        """The function with as much as the dump has of its executable's inner module."""
        start = self.path.index(self.exporter) + 1 if self.exporter else 0
        return self.path[start]


class LoggedKernel:
    """One variant's function, from the first dump in which it has subspans."""

    def __init__(self, stages: Stages, name: str, appearances: Sequence[Appearance]) -> None:
        self._stages, self.name = stages, name
        self._by_dump = {appearance.dump: appearance for appearance in appearances}
        self._sections: dict[frozenset[str], str] = {}
        self.source = appearances[0].dump
        held = (appearance.around("executable") for appearance in appearances)
        self.executable = next((part.name for part in held if part), "")
        in_variants = (appearance.around("variant") for appearance in appearances)
        self.variant = next((part.name for part in in_variants if part), "")

    def __contains__(self, number: int) -> bool:
        return number in self._by_dump

    @property
    def full_name(self) -> str:
        return "::".join(filter(None, (self.executable, self.variant, self.name)))

    @cached_property
    def last_lowering(self) -> int | None:
        """The stage that takes it to the LLVM or VM dialect, which we do not run."""
        ends = (n for n, own in self._by_dump.items() if own.path[-1].op in _PAST_RUNNING)
        return next(ends, None)

    @cached_property
    def changes(self) -> list[int]:
        """Its source, and each stage before `last_lowering` that changes it or its launch."""
        last_seen: dict[str, str] = {}
        numbers: list[int] = []
        for number, appearance in self._by_dump.items():
            if number == self.last_lowering:
                break
            texts = self._texts(appearance)
            if any(last_seen.get(key) != text for key, text in texts.items()):
                numbers.append(number)
            last_seen |= texts
        return numbers

    def _texts(self, appearance: Appearance) -> dict[str, str]:
        """What a dump shows of the kernel, in pieces that can be compared with those of other dumps."""
        printout, function = self._stages.printout(appearance.dump), appearance.path[-1]
        texts = {"function": printout.plain(function.start, function.end, function.indent)}
        if len(appearance.path) > 1 and "module" in (module := appearance.path[-2]).kind:
            # Other functions come and go as executables are linked.
            edges = [edge for child in module.children for edge in (child.start, child.end)]
            starts = [printout.text.index("\n", module.start), *edges[1::2]]
            between = zip(starts, [*edges[::2], module.end], strict=True)
            texts[module.op] = "".join(printout.plain(*gap, module.indent) for gap in between)
        if export := self._op_in(appearance, ExportOp):
            texts["export"] = printout.plain(export.start, export.end, export.indent)
        return texts

    def module(self, number: int) -> ModuleOp:
        """The kernel as it is at one of its stages, with its export."""
        appearance = self._by_dump[number]
        inner = self._read(number, appearance.unit)
        if appearance.unit is appearance.path[-1]:
            self._add_surroundings(inner, number)
        return in_executable([self.export(number, inner)], inner, self.executable or "dump")

    def export(self, number: int, inner: ModuleOp) -> ExportOp:
        """A new export for its function in `inner`, with what the log says of its launch by then."""
        function = function_named(inner.body.block, self.name)
        earlier = [own for own in reversed(self._by_dump.values()) if own.dump <= number]
        export = self._export_from(earlier, function)
        if not export.count.blocks:
            self._add_earlier_count(export, earlier[1:])
        if function and is_left_open(export.count) and _needs_count(function):
            for later in (own for own in self._by_dump.values() if own.dump > number):
                with suppress(Error):
                    if not is_left_open((settled := self._export_from([later], None)).count):
                        return settled
        return export

    def _add_earlier_count(self, export: ExportOp, appearances: Sequence[Appearance]) -> None:
        """`iree-hal-conversion` moves the count region into the host program."""
        for place, appearance in enumerate(appearances):
            if self._op_in(appearance, ExportOp):
                count = self._export_from(appearances[place:], None).count
                if count.blocks:
                    return count.move_blocks(export.count)
        return None

    def _export_from(
        self, appearances: Sequence[Appearance], function: Operation | None
    ) -> ExportOp:
        """From the first of these dumps that has an export, or a `dispatch_config` before that."""
        found: ExportOp | None = None
        config: DispatchConfigOp | None = None
        for appearance in appearances:
            if config is None and (part := self._op_in(appearance, DispatchConfigOp)):
                config = _first(DispatchConfigOp, self._read(appearance.dump, part))
            if part := self._op_in(appearance, ExportOp):
                found = _first(ExportOp, self._read(appearance.dump, part, appearance.exporter))
                break
        export = found.clone() if found else self._export_of_source()
        if function:
            take_sizes(export, function)
        if config:
            take_config(export, config)
        if found and export.subgroup_size is None and export.workgroup_size is not None:
            for size in subgroup_sizes(found.parent_op())[:1]:
                export.subgroup_size = index_attr(size)
        return export

    def _export_of_source(self) -> ExportOp:
        source = self._read(self.source, self._by_dump[self.source].path[-1])
        function = function_named(source.body.block, self.name)
        if function is None or (layout := layout_used_by(function)) is None:
            hint = "add --mlir-print-ir-after=iree-hal-materialize-interfaces"
            raise Error(f"the log does not give the layout of @{self.name}", hint=hint)
        return open_export(function, layout)

    def _op_in(self, appearance: Appearance, kind: type[Operation]) -> Part | None:
        if len(appearance.path) == 1:
            return None
        text = self._stages.printout(appearance.dump).text
        return op_naming(text, appearance.exporter or appearance.unit, kind.name, self.name)

    def _add_surroundings(self, inner: ModuleOp, number: int) -> None:
        """Add the globals and functions that a function which was dumped alone may refer to."""
        values = (value for op in inner.walk() for value in op.properties.values())
        if not any(isinstance(value, SymbolRefAttr) for value in values):
            return
        earlier = (own for own in reversed(self._by_dump.values()) if own.dump < number)
        if holder := next((own for own in earlier if len(own.path) > 1), None):
            for op in list(self._read(holder.dump, holder.unit).ops):
                if symbol_of(op) not in ("", self.name):
                    op.detach()
                    inner.body.block.add_op(op)

    def _read(self, number: int, part: Part, around: Part | None = None) -> ModuleOp:
        dump = self._stages.dumps[number]
        text = excerpt(self._stages.printout(number).text, dump.root, part, around)
        if names := frozenset(names_used_in(text)):
            text += self._resources(names)
        return read_leniently(text[1:], f"<stage {number}: {dump.name}>")

    def _resources(self, names: frozenset[str]) -> str:
        """MLIR prints the data of resources only with the whole program."""
        if names not in self._sections:
            whole = (own for own in self._by_dump.values() if own.path[0].kind == "module")
            holder = next((own for own in whole if own.exporter), None)
            file = self._stages.printout(holder.dump).text if holder else ""
            self._sections[names] = section_with(names, file)
        return self._sections[names]


def _first(kind: type[_Op], module: ModuleOp) -> _Op | None:
    return next((op for op in module.walk() if isinstance(op, kind)), None)


def _needs_count(function: Operation) -> bool:
    kinds = {type(op) for op in function.walk()}
    return CountHintOp not in kinds and any(issubclass(kind, WorkgroupIdOp) for kind in kinds)


def _paths(part: Part) -> Iterator[tuple[Part, ...]]:
    if part.kind == "func":
        yield (part,)
    for child in part.children:
        yield from ((part, *path) for path in _paths(child))


def kernels_in(stages: Stages) -> list[LoggedKernel]:
    """A dump that could be of several variants, since threads wrote the log, belongs to none."""
    found: dict[tuple[str, str | None], list[Appearance]] = {}
    for number, dump in enumerate(stages.dumps):
        if dump.is_cut or dump.failed:
            continue
        for path in _paths(stages.root(number)):
            function = path[-1]
            is_shared = function.name in stages.variants.shared
            variant = stages.variants.of(number, function) if is_shared else None
            if is_shared and variant is None:
                continue
            key = function.name, variant
            if key in found or _has_subspans(stages, number, function):
                found.setdefault(key, []).append(Appearance(number, path))
    return [LoggedKernel(stages, name, own) for (name, _), own in found.items()]


def _has_subspans(stages: Stages, number: int, function: Part) -> bool:
    return stages.printout(number).text.find(_SUBSPAN, function.start, function.end) >= 0


def kernel_named(kernels: Sequence[LoggedKernel], name: str | None) -> LoggedKernel:
    """By its export's or its executable's name, or as `executable::variant::export`."""
    wanted = set[str]() if name is None else set(str(name).replace("@", "").split("::"))
    fitting = [own for own in kernels if wanted <= {own.executable, own.variant, own.name}]
    if len(fitting) == 1:
        return fitting[0]
    names = [own.name for own in kernels]
    if not fitting:
        raise UnknownName(f"there is no kernel {name!r} here", hint=suggest(str(name), names))
    choices = (own.name if names.count(own.name) == 1 else own.full_name for own in fitting)
    raise Error("say which kernel, with name=", hint=f"choose from {listed(choices)}")
