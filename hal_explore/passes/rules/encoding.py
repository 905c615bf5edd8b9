"""Rules for `set_encoding` and `unset_encoding`, and for subspans with an encoding."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from hal_explore.dialects import dispatch
from hal_explore.dialects.builder import Builder, Extent
from hal_explore.dialects.encoding_attributes import encoding_of
from hal_explore.dialects.encoding_ops import SetEncodingOp, UnsetEncodingOp
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import shape_of
from hal_explore.dialects.slices import merge
from hal_explore.passes.bounds import GUARDS, check_same_shape, guard_same_shape
from hal_explore.passes.encoded_subspans import Transfer, materialize_layout, tiled_layout
from hal_explore.passes.extents import SHAPES, SameShapeAs, extents_of
from hal_explore.passes.generalization import GENERALIZATIONS
from hal_explore.passes.structured import copy, empty_like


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
def _generalize_subspan(b: Builder, op: SubspanOp) -> None:
    if not isinstance(op.result.type, dispatch.DispatchTensorType) or not encoding_of(op.shaped):
        return
    users = [use.operation for use in op.result.uses]
    for user in users:
        if not isinstance(user, Transfer):
            raise cannot_run(user, "on an encoded subspan")
        if tiled_layout(user):
            _check_whole(b.before(user), user, b.extents(op.extents))
    # Distribution lowers a tiled result, so that it can fuse the store with what computes it.
    if not (len(users) == 1 and isinstance(users[0], dispatch.StoreOp) and tiled_layout(users[0])):
        materialize_layout(b, op)


def _check_whole(b: Builder, op: Transfer, extents: Sequence[Extent]) -> None:
    """As in IREE, a tiled subspan is loaded and stored whole."""
    _, sizes, strides = map(b.extents, op.slice)
    for axis, (size, stride, extent) in enumerate(zip(sizes, strides, extents, strict=True)):
        in_order = b.any([b.compare("eq", stride, 1), b.compare("ule", extent, 1)])
        message = (
            "a tiled subspan is loaded and stored whole, but this takes {} of the {} "
            f"elements of dimension {axis}, with stride {{}}"
        )
        b.check(b.all([b.compare("eq", size, extent), in_order]), message, size, extent, stride)
