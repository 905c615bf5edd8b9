"""Repeats a marked run of generics on blocks of one loop, as attention does with its keys."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import TensorType
from xdsl.ir import OpResult, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from hal_explore.abi.machine import Machine
from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder, Extent, Term, mixed
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.shapes import element_of
from hal_explore.dialects.slices import Slice, integers_in, segmented, static_of
from hal_explore.dialects.upstream import linalg, tensor
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import erase, ops_in, replace, sweep
from hal_explore.passes.extents import extents_of, loop_extents, loops_in, loops_of
from hal_explore.passes.schedule.tiling import estimate
from hal_explore.passes.structured import empty, generic, loop_index

_CPU_BLOCK, _GPU_BLOCK = 128, 16
"""How many terms one block reduces. On a GPU, each of very many invocations holds a block."""

Stream = dict[linalg.GenericOp, int | None]
"""The generics that repeat, each with its loop that is cut in blocks, if it has that loop."""


@dataclass(frozen=True)
class StreamReductions(KernelPass, Machine):
    """Generics that are marked `kernel.streamed` are in a loop over blocks of their reduction.

    What only they use is computed in that loop too, so attention holds one block of its scores.
    """

    name = "kernel-stream-reductions"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        streams: dict[object, Stream] = {}
        for op in ops_in(function):
            if isinstance(op, linalg.GenericOp) and kernel.STREAMED in op.attributes:
                number, *loop = integers_in(op.attributes.pop(kernel.STREAMED))
                streams.setdefault((op.parent, number), {})[op] = loop[0] if loop else None
        for stream in streams.values():
            _repeat(b, stream, _GPU_BLOCK if self.is_gpu else _CPU_BLOCK)
        if streams:
            sweep(function)


def _repeat(b: Builder, stream: Stream, terms: int) -> None:
    reductions = [op for op, loop in stream.items() if loop in op.reductions]
    if not reductions:
        return
    first, last = reductions[0], [*stream][-1]
    cut = stream[first]
    assert cut is not None
    extents = loop_extents(b.before(last), first)
    others = estimate(b, [extents[loop] for loop in first.reductions if loop != cut])
    whole, block = extents[cut], max(terms // max(math.prod(others), 1), 1)
    if b.range(whole).high <= block:
        return
    ends = [result for op in reductions for result in op.results]
    starts = [_start_of(end, stream) for end in ends]
    _add_producers(stream)
    assert last.parent is not None
    ops = [op for op in last.parent.ops if isinstance(op, linalg.GenericOp) and op in stream]

    def step(offset: Extent, running: Sequence[Term]) -> Sequence[Term]:
        divides = isinstance(whole, int) and whole % block == 0
        size = block if divides else b.minimum(whole - offset, block)
        current = {start: now.value for start, now in zip(starts, running, strict=True)}
        for op in ops:
            made = _on_block(b, op, stream[op], offset, size, current)
            current |= zip(op.results, made.results, strict=True)
        return [b.term(current[end]) for end in ends]

    totals = b.loop((0, whole, block), step, [b.term(start) for start in starts])
    for end, total in zip(ends, totals, strict=True):
        end.replace_all_uses_with(total.value)
    for op in reversed(ops):
        erase(op)


def _start_of(value: SSAValue, stream: Stream) -> SSAValue:
    """The tensor from before the stream that it updates, in one or more steps, to give `value`."""
    while isinstance(value, OpResult) and isinstance(op := value.op, linalg.GenericOp):
        if op not in stream:
            break
        value = op.outputs[value.index]
    return value


def _add_producers(stream: Stream) -> None:
    """Add each generic that only the stream uses, and that can be computed a block at a time."""
    op = [*stream][-1].prev_op
    while op is not None:
        if isinstance(op, linalg.GenericOp) and op not in stream and len(op.results) == 1:
            axes = {
                _axis(user.maps[use.index], stream[user]) if user in stream else None
                for use in op.results[0].uses
                if isinstance(user := use.operation, linalg.GenericOp)
            }
            is_private = all(use.operation in stream for use in op.results[0].uses)
            written = loops_of(op.maps[-1])
            if is_private and written and len(axes) == 1 and (axis := axes.pop()) is not None:
                loop = written[axis]
                if all(loop not in loops_in(map) or loops_of(map) for map in op.maps):
                    stream[op] = loop
        op = op.prev_op


def _axis(map: AffineMap, loop: int | None) -> int | None:
    """The dimension of an operand that a loop indexes."""
    if loop is None or AffineDimExpr(loop) not in map.results:
        return None
    return map.results.index(AffineDimExpr(loop))


def _on_block(
    b: Builder,
    op: linalg.GenericOp,
    loop: int | None,
    offset: Extent,
    size: Extent,
    current: dict[SSAValue, SSAValue],
) -> linalg.GenericOp:
    b.location = op.location
    operands = [
        current.get(operand) or _window(b, operand, _axis(map, loop), offset, size)
        for operand, map in zip(op.operands, op.maps, strict=True)
    ]
    indices = [x for x in ops_in(op) if isinstance(x, linalg.IndexOp) and x.dim.value.data == loop]
    for index in indices:
        shifted = Builder(op.body.block).before(index)
        replace(index, [loop_index(shifted, index.dim.value.data) + offset])
    inputs = len(op.inputs)
    body = op.detach_region(0)
    return generic(b, operands[:inputs], operands[inputs:], op.maps, body, op.reductions)


def _window(
    b: Builder, value: SSAValue, axis: int | None, offset: Extent, size: Extent
) -> SSAValue:
    if axis is None:
        return value
    sizes = extents_of(b, value)
    offsets: list[Extent] = [0] * len(sizes)
    offsets[axis], sizes[axis] = offset, size
    element = element_of(value.type)
    if isinstance(value.owner, tensor.EmptyOp):
        return empty(b, sizes, element)
    slice = Slice(mixed(offsets), mixed(sizes), [1] * len(sizes))
    op = segmented(
        stock_tensor.ExtractSliceOp,
        operands=[value, *slice.operands],
        properties=slice.properties,
        result_types=[TensorType(element, static_of(slice.sizes))],
    )
    return b.insert(op).result
