"""The bindings of a launch, and bringing them to the device that runs it."""

from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from hal_explore.abi.layout import Slot
from hal_explore.abi.packing import Bytes
from hal_explore.runtime.memory import ALIGNMENT, Memory, Resident, address_of, on_host, zeroed
from hal_explore.runtime.steps import Place

Triple = tuple[int, int, int]
_WORD = 4
"""IREE's shaders reach narrow elements through words, and so expect a binding to end with a whole one."""


def slot_name(slot: Slot) -> str:
    return f"set {slot[0]}, binding {slot[1]}"


class Bound(NamedTuple):
    """A binding's bytes from `start` on. The kernel touches none before that."""

    data: Memory
    start: int = 0
    is_blank: bool = False
    """Whether what it holds does not matter, so that it need not be copied to a device."""


def places_of(bound: Sequence[Bound]) -> tuple[Place, ...]:
    """With each binding a base of its own."""
    return tuple(
        Place(number, 0, data.size, start) for number, (data, start, _) in enumerate(bound)
    )


def overlapping_groups(bound: Sequence[Bound]) -> list[list[int]]:
    """The bindings' numbers, with those that share bytes together and in order of address."""
    groups: list[list[int]] = []
    end = 0
    for number in sorted(range(len(bound)), key=lambda number: address_of(bound[number].data)):
        data = bound[number].data
        start = address_of(data)
        if not groups or start >= end:
            groups.append([])
            end = start  # A device's addresses are below zero.
        groups[-1].append(number)
        end = max(end, start + data.size)
    return groups


def places_in_group(bound: Sequence[Bound], group: Sequence[int]) -> list[slice]:
    """Where each binding of such a group lies, in bytes from the first."""
    first = address_of(bound[group[0]].data)
    starts = [address_of(bound[number].data) - first for number in group]
    return [
        slice(start, start + bound[number].data.size)
        for start, number in zip(starts, group, strict=True)
    ]


def copy_of_group(bound: Sequence[Bound], group: Sequence[int]) -> Bytes:
    """The bytes that such a group covers, in one new array on the host."""
    places = places_in_group(bound, group)
    memory = zeroed(max(place.stop for place in places), "a copy of a binding")
    for number, place in zip(group, places, strict=True):
        memory[place] = on_host(bound[number].data)
    return memory


def host_copies(bound: Sequence[Bound], written: Collection[int]) -> list[Bound]:
    """Bindings on the host that overlap as these do, and whose writing leaves these alone."""
    copies = list(bound)
    for group in overlapping_groups(bound):
        if len(group) == 1 and group[0] not in written:
            copies[group[0]] = bound[group[0]]._replace(data=on_host(bound[group[0]].data))
            continue
        memory = copy_of_group(bound, group)
        for number, place in zip(group, places_in_group(bound, group), strict=True):
            copies[number] = bound[number]._replace(data=memory[place])
    return copies


def word_padded(size: int) -> int:
    return -(-size // _WORD) * _WORD


def in_whole_words(bindings: Sequence[Bound]) -> list[Bound]:
    """Bindings that overlap as these do. Those that need padding, and their group, are copies."""
    padded = list(bindings)
    for group in overlapping_groups(bindings):
        if any(bindings[index].data.size % _WORD for index in group):
            data = copy_of_group(bindings, group)
            memory = zeroed(data.size + _WORD, "a binding")
            memory[: data.size] = data
            for index, place in zip(group, places_in_group(bindings, group), strict=True):
                length = word_padded(place.stop - place.start)
                padded[index] = Bound(memory[place.start :][:length])
    return padded


class Usage(NamedTuple):
    """A binding that a kernel has a subspan of."""

    flat_index: int
    slot: Slot
    writes: bool


@contextmanager
def brought_within_reach(
    bound: Sequence[Bound], written: Collection[int], is_reached: Callable[[Memory], bool]
) -> Generator[Sequence[Bound]]:
    """Bindings in another device's memory are copied to the host, and back if they are written."""
    away = {
        number: data
        for number, (data, *_) in enumerate(bound)
        if isinstance(data, Resident) and not is_reached(data)
    }
    copies, brought = dict[int, Bytes](), list(bound)
    for owner in {data.owner for data in away.values()}:
        own = {number: data for number, data in away.items() if data.owner is owner}
        start = min(data.offset for data in own.values())
        start -= start % ALIGNMENT  # A kernel may have been picked for the alignment.
        whole = owner.read(start, max(data.offset + data.size for data in own.values()) - start)
        for number, data in own.items():
            copies[number] = whole[data.offset - start :][: data.size]
            brought[number] = bound[number]._replace(data=copies[number])
    yield brought
    for number in away.keys() & written:
        away[number].upload(copies[number])
