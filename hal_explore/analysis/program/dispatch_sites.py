"""What a host program gives each export, as far as its IR shows with no arguments."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from hal_explore.dialects.forms import form_of, has_form
from hal_explore.dialects.origin import line_of
from hal_explore.dialects.ranges import Interval, Ranges
from hal_explore.errors import Error
from hal_explore.host.stream import dispatch_bindings

_ONLY_READ_A_SUBVIEW = ("stream.cmd.execute", "stream.tensor.export", "stream.resource.load")
_START_A_BUFFER = ("stream.resource.alloc", "stream.resource.alloca", "stream.tensor.import")
_UNKNOWN = Interval.every(64)


class BoundRange(NamedTuple):
    offset: Interval
    """From the start of the buffer."""
    length: Interval


class DispatchSite(NamedTuple):
    line: int | None
    workload: tuple[Interval, ...]
    bindings: tuple[BoundRange, ...]


Sites = Mapping[tuple[str, str], Sequence[DispatchSite]]
_known: WeakKeyDictionary[Operation, Sites] = WeakKeyDictionary()


def dispatch_sites(module: Operation) -> Sites:
    """By the names of the executable and the export. None are given if any cannot be read."""
    if module not in _known:
        try:
            _known[module] = _Finder(module).sites()
        except Error:
            _known[module] = {}
    return _known[module]


class _Finder:
    def __init__(self, module: Operation) -> None:
        self._ranges = Ranges()
        self._ops = [
            op
            for top in module.regions[0].ops
            if top.name != "hal.executable"
            for op in top.walk()
            if has_form(op)
        ]
        self._subviews_escape = any(
            use.operation.name not in _ONLY_READ_A_SUBVIEW
            for op in self._ops
            if op.name == "stream.resource.subview"
            for result in op.results
            for use in result.uses
        )

    def sites(self) -> Sites:
        found: dict[tuple[str, str], list[DispatchSite]] = {}
        for form in (form_of(op) for op in self._ops if op.name == "stream.cmd.dispatch"):
            names = form.names("symbols")
            workload = tuple(self._ranges[value] for value in form.operands("workload"))
            bindings = tuple(
                BoundRange(self._start_of(resource) + self._ranges[offset], self._ranges[length])
                for resource, offset, length in dispatch_bindings(form)
            )
            site = DispatchSite(line_of(form.op), workload, bindings)
            found.setdefault((names[0], names[-1]), []).append(site)
        return found

    def _start_of(self, resource: SSAValue) -> Interval:
        """Where a resource starts in its buffer."""
        start, resource = Interval.of(0), _captured(resource)
        while isinstance(resource, OpResult) and resource.op.name == "stream.resource.subview":
            form = form_of(resource.op)
            start += self._ranges[form.operands("offset")[0]]
            resource = form.operands("resource")[0]
        is_whole = isinstance(resource, OpResult) and resource.op.name in _START_A_BUFFER
        # What comes from a global, a call or a branch may be any subview that went to one.
        return start if is_whole or not self._subviews_escape else _UNKNOWN


def _captured(resource: SSAValue) -> SSAValue:
    """The resource that an argument of `stream.cmd.execute` stands for."""
    if isinstance(resource, BlockArgument):
        holder = resource.block.parent_op()
        if holder and holder.name == "stream.cmd.execute":
            captures = form_of(holder).operands("captures")[::2]
            return dict(zip(resource.block.args, captures, strict=False)).get(resource, resource)
    return resource
