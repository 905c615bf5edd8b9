"""Puts a whole program together from a log, in which most dumps show only one function of it."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp

from hal_explore.analysis.logs.copy_on_write import first_stages_in_place, updates_at
from hal_explore.analysis.logs.stages import Stages, Version
from hal_explore.dialects import util
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.host_tensors import host_tables
from hal_explore.dialects.stream.ties import mark_updates
from hal_explore.errors import Error
from hal_explore.reader.dump import Part
from hal_explore.reader.text import read_leniently


def host_functions_in(part: Part) -> Iterator[str]:
    """The names of the functions that no executable in a dump holds."""
    if part.kind == "func" and part.name:
        yield part.name
    elif part.kind not in ("executable", "variant"):
        for child in part.children:
            yield from host_functions_in(child)


class LoggedProgram:
    """The module around a host function, at each stage of a log."""

    def __init__(self, stages: Stages, function: str) -> None:
        self._stages, self.function = stages, function

    @cached_property
    def _tops(self) -> list[int]:
        """The dumps that show all of it."""
        stages = self._stages
        return [
            number
            for number, dump in enumerate(stages.dumps)
            if dump.root.kind == "module" and not (dump.is_cut or dump.failed)
            if self.function in host_functions_in(stages.root(number))
        ]

    @cached_property
    def changes(self) -> list[int]:
        """Its first whole dump, and each later stage that changes any of it, or what it means."""
        if not self._tops:
            return []
        first, dumps = self._tops[0], self._stages.dumps
        later = (
            n for n in range(first + 1, len(dumps)) if not (dumps[n].is_cut or dumps[n].failed)
        )
        in_place = first_stages_in_place(dumps)
        return [first, *(n for n in later if n in in_place or self._stages.changed(n))]

    def module(self, number: int) -> ModuleOp:
        """Its functions are marked with what the log says of their tied operands."""
        module = self._read(number)
        for op in (op for table in host_tables(module) for op in table.ops):
            if isinstance(op, Function | util.InitializerOp):
                name = op.sym_name.data if isinstance(op, Function) else ""
                if updates := updates_at(self._stages.dumps, number, name):
                    mark_updates(op, updates)
        return module

    def _read(self, number: int) -> ModuleOp:
        top = max((top for top in self._tops if top <= number), default=None)
        if top is None:
            raise Error(
                f"no dump up to stage {number} shows the whole module around @{self.function}",
                hint="add --mlir-print-ir-module-scope --mlir-disable-threading",
            )
        root, text = self._stages.root(top), self._stages.printout(top).text
        name = f"<the program at stage {number}: {self._stages.dumps[number].name}>"
        if top == number:
            return read_leniently(text[1:], name)
        return read_leniently(self._spliced(Version(top, root), number) + text[root.end :], name)

    def _spliced(self, version: Version, number: int) -> str:
        """The text of a part, with each part inside it as it was last dumped by stage `number`."""
        stages, part = self._stages, version.part
        printout = stages.printout(version.dump)
        names = Counter((child.kind, child.name) for child in part.children)
        pieces: list[str] = []
        position = part.start
        for child in part.children:
            later = next(stages.dumps_of(child, version.dump, number + 1), None)
            if later and (
                (child.kind == "func" and names[child.kind, child.name] > 1)
                or stages.variants.is_contested(later.dump)
            ):
                raise Error(
                    f"the log does not say which {child} stage {later.dump} is of",
                    hint="add --mlir-print-ir-module-scope --mlir-disable-threading",
                )
            pieces.append(printout.expanded(position, child.start))
            pieces.append(self._spliced(later or Version(version.dump, child), number))
            position = child.end
        return "".join((*pieces, printout.expanded(position, part.end)))
