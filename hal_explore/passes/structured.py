"""Builds tensors, memrefs and `linalg.generic`s."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    ArrayAttr,
    IntegerAttr,
    MemRefType,
    StridedLayoutAttr,
    TensorType,
    i64,
)
from xdsl.dialects.memref import ReinterpretCastOp
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.ir.affine import AffineMap

from hal_explore.abi.entry_point import MAX_TOTAL_WORKGROUPS
from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder, Extent, Term, mixed
from hal_explore.dialects.shapes import element_of, shape_of
from hal_explore.dialects.slices import (
    Slice,
    dynamic_of,
    integer_array,
    segmented,
    static_of,
)
from hal_explore.dialects.syntax import index_attr
from hal_explore.dialects.upstream import linalg, memref, tensor
from hal_explore.passes.extents import extents_of, map_of, rank_of

Body = Callable[[Sequence[Term]], Sequence[Term]]


def empty(b: Builder, extents: Sequence[Extent], element: Attribute) -> SSAValue:
    sizes = mixed(extents)
    op = tensor.EmptyOp.create(
        operands=dynamic_of(sizes), result_types=[TensorType(element, static_of(sizes))]
    )
    return b.insert(op).result


def empty_of_type(b: Builder, type: Attribute, extents: Sequence[Extent]) -> SSAValue:
    """Unlike `empty`, it keeps an extent dynamic even if its value is known."""
    pairs = zip(shape_of(type), extents, strict=True)
    sizes = [b.value(extent) for static, extent in pairs if static == DYNAMIC_INDEX]
    return b.insert(tensor.EmptyOp.create(operands=sizes, result_types=[type])).result


def empty_like(b: Builder, value: SSAValue) -> SSAValue:
    return empty(b, extents_of(b, value), element_of(value.type))


def alloc(b: Builder, extents: Sequence[Extent], element: Attribute) -> SSAValue:
    sizes = mixed(extents)
    type = MemRefType(element, static_of(sizes))
    return b.insert(
        memref.HeapAllocOp.build(operands=[dynamic_of(sizes), []], result_types=[type])
    ).memref


def address_of(b: Builder, memory: SSAValue, at: Sequence[SSAValue]) -> tuple[SSAValue, Extent]:
    """A memref's base, and how many elements after it the one at these indices is."""
    metadata = b.insert(memref.MetadataOp.of(memory))
    terms = zip(b.extents(at), b.extents(metadata.strides), strict=True)
    return metadata.base, sum((index * stride for index, stride in terms), b.term(metadata.offset))


def reinterpreted(
    b: Builder, base: SSAValue, offset: Extent, sizes: Sequence[Extent], strides: Sequence[Extent]
) -> SSAValue:
    """A memref whose offset counts from the base of another."""
    slice = Slice(mixed([offset]), mixed(sizes), mixed(strides))
    layout = StridedLayoutAttr([None] * len(strides), None)
    op = segmented(
        ReinterpretCastOp,
        operands=[base, *slice.operands],
        properties=slice.properties,
        result_types=[MemRefType(element_of(base.type), static_of(slice.sizes), layout)],
    )
    return b.insert(op).result


def store(b: Builder, value: Term, target: SSAValue, indices: Sequence[Extent]) -> None:
    b.insert(memref.ElementStoreOp.create(operands=[value.value, target, *map(b.value, indices)]))


def _tile_access(
    b: Builder,
    kind: type[kernel.TileAccess],
    memory: SSAValue,
    indices: Sequence[Extent],
    steps: Sequence[Sequence[Extent]],
    valid: Sequence[Extent],
    *,
    stored: Sequence[SSAValue] = (),
    result_types: Sequence[Attribute] = (),
) -> kernel.TileAccess:
    at = [b.value(index) for index in indices]
    flat_steps = mixed(step for row in steps for step in row)
    counts = mixed(valid)
    properties = {
        "static_steps": integer_array(static_of(flat_steps)),
        "static_valid": integer_array(static_of(counts)),
    }
    operands = [*stored, memory, at, dynamic_of(flat_steps), dynamic_of(counts)]
    return b.insert(
        segmented(kind, operands=operands, properties=properties, result_types=result_types)
    )


