"""The table of rules that `kernel-lower-matrices` applies, and what they work with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerType, Signedness, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.matrix.gpu import MatrixType
from hal_explore.dialects.shapes import element_of
from hal_explore.passes.matrix.products import Products
from hal_explore.passes.op_table import OpTable


@dataclass(frozen=True)
class Lowering:
    b: Builder
    products: Products
    matrices: Mapping[Operation, Sequence[MatrixType]]
    """The matrix types that an op's operands and results had, before they became vectors."""


LOWERINGS = OpTable[Lowering, Sequence[Term | SSAValue]]()
"""A rule gives the values that replace its op's results."""


def signedness_of(type: Attribute) -> Signedness:
    """That of a type's elements. Floats count as signless."""
    element = element_of(type)
    return element.signedness.data if isa(element, IntegerType) else Signedness.SIGNLESS


def as_tf32(b: Builder, value: SSAValue) -> SSAValue:
    """Tensor cores ignore all but the first 10 bits of an f32's fraction."""
    kept = b.cast("bitcast", value, i32) & -(1 << 13)
    return b.cast("bitcast", kept, element_of(value.type)).value
