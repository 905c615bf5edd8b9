"""What a kernel does with each push constant."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, OpResult, SSAValue

from hal_explore.analysis.kernel.lowered import constants_loaded_by, is_lowered
from hal_explore.analysis.kernel.subspans import Subspan, interface_ops, launch_ranges
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.interface import ConstantLoadOp
from hal_explore.dialects.opaque import is_opaque, name_of
from hal_explore.dialects.ranges import PASS_THROUGH
from hal_explore.dialects.spirv import structure


@dataclass(frozen=True)
class Constant:
    ordinal: int
    is_loaded: bool | None
    """None if the IR does not show it."""
    offsets: tuple[Subspan, ...]
    """The subspans whose offset depends on it."""
    dimensions: tuple[tuple[Subspan, int], ...]
    """The subspans and axes whose extent depends on it."""
    is_high_word: bool
    """Whether it is the upper half of a 64-bit offset or extent."""


def ordinals_behind(value: SSAValue | int | None) -> set[int]:
    """The push constants from which a value is computed."""
    ordinals: set[int] = set()
    seen = {value}
    pending = [value]
    while pending:
        current = pending.pop()
        if isinstance(current, OpResult):
            op: Operation = current.op
            if isinstance(op, ConstantLoadOp):
                ordinals.add(op.index)
            inputs = (
                {op.operands[current.index]} if isinstance(op, PASS_THROUGH) else set(op.operands)
            )
            pending += inputs - seen
            seen |= inputs
    return ordinals


def _loaded(function: Operation | None, count: int) -> set[int] | None:
    """The ordinals that a function loads, or None if its IR does not show them."""
    if isinstance(function, structure.FuncOp):
        return constants_loaded_by(function, count)
    if not isinstance(function, Function) or not function.body.blocks or is_lowered(function):
        return None
    loads = [op for op in interface_ops(function) if name_of(op) == ConstantLoadOp.name]
    if any(map(is_opaque, loads)):
        return None
    return {op.index for op in loads if isinstance(op, ConstantLoadOp)}


def constants_of(
    count: int, function: Operation | None, subspans: Sequence[Subspan]
) -> list[Constant]:
    """Describe each of a kernel's `count` push constants. `function` may already be lowered."""
    loaded = _loaded(function, count)
    places = [
        (subspan, axis, value, ordinals_behind(value))
        for subspan in subspans
        for axis, value in enumerate((subspan.op.byte_offset, *subspan.op.extents), -1)
        if isinstance(value, SSAValue)
    ]
    found: list[Constant] = []
    for ordinal in range(count):
        own = [place for place in places if ordinal in place[3]]
        # If setting only this constant to 1 gives 2^32 or more, it is a high word.
        probe = launch_ranges([int(other == ordinal) for other in range(count)]) if own else None
        found.append(
            Constant(
                ordinal,
                is_loaded=None if loaded is None else ordinal in loaded,
                offsets=tuple(subspan for subspan, axis, _, _ in own if axis < 0),
                dimensions=tuple((subspan, axis) for subspan, axis, _, _ in own if axis >= 0),
                is_high_word=probe is not None
                and all((probe.exact(value) or 0) >= 2**32 for _, _, value, _ in own),
            )
        )
    return found
