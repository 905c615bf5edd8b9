"""A call that has been planned: all that is left is to find memory and to run one list of steps."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hal_explore.abi.memory import MemoryType
from hal_explore.api.buffer_view import BufferView
from hal_explore.diagnosis.expected import one_or_tuple
from hal_explore.runtime.buffer import HOST_MEMORY, Allocator, Buffer
from hal_explore.runtime.launch import Bound
from hal_explore.runtime.memory import Resident, address_of
from hal_explore.runtime.spares import take
from hal_explore.runtime.steps import Step


class Allocation(NamedTuple):
    """Memory that each call needs anew."""

    size: int
    on_host: bool


class Result(NamedTuple):
    base: int | None
    value: Any
    """Its view type or, with no base, its number."""
    buffer: Buffer | None
    """Where in its base it is."""


def signature(argument: Any) -> Hashable:
    """All that a plan may depend on. It is None for an argument that must first be converted."""
    kind: Any = argument.__class__
    if kind is BufferView:
        return argument.signature
    if kind is np.ndarray:
        is_ready = argument.flags.c_contiguous and argument.dtype in _PLAIN
        return (argument.shape, argument.dtype) if is_ready else None
    return repr(argument) if kind in (int, float, bool) else None


_PLAIN = {np.dtype(each) for each in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()}  # noqa: SIM905


class PlannedCall:
    def __init__(
        self,
        driver: Any,
        steps: Sequence[tuple[Step, Any]],
        arguments: int,
        others: Sequence[Any],
        results: Sequence[Result],
    ) -> None:
        """Each step has its kernel. The bases are the arguments with memory, then `others`."""
        from hal_explore.backends.kernels import runner_for

        self._driver, self._kernels = driver, [kernel for _, kernel in steps]
        self._runner = runner_for(driver)
        self._job = self._runner.prepare([step for step, _ in steps], arguments + len(others))
        self._others = [x if isinstance(x, Allocation) else (x, address_of(x)) for x in others]
        self._results: list[Any] = [
            (base, value, buffer and _template(buffer, others[base - arguments].on_host))  # pyright: ignore
            for base, value, buffer in results
        ]

    def __call__(self, arguments: Sequence[Any]) -> Any:
        memories: list[Any] = []
        addresses: list[int] = []
        for each in arguments:
            if each.__class__ is BufferView:
                memories.append(each.buffer)
                addresses.append(each.buffer.address)
            elif each.__class__ is np.ndarray:
                memories.append(each)
                addresses.append(address_of(each))
        for each in self._others:
            if type(each) is not Allocation:
                data, address = each
            elif each.on_host:
                data, address = take(each.size)
            else:
                data, address = self._driver.allocate(each.size), 0
            memories.append(data)
            addresses.append(address)
        if fault := self._runner.run(
            self._job, self._bound(memories) if self._driver else addresses
        ):
            raise self._kernels[fault.step].error(fault)
        results = [
            value if base is None else BufferView.unchecked(buffer.moved_to(memories[base]), value)
            for base, value, buffer in self._results
        ]
        return one_or_tuple(results) if results else None

    def _bound(self, memories: Sequence[Any]) -> list[Bound]:
        given = len(memories) - len(self._others)
        arguments = (
            x.memory if isinstance(x, Buffer) else x.reshape(-1).view(np.uint8)
            for x in memories[:given]
        )
        made = (Bound(x, is_blank=not isinstance(x, Resident)) for x in memories[given:])
        # A plan takes the host's arguments to start on a quad, as the arena then has them.
        arguments = (
            x if isinstance(x, Resident) or not address_of(x) % 16 else Allocator().clone(x).data
            for x in arguments
        )
        return [*map(Bound, arguments), *made]


def _template(buffer: Buffer, on_host: bool) -> Buffer:
    where = HOST_MEMORY if on_host else MemoryType.DEVICE_LOCAL
    return Buffer(buffer.allocation, buffer.byte_offset, buffer.byte_length, where)
