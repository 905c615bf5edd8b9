"""The `kernel` op to which every matrix instruction is lowered."""

from typing import ClassVar

from xdsl.dialects.builtin import DenseArrayBase, IndexType, MemRefType, VectorType, i64
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import MemoryReadEffect

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import shape_of
from hal_explore.dialects.slices import integers_in

Places = tuple[tuple[int, ...], tuple[int, ...]]
"""A factor's offsets for each element of the accumulator, and for each step."""


@op_definition
class LaneProductOp(IRDLOperation):
    """One lane's share of a product whose factors the subgroup has put in a flat memref.

    For each step `k` in turn, element `e` of the accumulator gains `memref[lhs + lhs_elements[e] +
    lhs_steps[k]]` times the like of `rhs`.
    """

    name = "kernel.lane_product"
    E: ClassVar = VarConstraint("E", AnyAttr())
    T: ClassVar = VarConstraint("T", VectorType.constr(E))
    memref = operand_def(MemRefType.constr(E))
    lhs = operand_def(IndexType)
    rhs = operand_def(IndexType)
    acc = operand_def(T)
    lhs_elements = prop_def(DenseArrayBase.constr(i64))
    rhs_elements = prop_def(DenseArrayBase.constr(i64))
    lhs_steps = prop_def(DenseArrayBase.constr(i64))
    rhs_steps = prop_def(DenseArrayBase.constr(i64))
    result = result_def(T)
    traits = traits_def(MemoryReadEffect())
    assembly_format = (
        "$memref `[` $lhs $lhs_elements $lhs_steps `]` `[` $rhs $rhs_elements $rhs_steps `]` "
        "`,` $acc attr-dict `:` type($memref) `,` type($acc)"
    )

    @property
    def lhs_places(self) -> Places:
        return integers_in(self.lhs_elements), integers_in(self.lhs_steps)

    @property
    def rhs_places(self) -> Places:
        return integers_in(self.rhs_elements), integers_in(self.rhs_steps)

    def verify_(self) -> None:
        if len(shape_of(self.memref.type)) != 1 or not self.lhs_places[1]:
            raise error_at(self, "this needs a memref of one dimension, and at least one step")
        for elements, steps in (self.lhs_places, self.rhs_places):
            if (len(elements),) != shape_of(self.acc.type) or len(steps) != len(self.lhs_steps):
                raise error_at(self, "each factor needs an offset for each element and each step")
            if min(elements + steps) < 0:
                raise error_at(self, "an offset cannot be negative")
