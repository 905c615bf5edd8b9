"""Checks that a dispatch's subspans and bindings can be run."""

from collections.abc import Collection, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hal_explore.abi.layout import PipelineLayout
from hal_explore.abi.memory import BufferUsage, MemoryAccess, MemoryType
from hal_explore.analysis.kernel.effects import unknown_user
from hal_explore.analysis.kernel.subspans import Subspan
from hal_explore.dialects.opaque import cannot_run, is_opaque
from hal_explore.dialects.origin import error_at
from hal_explore.errors import Error
from hal_explore.runtime.buffer import Buffer
from hal_explore.runtime.launch import Bound, slot_name

UNBOUND = Bound(np.zeros(0, np.uint8))


def check_placement(subspans: Sequence[Subspan]) -> None:
    """What can be wrong with subspans whatever buffers they get."""
    for subspan in subspans:
        if subspan.has_unknown_use:
            user = unknown_user(subspan.op)
            raise cannot_run(user, "" if is_opaque(user) else "on a subspan")
        if subspan.why_unplaced:
            raise cannot_run(subspan.op, subspan.why_unplaced)
        if subspan.offsets_differ:
            raise error_at(
                subspan.op,
                f"the subspan's type puts it at byte {subspan.offset}, and its offset does not",
                "give both the same place, or write 'offset: ?' in the type",
            )
        if subspan.offset is not None and subspan.offset < 0:
            raise error_at(
                subspan.op, f"the subspan's offset is {subspan.offset}", "check the push constants"
            )
        if any(extent is not None and extent < 0 for extent in subspan.shape):
            raise error_at(
                subspan.op,
                f"the subspan's shape is {subspan.type_name}",
                "check the push constants",
            )
        if subspan.is_row_major is False and not subspan.layout:
            raise cannot_run(
                subspan.op, f"with the type {subspan.op.shaped}, which is not dense row-major"
            )


def check_access(layout: PipelineLayout, subspans: Sequence[Subspan]) -> None:
    for subspan in subspans:
        if subspan.writes and subspan.op.is_read_only_in(layout):
            raise error_at(
                subspan.op,
                f"the kernel writes {slot_name(subspan.slot)}, which is read-only",
                "drop its ReadOnly flag",
            )


def check_fit(
    layout: PipelineLayout,
    subspans: Sequence[Subspan],
    original: PipelineLayout,
    bound: Sequence[Bound],
    written: Collection[int],
) -> None:
    """A lowered kernel must keep to the bytes that were laid out for its original."""
    if len(layout.bindings) != len(original.bindings):
        raise Error("this stage has other bindings than the first")
    for subspan in subspans:
        data, start, _ = bound[index := layout.flat_index(*subspan.slot)]
        if (
            subspan.offset is None
            or subspan.end is None
            or not start <= subspan.offset <= subspan.end <= start + data.size
        ):
            raise error_at(subspan.op, "this subspan is not inside those of the first stage")
        if subspan.writes and index not in written:
            raise error_at(subspan.op, "this writes to a binding that the first stage only reads")


class Extent(NamedTuple):
    """The bytes of a subspan, by their addresses or by their offsets in one binding."""

    start: int
    end: int
    is_written: bool


def any_overlap(extents: Sequence[Extent]) -> bool:
    """Whether one that is written shares a byte with another."""
    return any(
        (first.is_written or second.is_written)
        and max(first.start, second.start) < min(first.end, second.end)
        for first, second in combinations(extents, 2)
    )


def require_dispatchable(buffer: Buffer, what: str, *, writes: bool) -> None:
    if writes and not buffer.access & MemoryAccess.WRITE:
        raise Error(
            f"the kernel writes {what}, but the array or view given for it is read-only",
            hint="pass a copy",
        )
    usage = BufferUsage.DISPATCH_STORAGE_WRITE if writes else BufferUsage.DISPATCH_STORAGE_READ
    buffer.require(
        what, MemoryType.DEVICE_VISIBLE, usage, MemoryAccess.WRITE if writes else MemoryAccess.READ
    )
