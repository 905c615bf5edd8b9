"""Lists of steps that remember where they came from, so that a failure names its op."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from hal_explore.backends.base import Backend, Kernel
from hal_explore.caches import Cache
from hal_explore.dialects.origin import placed_at
from hal_explore.errors import Error
from hal_explore.runtime.launch import Bound, brought_within_reach
from hal_explore.runtime.memory import Resident, address_of
from hal_explore.runtime.steps import Base, Fault, Step, StepRefused


class ProgramStep(NamedTuple):
    step: Step
    op: Operation
    """The command or export that it carries out."""
    kernel: Kernel | None = None


def from_command(op: Operation, error: Error) -> Error:
    """`error`, marked as that of the command that `op` issued."""
    placed = placed_at(op, error)
    placed.is_from_command = True
    return placed


class StepList:
    """Steps that a back end has prepared."""

    def __init__(
        self, backend: Backend, steps: Sequence[ProgramStep], bases: Sequence[Base]
    ) -> None:
        self._steps = steps
        try:
            self.runner = backend.prepare([step.step for step in steps], bases)
        except StepRefused as refusal:
            raise from_command(steps[refusal.step].op, Error(refusal.reason)) from None

    def error(self, fault: Fault) -> Error:
        kernel = self._steps[fault.step].kernel
        assert kernel is not None, "only a kernel has checks"
        return from_command(self._steps[fault.step].op, kernel.error(fault))


class StepLists:
    """Runs steps as they come, and prepares those that it has not seen lately."""

    def __init__(self) -> None:
        self._prepared: Cache[Hashable, StepList] = Cache("runners")

    def run(
        self,
        backend: Backend,
        key: Hashable,
        make_steps: Callable[[], Sequence[ProgramStep]],
        bound: Sequence[Bound],
        written: Collection[int],
    ) -> None:
        """Each of `bound` is a base, wherever it is. `written` has the numbers of those that change.

        `key` must decide the back end, the steps, and which bases are blank.
        """
        if (prepared := self._prepared.get(key)) is None:
            prepared = StepList(backend, make_steps(), [Base(base.is_blank) for base in bound])
            self._prepared.put(key, prepared)
        for data, _, _ in bound:
            if isinstance(data, Resident) and not backend.holds(data):
                with brought_within_reach(bound, written, backend.holds) as brought:
                    return _run(prepared, brought)
        return _run(prepared, bound)


def _run(prepared: StepList, bound: Sequence[Bound]) -> None:
    if fault := prepared.runner.run([(data, address_of(data)) for data, _, _ in bound]):
        raise prepared.error(fault)
