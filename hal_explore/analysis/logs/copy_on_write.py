"""What a log says of whether each function updates tied operands in place, at one of its stages."""

from collections.abc import Sequence

from hal_explore.dialects.stream.ties import COPY_ON_WRITE, Updates
from hal_explore.reader.log import Dump

_CONVERSION = "iree-stream-conversion"
_EARLIER = frozenset(
    f"iree-stream-{name}"
    for name in (
        *("specialize-encodings", "encode-host-tensors", "encode-device-tensors"),
        *("materialize-encodings", "verify-lowering-to-async-resources"),
    )
)
_LATER = frozenset(
    f"iree-stream-{name}"
    for name in ("elide-async-copies", "emplace-allocations", "refine-usage", "schedule-execution")
)


def first_stages_in_place(dumps: Sequence[Dump]) -> list[int]:
    """Those just after copy-on-write. They mean something new even if that pass changed nothing."""
    return [_stage_after(dumps, n) for n, dump in enumerate(dumps) if dump.name == COPY_ON_WRITE]


def _stage_after(dumps: Sequence[Dump], number: int) -> int:
    return number + 1 if dumps[number].is_before else number


def updates_at(dumps: Sequence[Dump], stage: int, function: str) -> Updates | None:
    """None if the log does not say. An initializer's name is empty."""
    # To evaluate constants, IREE first takes another module through the same passes.
    conversions = [n for n, dump in enumerate(dumps) if dump.name == _CONVERSION]
    start = max((n for n in conversions if n <= stage), default=0)
    numbers = range(start, min((n for n in conversions if n > stage), default=len(dumps)))
    own = [n for n in numbers if dumps[n].name == COPY_ON_WRITE and _ran_on(dumps[n], function)]
    if own:
        if stage >= _stage_after(dumps, own[-1]):
            return Updates.IN_PLACE
        return Updates.BY_VALUE if stage < _stage_after(dumps, own[0]) else Updates.UNKNOWN
    later = [n for n in numbers if dumps[n].name in _LATER]
    if later and later[0] <= stage:
        # If the first of these were wrong, it would take the blame for a pass that is not shown.
        return Updates.UNKNOWN if start < later[0] == stage else Updates.IN_PLACE
    if any(dumps[n].name in _EARLIER for n in numbers if n >= stage):
        return Updates.BY_VALUE
    return None


def _ran_on(dump: Dump, function: str) -> bool:
    if dump.root.kind == "func":
        return dump.root.name == function
    return dump.scope in (None, "module") or dump.scope.partition(" @")[2] == function
