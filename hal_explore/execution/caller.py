"""Calls one host function: by a plan if it has one, and otherwise through the interpreter."""

from collections.abc import Hashable, Sequence
from functools import cached_property

from xdsl.ir import Block

from hal_explore.analysis.program.argument_uses import ArgumentUses, argument_uses
from hal_explore.backends.base import Backend
from hal_explore.backends.iree.backend import IreeBackend
from hal_explore.caches import Cache
from hal_explore.dialects.hal.executable import Function
from hal_explore.execution.arguments import (
    as_passed,
    fetched,
    from_host,
    is_resident,
    outputs_filled,
    to_host,
)
from hal_explore.execution.planned_call import PlannedCall, signature
from hal_explore.execution.planner import plan
from hal_explore.execution.queue import Programs
from hal_explore.execution.value_semantics import call_by_value
from hal_explore.interpreter import Program, call
from hal_explore.interpreter.commands import Queue
from hal_explore.interpreter.values import HostValue
from hal_explore.progress import working
from hal_explore.runtime.buffer import View, unchecked_view


class Caller:
    def __init__(self, function: Function, programs: Programs) -> None:
        self.function, self.selectors, self._programs = function, programs.selectors, programs
        self._parameters = programs.parameters
        self._can_plan: bool | None = None
        self._plans: Cache[Hashable, PlannedCall | bool] = Cache("plans")
        """By a back end and its arguments' signatures. False where no plan could be made."""

    def call(
        self, arguments: Sequence[object], backend: Backend, view_class: type[View] = View
    ) -> list[object]:
        """The results, with each view a `view_class` and each scalar a Python number."""
        if self._parameters.files:
            self._parameters.require_unchanged()
        key = backend, *map(signature, arguments)
        if type(planned := self._plans.get(key)) is PlannedCall:
            return planned.run(arguments, view_class)
        return self._call_without_plan(arguments, key, backend, view_class)

    @working("Calling")
    def _call_without_plan(
        self,
        arguments: Sequence[object],
        key: tuple[Hashable, ...],
        backend: Backend,
        view_class: type[View],
    ) -> list[object]:
        """Run a call that has no cached plan. Make and cache one if only shapes decide its commands."""
        given = to_host(self.function, arguments)
        if isinstance(backend, IreeBackend):
            from hal_explore.execution.in_iree import call_in_iree

            compiled = self.selectors.iree.on(backend).program
            with outputs_filled(self.function, self._outputs, arguments, given):
                values = call_in_iree(compiled, self.function, given, self._outputs)
            return self._as_results(values, view_class)
        program = self._programs.on(backend, self._symbols)
        passed = [value for value in map(as_passed, given) if value is not None]
        if planned := self._plan_for(given, passed, backend, program):
            # A later call with the same signatures can skip the conversion if this one needed none.
            if None not in key and [*map(_has_memory, arguments)] == [*map(_has_memory, passed)]:
                self._plans.put(key, planned)
            return planned.run(passed, view_class)
        with program.lock, outputs_filled(self.function, self._outputs, arguments, given):
            values = call_by_value(self.function, self._uses, given, program)
        if not any(map(is_resident, given)):
            values = [*map(fetched, values)]
        return self._as_results(values, view_class)

    def _plan_for(
        self,
        given: Sequence[HostValue],
        passed: Sequence[object],
        backend: Backend,
        program: Program,
    ) -> PlannedCall | None:
        if self._can_plan is None:
            # A plan does not know where its arguments lie, so it cannot tell if an output overlaps one.
            self._can_plan = not self._outputs and program.depends_on_shapes_alone(self.function)
        key = "converted", backend, *map(signature, passed)
        if not self._can_plan or None in key:
            return None
        planned = self._plans.get_or_make(
            key,
            lambda: (
                plan(self.function, self._uses, self.selectors, program, backend, given) or False
            ),
        )
        return planned if isinstance(planned, PlannedCall) else None

    def run_on(self, queue: Queue, given: Sequence[HostValue]) -> Sequence[HostValue]:
        """Run the module's initializers and then the function, with another queue for their commands."""
        self._parameters.require_unchanged()
        return call(self.function, given, Program(self._symbols, queue, self._parameters))

    def _as_results(self, values: Sequence[HostValue], view_class: type[View]) -> list[object]:
        results = map(from_host, values, self.function.function_type.outputs)
        return [
            unchecked_view(view_class, result.buffer, result.type)
            if isinstance(result, View)
            else result
            for result in results
        ]

    @property
    def _symbols(self) -> Block:
        assert self.function.parent is not None
        return self.function.parent

    @cached_property
    def _uses(self) -> ArgumentUses:
        return argument_uses(self.function, self.selectors.exports)

    @property
    def _outputs(self) -> frozenset[int]:
        return self._uses.changed & self._uses.outputs


def _has_memory(argument: object) -> bool:
    return not isinstance(argument, int | float)
