"""A module, and all that its calls keep: kernels, plans and globals."""

from functools import cached_property
from itertools import starmap
from typing import TYPE_CHECKING, NamedTuple

from xdsl.dialects.builtin import ModuleOp

from hal_explore.analysis.kernel.outline import ExportFacts, Outline
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.host_tensors import works_on_tensors
from hal_explore.execution.names import NamedExport, Names, export_names
from hal_explore.runtime.parameters import NO_PARAMETERS, Parameters

if TYPE_CHECKING:
    from hal_explore.execution.caller import Caller
    from hal_explore.execution.queue import Programs
    from hal_explore.execution.variants import Selector, Selectors


class _Runnable(NamedTuple):
    programs: "Programs"
    kernels: Names[NamedExport]
    functions: dict[Function, Function]
    """What runs in place of each host function that works on tensors."""


class LoadedModule:
    """What runs programs is imported at the first call, since looking at a module needs none of it."""

    def __init__(self, op: ModuleOp, parameters: Parameters = NO_PARAMETERS) -> None:
        self.parameters = parameters
        self.op, self.outline = op, Outline(op)
        self._callers: dict[Function, Caller] = {}

    @cached_property
    def exports(self) -> Names[NamedExport]:
        return export_names(self.outline.exports)

    @cached_property
    def functions(self) -> Names[Function]:
        return Names("host function", self.outline.functions)

    def __getitem__(self, name: str) -> NamedExport | Function:
        for names in (self.exports, self.functions):
            if name in names:
                return names[name]
        return Names("export or function", {**self.exports, **self.functions})[name]

    @property
    def selectors(self) -> "Selectors":
        return self._runnable.programs.selectors

    def selector(self, export: NamedExport) -> "Selector":
        return self.selectors.of(export)

    def caller(self, function: Function) -> "Caller":
        from hal_explore.execution.caller import Caller

        if function not in self._callers:
            programs, _, twins = self._runnable
            self._callers.setdefault(function, Caller(twins.get(function, function), programs))
        return self._callers[function]

    @property
    def kernels(self) -> Names[NamedExport]:
        """All that a call may dispatch: the exports, and those that we make of the host's tensor ops."""
        return self._runnable.kernels

    @property
    def _runnable(self) -> _Runnable:
        # Threads that come here at once must get the same one, or each would have its own globals.
        if "runnable" not in self.__dict__:
            self.__dict__.setdefault("runnable", self._make_runnable())
        return self.__dict__["runnable"]

    def _make_runnable(self) -> _Runnable:
        from hal_explore.execution.queue import Programs
        from hal_explore.execution.variants import IreeCompiles, Selectors

        kernels, twins = self.exports, dict[Function, Function]()
        if works_on_tensors(self.op):
            from hal_explore.passes.outlining.host import outline_program

            program = outline_program(self.op)
            outlined = {facts.full_name: facts for facts in starmap(ExportFacts, program.kernels)}
            kernels, twins = export_names(self.outline.exports | outlined), program.functions
        selectors = Selectors(kernels, IreeCompiles(self.op, self.parameters))
        return _Runnable(Programs(selectors, self.parameters), kernels, twins)
