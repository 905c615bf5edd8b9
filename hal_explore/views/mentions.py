"""Where a printed listing defines and uses each value."""

from bisect import bisect_left
from collections.abc import Sequence

from xdsl.ir import Block, Operation, OpResult, SSAValue

from hal_explore.reader.printer import Printed


class Mentions:
    """The definitions and uses of SSA values, by character position in the preamble plus the body.

    The browser highlights all mentions that share a key. Each value has a key, and so has each
    group of results, such as `%0:2`.
    """

    def __init__(self, printed: Printed) -> None:
        shift = len(printed.preamble)
        self.values = {start + shift: value for start, _, value in printed.values}
        self._op_starts = {op: start + shift for start, _, op in printed.ops}
        self._positions: dict[SSAValue, list[int]] = {}
        for position, value in self.values.items():
            self._positions.setdefault(value, []).append(position)
        self._groups = {
            value.owner: start + shift
            for start, end, value in printed.values
            if ":" in printed.body[start:end]
        }
        self._numbers = {value: number for number, value in enumerate(self._positions)}

    def _key(self, value: SSAValue) -> str:
        return f"value-{self._numbers[value]}"

    def _group_key(self, op: Operation) -> str:
        return f"{self._key(op.results[0])}-all"

    def keys_at(self, position: int) -> Sequence[str]:
        """The key that a click here selects, then the other keys that highlight this mention."""
        value = self.values[position]
        if not isinstance(value, OpResult) or value.op not in self._groups:
            return [self._key(value)]
        if self._groups[value.op] != position:
            return self._key(value), self._group_key(value.op)
        members = (self._key(result) for result in value.op.results if result in self._numbers)
        return self._group_key(value.op), *members

    def is_definition(self, position: int) -> bool:
        """Whether this mention defines its value. It need not be the first: blocks are in any order."""
        value = self.values[position]
        positions, owner = self._positions[value], value.owner
        if owner in self._groups:
            return position == self._groups[owner]
        if isinstance(owner, Block):
            is_entry = owner.prev_block is None  # A tied result names its argument again.
            if is_entry or owner.first_op is None or owner.first_op not in self._op_starts:
                return position == positions[0]
            return (
                position == positions[bisect_left(positions, self._op_starts[owner.first_op]) - 1]
            )
        start = self._op_starts.get(owner)
        return start is not None and position == positions[bisect_left(positions, start)]
