"""The pipeline layout: the push constants and bindings that a dispatch is given."""

import itertools
from dataclasses import dataclass
from enum import Flag
from functools import cached_property

from hal_explore.errors import Error, UnknownName, listed

DESCRIPTOR_TYPES = ("storage_buffer", "uniform_buffer")
CONSTANT_BYTES = 4
MAX_CONSTANTS = 4096

Slot = tuple[int, int]
"""A set's ordinal and a binding's."""


class DescriptorFlags(Flag):
    ReadOnly = 1
    Indirect = 2


@dataclass(frozen=True)
class Binding:
    """One buffer that a dispatch is given."""

    set: int
    ordinal: int
    type: str = "storage_buffer"
    flags: tuple[str, ...] = ()

    @property
    def slot(self) -> Slot:
        return self.set, self.ordinal

    @property
    def read_only(self) -> bool:
        return "ReadOnly" in self.flags or self.type == "uniform_buffer"


@dataclass(frozen=True)
class DescriptorSet:
    """Bindings that are bound together, in the order that the IR lists them."""

    ordinal: int
    bindings: tuple[Binding, ...]
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class PipelineLayout:
    constants: int
    sets: tuple[DescriptorSet, ...]
    flags: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not 0 <= self.constants <= MAX_CONSTANTS:
            raise Error(f"a layout has 0 to {MAX_CONSTANTS} push constants, not {self.constants}")
        if (
            ordinal := _repeated([descriptor_set.ordinal for descriptor_set in self.sets])
        ) is not None:
            raise Error(f"duplicate set ordinal {ordinal} in the layout")
        for descriptor_set in self.sets:
            if (
                ordinal := _repeated([binding.ordinal for binding in descriptor_set.bindings])
            ) is not None:
                raise Error(f"duplicate binding ordinal {ordinal} in set {descriptor_set.ordinal}")

    @cached_property
    def bindings(self) -> tuple[Binding, ...]:
        """Every binding, in order of set and ordinal: the dense list that a CPU kernel gets."""
        every = (binding for descriptor_set in self.sets for binding in descriptor_set.bindings)
        return tuple(sorted(every, key=lambda binding: binding.slot))

    @cached_property
    def _flat_indices(self) -> dict[Slot, int]:
        return {binding.slot: index for index, binding in enumerate(self.bindings)}

    def flat_index(self, set: int, binding: int) -> int:
        """The position of a binding in `bindings`."""
        if (set, binding) in self._flat_indices:
            return self._flat_indices[set, binding]
        if all(descriptor_set.ordinal != set for descriptor_set in self.sets):
            sets = listed(sorted(descriptor_set.ordinal for descriptor_set in self.sets))
            raise UnknownName(f"the layout has no set {set}", hint=f"its sets are: {sets}")
        ordinals = listed(member.ordinal for member in self.bindings if member.set == set)
        raise UnknownName(
            f"the layout has no binding {binding} in set {set}",
            hint=f"the bindings of set {set} are: {ordinals}",
        )

    def binding(self, set: int, binding: int) -> Binding:
        """The binding with these ordinals."""
        return self.bindings[self.flat_index(set, binding)]


def _repeated(ordinals: list[int]) -> int | None:
    ordered = sorted(ordinals)
    return next((a for a, b in itertools.pairwise(ordered) if a == b), None)
