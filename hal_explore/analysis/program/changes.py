"""What changed between two calls: which commands are added, gone, fused or changed."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

from hal_explore.analysis.kernel.fingerprint import fingerprint
from hal_explore.analysis.program.commands import CommandFacts
from hal_explore.analysis.program.matching import Group, Node, matched
from hal_explore.analysis.program.recording import RecordingFacts
from hal_explore.analysis.program.tensors import Operand
from hal_explore.errors import listed

Kind = Literal["added", "gone", "fused", "split", "regrouped", "changed", "same", "same name"]
UNCHANGED: tuple[Kind, ...] = ("same", "same name")


class Match(NamedTuple):
    """Commands of the two calls that stand for each other, by their numbers."""

    kind: Kind
    before: Sequence[int]
    after: Sequence[int]
    remark: str = ""


@dataclass(frozen=True)
class Changes:
    before: RecordingFacts
    after: RecordingFacts
    matches: Sequence[Match]
    is_by_name: bool
    """Whether one call has compiled kernels, so that only names could be compared."""


def changes_between(
    before: RecordingFacts, after: RecordingFacts, label: Callable[[str], str]
) -> Changes:
    """`label` takes the numbering out of a kernel's name."""
    commands = *before.commands, *after.commands
    is_by_name = any(
        command.variant or (command.export and not command.export.has_interface)
        for command in commands
    )
    nodes = [_by_name(side, label) if is_by_name else _by_content(side) for side in (before, after)]
    matches = [_match(group, before, after, is_by_name) for group in matched(nodes[0], nodes[1])]
    return Changes(before, after, matches, is_by_name)


def _by_name(recorded: RecordingFacts, label: Callable[[str], str]) -> list[Node]:
    return [
        Node(command.number, label(command.name), "", Counter(), frozenset())
        for command in recorded.commands
    ]


def _by_content(recorded: RecordingFacts) -> list[Node]:
    nodes, flow, fingerprint_of = list[Node](), recorded.flow, cache(fingerprint)
    moved: dict[Node, set[Node]] = {}
    """For each command that only moves data: it, and those upstream that do so too."""
    for command, work in zip(recorded.commands, recorded.work, strict=True):
        number, export = command.number, command.export
        key: Hashable = (
            fingerprint_of(export, command.constants) if export else (command.name, command.bytes)
        )
        operations = work.operations if work else Counter([str(key)] if export else [])
        elements = frozenset(_elements(tensor.operand) for tensor in flow.writes[number])
        node = Node(number, key, "dispatch" if export else command.name, operations, elements)
        movers = set[Node]()
        for tensor in (tensor for read in flow.reads[number] for tensor in read.tensors):
            buffer = tensor.operand.ranges[0].buffer
            if tensor.writer is None:
                # Constants are packed and inlined in too many ways to tell which is which.
                node.sources |= (
                    {buffer.name} if buffer.lifetime in ("argument", "parameter") else set()
                )
            elif (writer := nodes[tensor.writer]).operations:
                node.sources.add(writer)
            else:
                node.sources |= writer.sources
                movers |= moved[writer]
        if operations:
            for source in (*node.sources, *movers):
                if isinstance(source, Node):
                    source.users.add(node)
        else:
            moved[node] = {node, *movers}
        nodes.append(node)
    return nodes


def _elements(operand: Operand) -> int:
    bits = operand.subspan.element_bits if operand.subspan else 8
    return math.ceil(operand.size * 8 / (bits or 8))


def _match(group: Group, before: RecordingFacts, after: RecordingFacts, is_by_name: bool) -> Match:
    old, new = ([node.number for node in side] for side in (group.before, group.after))
    if not (old and new):
        return Match("gone" if old else "added", old, new)
    if len(old) > 1 or len(new) > 1:
        return Match(
            "fused" if len(new) == 1 else "split" if len(old) == 1 else "regrouped", old, new
        )
    if is_by_name:
        return Match("same name", old, new)
    remark = "; ".join(_differences(group.before[0], group.after[0], before, after))
    return Match("changed" if remark else "same", old, new, remark)


def _differences(
    old: Node, new: Node, before: RecordingFacts, after: RecordingFacts
) -> Iterator[str]:
    commands = before.commands[old.number], after.commands[new.number]
    if commands[0].is_of_initializer != commands[1].is_of_initializer:
        yield "now runs once, at load" if commands[1].is_of_initializer else "now runs in each call"
    if old.key == new.key:
        return
    found: list[str] = []
    if before.work[old.number] and after.work[new.number]:
        for verb, ops in (
            ("gains", new.operations - old.operations),
            ("loses", old.operations - new.operations),
        ):
            if ops:
                found.append(f"{verb} {listed((_times(*item) for item in ops.items()), 4)}")
    was, now = _types(before, commands[0]), _types(after, commands[1])
    if was != now:
        found.append(f"{was} is now {now}")
    yield from found or [
        "other maps, constants or attributes" if commands[1].export else "another size"
    ]


def _times(operation: str, count: int) -> str:
    return operation if count == 1 else f"{count} × {operation}"


def _types(recorded: RecordingFacts, command: CommandFacts) -> str:
    if not command.export:
        return ""
    flow, number = recorded.flow, command.number
    reads = listed((read.operand.type_name for read in flow.reads[number]), 4)
    writes = listed((tensor.operand.type_name for tensor in flow.writes[number]), 4)
    return f"({reads} → {writes})"
