"""Copies an executable or host function from an earlier reading, if an edit left its text alone."""

from collections.abc import Hashable

from xdsl.ir import Operation

from hal_explore.caches import Cache
from hal_explore.dialects.origin import Source, location_at, position_in, position_of

LONGEST_KEPT = 1 << 24
"""In characters. A longer text is not worth the memory that keeping its ops takes."""
_recent: Cache[Hashable, dict[Hashable, Operation]] = Cache("texts")


def content_of(source: Source, start: int) -> tuple[Hashable, int] | None:
    """All that decides the meaning of the op at `start`, and its end, if it is laid out as MLIR prints."""
    text = source.text
    margin = text[text.rfind("\n", 0, start) + 1 : start]
    end = text.find(f"\n{margin}}}", start) + len(margin) + 2
    if margin.strip() or end < start or text[end : end + 1] not in ("", "\n"):
        return None
    own = text[start:end]
    if any("dense_resource" in part for part in (own, *source.aliases.values())):
        return None
    return ((own, *source.aliases.items()), end)


def copy_of(content: Hashable, source: Source, start: int) -> Operation | None:
    """With its origins moved to the new text."""
    known = next((ops[content] for ops in _recent.values() if content in ops), None)
    if known is None or (old := position_in(known.location)) is None:
        return None
    copy = known.clone()
    for op in copy.walk():
        arguments = (
            argument for region in op.regions for block in region.blocks for argument in block.args
        )
        for located in (op, *arguments):
            if position := position_in(located.location):
                moved = position._replace(
                    source=source, offset=position.offset - old.offset + start
                )
                located.location = location_at(moved)
    return copy


def remember(module: Operation) -> None:
    """Keep the parts of a module that has been verified, and will never change."""
    if (position := position_of(module)) is None:
        return
    source = position.source
    if source.contents and len(source.text) <= LONGEST_KEPT:
        _recent.put(object(), {content: op for op, content in source.contents.items() if op})
