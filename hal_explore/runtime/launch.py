"""The bindings of a launch, and bringing them to the device that runs it."""

from collections.abc import Collection, Generator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from hal_explore.abi.layout import Slot
from hal_explore.abi.packing import Bytes
from hal_explore.runtime.memory import Resident, is_on
from hal_explore.runtime.steps import Place

Triple = tuple[int, int, int]


class Bound(NamedTuple):
    """A binding's bytes from `start` on. The kernel touches none before that."""

    data: Bytes | Resident
    start: int = 0
    is_blank: bool = False
    """Whether what it holds does not matter, so that it need not be copied to a device."""


def places_of(bound: Sequence[Bound]) -> list[Place]:
    """With each binding a base of its own."""
    return [Place(number, 0, data.size, start) for number, (data, start, _) in enumerate(bound)]


class Usage(NamedTuple):
    """A binding that a kernel has a subspan of."""

    flat_index: int
    slot: Slot
    writes: bool


@contextmanager
def brought_to(
    device: object, bound: Sequence[Bound], written: Collection[int]
) -> Generator[Sequence[Bound]]:
    """Bindings in another device's memory are copied to the host, and back if they are written."""
    away = {
        i: data
        for i, (data, *_) in enumerate(bound)
        if isinstance(data, Resident) and not is_on(data, device)
    }
    copies, brought = dict[int, Bytes](), list(bound)
    for owner in {each.owner for each in away.values()}:
        own = {i: each for i, each in away.items() if each.owner is owner}
        start = min(each.offset for each in own.values())
        whole = owner.read(start, max(each.offset + each.size for each in own.values()) - start)
        for i, each in own.items():
            copies[i] = whole[each.offset - start :][: each.size]
            brought[i] = bound[i]._replace(data=copies[i])
    yield brought
    for i in away.keys() & written:
        away[i].upload(copies[i])