def load_tile(
    b: Builder,
    source: SSAValue,
    indices: Sequence[Extent],
    steps: Sequence[Sequence[Extent]],
    valid: Sequence[Extent],
    type: Attribute,
) -> Term:
    """Load a vector.

    For each of its dimensions, `steps` says how far each index moves from one element to the next,
    and `valid` how many elements are in bounds.
    """
    op = _tile_access(b, kernel.LoadOp, source, indices, steps, valid, result_types=[type])
    return b.term(op.results[0])


def store_tile(
    b: Builder,
    value: Term,
    target: SSAValue,
    indices: Sequence[Extent],
    steps: Sequence[Sequence[Extent]],
    valid: Sequence[Extent],
) -> None:
    """Store the valid elements of a vector. See `load_tile`."""
    _tile_access(b, kernel.StoreOp, target, indices, steps, valid, stored=[value.value])


def flat_workgroup(b: Builder) -> tuple[Extent, Extent]:
    """This workgroup's linear id, and the number of workgroups in all three dimensions."""
    number: Extent = 0
    count: Extent = 1
    for axis in (2, 1, 0):
        id, along = (
            b.op(f"hal.interface.workgroup.{q}", dimension=index_attr(axis))
            for q in ("id", "count")
        )
        number = number * along + id
        count = count * along
    # No launch comes near this bound. It lets later passes see that the number is not negative.
    return b.integer("minui", number, MAX_TOTAL_WORKGROUPS), count


def loop_index(b: Builder, loop: int) -> Term:
    return b.op(linalg.IndexOp.name, dim=IntegerAttr(loop, i64))


def generic(
    b: Builder,
    inputs: Sequence[SSAValue],
    outputs: Sequence[SSAValue],
    maps: Sequence[AffineMap],
    body: Body | Region,
    reductions: Sequence[int] = (),
) -> linalg.GenericOp:
    if not isinstance(body, Region):
        block = Block(arg_types=[element_of(operand.type) for operand in (*inputs, *outputs)])
        with b.inside(block):
            results = body([b.term(argument) for argument in block.args])
            b.insert(linalg.YieldOp.create(operands=[result.value for result in results]))
        body = Region(block)
    kinds = ("reduction" if loop in reductions else "parallel" for loop in range(maps[0].num_dims))
    return b.insert(
        segmented(
            linalg.GenericOp,
            operands=[inputs, outputs],
            properties={
                "indexing_maps": ArrayAttr(map(AffineMapAttr, maps)),
                "iterator_types": ArrayAttr(linalg.ITERATORS[kind] for kind in kinds),
            },
            regions=[body],
            result_types=linalg.tensor_types(outputs),
        )
    )


def copy(
    b: Builder, source: SSAValue, target: SSAValue, order: Sequence[int] | None = None
) -> linalg.GenericOp:
    """`order` gives the source's axis for each of the target's."""
    rank = rank_of(target)
    loops = range(rank) if order is None else [list(order).index(axis) for axis in range(rank)]
    return generic(
        b,
        [source],
        [target],
        [map_of(rank, loops), AffineMap.identity(rank)],
        lambda elements: elements[:1],
    )


def tabulate(
    b: Builder, target: SSAValue, element: Callable[[list[Term]], Term]
) -> linalg.GenericOp:
    """A generic that sets each element of `target` to `element(indices)`."""
    loops = range(rank_of(target))
    identity = AffineMap.identity(len(loops))
    return generic(
        b, [], [target], [identity], lambda _: [element([loop_index(b, loop) for loop in loops])]
    )


def fill(b: Builder, target: SSAValue, number: float | SSAValue) -> linalg.GenericOp:
    value = b.term(number, element_of(target.type))
    return generic(b, [], [target], [AffineMap.identity(rank_of(target))], lambda _: [value])
