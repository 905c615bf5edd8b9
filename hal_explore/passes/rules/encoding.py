"""Rules for `set_encoding` and `unset_encoding`, and the lowering of tiled and padded subspans.

A kernel computes on plain tensors. Only its loads and stores know the layout: a load gathers the
elements from the tiles, and a store puts them in tiles whose padding is zeros.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue

from hal_explore.abi.storage import StorageLayout
from hal_explore.dialects import dispatch
from hal_explore.dialects.builder import Builder, Extent, Term, mixed
from hal_explore.dialects.encoding_attributes import encoding_of, layout_of
from hal_explore.dialects.encoding_ops import SetEncodingOp, UnsetEncodingOp
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of, shape_of
from hal_explore.dialects.slices import Slice, dynamic_of, merge, segmented, static_of
from hal_explore.passes.bounds import GUARDS, check_same_shape, guard_same_shape, is_inside
from hal_explore.passes.editing import erase, replace
from hal_explore.passes.extents import SHAPES, SameShapeAs, extents_of, kept_axes, load
from hal_explore.passes.generalization import GENERALIZATIONS, load_or
from hal_explore.passes.structured import copy, empty, empty_like, tabulate

_Transfer = dispatch.LoadOp | dispatch.StoreOp


@SHAPES.register(SetEncodingOp, UnsetEncodingOp)
def _encoded_shape(b: Builder, op: SetEncodingOp | UnsetEncodingOp) -> SameShapeAs:
    return SameShapeAs([op.source])


GUARDS.register(SetEncodingOp)(guard_same_shape)


@GUARDS.register(UnsetEncodingOp)
def _guard_unset_encoding(b: Builder, op: UnsetEncodingOp) -> None:
    guard_same_shape(b, op)
    if op.result_dims:
        declared = b.extents(merge(shape_of(op.result.type), op.result_dims))
        check_same_shape(b, extents_of(b, op.source), declared)


@GENERALIZATIONS.register(SetEncodingOp, UnsetEncodingOp)
def _same_elements(b: Builder, op: SetEncodingOp | UnsetEncodingOp) -> Sequence[SSAValue]:
    if op.source.type == op.result.type:
        return [op.source]
    return copy(b, op.source, empty_like(b, op.result)).results


@GENERALIZATIONS.register(SubspanOp)
def _materialize_layout(b: Builder, op: SubspanOp) -> Sequence[SSAValue] | None:
    """Retype an encoded subspan as its storage."""
    old = op.result.type
    if not isinstance(old, dispatch.DispatchTensorType) or not encoding_of(old.tensor):
        return None
    layout, extents = layout_of(old.tensor), b.extents(op.extents)
    shape = mixed(layout.storage_shape(extents) if layout else extents)
    type = old.new([old.access, TensorType(old.tensor.element_type, static_of(shape))])
    storage = b.insert(op.retyped(type, dynamic_of(shape)))
    for transfer in [use.operation for use in op.result.uses]:
        if not isinstance(transfer, _Transfer):
            raise cannot_run(transfer, "on an encoded subspan")
        if layout and layout.is_tiled:
            _lower_tiled(b.before(transfer), transfer, storage, layout, extents)
        else:
            first = transfer.operands.index(op.result) + 1
            for number, dim in enumerate(storage.dynamic_dims, first):
                transfer.operands[number] = dim
    return [storage.result]


def _lower_tiled(
    b: Builder, op: _Transfer, storage: SubspanOp, layout: StorageLayout, extents: list[Extent]
) -> None:
    _check_whole(b, op, extents)
    shape, kept = storage.extents, kept_axes(op)
    whole = Slice([0] * len(shape), shape, [1] * len(shape))
    operands = [storage.result, storage.dynamic_dims, *whole.operands]
    if isinstance(op, dispatch.LoadOp):
        types = [TensorType(element_of(op.result.type), static_of(shape))]
        tiles = b.insert(segmented(type(op), operands, whole.properties, types)).result

        def gathered(at: list[Term]) -> Term:
            index: list[Extent] = [0] * len(extents)
            for axis, position in zip(kept, at, strict=True):
                index[axis] = position
            return load(b, tiles, layout.storage_index(index))

        replace(op, tabulate(b, empty_like(b, op.result), gathered).results)
        return
    value, element = op.value, element_of(op.value.type)
    ragged = [axis for axis, tile in enumerate(layout.tile) if extents[axis] % tile != 0]

    def stored(at: list[Term]) -> Term:
        index: list[Extent] = list(layout.tensor_index(at))
        inside = is_inside(b, [index[axis] for axis in ragged], [extents[axis] for axis in ragged])
        return load_or(b, inside, value, [index[axis] for axis in kept], lambda: b.term(0, element))

    tiles = tabulate(b, empty(b, b.extents(shape), element), stored).results[0]
    b.insert(segmented(type(op), [tiles, *operands], whole.properties))
    erase(op)


def _check_whole(b: Builder, op: _Transfer, extents: Sequence[Extent]) -> None:
    """As in IREE, a tiled subspan is loaded and stored whole."""
    _, sizes, strides = map(b.extents, op.slice)
    for axis, (size, stride, extent) in enumerate(zip(sizes, strides, extents, strict=True)):
        in_order = b.any([b.compare("eq", stride, 1), b.compare("ule", extent, 1)])
        message = (
            "a tiled subspan is loaded and stored whole, but this takes {} of the {} "
            f"elements of dimension {axis}, with stride {{}}"
        )
        b.check(b.all([b.compare("eq", size, extent), in_order]), message, size, extent, stride)
