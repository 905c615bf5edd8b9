"""Splits a reduction in two: a partial result for each chunk, and then a reduction of those.

There are two reasons to. A very long sum rounds less in chunks of about its square root. And on a
GPU, a reduction to few outputs leaves most invocations idle unless each chunk gets its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from xdsl.dialects.builtin import UnitAttr, i8
from xdsl.ir import Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.interface import is_left_to_scheduler
from hal_explore.dialects.semantics import COMBINERS
from hal_explore.dialects.shapes import element_of, integer_bits, shape_of
from hal_explore.dialects.upstream import linalg
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, replace
from hal_explore.passes.extents import (
    extents_of,
    keeps_outputs_in_registers,
    loop_extents,
    map_of,
    rank_of,
)
from hal_explore.passes.schedule.lanes import reordered_combiners_of
from hal_explore.passes.schedule.tiling import MOST_TERMS
from hal_explore.passes.structured import empty, fill, generic

_WHOLE_VECTORS = 64
_MOST_OUTPUTS = 1 << 14
_BUSY = 1 << 20
"""This many sums at once keep a GPU's memory busy."""
_LINE = 32
"""Neighbouring elements that a GPU fetches together."""
_SHORTEST_SUM = 8
_LEAST_WORK = 1 << 15
_MOST_KEPT = 1 << 23
"""Splitting unfuses a kernel. This many intermediate elements may then go through memory."""


_Item = TypeVar("_Item")


class _Cut(NamedTuple):
    """Cuts `loop` into `chunks` of `size` iterations. Any remainder is reduced on its own."""

    loop: int
    chunks: int
    size: int
    is_interleaved: bool = False
    """Whether neighbouring elements go to neighbouring chunks."""


@dataclass(frozen=True)
class SplitReductions(KernelPass):
    """A long static reduction to few outputs is two: of each chunk, then of the chunks' results."""

    name = "kernel-split-reductions"

    has_phases: bool = False
    """Whether the device can give each chunk a workgroup. Otherwise only the rounding improves."""

    def rewrite(self, function: Function, b: Builder) -> None:
        pending = [
            op for op in function.body.ops if isinstance(op, linalg.GenericOp) and op.results
        ]
        if not any(op.reductions for op in pending) or not is_left_to_scheduler(function):
            return
        handed_on = (
            x
            for op in pending
            for x in op.results
            if any(use.operation in pending for use in x.uses)
        )
        is_small = sum(abs(math.prod(shape_of(tensor.type))) for tensor in handed_on) <= _MOST_KEPT
        while pending:
            op = pending.pop()
            loops = loop_extents(b.before(op), op)
            extents = [extent for extent in loops if isinstance(extent, int) and extent]
            if len(extents) < len(loops) or not _can_split(op):
                continue
            cut = _for_many_invocations(op, extents) if self.has_phases and is_small else None
            if cut := cut or _for_a_long_sum(op, extents):
                if self.has_phases:
                    function.attributes[kernel.UNFUSED] = UnitAttr()
                pending += _split(b, op, extents, cut)


def _can_split(op: linalg.GenericOp) -> bool:
    return (
        bool(op.reductions and reordered_combiners_of(op))
        and kernel.STREAMED not in op.attributes
        and keeps_outputs_in_registers(op)
        and not any(isinstance(inner, linalg.IndexOp) for inner in ops_in(op))
    )


