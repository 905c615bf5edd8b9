"""Finds the first dispatch on which two back ends disagree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import ViewType
from hal_explore.abi.packing import unpack
from hal_explore.abi.perturbation import Perturbation
from hal_explore.abi.tolerance import Distances, Mask, Tolerance, Values, differing
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import Subspan, launch_ranges, placed
from hal_explore.analysis.program.commands import CommandFacts
from hal_explore.backends.base import Backend
from hal_explore.backends.cpu.backend import perturbed_cpu
from hal_explore.backends.iree.backend import IreeBackend
from hal_explore.diagnosis.rounding import MAY_FLUSH, Rounding
from hal_explore.dialects.origin import placed_at
from hal_explore.errors import Error, listed
from hal_explore.execution.arguments import to_host
from hal_explore.execution.caller import Caller
from hal_explore.execution.copies import copied_arguments, on_copies
from hal_explore.execution.queue import RunningQueue
from hal_explore.execution.recorder import Recorder
from hal_explore.execution.recording import RecordedCall, run_recorded
from hal_explore.execution.variants import Selectors
from hal_explore.interpreter.commands import Dispatch, QueuedCommand
from hal_explore.interpreter.values import HostValue
from hal_explore.runtime.buffer import Buffer
from hal_explore.runtime.memory import on_host


@dataclass(frozen=True)
class MarkedElements:
    """The elements of one subspan that stand out after a command."""

    command: CommandFacts
    binding: int
    where: Mask
    values: tuple[Values, ...]
    """On each of the two devices."""
    before: Dispatch
    """The command, on copies of the bytes that it had."""
    remark: str = ""
    """What is known of the cause."""


class Differences(NamedTuple):
    """The first of each kind."""

    difference: MarkedElements | None
    flushed: MarkedElements | None
    """One that comes of a device taking subnormal values for zero."""
    nan: MarkedElements | None
    stray: MarkedElements | None = None
    """Bytes that differ outside a dispatch's results. That does no harm if nothing reads them."""
    saw_every_byte: bool = True
    """Whether all that each dispatch changed was in the elements that were compared."""


def compare_backends(
    caller: Caller,
    arguments: Sequence[object],
    backends: tuple[Backend, Backend],
    tolerance: Tolerance,
    leftover: int = 0,
) -> tuple[RecordedCall, Differences]:
    """`leftover` is the byte that new memory holds."""
    given = copied_arguments(kept := copied_arguments(to_host(caller.function, arguments)))
    queue = _Lockstep(caller.selectors, backends, tolerance, given, leftover)
    recorded = run_recorded(caller, kept, given, queue)
    saw_every_byte = not (queue.stray or queue.has_padding)
    return recorded, Differences(
        queue.difference, queue.flushed, queue.nan, queue.stray, saw_every_byte
    )


class _Result(NamedTuple):
    """A subspan that a dispatch writes or, if its type or place is not known, its whole binding."""

    binding: int
    subspan: Subspan | None
    type: ViewType

    def bytes(self, command: Dispatch) -> Buffer:
        offset = self.subspan.offset or 0 if self.subspan else 0
        return command.spans[self.binding].buffer.subspan(offset, self.type.byte_length)

    def values(self, command: Dispatch) -> Values:
        return unpack(self.bytes(command).data, self.type)


def _results_of(export: ExportFacts, command: Dispatch) -> list[_Result]:
    results: list[_Result] = []
    for subspan in placed(export.subspans, launch_ranges(command.words)):
        binding = int(export.layout.flat_index(*subspan.slot))
        if subspan.writes and subspan.end is not None and subspan.element_type:
            results.append(_Result(binding, subspan, subspan.view_type))
        elif subspan.writes:
            whole = ViewType((command.spans[binding].length,), ElementType.parse("ui8"))
            results.append(_Result(binding, None, whole))
    return results


def _overwritable(command: CommandFacts) -> list[int]:
    lasting = ("constant", "parameter")
    return [i for i, bound in enumerate(command.bindings) if bound.buffer.lifetime not in lasting]


