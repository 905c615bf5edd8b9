"""`iree_linalg_ext.scatter`."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, i1, i64
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, opt_operand_def, prop_def, region_def

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.linalg_ext.base import LinalgExtOp
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, integer_bits, shape_of
from hal_explore.dialects.slices import integers_in


@op_definition
class ScatterOp(LinalgExtOp):
    """Combines slices of `updates` with those of `original` that `indices` picks.

    The first dimensions of `updates`, `indices` and `mask` count the slices: they are the batch. Each
    slice has an index for each of the first dimensions of `original`, in the order of `dimension_map`.
    """

    name = "iree_linalg_ext.scatter"
    updates = operand_def()
    indices = operand_def()
    mask = opt_operand_def()
    original = operand_def()
    dimension_map = prop_def(DenseArrayBase.constr(i64))
    unique_indices = prop_def(IntegerAttr.constr(i1))
    body = region_def()
    assembly_format = (
        "attr-dict `dimension_map` `=` $dimension_map `unique_indices` `(` $unique_indices `)` "
        "`ins` `(` $updates `,` $indices (`,` $mask^)? `:` "
        "type($updates) `,` type($indices) (`,` type($mask)^)? `)` "
        "`outs` `(` $original `:` type($original) `)` $body (`->` type($tensors)^)?"
    )

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return [self.original]

    @property
    def indexed_axes(self) -> tuple[int, ...]:
        return integers_in(self.dimension_map)

    @property
    def batch_rank(self) -> int:
        slice_rank = len(shape_of(self.original.type)) - len(self.indexed_axes)
        return len(shape_of(self.updates.type)) - slice_rank

    def verify_(self) -> None:
        self.verify_results()
        element = element_of(self.original.type)
        self.verify_region(self.body, [element_of(self.updates.type), element], [element])
        depth = len(self.indexed_axes)
        rank = len(shape_of(self.original.type))
        if sorted(self.indexed_axes) != list(range(depth)) or not 0 < depth <= rank:
            raise error_at(self, "dimension_map must list the first dimensions of the output")
        extra = len(shape_of(self.indices.type)) - self.batch_rank
        if self.batch_rank < 0 or not (extra == 1 or (extra == 0 and depth == 1)):
            raise error_at(self, "the ranks of the updates, the indices and the output disagree")
        for operand in (self.indices, self.mask):
            if operand is not None and not integer_bits(element_of(operand.type)):
                raise error_at(self, "the indices and the mask must be integers")
