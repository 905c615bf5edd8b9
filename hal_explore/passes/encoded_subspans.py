"""Retypes a tiled or padded subspan as its plain storage.

A kernel computes on plain tensors. Only its loads and stores know the layout: a load gathers the
elements from the tiles, and a store puts them in tiles whose padding is zeros.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import TensorType

from hal_explore.abi.storage import StorageLayout
from hal_explore.dialects import dispatch
from hal_explore.dialects.builder import Builder, Extent, Term, mixed
from hal_explore.dialects.encoding_attributes import layout_of
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.shapes import element_of
from hal_explore.dialects.slices import Slice, dynamic_of, segmented, static_of
from hal_explore.passes.bounds import is_inside
from hal_explore.passes.editing import erase, replace
from hal_explore.passes.extents import kept_axes, load
from hal_explore.passes.generalization import load_or
from hal_explore.passes.structured import empty, empty_like, tabulate

Transfer = dispatch.LoadOp | dispatch.StoreOp


def tiled_layout(op: Transfer) -> StorageLayout | None:
    """The layout of the subspan that an op loads or stores, if it has tiles."""
    subspan = op.subspan.owner
    layout = layout_of(subspan.shaped) if isinstance(subspan, SubspanOp) else None
    return layout if layout and layout.is_tiled else None


def materialize_layout(b: Builder, op: SubspanOp) -> None:
    """Its uses must all be loads and stores. If it has tiles, each must take whole ones."""
    old = op.result.type
    assert isinstance(old, dispatch.DispatchTensorType)
    layout, extents = layout_of(old.tensor), b.before(op).extents(op.extents)
    shape = mixed(layout.storage_shape(extents) if layout else extents)
    type = old.new([old.access, TensorType(old.tensor.element_type, static_of(shape))])
    storage = b.insert(op.retyped(type, dynamic_of(shape)))
    for transfer in [use.operation for use in op.result.uses]:
        assert isinstance(transfer, Transfer)
        if layout is None or not layout.is_tiled:
            first = transfer.operands.index(op.result) + 1
            for number, dim in enumerate(storage.dynamic_dims, first):
                transfer.operands[number] = dim
        elif isinstance(transfer, dispatch.LoadOp):
            _load_tiles(b.before(transfer), transfer, storage, layout)
        else:
            _store_tiles(b.before(transfer), transfer, storage, layout, extents)
    replace(op, [storage.result])


def _tiles_of(b: Builder, op: Transfer, layout: StorageLayout) -> Slice:
    """The slice of the storage that holds an op's slice of the tensor."""
    offsets, sizes, _ = map(b.extents, op.slice)
    first = [
        offsets[axis.dimension] // axis.step if axis.size is None else 0 for axis in layout.axes
    ]
    return Slice(mixed(first), mixed(layout.storage_shape(sizes)), [1] * len(first))


def _load_tiles(b: Builder, op: dispatch.LoadOp, storage: SubspanOp, layout: StorageLayout) -> None:
    slice, kept = _tiles_of(b, op, layout), kept_axes(op)
    operands = [storage.result, storage.dynamic_dims, *slice.operands]
    types = [TensorType(element_of(op.result.type), static_of(slice.sizes))]
    tiles = b.insert(segmented(type(op), operands, slice.properties, types)).result

    def element(at: list[Term]) -> Term:
        index: list[Extent] = [0] * len(layout.tile)
        for axis, position in zip(kept, at, strict=True):
            index[axis] = position
        return load(b, tiles, layout.storage_index(index))

    replace(op, tabulate(b, empty_like(b, op.result), element).results)


def _store_tiles(
    b: Builder,
    op: dispatch.StoreOp,
    storage: SubspanOp,
    layout: StorageLayout,
    extents: Sequence[Extent],
) -> None:
    slice, kept = _tiles_of(b, op, layout), kept_axes(op)
    sizes, element_type = b.extents(op.slice.sizes), element_of(op.value.type)
    padded = [axis for axis, tile in enumerate(layout.tile) if extents[axis] % tile != 0]

    def element(at: list[Term]) -> Term:
        index: list[Extent] = list(layout.tensor_index(at))
        inside = is_inside(b, [index[axis] for axis in padded], [sizes[axis] for axis in padded])
        in_value = [index[axis] for axis in kept]
        return load_or(b, inside, op.value, in_value, lambda: b.term(0, element_type))

    tiles = tabulate(b, empty(b, b.extents(slice.sizes), element_type), element).results[0]
    operands = [tiles, storage.result, storage.dynamic_dims, *slice.operands]
    b.insert(segmented(type(op), operands, slice.properties))
    erase(op)