class _Lockstep(Recorder):
    """Both devices run each dispatch on the same bytes, so rounding never adds up along the program."""

    def __init__(
        self,
        selectors: Selectors,
        backends: Sequence[Backend],
        tolerance: Tolerance,
        given: Sequence[HostValue],
        leftover: int,
    ) -> None:
        super().__init__(selectors, backends[0], given, runs=True)
        self._backends, self._tolerance = backends, tolerance
        self._other, self._leftover = RunningQueue(selectors, backends[1]), leftover
        self._has_iree = any(isinstance(backend, IreeBackend) for backend in backends)
        self.difference: MarkedElements | None = None
        self.flushed: MarkedElements | None = None
        self.nan: MarkedElements | None = None
        self.stray: MarkedElements | None = None
        self.has_padding = False

    def allocate(self, size: int, lifetime: str) -> Buffer:
        buffer = super().allocate(size, lifetime)
        if self._leftover:
            buffer.write(np.full(size, self._leftover, np.uint8))
        return buffer

    def _take(self, command: QueuedCommand, op: Operation, after: int) -> int:
        if not isinstance(command, Dispatch):
            return self._record(command, op, after)
        facts, other = (self.selectors.export_for(command, backend) for backend in self._backends)
        written = facts.written | other.written
        before, twin = on_copies(command, written), on_copies(command, written)
        done = self._record(command, op, after)
        try:
            self._other.submit(twin, op, after)
        except Error as error:
            raise placed_at(op, error) from None
        results = _results_of(facts, command)

        def rerun(perturbation: Perturbation) -> list[Values]:
            again, cpu = on_copies(before, written), perturbed_cpu(self.backend, perturbation)
            RunningQueue(self.selectors, cpu).submit(again, op, after)
            return [result.values(again) for result in results]

        rounding = Rounding(rerun, against_iree=self._has_iree)
        for number, result in enumerate(results):
            values = result.values(command), result.values(twin)
            if not self.difference:
                self._look_for_difference(result, values, before, rounding, number)
            if not self.nan:
                self._look_for_nan(result, values, before)
            self.has_padding |= result.type.layout is not None
        if self._has_iree and not self.stray:
            self._look_for_stray_writes(results, before, command, twin)
        return done

    def _look_for_stray_writes(
        self, results: Sequence[_Result], before: Dispatch, command: Dispatch, twin: Dispatch
    ) -> None:
        """Our kernels stay inside their subspans, but nothing makes IREE's."""
        for result in results:
            memory, other = (
                side.spans[result.binding].resource.allocation for side in (command, twin)
            )
            values = on_host(memory), on_host(other)
            where = np.asarray(values[0] != values[1])
            for written in results:
                if (bound := written.bytes(command)).allocation is memory:
                    where[bound.byte_offset :][: bound.byte_length] = False
            if where.any():
                name = self.commands[-1].bindings[result.binding].buffer.name
                remark = f"these are the bytes of {name}, and it wrote outside its results"
                self.stray = replace(self._marked(result, where, values, before), remark=remark)
                return

    def _look_for_difference(
        self,
        result: _Result,
        values: tuple[Values, Values],
        before: Dispatch,
        rounding: Rounding,
        number: int,
    ) -> None:
        def beyond(slack: Distances | float) -> Mask:
            element, spreads = result.type.element_type, rounding.spreads(number)
            return differing(*values, element, self._tolerance, spreads, slack)

        if not (where := beyond(0.0)).any():
            return
        marked = self._marked(result, where, values, before)
        flushed = tuple(name for name in MAY_FLUSH if self._flushing(name))
        moves = rounding.moves(Perturbation(flushed=flushed)) if flushed else []
        if moves and not beyond(moves[number]).any():
            names = {name: None for type in flushed for name in self._flushing(type)}
            remark = f"cause: {listed(names)} may take subnormal values for zero, which gives this"
            self.flushed = self.flushed or replace(marked, remark=remark)
        elif self._tolerance.is_complete or rounding.is_known:
            self.difference = marked
        else:
            remark = (
                "this kernel does not run on the CPU, so it is unknown if rounding explains this"
            )
            self.difference = replace(marked, remark=remark)

    def _flushing(self, type: str) -> list[str]:
        element = ElementType.parse(type)
        return [backend.name for backend in self._backends if not backend.keeps_subnormals(element)]

    def _look_for_nan(
        self, result: _Result, values: tuple[Values, Values], before: Dispatch
    ) -> None:
        nans = [np.asarray(side != side) for side in values]
        where = np.asarray(nans[0] | nans[1])
        if not where.any() or result.subspan is None:
            return
        # Bytes that look like a NaN may be left from an earlier tensor of another type.
        old = result.values(before)
        if np.any(where & (old != old)):
            checked = self.selectors.inspect(before, self.backend, None).accesses
            where = np.asarray(where & (checked.written_elements(result.subspan) | (old == old)))
        if where.any():
            self.nan = self._marked(result, where, values, before)

    def _marked(
        self, result: _Result, where: Mask, values: Sequence[Values], before: Dispatch
    ) -> MarkedElements:
        kept = tuple(side.copy() for side in values)
        # The program goes on, and may overwrite what this command only read.
        dispatch = on_copies(before, _overwritable(self.commands[-1]))
        return MarkedElements(self.commands[-1], result.binding, where, kept, dispatch)

    def _record(self, command: QueuedCommand, op: Operation, after: int) -> int:
        known = len(self.findings)
        done = super()._take(command, op, after)
        for finding in self.findings[known:]:
            if finding.kind != "misaligned":
                raise Error(finding.message)
        return done

    def fault(self, kind: str, message: str, op: Operation) -> None:
        raise Error(message)
