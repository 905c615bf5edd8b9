"""Rules for `pack` and `unpack`, in both the `tensor` and `linalg` dialects."""

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.upstream import pack
from hal_explore.passes.bounds import GUARDS, is_inside
from hal_explore.passes.extents import SHAPES, SameShapeAs, extents_of, load, rank_of
from hal_explore.passes.generalization import by_element, load_or


@SHAPES.register(pack.PackOp, pack.UnpackOp)
def _tiling_shape(b: Builder, op: pack.PackOp | pack.UnpackOp) -> SameShapeAs:
    return SameShapeAs([op.dest])


@GUARDS.register(pack.PackOp, pack.UnpackOp)
def _guard_tiles(b: Builder, op: pack.PackOp | pack.UnpackOp) -> None:
    plain, tiled = extents_of(b, op.source), extents_of(b, op.dest)
    if isinstance(op, pack.UnpackOp):
        plain, tiled = tiled, plain
    tiles = dict(zip(op.tiled_axes, tiled[len(plain) :], strict=True))
    exact = isinstance(op, pack.PackOp) and op.padding_value is None
    for axis, outer in zip(op.outer_axes(len(plain)), tiled, strict=False):
        room = outer * tiles.get(axis, 1)
        message = f"dimension {axis} has {{}} elements, but its tiles hold {{}}"
        b.check(b.compare("eq" if exact else "ule", plain[axis], room), message, plain[axis], room)


@by_element(pack.PackOp)
def _pack_element(b: Builder, op: pack.PackOp, at: list[Term]) -> Term:
    rank = rank_of(op.source)
    inner: list[Extent] = [at[list(op.outer_axes(rank)).index(axis)] for axis in range(rank)]
    for axis, index, tile in zip(
        op.tiled_axes, at[rank:], extents_of(b, op.dest)[rank:], strict=True
    ):
        inner[axis] = inner[axis] * tile + index
    inside = op.padding_value is None or is_inside(b, inner, extents_of(b, op.source))
    return load_or(b, inside, op.source, inner, lambda: b.term(op.padding_value or 0))


@by_element(pack.UnpackOp)
def _unpack_element(b: Builder, op: pack.UnpackOp, at: list[Term]) -> Term:
    tiles = dict(zip(op.tiled_axes, extents_of(b, op.source)[len(at) :], strict=True))
    outer = [at[axis] // tiles.get(axis, 1) for axis in op.outer_axes(len(at))]
    return load(b, op.source, [*outer, *(at[axis] % tile for axis, tile in tiles.items())])
