"""What the IR around a kernel says of its arguments: its constants' values, and its shared buffers."""

from collections.abc import Sequence

from hal_explore.analysis.kernel.constants import ordinals_behind
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import interface_ops
from hal_explore.analysis.program.dispatch_sites import BoundRange, DispatchSite, dispatch_sites
from hal_explore.dialects.util.hints import AssumeIntOp

WORD = 2**32

Sharing = Sequence[dict[int, int]]
"""For each buffer, the flat indices of its bindings, each with its distance from the lowest's start."""


def sites_of(export: ExportFacts) -> Sequence[DispatchSite]:
    """The host program's `stream.cmd.dispatch`es of an export."""
    executable = export.op.parent_op()
    if export.variant and executable:
        executable = executable.parent_op()
    if export.as_written or not (host := executable and executable.parent_op()):
        return ()
    layout = export.layout
    return [
        site
        for site in dispatch_sites(host).get((export.executable, export.name), ())
        if (len(site.constants), len(site.bindings)) == (layout.constants, len(layout.bindings))
    ]


def known_words(site: DispatchSite) -> dict[int, int]:
    """The push constants to which a dispatch gives fixed values, by ordinal."""
    values = (constant.exact for constant in site.constants)
    return {ordinal: value % WORD for ordinal, value in enumerate(values) if value is not None}


def named_values(export: ExportFacts, ordinal: int) -> set[int]:
    """The values that dispatches give to a push constant, and the bounds that the kernel assumes."""
    words = (known_words(site) for site in sites_of(export))
    found = {own[ordinal] for own in words if ordinal in own}
    for op in interface_ops(export.function) if export.function else ():
        if not isinstance(op, AssumeIntOp):
            continue
        for value, assumptions in zip(op.inputs, op.assumptions, strict=True):
            if ordinal in ordinals_behind(value):
                for umin, umax, _ in (assumption.data for assumption in assumptions):
                    # A bound near the end of a word's range only says that the value fits in one.
                    found |= {bound for bound in (umin, umax) if bound and bound < WORD // 4}
    return found


def _distance(first: BoundRange, other: BoundRange) -> int | None:
    """How far after `first` the other starts, if they are known to be in one buffer."""
    return other.distance - first.distance if first.base == other.base else None


def sharing_at(sites: Sequence[DispatchSite], count: int) -> Sharing:
    """Group `count` bindings by buffer. Two share one only if they do so alike at every site."""
    groups: list[dict[int, int]] = []
    for index in range(count):
        for group in groups:
            first = next(iter(group))
            distances = {_distance(site.bindings[first], site.bindings[index]) for site in sites}
            if len(distances) == 1 and (distance := distances.pop()) is not None:
                group[index] = distance
                break
        else:
            groups.append({index: 0})
    return [
        {index: distance - min(group.values()) for index, distance in group.items()}
        for group in groups
    ]
