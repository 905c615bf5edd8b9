"""Lowers the ops of `nvgpu`."""

from collections.abc import Sequence

from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue

from hal_explore.abi import matrix_layouts
from hal_explore.dialects.builder import Extent, Term
from hal_explore.dialects.matrix import nvgpu
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of, shape_of, stored_bits
from hal_explore.passes.extents import load
from hal_explore.passes.matrix.lowering import LOWERINGS, Lowering, as_tf32
from hal_explore.passes.matrix.products import Factor
from hal_explore.passes.structured import load_tile, store, store_tile
from hal_explore.passes.threads.workgroup import Workgroup
from hal_explore.passes.vector_ops import load_vector

_WARP = 32


@LOWERINGS.register(nvgpu.MmaSyncOp)
def _lower_mma_sync(lowering: Lowering, op: nvgpu.MmaSyncOp) -> Sequence[Term]:
    b, bits = lowering.b, stored_bits(op.lhs.type) or 0
    match op.sizes:
        case (8 | 16 as m, 8, k) if bits >= 4 and k > 0 and k % max(128 // bits, 4) == 0:
            instruction = matrix_layouts.mma_sync(m, k, bits)
        case sizes:
            raise cannot_run(op, f"with the shape {list(sizes)} on {element_of(op.lhs.type)}")
    is_tf32 = element_of(op.lhs.type) == f32
    lhs, rhs = (Factor(as_tf32(b, value) if is_tf32 else value) for value in (op.lhs, op.rhs))
    # MLIR asks for `.satfinite` on integers.
    return [lowering.products.multiply(op, instruction, lhs, rhs, b.term(op.acc), saturates=True)]


@LOWERINGS.register(nvgpu.LoadMatrixOp)
def _lower_load_matrix(lowering: Lowering, op: nvgpu.LoadMatrixOp) -> Sequence[Term]:
    """Of each tile, a lane gets 4 bytes of row `lane / 4`, or two elements of that column."""
    b, group, type = lowering.b, Workgroup(lowering.b, op), op.result.type
    tiles, bits, is_transposed = (
        op.number("numTiles"),
        stored_bits(type) or 0,
        op.number("transpose"),
    )
    if (
        group.subgroup_size != _WARP
        or tiles not in (1, 2, 4)
        or bits not in ((16,) if is_transposed else (8, 16, 32))
        or shape_of(type) != (tiles, 32 // bits)
        or element_of(type) != element_of(op.memref.type)
    ):
        raise cannot_run(op, f"for {type} on subgroups of {group.subgroup_size}")
    lane, run = group.lane_id(), 32 // bits
    rows = group.subgroup_memory([tiles * 8, 4 * run], element_of(type))

    def load_row() -> Sequence[Term]:
        row = load_vector(b, op.memref, b.extents(op.indices), 4 * run)
        store_tile(b, row, rows, [lane % (tiles * 8), 0], [[0, 1]], [4 * run])
        return ()

    b.branch(b.compare("ult", lane, tiles * 8), load_row)
    group.sync()
    corner, along = [lane // 4, lane % 4 * run], [0, 1]
    if is_transposed:
        corner, along = corner[::-1], along[::-1]
    return [load_tile(b, rows, corner, [[8, 0], along], [tiles, run], type)]


@LOWERINGS.register(nvgpu.AsyncCopyOp)
def _lower_async_copy(lowering: Lowering, op: nvgpu.AsyncCopyOp) -> Sequence[Term]:
    """The copy is done at once, so a token means nothing."""
    b, zero = lowering.b, lowering.b.term(0, element_of(op.target.type))

    def shifted(indices: Sequence[SSAValue], distance: Extent) -> list[Extent]:
        *leading, last = b.extents(indices)
        return [*leading, last + distance]

    def copy(element: Extent, _: Sequence[Term]) -> Sequence[Term]:
        is_given = op.source_count is None or b.compare("slt", element, op.source_count)
        (value,) = b.branch(
            is_given,
            lambda: [load(b, op.source, shifted(op.source_indices, element))],
            lambda: [zero],
        )
        store(b, value, op.target, shifted(op.target_indices, element))
        return ()

    if not (op.source_indices and op.target_indices):
        raise cannot_run(op, "on memrefs with no dimension")
    b.loop((0, op.number("dstElements"), 1), copy)
    return [b.term(0)]


@LOWERINGS.register(nvgpu.AsyncGroupOp, nvgpu.AsyncWaitOp)
def _drop_wait(lowering: Lowering, op: nvgpu.AsyncGroupOp | nvgpu.AsyncWaitOp) -> Sequence[Term]:
    return [lowering.b.term(0) for _ in op.results]
