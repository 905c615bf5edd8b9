import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import i8
from xdsl.ir import Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.interface import is_left_to_scheduler
from hal_explore.dialects.semantics import COMBINERS
from hal_explore.dialects.shapes import element_of, integer_bits
from hal_explore.dialects.syntax import index_attr
from hal_explore.dialects.upstream import linalg
from hal_explore.passes.base import KernelPass, ops_in, replace
from hal_explore.passes.lanes import combiners_of
from hal_explore.passes.schedule import keeps_outputs_in_registers
from hal_explore.passes.structured import (
    empty,
    extents_of,
    fill,
    generic,
    loop_extents,
    map_of,
    rank_of,
)

_LONG = 1 << 15
"""Elements that are too many for one invocation to sum."""
_WHOLE_VECTORS = 64
_MOST_OUTPUTS = 1 << 14
"""With more, the outputs alone keep a GPU busy."""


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
        while pending and is_left_to_scheduler(function):
            if parts := _split(b.before(op := pending.pop()), op):
                function.attributes |= {kernel.PHASES: index_attr(0)} if self.has_phases else {}
                pending += parts


def _split(b: Builder, op: linalg.GenericOp) -> list[linalg.GenericOp]:
    extents: Any = loop_extents(b, op)
    if not all(isinstance(each, int) for each in extents):
        return []
    length = math.prod(extents[loop] for loop in op.reductions)
    combiners = (
        combiners_of(op)
        if length > _LONG and math.prod(extents) // length <= _MOST_OUTPUTS
        else None
    )
    if (
        not combiners
        or not keeps_outputs_in_registers(op)
        or any(isinstance(each, linalg.IndexOp) for each in ops_in(op))
    ):
        return []
    loop, chunk = max(op.reductions, key=extents.__getitem__), AffineDimExpr(len(extents))
    size = max(math.isqrt(length) * extents[loop] // length, 1)
    size -= size % _WHOLE_VECTORS * (size > _WHOLE_VECTORS)
    chunks, rest = divmod(extents[loop], size)
    starts: list[SSAValue] = []
    for output, combiner in zip(op.outputs, combiners, strict=True):
        element = element_of(output.type)
        identity = COMBINERS[combiner.name].identity(integer_bits(element) or 0)
        starts += fill(b, empty(b, [chunks, *extents_of(b, output)], element), identity).results
    parts = [_over_part(b, op, loop, chunk * size, size, starts, [chunk])]
    if rest:
        parts.append(_over_part(b, op, loop, chunks * size, rest, op.outputs, []))
    totals = list(parts[1].results if rest else op.outputs)
    for number, (partial, combiner) in enumerate(zip(parts[0].results, combiners, strict=True)):
        rank = rank_of(partial)
        maps = [AffineMap.identity(rank), map_of(rank, range(1, rank))]

        def combine(elements: Sequence[Term], like: Operation = combiner) -> list[Term]:
            return [b.op(like.name, *elements, **like.properties)]

        (totals[number],) = generic(b, [partial], [totals[number]], maps, combine, [0]).results
    replace(op, totals)
    return parts


def _over_part(
    b: Builder,
    op: linalg.GenericOp,
    loop: int,
    start: AffineExpr | int,
    size: int,
    outputs: Sequence[SSAValue],
    added: Sequence[AffineExpr],
) -> linalg.GenericOp:
    """The op with one loop cut to `size` from `start`. An unused operand gives the loop that extent."""
    count, inputs = len(op.iterator_types), len(op.inputs)
    dims = [
        AffineDimExpr(each) + start if each == loop else AffineDimExpr(each)
        for each in range(count)
    ]
    rank = count + len(added)
    maps = [
        *(each.replace_dims_and_symbols(dims, (), rank, 0) for each in op.maps[:inputs]),
        map_of(rank, [loop]),
        *(AffineMap(rank, 0, (*added, *each.results)) for each in op.maps[inputs:]),
    ]
    op.body.clone_into(body := Region())
    body.block.insert_arg(i8, inputs)
    return generic(b, [*op.inputs, empty(b, [size], i8)], outputs, maps, body, op.reductions)
