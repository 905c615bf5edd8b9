"""The workload and bindings of each dispatch in a host program, as far as its IR determines them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from xdsl.ir import BlockArgument, Operation, SSAValue

from hal_explore.dialects.hal.executable import ExecutableOp
from hal_explore.dialects.opaque import cannot_run, name_of
from hal_explore.dialects.origin import line_of
from hal_explore.dialects.ranges import Interval, Ranges
from hal_explore.dialects.stream import cmd, resource, tensor
from hal_explore.dialects.stream.dispatch import DispatchBinding, DispatchOp
from hal_explore.errors import Error

_ONLY_READ_A_SUBVIEW = (cmd.ExecuteOp, tensor.ExportOp, resource.LoadOp)
_START_A_BUFFER = (resource.AllocOp, resource.AllocaOp, tensor.ImportOp)
_UNKNOWN = Interval.every(64)


class BoundRange(NamedTuple):
    offset: Interval
    """From the start of the buffer."""
    length: Interval
    base: int
    """A number for the place that `distance` counts from. Ranges with the same one share a buffer."""
    distance: int


class DispatchSite(NamedTuple):
    line: int | None
    workload: tuple[Interval, ...]
    bindings: tuple[BoundRange, ...]
    constants: tuple[Interval, ...]


Sites = Mapping[tuple[str, str], Sequence[DispatchSite]]
_known: WeakKeyDictionary[Operation, Sites] = WeakKeyDictionary()


def dispatch_sites(module: Operation) -> Sites:
    """The dispatches, keyed by executable and export name. Empty if any dispatch cannot be read."""
    if module not in _known:
        try:
            _known[module] = _Finder(module).sites()
        except Error:
            _known[module] = {}
    return _known[module]


class _Finder:
    def __init__(self, module: Operation) -> None:
        self._ranges = Ranges()
        # Sites hold numbers for these, since IR in the cache's values would keep its keys alive.
        self._bases: dict[tuple[SSAValue, SSAValue | None], int] = {}
        self._ops = [
            op
            for top in module.regions[0].ops
            if not isinstance(top, ExecutableOp)
            for op in top.walk()
        ]
        self._subviews_escape = any(
            not isinstance(use.operation, _ONLY_READ_A_SUBVIEW)
            for op in self._ops
            if isinstance(op, resource.SubviewOp)
            for use in op.result.uses
        )

    def sites(self) -> Sites:
        found: dict[tuple[str, str], list[DispatchSite]] = {}
        for op in self._ops:
            if isinstance(op, DispatchOp):
                found.setdefault((op.executable, op.export), []).append(self._site(op))
            elif name_of(op) == DispatchOp.name:
                raise cannot_run(op, "in this form")
        return found

    def _site(self, op: DispatchOp) -> DispatchSite:
        ranges = self._ranges
        return DispatchSite(
            line_of(op),
            tuple(ranges[size] for size in op.workload),
            tuple(map(self._bound, op.bindings)),
            tuple(ranges[constant] for constant in op.constants),
        )

    def _bound(self, row: DispatchBinding) -> BoundRange:
        offset = self._ranges[row.offset]
        base = _captured(row.resource), row.offset if offset.exact is None else None
        return BoundRange(
            self._start_of(row.resource) + offset,
            self._ranges[row.length],
            self._bases.setdefault(base, len(self._bases)),
            offset.exact or 0,
        )

    def _start_of(self, value: SSAValue) -> Interval:
        """Where a resource starts in its buffer."""
        start, owner = Interval.of(0), _captured(value).owner
        while isinstance(owner, resource.SubviewOp):
            start += self._ranges[owner.source_offset]
            owner = owner.source.owner
        # What comes from a global, a call or a branch may be any subview that went to one.
        is_whole = isinstance(owner, _START_A_BUFFER) or not self._subviews_escape
        return start if is_whole else _UNKNOWN


def _captured(value: SSAValue) -> SSAValue:
    """The resource that an argument of `stream.cmd.execute` stands for."""
    if isinstance(value, BlockArgument):
        holder = value.block.parent_op()
        if isinstance(holder, cmd.ExecuteOp):
            return holder.resources[value.index]
    return value
