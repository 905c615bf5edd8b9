"""Finds the loads and stores that a shader can make four at a time, as one *quad*.

Each index is normalized to a linear sum of values plus a constant. Within a run of accesses that
may be reordered, four form a quad if only their constants differ, by 0 to 3, and the first index is
provably a multiple of four.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.ranges import Ranges
from hal_explore.dialects.shapes import stored_bits
from hal_explore.dialects.upstream import memref

_Access = memref.LoadOp | memref.StoreOp
_DEEPEST = 100


class Lane(NamedTuple):
    quad: tuple[_Access, ...]
    """The four accesses, by address."""
    is_due: bool
    """Whether the quad is accessed here: at the first of four loads, or the last of four stores."""
    base: Hashable
    """A key shared by the accesses of a run whose addresses differ by constants."""
    distance: int
    """From the base, in quads."""


class Quads:
    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges
        self._sums: dict[SSAValue, tuple[frozenset[tuple[SSAValue, int]], int]] = {}
        self._firsts: dict[Hashable, SSAValue] = {}

    def _sum(self, value: SSAValue, depth: int = 0) -> tuple[frozenset[tuple[SSAValue, int]], int]:
        """The value as terms, each with its factor, and a constant."""
        if value not in self._sums:
            op = value.owner
            known = self._ranges.exact(value)
            name = op.name if isinstance(op, Operation) and depth < _DEEPEST else ""
            terms, constant = ({value: 1}, 0) if known is None else ({}, known)
            operands = op.operands if isinstance(op, Operation) else ()
            if known is None and name in ("arith.addi", "arith.muli"):
                (a, x), (b, y) = (self._sum(operand, depth + 1) for operand in operands)
                if name == "arith.addi":
                    terms, constant = dict(a), x + y
                    terms |= {term: factor + terms.get(term, 0) for term, factor in b}
                elif not b:
                    terms, constant = {term: factor * y for term, factor in a}, x * y
                elif not a:
                    terms, constant = {term: factor * x for term, factor in b}, x * y
            elif known is None and name in ("arith.subi", "arith.minsi"):
                # Each step of an unrolled loop repeats these, so equal ones count as one term.
                same = name, *(self._sum(operand, depth + 1) for operand in operands)
                terms = {self._firsts.setdefault(same, value): 1}
            self._sums[value] = frozenset(terms.items()), constant
        return self._sums[value]

    def _divisor(self, value: SSAValue) -> int:
        """A number that always divides the value."""
        terms, constant = self._sum(value)
        return math.gcd(constant, *(factor * self._of_counter(term) for term, factor in terms))

    def _of_counter(self, value: SSAValue) -> int:
        loop = (
            value.block.parent_op()
            if isinstance(value, BlockArgument) and not value.index
            else None
        )
        return (
            math.gcd(self._divisor(loop.lb), self._divisor(loop.step))
            if isinstance(loop, scf.ForOp)
            else 1
        )

    def in_block(self, block: Block) -> dict[Operation, Lane]:
        found: dict[Operation, Lane] = {}
        for run in _runs(block):
            places = [(op.memref, *self._sum(op.indices[0])) for op in run]
            at = dict(zip(places, run, strict=True))
            order = {op: n for n, op in enumerate(run)}
            # Two stores to one place, or to places that may be one, must keep their order.
            if not run[0].results and (len(at) < len(run) or len({x[:2] for x in places}) > 1):
                continue
            for (source, terms, start), op in at.items():
                neighbours = [(source, terms, start + lane) for lane in range(4)]
                quad = tuple(at[place] for place in neighbours if place in at)
                if len(quad) == 4 and _has_words(source) and self._divisor(op.indices[0]) % 4 == 0:
                    due = (min if op.results else max)(quad, key=order.__getitem__)
                    found |= {
                        access: Lane(quad, access is due, (run[0], source, terms), start // 4)
                        for access in quad
                    }
        return found


def _has_words(source: SSAValue) -> bool:
    return isinstance(source.owner, SubspanOp) and stored_bits(source.type) == 32


def _runs(block: Block) -> Iterator[Sequence[_Access]]:
    """Loads with no store between them, and stores to one memref with no load between them."""
    run: list[_Access] = []
    for op in block.ops:
        is_access = isinstance(op, _Access)
        is_other = (
            is_access
            and run
            and (op.name != run[0].name or (not op.results and op.memref is not run[0].memref))
        )
        if run and (is_other or op.regions or op.name == "kernel.check"):
            yield run
            run = []
        if is_access:
            run.append(op)
    if run:
        yield run
