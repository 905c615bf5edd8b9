"""Pairs the commands of two calls by what they compute and by their data flow.

A *group* is some commands of each call that stand for each other. Groups grow downstream from the
arguments and parameters, by rules from the strictest to the loosest. Commands that only move data are
looked through, since a compiler adds and drops them freely, and are paired last.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_LARGEST_GROUP, _MOST_CANDIDATES = 32, 64


@dataclass(eq=False)
class Node:
    number: int
    key: Hashable
    """Equal for commands that do exactly the same."""
    kind: str
    """Only commands of one kind are paired, as a copy with a copy."""
    operations: Counter[str]
    """Its arithmetic. Empty if it only moves data."""
    elements: frozenset[int]
    """The number of elements of each tensor that it writes."""
    sources: set["Node | str"] = field(default_factory=set["Node | str"])
    """The nearest commands upstream that compute, and the names of arguments and parameters."""
    users: set["Node"] = field(default_factory=set["Node"])
    """The nearest commands downstream that compute."""
    group: "Group | None" = None


@dataclass(eq=False)
class Group:
    before: Sequence[Node]
    after: Sequence[Node]


_Input = Group | str


class _Cone(NamedTuple):
    """A command, with all upstream of it that are in no group yet."""

    nodes: Sequence[Node]
    inputs: frozenset[_Input]

    @property
    def operations(self) -> Counter[str]:
        return sum((node.operations for node in self.nodes), Counter[str]())


def _cone(end: Node) -> _Cone | None:
    nodes, inputs = [end], set[_Input]()
    for node in nodes:
        for source in node.sources:
            if isinstance(source, str):
                inputs.add(source)
            elif source.group:
                inputs.add(source.group)
            elif source not in nodes:
                nodes.append(source)
        if len(nodes) > _LARGEST_GROUP:
            return None
    return _Cone(_in_order(nodes), frozenset(inputs))


def _in_order(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: node.number)


def _own_inputs(node: Node) -> set[_Input | None]:
    """With None if one is in no group yet."""
    return {source if isinstance(source, str) else source.group for source in node.sources}


def _names(node: Node) -> set[str]:
    return {source for source in node.sources if isinstance(source, str)}


def _neighbours(node: Node) -> set[tuple[bool, _Input | None]]:
    cone = _cone(node)
    inputs = cone.inputs if cone else _own_inputs(node) - {None}
    return {(True, input) for input in inputs} | {
        (False, user.group) for user in node.users if user.group
    }


class _Matcher:
    def __init__(self, before: Sequence[Node], after: Sequence[Node]) -> None:
        self.groups: list[Group] = []
        self._after = after
        self._by_key = defaultdict[Hashable, dict[Node, None]](dict)
        """The commands of `before` that are in no group."""
        self._keys_left = Counter(node.key for node in after)
        self._touching = defaultdict[Node | str, list[Node]](list)
        """The commands of `before` that have each as a source or a user."""
        for node in before:
            self._by_key[node.key][node] = None
            for other in (*node.sources, *node.users):
                self._touching[other].append(node)

    def run(self) -> None:
        rules: list[Callable[[Node], Group | None]] = [
            self._same_with_same_inputs,
            self._same_arithmetic,
            self._same_with_same_names,
            self._same_with_a_neighbour,
            self._similar_with_a_neighbour,
            self._same,
        ]
        for count in range(2, len(rules) + 1):
            self._sweep([node for node in self._after if node.operations], rules[:count])
        for rule in rules[2:]:
            self._sweep([node for node in self._after if not node.operations], [rule])

    def _sweep(
        self, nodes: Sequence[Node], rules: Sequence[Callable[[Node], Group | None]]
    ) -> None:
        for node in nodes:
            if node.group or not (
                group := next(filter(None, (rule(node) for rule in rules)), None)
            ):
                continue
            self.groups.append(group)
            self._keys_left.subtract(member.key for member in group.after)
            for member in group.before:
                del self._by_key[member.key][member]
            for member in (*group.before, *group.after):
                member.group = group

    def _beside(self, inputs: Iterable[_Input | None]) -> list[Node]:
        """The free commands of `before` that are next to these, or downstream of those."""
        ends = (x.before if isinstance(x, Group) else [x] for x in inputs if x)
        near = {
            node for end in ends for one in end for node in self._touching[one] if not node.group
        }
        found = _in_order(near)[:_MOST_CANDIDATES]
        for node in found:
            if len(found) < _MOST_CANDIDATES:
                found += _in_order(
                    user for user in node.users if not user.group and user not in found
                )
        return _in_order(found)

    def _same_with_same_inputs(self, node: Node) -> Group | None:
        if None in (inputs := _own_inputs(node)):
            return None
        twins = [twin for twin in self._by_key[node.key] if _own_inputs(twin) == inputs]
        # Of several, as for queries, keys and values, it is the one whose users are the same.
        users = {user.key for user in node.users}
        twins.sort(key=lambda twin: {user.key for user in twin.users} != users)
        return Group(twins[:1], [node]) if twins else None

    def _same_arithmetic(self, node: Node) -> Group | None:
        """The same inputs go through the same scalar ops to a result of the same size, however divided."""
        if (cone := _cone(node)) is None:
            return None
        operations = cone.operations
        for end in self._beside(cone.inputs):
            other = _cone(end) if end.operations and end.elements & node.elements else None
            if other and other.inputs == cone.inputs and other.operations == operations:
                return Group(other.nodes, cone.nodes)
        return None

    def _same_with_same_names(self, node: Node) -> Group | None:
        """A layer's own weights tell it from a like one that was put before it."""
        names = _names(node)
        return self._closest(node, lambda other: other.key == node.key and _names(other) == names)

    def _same_with_a_neighbour(self, node: Node) -> Group | None:
        return self._closest(node, lambda other: other.key == node.key)

    def _similar_with_a_neighbour(self, node: Node) -> Group | None:
        def is_similar(other: Node) -> bool:
            # One that the other call has as it is should wait for that.
            is_spare = self._keys_left[other.key] < len(self._by_key[other.key])
            ours, theirs = node.operations, other.operations
            is_alike = 2 * (ours & theirs).total() >= (ours | theirs).total()
            has_same_place = (
                _own_inputs(node) == _own_inputs(other) and node.elements == other.elements
            )
            is_same_kind = other.kind == node.kind and bool(ours) == bool(theirs)
            return is_spare and is_same_kind and (is_alike or has_same_place)

        if self._keys_left[node.key] <= len(self._by_key[node.key]):
            return None
        return self._closest(node, is_similar)

    def _closest(self, node: Node, is_wanted: Callable[[Node], bool]) -> Group | None:
        own = _neighbours(node)

        def scores() -> Iterator[tuple[int, int, int, Node]]:
            for other in filter(is_wanted, self._beside(near for _, near in own)):
                if shared := len(own & _neighbours(other)):
                    yield shared, (node.operations & other.operations).total(), -other.number, other

        best = max(scores(), default=None)
        return best and Group([best[-1]], [node])

    def _same(self, node: Node) -> Group | None:
        twin = next(iter(self._by_key[node.key]), None)
        return twin and Group([twin], [node])


def matched(before: Sequence[Node], after: Sequence[Node]) -> list[Group]:
    """Each command is in one group, which is alone if it was added or is gone. They are in program order."""
    (matcher := _Matcher(before, after)).run()
    groups = [*matcher.groups, *(Group((), [node]) for node in after if not node.group)]
    places = {group: (group.after[-1].number, -1) for group in groups}
    latest = -1
    for node in before:
        if node.group:
            latest = max(latest, places[node.group][0]) if node is node.group.before[-1] else latest
        else:
            places[Group([node], ())] = latest, node.number
    return sorted(places, key=places.__getitem__)
