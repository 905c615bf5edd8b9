"""Checks a variant against a device's limits.

What the variant needs is an interval, since it may depend on a call's arguments. A limit below the
interval is broken, one within it is unchecked, and any other is met.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from hal_explore.abi.layout import CONSTANT_BYTES
from hal_explore.analysis.kernel import workgroup_memory
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.program.dispatch_sites import DispatchSite
from hal_explore.analysis.program.requirement import Requirement, Scope
from hal_explore.dialects.hal.executable import ReturnOp
from hal_explore.dialects.ranges import Interval, Ranges
from hal_explore.dialects.spirv import environment, structure
from hal_explore.dialects.syntax import INDEX

_UNKNOWN = Interval(0, 2**63 - 1)
_NOT_CHOSEN = "left to a compiler"
_LEFT_TO_CALLS = "left to each call"


@dataclass(frozen=True)
class Entry:
    """An export, with its function if that is SPIR-V, and the host program's dispatches of it."""

    export: ExportFacts
    shader: structure.FuncOp | None
    sites: Sequence[DispatchSite]


def limit_requirements(
    variant: Operation, entries: Sequence[Entry], limits: Mapping[str, Any]
) -> Iterator[Requirement]:
    yield from _subgroup_size(variant, entries, limits.get("subgroup_size"))
    yield from _workgroup_size(entries, limits)
    yield _workgroup_count(entries, limits.get("workgroup_count"))
    yield _workgroup_memory(entries, limits.get("workgroup_memory_bytes"))
    words = max((entry.export.layout.constants for entry in entries), default=0)
    yield at_most("push constant bytes", words * CONSTANT_BYTES, limits.get("push_constant_bytes"))
    # No limit on descriptors applies to a buffer that is given by its address.
    described = () if environment.uses_addresses(variant) else entries
    layouts = [entry.export.layout.bindings for entry in described]
    sets = max((binding.set + 1 for layout in layouts for binding in layout), default=0)
    yield at_most("descriptor sets", sets, limits.get("sets"))
    yield at_most("bindings", max(map(len, layouts), default=0), limits.get("bindings"))
    yield _storage_range(described, limits.get("storage_range"))
    yield _offset_alignment(described, limits.get("offset_alignment", 1))


def at_most(
    subject: str,
    needed: Interval | int,
    limit: int | None,
    scope: Scope = Scope.KERNEL,
    if_unknown: str = _LEFT_TO_CALLS,
) -> Requirement:
    bounds = Interval.of(needed)
    problem, unchecked = None, None
    if limit is not None and bounds.low > limit:
        problem = f"it needs {bounds.low:,} {subject}, but the device allows {limit:,}"
    elif limit is not None and bounds.high > limit:
        unchecked = if_unknown
    offered = "any" if limit is None else limit
    return Requirement(subject, _shown(bounds), offered, problem, unchecked, scope)


def _shown(bounds: Interval) -> int | str:
    if bounds.exact is not None:
        return bounds.exact
    return f"{bounds.low} or more" if bounds.low > 1 else "?"


def _largest(values: Iterable[Interval | int | None]) -> Interval:
    """Bounds on the maximum of some values. None stands for a value that is not known."""
    bounds = [_UNKNOWN if value is None else Interval.of(value) for value in (0, *values)]
    return Interval(max(bound.low for bound in bounds), max(bound.high for bound in bounds))


def _per_axis(
    subject: str,
    triples: Sequence[Sequence[Interval | int | None]],
    limits: Sequence[int] | None,
    scope: Scope,
    if_unknown: str,
) -> Requirement:
    axes = [
        at_most(subject, _largest(triple[axis] for triple in triples), limit)
        for axis, limit in enumerate(limits or (None, None, None))
    ]
    required = " × ".join(str(axis.required) for axis in axes)
    offered = " × ".join(map(str, limits)) if limits else "any"
    if any(axis.problem for axis in axes):
        problem = f"its {subject} is {required}, but the device's limit is {offered}"
        return Requirement(subject, required, offered, problem, scope=scope)
    unchecked = if_unknown if any(axis.unchecked for axis in axes) else None
    return Requirement(subject, required, offered, None, unchecked, scope)


def _subgroup_size(
    variant: Operation, entries: Sequence[Entry], offered: int | None
) -> Iterator[Requirement]:
    """Check an export's own subgroup size, or the target's if the code uses subgroup or matrix ops."""
    given = (entry.export.op.get_attr_or_prop("subgroup_size") for entry in entries)
    choices = [
        [size] for size in sorted({attr.value.data for attr in given if isa(attr, IntegerAttr)})
    ]
    keys = {feature.key for feature in environment.required_features(variant)}
    if not choices and keys & {"subgroup.ops", "coopmatrix.ops"}:
        choices = [environment.subgroup_sizes(variant)]
    if not choices:
        yield Requirement("subgroup size", "any", offered or "any", None)
    for sizes in choices:
        wanted, problem, unchecked = " or ".join(map(str, sizes)), None, None
        if offered and not sizes:
            unchecked = "its target does not give one"
        elif offered and offered not in sizes:
            problem = f"it was built for subgroup size {wanted}, but the device's is {offered}"
        yield Requirement("subgroup size", wanted or "?", offered or "any", problem, unchecked)


