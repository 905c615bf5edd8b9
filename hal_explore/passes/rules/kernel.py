"""Rules for our own `kernel` ops, which a kernel has only if it is a stage that is run again."""

from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder
from hal_explore.dialects.matrix.lane_product import LaneProductOp
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import shape_of
from hal_explore.passes.bounds import GUARDS, check_index, reach_of
from hal_explore.passes.extents import extents_of


@GUARDS.register(kernel.TileAccess)
def _guard_tile(b: Builder, op: kernel.TileAccess) -> None:
    """The first, lowest and highest index along each axis are in bounds."""
    shape = shape_of((op.results or op.operands)[0].type)
    valid = b.extents(op.mixed_valid)
    if (
        len(op.static_steps) != len(shape) * len(op.indices)
        or len(valid) != len(shape)
        or not shape
    ):
        raise error_at(
            op, "there must be a count, and a step for each index, for each dimension of the vector"
        )
    for count, most in zip(valid, shape, strict=True):
        b.check(
            b.compare("ult", count - 1, most), f"{{}} of {most} elements cannot be valid", count
        )
    extents = extents_of(b, op.memref)
    for axis, (index, extent) in enumerate(zip(b.extents(op.indices), extents, strict=True)):
        steps = b.extents(row[axis] for row in op.mixed_steps)
        for reached in reach_of(b, index, steps, valid):
            check_index(b, axis, reached, extent)


@GUARDS.register(LaneProductOp)
def _guard_lane_product(b: Builder, op: LaneProductOp) -> None:
    (size,) = extents_of(b, op.memref)
    for first, places in ((op.lhs, op.lhs_places), (op.rhs, op.rhs_places)):
        room = b.maximum(size - sum(map(max, places)), 0)
        check_index(b, 0, b.extent(first), room)
