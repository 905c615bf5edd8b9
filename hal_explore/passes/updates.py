"""Builds a `kernel.update` in place of an op that has to loop over memory, such as a sort."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, OpResult, Region, SSAValue

from hal_explore.dialects import dispatch, kernel
from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.linalg_ext.base import LinalgExtOp
from hal_explore.dialects.shapes import element_of, is_tensor, shape_of
from hal_explore.dialects.slices import segmented
from hal_explore.dialects.syntax import INDEX
from hal_explore.dialects.upstream import linalg
from hal_explore.dialects.upstream.affine import evaluate
from hal_explore.passes.editing import ops_in
from hal_explore.passes.extents import extents_of, load, loops_of
from hal_explore.passes.in_place import loads_from
from hal_explore.passes.structured import empty_like, store

_MOST_PRODUCERS = 4
"""How far `element_at` looks back. Producers that share inputs could make its code exponential."""


def element_at(
    b: Builder, source: SSAValue, at: Sequence[Extent], depth: int = _MOST_PRODUCERS
) -> Term:
    """One element. That of an elementwise generic is computed here, so its tensor need not exist."""
    op = source.owner
    if not depth or not isinstance(op, linalg.GenericOp) or not _is_elementwise(op):
        return load(b, source, at)
    assert isinstance(source, OpResult)
    loops = loops_of(op.maps[len(op.inputs) + source.index]) or []
    counters = [at[loops.index(loop)] for loop in range(len(loops))]
    values: dict[SSAValue, SSAValue] = {}
    for operand, map, argument in zip(op.operands, op.maps, op.body.block.args, strict=True):
        if argument.first_use and is_tensor(operand.type):
            indices = [evaluate(expr, counters) for expr in map.results]
            values[argument] = element_at(b, operand, indices, depth - 1).value
        else:
            values[argument] = operand
    for inner in list(op.body.ops)[:-1]:
        if isinstance(inner, linalg.IndexOp):
            values[inner.result] = b.value(counters[inner.dim.value.data])
        else:
            b.place(inner.clone(values))
    yielded = op.yielded[source.index]
    return b.term(values.get(yielded, yielded))


def _is_elementwise(op: linalg.GenericOp) -> bool:
    rank = len(op.iterator_types)
    return (
        not op.reductions
        and all(
            len(loops_of(map) or ()) == len(map.results) == rank
            for map in op.maps[len(op.inputs) :]
        )
        and not any(isinstance(operand.type, MemRefType) for operand in op.operands)
        and not any(inner.regions or inner.name.startswith("memref.") for inner in ops_in(op))
    )


@dataclass(frozen=True)
class Output:
    """What the body of an update sees of one result."""

    b: Builder
    before: SSAValue
    """What the result is made from. It may be `memory` itself, so read an element before writing it."""
    memory: SSAValue | None
    """None if nothing uses the result."""

    def read(self, at: Sequence[Extent]) -> Term:
        return element_at(self.b, self.before, at)

    def write(self, value: Term, at: Sequence[Extent]) -> None:
        if self.memory is not None:
            store(self.b, value, self.memory, at)


Body = Callable[[Sequence[Term], Sequence[Output]], object]


def update(
    b: Builder,
    op: LinalgExtOp,
    sources: Sequence[SSAValue],
    extents: Sequence[Extent],
    body: Body,
    *,
    is_partial: bool = False,
) -> Sequence[SSAValue]:
    """The values that replace an op's results, each of which `body` makes from one of `sources`.

    `body` runs for each index below `extents`, in any order. Together these runs write every
    element, unless `is_partial`. A source that is stored back to its subspan is changed in place.
    """
    targets: dict[int, SSAValue] = {}
    for number, (output, source) in enumerate(zip(op.outputs, sources, strict=True)):
        if not op.results:
            targets[number] = output
        elif op.results[number].first_use:
            is_in_place = is_partial or _is_stored_back(op.results[number], source)
            targets[number] = source if is_in_place else empty_like(b, output)
    if not targets:
        return op.outputs
    types = [MemRefType(element_of(value.type), shape_of(value.type)) for value in targets.values()]
    block = Block(arg_types=[*(INDEX for _ in extents), *types])
    made = segmented(
        kernel.UpdateOp,
        operands=[[b.value(extent) for extent in extents], list(targets.values())],
        properties={},
        result_types=linalg.tensor_types(list(targets.values())),
        regions=[Region(block)],
    )
    b.insert(made)
    memories = dict(zip(targets, block.args[len(extents) :], strict=True))
    outputs = [
        Output(
            b, memories[number] if targets.get(number) is source else source, memories.get(number)
        )
        for number, source in enumerate(sources)
    ]
    with b.inside(block):
        body([b.term(counter) for counter in made.counters], outputs)
    results = dict(zip(targets, made.results, strict=False))
    return [results.get(number, op.outputs[number]) for number in range(len(op.results))]


def _is_stored_back(result: SSAValue, source: SSAValue) -> bool:
    stores = (use.operation for use in result.uses if isinstance(use.operation, dispatch.StoreOp))
    return result.type == source.type and any(loads_from(source, op) for op in stores)


def apply_region(b: Builder, region: Region, arguments: Sequence[Term]) -> Term:
    """Copy a region's ops to the insertion point, and give the value that it yields."""
    values: dict[SSAValue, SSAValue] = {
        argument: term.value for argument, term in zip(region.block.args, arguments, strict=True)
    }
    *ops, ending = region.block.ops
    for op in ops:
        b.place(op.clone(values))
    return b.term(values.get(ending.operands[0], ending.operands[0]))


def repeat(b: Builder, extents: Sequence[Extent], body: Callable[[list[Extent]], object]) -> None:
    """Build `body` in loops over each index below `extents`, in row-major order."""

    def nest(at: list[Extent]) -> Sequence[Term]:
        if len(at) < len(extents):
            return b.loop((0, extents[len(at)], 1), lambda index, _: nest([*at, index]))
        body(at)
        return ()

    nest([])


def rows_of(b: Builder, value: SSAValue, axis: int) -> tuple[list[Extent], Extent]:
    """The extents that count the rows along an axis, and the length of a row."""
    extents = extents_of(b, value)
    length = extents.pop(axis)
    return extents, length


def in_row(row: Sequence[Extent], axis: int, index: Extent) -> list[Extent]:
    return [*row[:axis], index, *row[axis:]]