def _for_a_long_sum(op: linalg.GenericOp, extents: Sequence[int]) -> _Cut | None:
    length = math.prod(extents[loop] for loop in op.reductions)
    if length <= MOST_TERMS or math.prod(extents) // length > _MOST_OUTPUTS:
        return None
    loop = max(op.reductions, key=extents.__getitem__)
    size = max(math.isqrt(length) * extents[loop] // length, 1)
    if size > _WHOLE_VECTORS:
        size -= size % _WHOLE_VECTORS
    return _Cut(loop, extents[loop] // size, size)


def _for_many_invocations(op: linalg.GenericOp, extents: Sequence[int]) -> _Cut | None:
    """A cut that fills a GPU, for a memory-bound op: one that reads each element of an input once."""
    used = (
        [loop for expr in map.results for loop in expr.used_dims()]
        for map in op.maps[: len(op.inputs)]
    )
    streamed = next((loops for loops in used if sorted(loops) == [*range(len(extents))]), None)
    length = math.prod(extents[loop] for loop in op.reductions)
    if streamed is None or (
        math.prod(extents) < _LEAST_WORK and length < 8 * _LINE * _SHORTEST_SUM
    ):
        return None
    is_interleaved = (
        streamed[-1] in op.reductions and extents[streamed[-1]] >= _LINE * _SHORTEST_SUM
    )
    loop = streamed[-1] if is_interleaved else max(op.reductions, key=extents.__getitem__)
    wanted = max(_BUSY * length // math.prod(extents), _LINE if is_interleaved else 0)
    chunks = 1 << max(min(wanted, extents[loop] // _SHORTEST_SUM), 1).bit_length() - 1
    shortest = (8 if streamed[-1] in op.reductions else 4) * _LINE
    if chunks == 1 or length < shortest:
        return None
    return _Cut(loop, chunks, extents[loop] // chunks, is_interleaved=is_interleaved)


def _split(
    b: Builder, op: linalg.GenericOp, extents: Sequence[int], cut: _Cut
) -> list[linalg.GenericOp]:
    """Replace the op, and return those of the new ops that may be split again."""
    loop, chunks, size, is_interleaved = cut
    combiners = reordered_combiners_of(op) or []
    own, chunk = AffineDimExpr(loop), AffineDimExpr(len(extents))

    def with_chunks(others: Sequence[_Item], added: _Item) -> list[_Item]:
        return [*others, added] if is_interleaved else [added, *others]

    starts: list[SSAValue] = []
    for output, combiner in zip(op.outputs, combiners, strict=True):
        element = element_of(output.type)
        identity = COMBINERS[combiner.name].identity(integer_bits(element) or 0)
        starts += fill(
            b, empty(b, with_chunks(extents_of(b, output), chunks), element), identity
        ).results
    index = own * chunks + chunk if is_interleaved else chunk * size + own
    written = [with_chunks(map.results, chunk) for map in op.maps[len(op.inputs) :]]
    first = _over_part(b, op, loop, index, size, starts, written)
    parts = [first] if 1 < size < extents[loop] else []
    totals = list(op.outputs)
    if rest := extents[loop] - chunks * size:
        written = [map.results for map in op.maps[len(op.inputs) :]]
        parts.append(_over_part(b, op, loop, own + chunks * size, rest, op.outputs, written))
        totals = list(parts[-1].results)
    for number, (partial, combiner) in enumerate(zip(first.results, combiners, strict=True)):
        rank = rank_of(partial)
        axis = rank - 1 if is_interleaved else 0
        maps = [AffineMap.identity(rank), map_of(rank, [x for x in range(rank) if x != axis])]

        def combine(elements: Sequence[Term], like: Operation = combiner) -> list[Term]:
            return [b.op(like.name, *elements, **like.properties)]

        parts.append(generic(b, [partial], [totals[number]], maps, combine, [axis]))
        (totals[number],) = parts[-1].results
    replace(op, totals)
    return parts


def _over_part(
    b: Builder,
    op: linalg.GenericOp,
    loop: int,
    index: AffineExpr,
    size: int,
    outputs: Sequence[SSAValue],
    written: Sequence[Sequence[AffineExpr]],
) -> linalg.GenericOp:
    """The op with one loop cut to `size`, and `index` in its place. An unused operand gives that extent."""
    count, inputs = len(op.iterator_types), len(op.inputs)
    dims = [index if dim == loop else AffineDimExpr(dim) for dim in range(count)]
    rank = count + 1 if count in index.used_dims() else count
    maps = [
        *(map.replace_dims_and_symbols(dims, (), rank, 0) for map in op.maps[:inputs]),
        map_of(rank, [loop]),
        *(AffineMap(rank, 0, tuple(exprs)) for exprs in written),
    ]
    op.body.clone_into(body := Region())
    body.block.insert_arg(i8, inputs)
    return generic(b, [*op.inputs, empty(b, [size], i8)], outputs, maps, body, op.reductions)
