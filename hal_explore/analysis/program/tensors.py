"""The tensors of a call: which command writes each, and which commands read it.

A tensor is what one command writes through one subspan. It is read for as long as some of its bytes
are not written again. Bytes that are read with no writer, such as weights, are a tensor with none.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hal_explore.analysis.kernel.subspans import Subspan
from hal_explore.analysis.program.commands import (
    Access,
    ByteRange,
    CommandFacts,
    RecordedBuffer,
    merged,
)
from hal_explore.analysis.program.pieces import Pieces


class Operand(NamedTuple):
    """The bytes of one buffer that a command touches in one way, through one subspan."""

    access: Access
    ranges: tuple[ByteRange, ...]
    binding: int | None = None
    subspan: Subspan | None = None
    """None for a fill, a copy or a compiled kernel."""

    @property
    def size(self) -> int:
        return sum(part.length for part in self.ranges)

    @property
    def type_name(self) -> str:
        if self.subspan is None:
            return ""
        is_part = self.size < (self.subspan.byte_length or 0)
        return f"part of {self.subspan.type_name}" if is_part else self.subspan.type_name


@dataclass(eq=False)
class Tensor:
    number: int
    operand: Operand
    """As its writer sees it or, if it has none, its first reader."""
    writer: int | None
    readers: list[int] = field(default_factory=list[int])


class Read(NamedTuple):
    operand: Operand
    tensors: Sequence[Tensor]
    """Several, if its bytes were written in parts."""


class TensorFlow(NamedTuple):
    """`reads` and `writes` have an entry for each command. What may be read or written is in both."""

    tensors: Sequence[Tensor]
    reads: Sequence[Sequence[Read]]
    writes: Sequence[Sequence[Tensor]]


def operands_of(command: CommandFacts) -> Iterator[Operand]:
    if not command.touched:
        yield from (Operand("read", (part,)) for part in command.reads)
        yield from (Operand("write", (part,)) for part in command.writes)
        yield from (Operand("unknown", (part,)) for part in command.unknown)
        return
    groups: dict[tuple[int, object, Access], list[ByteRange]] = {}
    subspans: dict[object, Subspan] = {}
    for touched in command.touched:
        subspans[touched.subspan.op] = touched.subspan
        key = touched.binding, touched.subspan.op, touched.access
        groups.setdefault(key, []).extend(touched.ranges)
    for (binding, op, access), ranges in sorted(groups.items(), key=lambda group: group[0][0]):
        if joined := merged(ranges):
            yield Operand(access, joined, binding, subspans[op])


def tensor_flow(commands: Sequence[CommandFacts]) -> TensorFlow:
    tensors: list[Tensor] = []
    owners: dict[RecordedBuffer, Pieces[Tensor | None]] = defaultdict(lambda: Pieces(None))

    def add(operand: Operand, writer: int | None) -> Tensor:
        tensors.append(tensor := Tensor(len(tensors), operand, writer))
        for part in operand.ranges:
            owners[part.buffer].replace(part, tensor)
        return tensor

    def read(operand: Operand, reader: int) -> Read:
        known = owners[operand.ranges[0].buffer]
        pieces = [piece for part in operand.ranges for piece in known.split(part)]
        found = [*dict.fromkeys(owner for _, owner in pieces if owner)]
        unowned = [part for part, owner in pieces if owner is None]
        # A binding that may be either is most likely the first write of bytes that have no writer.
        if unowned and operand.access == "read":
            found.append(add(operand._replace(ranges=merged(unowned)), None))
        for tensor in found:
            if tensor.readers[-1:] != [reader]:
                tensor.readers.append(reader)
        return Read(operand, found)

    reads: list[Sequence[Read]] = []
    writes: list[Sequence[Tensor]] = []
    for command in commands:
        operands, number = [*operands_of(command)], command.number
        reads.append([read(operand, number) for operand in operands if operand.access != "write"])
        writes.append([add(operand, number) for operand in operands if operand.access != "read"])
    return TensorFlow(tensors, reads, writes)
