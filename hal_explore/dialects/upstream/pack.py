"""`pack` and `unpack`, which moved from `tensor` to `linalg` in 2025."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import DenseArrayBase, IndexType, TensorType, i64
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Attribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    VarConstraint,
    base,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, shape_of
from hal_explore.dialects.slices import integers_in
from hal_explore.dialects.syntax import define

_TILES = (
    "(`outer_dims_perm` `=` $outer_dims_perm^)? `inner_dims_pos` `=` $inner_dims_pos "
    "`inner_tiles` `=` custom<DynamicIndexList>($inner_tiles, $static_inner_tiles) "
    "`into` $dest attr-dict `:` type($source) `->` type($dest)"
)


class TilingOp(IRDLOperation):
    """Moves between a plain tensor and one whose last dimensions are tiles of it."""

    T: ClassVar = VarConstraint("T", base(TensorType[Attribute]))
    result = result_def(T)
    outer_dims_perm = opt_prop_def(DenseArrayBase.constr(i64))
    inner_dims_pos = prop_def(DenseArrayBase.constr(i64))
    static_inner_tiles = prop_def(DenseArrayBase.constr(i64))
    traits = traits_def(Pure())
    custom_directives = (DynamicIndexList,)

    @property
    def tiled_axes(self) -> tuple[int, ...]:
        """For each tile dimension, the axis of the plain tensor that it cuts."""
        return integers_in(self.inner_dims_pos)

    def outer_axes(self, rank: int) -> Sequence[int]:
        """For each outer dimension, its axis in the plain tensor."""
        return integers_in(self.outer_dims_perm) if self.outer_dims_perm else range(rank)

    def verify_(self) -> None:
        assert isinstance(self, PackOp | UnpackOp)
        plain, tiled = (len(shape_of(operand.type)) for operand in (self.source, self.dest))
        if isinstance(self, UnpackOp):
            plain, tiled = tiled, plain
        positions, order = self.tiled_axes, self.outer_axes(plain)
        distinct = len(set(positions) & set(range(plain)))
        if not tiled - plain == len(positions) == len(self.static_inner_tiles) == distinct:
            raise error_at(self, "each tile needs a dimension of its own in both tensors")
        if sorted(order) != list(range(plain)):
            raise error_at(self, f"outer_dims_perm must be a permutation of {plain} dimensions")
        if element_of(self.source.type) != element_of(self.dest.type):
            raise error_at(self, f"{self.name} cannot change the element type")


class PackOp(TilingOp):
    source = operand_def(TensorType[Attribute])
    dest = operand_def(TilingOp.T)
    padding_value = opt_operand_def()
    inner_tiles = var_operand_def(IndexType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$source (`padding_value` `(` $padding_value^ `:` type($padding_value) `)`)? " + _TILES
    )


class UnpackOp(TilingOp):
    source = operand_def(TensorType[Attribute])
    dest = operand_def(TilingOp.T)
    inner_tiles = var_operand_def(IndexType)
    assembly_format = f"$source {_TILES}"


OPS = (
    *(define(PackOp, f"{dialect}.pack") for dialect in ("linalg", "tensor")),
    *(define(UnpackOp, f"{dialect}.unpack") for dialect in ("linalg", "tensor")),
)
