"""A module, and all that its calls keep: kernels, plans and globals."""

from functools import cached_property
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from hal_explore.analysis.kernel.outline import Outline
from hal_explore.dialects.hal.executable import Function
from hal_explore.execution.names import NamedExport, Names, export_names
from hal_explore.runtime.parameters import NO_PARAMETERS, Parameters

if TYPE_CHECKING:
    from hal_explore.execution.caller import Caller
    from hal_explore.execution.queue import Programs
    from hal_explore.execution.variants import Selector


class LoadedModule:
    """What runs programs is imported at the first call, since looking at a module needs none of it."""

    def __init__(self, op: ModuleOp, parameters: Parameters = NO_PARAMETERS) -> None:
        self.parameters = parameters
        self.op, self.outline = op, Outline.of(op)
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

    def selector(self, export: NamedExport) -> "Selector":
        return self._programs.selectors.of(export)

    def caller(self, function: Function) -> "Caller":
        from hal_explore.execution.caller import Caller

        if function not in self._callers:
            self._callers.setdefault(function, Caller(function, self._programs))
        return self._callers[function]

    @property
    def _programs(self) -> "Programs":
        from hal_explore.execution.queue import Programs
        from hal_explore.execution.variants import Selectors

        # Threads that come here at once must get the same one, or each would have its own globals.
        if "programs" not in self.__dict__:
            self.__dict__.setdefault("programs", Programs(Selectors(self.exports), self.parameters))
        return self.__dict__["programs"]
