"""Rules for `gather`, `arg_compare`, `map_load` and `map_store`.

An index that comes from data or from a region is checked where it is used.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.linalg_ext.indexing import (
    ArgCompareOp,
    GatherOp,
    MapLoadOp,
    MapStoreOp,
)
from hal_explore.dialects.shapes import is_vector
from hal_explore.dialects.slices import integers_in
from hal_explore.dialects.syntax import INDEX
from hal_explore.passes.bounds import GUARDS, check_index, check_same_shape, is_inside
from hal_explore.passes.extents import extents_of, load, map_of, rank_of
from hal_explore.passes.generalization import GENERALIZATIONS, by_element, inline_region, load_or
from hal_explore.passes.rules.linalg_ext import require_tensors
from hal_explore.passes.structured import generic, loop_index
from hal_explore.passes.updates import Output, element_at, update
from hal_explore.passes.vector_ops import as_tensor


@GUARDS.register(GatherOp)
def _guard_gather(b: Builder, op: GatherOp) -> None:
    require_tensors(op)
    batch, depth = op.batch_rank, len(op.dimension_map)
    output = extents_of(b, op.output)
    check_same_shape(b, extents_of(b, op.indices)[:batch], output[:batch])
    if op.mask:
        check_same_shape(b, extents_of(b, op.mask), output[:batch])
    wholes = extents_of(b, op.source)[depth:]
    for axis, (size, whole) in enumerate(zip(output[batch:], wholes, strict=True), depth):
        message = f"a slice of size {{}} is out of bounds for dimension {axis}, of extent {{}}"
        b.check(b.compare("ule", size, whole), message, size, whole)


@by_element(GatherOp)
def _gather_element(b: Builder, op: GatherOp, at: list[Term]) -> Term:
    row, within = at[: op.batch_rank], at[op.batch_rank :]

    def gathered() -> list[Term]:
        corner: dict[int, Extent] = {}
        for position, axis in enumerate(integers_in(op.dimension_map)):
            place = [*row, position][: rank_of(op.indices)]
            corner[axis] = b.convert(load(b, op.indices, place), INDEX)
            check_index(b, axis, corner[axis], extents_of(b, op.source)[axis])
        return [load(b, op.source, [*(corner[axis] for axis in sorted(corner)), *within])]

    is_on = op.mask is None or b.convert(load(b, op.mask, row), i1)
    return b.branch(is_on, gathered, lambda: [load(b, op.output, at)])[0]


@GUARDS.register(ArgCompareOp)
def _guard_arg_compare(b: Builder, op: ArgCompareOp) -> None:
    require_tensors(op)
    extents = extents_of(b, op.input_value)
    if op.input_index:
        check_same_shape(b, extents, extents_of(b, op.input_index))
    del extents[op.dimension.value.data]
    for output in op.outputs:
        check_same_shape(b, extents, extents_of(b, output))


@GENERALIZATIONS.register(ArgCompareOp)
def _generalize_arg_compare(b: Builder, op: ArgCompareOp) -> Sequence[SSAValue]:
    rank, axis = rank_of(op.input_value), op.dimension.value.data
    inputs = [op.input_value, op.input_index] if op.input_index else [op.input_value]

    def keep_better(elements: Sequence[Term]) -> list[Term]:
        value, *given, best, best_index = elements
        index = given[0] if given else loop_index(b, axis) + (op.index_base or 0)
        (is_better,) = inline_region(b, op.body, [value, best])
        return [
            b.select(is_better, value, best),
            b.select(is_better, b.convert(index, best_index.type), best_index),
        ]

    whole = map_of(rank, range(rank))
    reduced = map_of(rank, [loop for loop in range(rank) if loop != axis])
    maps = [*(whole for _ in inputs), reduced, reduced]
    return generic(b, inputs, op.outputs, maps, keep_better, [axis]).results


@GUARDS.register(MapLoadOp)
def _guard_map_load(b: Builder, op: MapLoadOp) -> None:
    require_tensors(op)


@GUARDS.register(MapStoreOp)
def _guard_map_store(b: Builder, op: MapStoreOp) -> None:
    if is_vector(op.source.type):
        op.operands[0] = as_tensor(b, op.source)


@by_element(MapLoadOp)
def _map_load_element(b: Builder, op: MapLoadOp, at: list[Term]) -> Term:
    *indices, padding = inline_region(b, op.body, at)
    inside = is_inside(b, indices, extents_of(b, op.source))
    return load_or(b, inside, op.source, indices, lambda: padding)


@GENERALIZATIONS.register(MapStoreOp)
def _generalize_map_store(b: Builder, op: MapStoreOp) -> Sequence[SSAValue]:
    """The op promises that no two elements go to one place, so they are stored in any order."""
    extents = extents_of(b, op.output)

    def place(at: Sequence[Term], outputs: Sequence[Output]) -> None:
        *indices, is_on = inline_region(b, op.body, at)

        def write() -> Sequence[Term]:
            for axis, (index, extent) in enumerate(zip(indices, extents, strict=True)):
                check_index(b, axis, index, extent)
            outputs[0].write(element_at(b, op.source, at), indices)
            return ()

        b.branch(is_on, write)

    return update(b, op, [op.output], extents_of(b, op.source), place, is_partial=True)
