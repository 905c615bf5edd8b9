"""Copies of the interpreter's values, for running a program or a command again from the same bytes."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from hal_explore.abi.memory import MemoryAccess
from hal_explore.interpreter.commands import Dispatch
from hal_explore.interpreter.values import HostValue
from hal_explore.runtime.buffer import Allocator, Buffer, View
from hal_explore.runtime.memory import on_host


def copied_arguments(given: Sequence[HostValue], shared: Sequence[Buffer] = ()) -> list[HostValue]:
    """Arguments that a program may write to. As in a call, no two share memory. `shared` are not copied."""

    def copy(value: HostValue) -> HostValue:
        buffer = value.buffer if isinstance(value, View) else value
        if not isinstance(buffer, Buffer):
            return value
        (own,) = _copied_buffers([buffer], shared)
        return View(own, value.type) if isinstance(value, View) else own

    return [*map(copy, given)]


def on_copies(command: Dispatch, written: Collection[int]) -> Dispatch:
    """Bindings that share an allocation share its copy. One that is only read needs none."""
    resources = [span.resource for span in command.spans]
    changed = {id(resources[index].allocation) for index in written}
    unchanged = [resource for resource in resources if id(resource.allocation) not in changed]
    pairs = zip(command.spans, _copied_buffers(resources, unchanged), strict=True)
    return replace(command, spans=[span._replace(resource=copy) for span, copy in pairs])


def _copied_buffers(buffers: Sequence[Buffer], shared: Sequence[Buffer]) -> list[Buffer]:
    copies = {id(buffer.allocation): buffer.allocation for buffer in shared}
    for buffer in buffers:
        if id(buffer.allocation) not in copies:
            copies[id(buffer.allocation)] = Allocator().clone(on_host(buffer.allocation)).allocation
    return [
        replace(buffer, allocation=copies[id(buffer.allocation)], access=MemoryAccess.ALL)
        for buffer in buffers
    ]
