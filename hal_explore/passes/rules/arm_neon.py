"""The rule for Arm's matrix instructions, each of which is a `vector.contract`."""

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, StringAttr, VectorType, i32

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.upstream.arm_neon import MatrixMultiplyOp
from hal_explore.passes.bounds import GUARDS
from hal_explore.passes.editing import replace
from hal_explore.passes.extents import map_of


@GUARDS.register(MatrixMultiplyOp)
def _lower_matrix_multiply(b: Builder, op: MatrixMultiplyOp) -> None:
    def two_rows(vector: Term, columns: int) -> Term:
        return b.op("vector.shape_cast", vector, type=VectorType(i32, [2, columns]))

    lhs, rhs = (
        two_rows(b.convert(factor, i32, is_unsigned), 8)
        for factor, is_unsigned in zip((op.lhs, op.rhs), op.are_unsigned, strict=True)
    )
    maps = (AffineMapAttr(map_of(3, loops)) for loops in ((0, 2), (1, 2), (0, 1)))
    sums = b.op(
        "vector.contract",
        lhs,
        rhs,
        two_rows(b.term(op.sums), 2),
        indexing_maps=ArrayAttr(maps),
        iterator_types=ArrayAttr(map(StringAttr, ("parallel", "parallel", "reduction"))),
    )
    replace(op, [b.op("vector.shape_cast", sums, type=op.result.type)])
