"""What a dispatch's bindings are checked for."""

from collections.abc import Collection, Sequence
from itertools import combinations

import numpy as np

from hal_explore.abi.layout import PipelineLayout, Slot
from hal_explore.abi.memory import BufferUsage, MemoryAccess, MemoryType
from hal_explore.analysis.kernel.effects import unknown_user
from hal_explore.analysis.kernel.subspans import Subspan
from hal_explore.dialects.opaque import cannot_run, is_opaque
from hal_explore.dialects.origin import error_at
from hal_explore.errors import Error
from hal_explore.runtime.buffer import Buffer
from hal_explore.runtime.launch import Bound

UNBOUND = Bound(np.zeros(0, np.uint8))


def slot_name(slot: Slot) -> str:
    return f"set {slot[0]}, binding {slot[1]}"


def check_placement(subspans: Sequence[Subspan]) -> None:
    """What can be wrong with subspans whatever buffers they get."""
    for each in subspans:
        if each.has_unknown_use:
            user = unknown_user(each.op)
            raise cannot_run(user, "" if is_opaque(user) else "on a subspan")
        if each.offsets_differ:
            raise error_at(
                each.op,
                f"the subspan's type puts it at byte {each.offset}, and its offset does not",
                "give both the same place, or write 'offset: ?' in the type",
            )
        if each.offset is not None and each.offset < 0:
            raise error_at(
                each.op, f"the subspan's offset is {each.offset}", "check the push constants"
            )
        if any(extent is not None and extent < 0 for extent in each.shape):
            raise error_at(
                each.op, f"the subspan's shape is {each.type_name}", "check the push constants"
            )
        if each.is_row_major is False:
            raise cannot_run(
                each.op, f"with the type {each.op.shaped}, which is not dense row-major"
            )


def check_access(layout: PipelineLayout, subspans: Sequence[Subspan]) -> None:
    for each in subspans:
        if each.writes and each.op.is_read_only_in(layout):
            raise error_at(
                each.op,
                f"the kernel writes {slot_name(each.slot)}, which is read-only",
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
    for each in subspans:
        data, start, _ = bound[index := layout.flat_index(*each.slot)]
        if (
            each.offset is None
            or each.end is None
            or not start <= each.offset <= each.end <= start + data.size
        ):
            raise error_at(each.op, "this subspan is not inside those of the first stage")
        if each.writes and index not in written:
            raise error_at(each.op, "this writes to a binding that the first stage only reads")


def any_overlap(ranges: Sequence[tuple[int, int, bool]]) -> bool:
    """Whether a range that is written shares a byte with another."""
    return any(
        (a[2] or b[2]) and max(a[0], b[0]) < min(a[1], b[1]) for a, b in combinations(ranges, 2)
    )


def require_dispatchable(buffer: Buffer, what: str, writes: bool) -> None:
    if writes and not buffer.access & MemoryAccess.WRITE:
        raise Error(
            f"the kernel writes {what}, but the array or view given for it is read-only",
            hint="pass a copy",
        )
    usage = BufferUsage.DISPATCH_STORAGE_WRITE if writes else BufferUsage.DISPATCH_STORAGE_READ
    buffer.require(
        what, MemoryType.DEVICE_VISIBLE, usage, MemoryAccess.WRITE if writes else MemoryAccess.READ
    )
