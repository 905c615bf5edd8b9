"""After an edit most executables and host functions are as they were, and are copied from an earlier reading."""

from collections import deque
from collections.abc import Hashable

from xdsl.ir import Operation

from hal_explore.dialects.origin import Source, location_at, position_in

_SOURCES_KEPT, LONGEST_KEPT = 4, 1 << 24
_recent: deque[dict[Hashable, Operation]] = deque(maxlen=_SOURCES_KEPT)


def content_of(source: Source, start: int) -> tuple[Hashable, int] | None:
    """All that decides the meaning of the op at `start`, and its end, if it is laid out as MLIR prints."""
    text = source.text
    margin = text[text.rfind("\n", 0, start) + 1 : start]
    end = text.find(f"\n{margin}}}", start) + len(margin) + 2
    if margin.strip() or end < start or text[end : end + 1] not in ("", "\n"):
        return None
    own = text[start:end]
    if any("dense_resource" in each for each in (own, *source.aliases.values())):
        return None
    return ((own, *source.aliases.items()), end)


def copy_of(content: Hashable, source: Source, start: int) -> Operation | None:
    """With its origins moved to the new text."""
    known = next((each[content] for each in tuple(_recent) if content in each), None)
    if known is None or (old := position_in(known.location)) is None:
        return None
    copy = known.clone()
    for op in copy.walk():
        arguments = (
            each for region in op.regions for block in region.blocks for each in block.args
        )
        for each in (op, *arguments):
            if position := position_in(each.location):
                moved = position._replace(
                    source=source, offset=position.offset - old.offset + start
                )
                each.location = location_at(moved)
    return copy


def remember(source: Source) -> None:
    """Its module has been verified, and will never change."""
    if source.contents and len(source.text) <= LONGEST_KEPT:
        _recent.appendleft({content: op for op, content in source.contents.items() if op})


def forget() -> None:
    _recent.clear()