def _workgroup_size(entries: Sequence[Entry], limits: Mapping[str, Any]) -> Iterator[Requirement]:
    sizes = [_size_of(entry) for entry in entries]
    triples = [size or (None, None, None) for size in sizes]
    yield _per_axis(
        "workgroup size", triples, limits.get("workgroup_size"), Scope.TARGET, _NOT_CHOSEN
    )
    yield at_most(
        "invocations in a workgroup",
        _largest(math.prod(size) if size else None for size in sizes),
        limits.get("workgroup_invocations"),
        Scope.TARGET,
        _NOT_CHOSEN,
    )


def _size_of(entry: Entry) -> tuple[int, ...] | None:
    """The workgroup size. The shader's `LocalSize` comes before the export's, as it does for a driver."""
    if entry.shader and (size := environment.workgroup_size_of(entry.shader)):
        return size
    return entry.export.op.size if entry.export.op.get_attr_or_prop("workgroup_size") else None


def _workgroup_count(entries: Sequence[Entry], limits: Sequence[int] | None) -> Requirement:
    counts = [
        _count_for(entry.export, workload)
        for entry in entries
        for workload in [site.workload for site in entry.sites] or [None]
    ]
    if any(entry.shader for entry in entries):
        return _per_axis("workgroup count", counts, limits, Scope.DISPATCH, _LEFT_TO_CALLS)
    is_chosen = all(map(_size_of, entries))
    reason = _LEFT_TO_CALLS if is_chosen else _NOT_CHOSEN
    return _per_axis("workgroup count", counts, limits, Scope.TARGET, reason)


def _count_for(
    export: ExportFacts, workload: Sequence[Interval] | None
) -> Sequence[Interval | None]:
    block = export.op.count.blocks.first
    if block is None and workload is not None:
        work = [*workload, *map(Interval.of, (1, 1, 1))]
        return [
            (extent + (size - 1)) // size
            for extent, size in zip(work, export.op.size, strict=False)
        ]
    if block is None or not isinstance(block.last_op, ReturnOp) or len(block.last_op.operands) != 3:
        return None, None, None
    arguments = (argument for argument in block.args if argument.type == INDEX)
    given: dict[SSAValue, Interval] = dict(zip(arguments, workload or (), strict=False))
    ranges = Ranges(given.get)
    return [ranges[count] for count in block.last_op.operands]


def _workgroup_memory(entries: Sequence[Entry], limit: int | None) -> Requirement:
    def declared(entry: Entry) -> int | None:
        if entry.shader:
            return workgroup_memory.bytes_in_shader(entry.shader)
        function = entry.export.function
        return workgroup_memory.bytes_in_source(function) if function else None

    is_finished = any(entry.shader for entry in entries)
    reason = "the size of a variable is not known" if is_finished else _NOT_CHOSEN
    needed = _largest(map(declared, entries))
    return at_most("bytes of workgroup memory", needed, limit, Scope.TARGET, reason)


def _storage_range(entries: Sequence[Entry], limit: int | None) -> Requirement:
    lengths: list[Interval | int | None] = []
    for entry in entries:
        if entry.sites:
            lengths += [bound.length for site in entry.sites for bound in site.bindings]
        elif entry.shader and entry.export.layout.bindings:
            lengths.append(None)
        else:
            lengths += [subspan.end for subspan in entry.export.subspans]
    return at_most("bytes in a binding", _largest(lengths), limit, Scope.DISPATCH)


def _offset_alignment(entries: Sequence[Entry], demanded: int) -> Requirement:
    """Check the alignment that the subspans declare, and the offsets that the host program binds."""
    subject = "offset alignment"
    promised = math.gcd(
        *(subspan.alignment or 0 for entry in entries for subspan in entry.export.subspans)
    )
    if promised % demanded:
        problem = (
            f"its bindings are aligned to {promised} bytes, "
            f"but the device's offset alignment is {demanded}"
        )
        return Requirement(subject, promised, demanded, problem)
    placed = [
        (bound.offset, site) for entry in entries for site in entry.sites for bound in site.bindings
    ]
    actual = math.gcd(*(offset.exact or 0 for offset, _ in placed))
    for offset, site in placed:
        if (offset.exact or 0) % demanded:
            where = f" on line {site.line}" if site.line else ""
            problem = (
                f"the dispatch{where} binds a descriptor at byte {offset.low:,}, "
                f"but the device's offset alignment is {demanded}"
            )
            # Our own runtime binds each at an offset that any device allows.
            scope = Scope.DISPATCH if any(entry.shader for entry in entries) else Scope.TARGET
            return Requirement(subject, actual & -actual, demanded, problem, scope=scope)
    if demanded > 1 and not all(map(_has_known_offsets, entries)):
        return Requirement(subject, "?", demanded, None, _LEFT_TO_CALLS)
    weakest = math.gcd(promised, actual)
    return Requirement(subject, weakest & -weakest or "any", demanded, None)


def _has_known_offsets(entry: Entry) -> bool:
    subspans = entry.export.subspans
    if not entry.export.layout.bindings or (
        subspans and all(subspan.alignment for subspan in subspans)
    ):
        return True
    offsets = [bound.offset.exact for site in entry.sites for bound in site.bindings]
    return bool(offsets) and None not in offsets
