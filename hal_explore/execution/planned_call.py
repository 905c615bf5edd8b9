"""A call that has been planned. All that is left is to find memory and to run one list of steps.

This is the whole path of a repeated call, which takes microseconds, so it does little else.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from hal_explore.abi.encoding import ViewType
from hal_explore.backends.base import Backend
from hal_explore.execution.step_lists import ProgramStep, StepList
from hal_explore.runtime.buffer import Buffer, View, moved, unchecked_view
from hal_explore.runtime.memory import Located, Memory, Resident, address_of
from hal_explore.runtime.spares import take
from hal_explore.runtime.steps import Base

_NATIVE_DTYPES = frozenset(
    map(
        np.dtype,
        ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"),
    )
)


class Allocation(NamedTuple):
    """Memory that each call needs anew."""

    size: int
    is_on_host: bool


class ViewResult(NamedTuple):
    base: int
    buffer: Buffer
    """Where in its base it is."""
    type: ViewType


def signature(argument: object) -> Hashable:
    """All that a plan may depend on. It is None for an argument that must first be converted."""
    if type(argument) is np.ndarray:
        is_ready = argument.flags.c_contiguous and argument.dtype in _NATIVE_DTYPES  # pyright: ignore[reportUnknownMemberType]
        return (argument.shape, argument.dtype) if is_ready else None  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]
    if isinstance(argument, View):
        return argument.__dict__.get("signature") or _view_signature(argument)
    return repr(argument) if type(argument) in (int, float, bool) else None


def _view_signature(view: View) -> str:
    """It is kept in the view, as text, whose hash Python keeps too."""
    buffer, memory = view.buffer, view.buffer.allocation
    rules = buffer.byte_length, int(buffer.memory_type), int(buffer.usage), int(buffer.access)
    where = (
        (id(memory.owner.device), buffer.located[1] % 16) if isinstance(memory, Resident) else ()
    )
    text = view.__dict__["signature"] = (
        f"{view.type} {int(view.type.encoding.value)} {view.type.layout!r} {rules} {where}"
    )
    return text


class PlannedCall:
    def __init__(
        self,
        backend: Backend,
        steps: Sequence[ProgramStep],
        argument_count: int,
        others: Sequence[Allocation | Memory],
        results: Sequence[ViewResult | int | float],
    ) -> None:
        """The bases are the arguments that have memory, and then `others`: new memory and constants."""
        # The plan does not know where the host's arguments lie, so it took them to be aligned.
        bases = [Base(must_align=True)] * argument_count
        bases += [Base(is_blank=isinstance(other, Allocation)) for other in others]
        self._steps = StepList(backend, steps, bases)
        self._run, self._allocate = self._steps.runner.run, backend.allocate
        self._others: list[Allocation | Located] = [
            other if isinstance(other, Allocation) else (other, address_of(other))
            for other in others
        ]
        self._results = results

    def run(self, arguments: Sequence[object], view_class: type[View]) -> list[object]:
        """The arguments must have the signatures that it was planned for."""
        bases: list[Located] = []
        for argument in arguments:
            if isinstance(argument, View):
                bases.append(argument.buffer.located)
            elif type(argument) is np.ndarray:
                bases.append((argument, address_of(argument)))  # pyright: ignore[reportUnknownArgumentType]
        for other in self._others:
            if not isinstance(other, Allocation):
                bases.append(other)
            elif other.is_on_host:
                bases.append(take(other.size))
            else:
                bases.append((self._allocate(other.size, zeroed=False), 0))
        if fault := self._run(bases):
            raise self._steps.error(fault)
        results: list[object] = []
        for result in self._results:
            if type(result) is ViewResult:
                base, buffer, view_type = result
                memory: Memory = bases[base][0]  # pyright: ignore[reportAssignmentType]
                result = unchecked_view(view_class, moved(buffer, memory), view_type)
            results.append(result)
        return results
