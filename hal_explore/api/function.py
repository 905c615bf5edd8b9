"""`Function`: a public host function."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from xdsl.ir import Attribute

from hal_explore.api.device import Device, as_device
from hal_explore.api.display import Shown
from hal_explore.diagnosis.expected import one_or_tuple
from hal_explore.dialects.hal import executable
from hal_explore.execution.planned_call import PlannedCall, signature
from hal_explore.paths import as_path
from hal_explore.progress import working
from hal_explore.reader.printer import print_ir

if TYPE_CHECKING:
    from hal_explore.analysis.program.argument_uses import ArgumentUses
    from hal_explore.api.recording import Recording
    from hal_explore.views.live.panel import Explorer


_PLANS_KEPT = 64


def _has_memory(argument: Any) -> bool:
    return not isinstance(argument, int | float)


class Function(Shown):
    """A function that runs on the host."""

    def __init__(
        self,
        op: executable.Function,
        exports: Mapping[str, Any],
        program: Callable[[Any, Device], Any],
    ) -> None:
        self._op, self.exports, self._program = op, exports, program
        self._can_plan: bool | None = None
        self._plans: dict[Any, PlannedCall | None] = {}
        self._ready: dict[Any, PlannedCall] = {}

    @property
    def name(self) -> str:
        """The function's symbol."""
        return self._op.sym_name.data

    @property
    def op(self) -> executable.Function:
        """For tools: its IR."""
        return self._op

    @cached_property
    def _argument_uses(self) -> "ArgumentUses":
        from hal_explore.analysis.program.argument_uses import argument_uses

        return argument_uses(self._op, (export.facts for export in self.exports.values()))

    @property
    def result_types(self) -> Sequence[Attribute]:
        """For tools: the types that it returns."""
        return self._op.function_type.outputs.data

    def __call__(self, *arguments: Any, device: "str | Device" = "cpu") -> Any:
        """Run it, and return its result, a tuple of several, or None.

        A view or tensor is given as for an export, a buffer as a `Buffer` or an array, and a scalar
        as a number. Allocators, devices and fences may be left out. An argument is left unchanged
        and shares no memory with a result, unless the program declares it as an output.
        """
        try:
            planned = self._ready[device, *map(signature, arguments)]
        except (KeyError, TypeError):
            planned = None
        return (
            planned(arguments) if planned else self._call_anew(arguments, as_device(device), device)
        )

    @working("Calling")
    def _call_anew(self, arguments: Sequence[Any], device: Device, name: Any) -> Any:
        """Run a call that has no cached plan. Make and cache one if only shapes decide its commands."""
        from hal_explore.execution.arguments import (
            as_passed,
            fetched,
            from_host,
            is_resident,
            outputs_filled,
        )
        from hal_explore.execution.planner import depends_on_shapes_alone, plan
        from hal_explore.execution.value_semantics import call_by_value

        given, program = self.host_arguments(arguments), self._program(self._op.parent, device)
        uses = self._argument_uses
        outputs = uses.changed & uses.outputs
        if self._can_plan is None:
            self._can_plan = not outputs and depends_on_shapes_alone(self._op, program)
        passed = [each for each in map(as_passed, given) if each is not None]
        key = device, *map(signature, passed)
        if self._can_plan and None not in key and key not in self._plans:
            if len(self._plans) >= _PLANS_KEPT:
                self._plans, self._ready = {}, {}
            self._plans[key] = plan(self._op, uses, self.exports, program, device, given)
        if planned := self._plans.get(key):
            own = [*map(signature, arguments)]
            # Only arguments that are ready as they come may skip all this.
            if None not in own and [*map(_has_memory, arguments)] == [*map(_has_memory, passed)]:
                self._ready[name, *own] = planned
            return planned(passed)
        with program.lock, outputs_filled(self._op, outputs, arguments, given):
            values = call_by_value(self._op, uses, given, program)
        if not any(is_resident(each) for each in given):
            values = [fetched(each) for each in values]
        results = [*map(from_host, values, self._op.function_type.outputs)]
        return one_or_tuple(results) if results else None

    @working("Recording")
    def record(self, *arguments: Any) -> "Recording":
        """The commands of a call, with the bytes that each touches. An argument may be a shape: "4x32xf32".

        No kernel is compiled or run, unless the program's course depends on what they compute.
        """
        from hal_explore.api.recording import record

        return record(self, arguments)

    def save_trace(
        self, path: str | os.PathLike[str], *arguments: Any, device: "str | Device" = "cpu"
    ) -> None:
        """Call it, and write the call and its results as a YAML trace that `hx.replay` checks.

        The module's IR goes beside it, under the same name with `.mlir` added.
        """
        from hal_explore.api.call_trace import save_trace

        save_trace(self, self._op, as_path(path), arguments, as_device(device))

    @property
    def static_arguments(self) -> list[str] | None:
        """The shape of each argument, as `record` takes them, if the IR fixes them all."""
        from hal_explore.execution.arguments import static_arguments

        return static_arguments(self._op)

    def host_arguments(self, arguments: Sequence[Any]) -> list[Any]:
        """For tools: a call's arguments as the interpreter holds them."""
        from hal_explore.execution.arguments import to_host

        return to_host(self._op, arguments)

    def run_on(self, queue: Any, given: Sequence[Any]) -> Sequence[Any]:
        """For tools: run it, after its module's initializers, with another queue for its commands."""
        from hal_explore.host.interpreter import Program, call

        assert self._op.parent is not None
        return call(self._op, given, Program(self._op.parent, queue))

    def __str__(self) -> str:
        return str(print_ir(self._op))

    def __repr__(self) -> str:
        from hal_explore.views.function import function_text

        return function_text(self._op)

    def _html(self) -> str:
        from hal_explore.views.function import function_picture

        return function_picture(self._op).html

    def explore(self) -> "Explorer":
        """A widget for the IR: click a value for its definition and uses, fold regions, search."""
        from hal_explore.views import function, listing
        from hal_explore.views.live import ir as live

        op = self._op
        return live.explore_ir(
            lambda: function.function_picture(op),
            function.function_heading(op),
            listing.Listing(op),
        )
