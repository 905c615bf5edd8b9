"""The ops of `iree_codegen` that give back their operand, and only advise a later pass."""

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from hal_explore.dialects.definition import op_definition

_SAME = VarConstraint("T", AnyAttr())


@op_definition
class IndexHintOp(IRDLOperation):
    """Says how an index varies among the lanes of a subgroup."""

    name = "iree_codegen.index_hint"
    source = operand_def(IndexType)
    hint = prop_def(Attribute)
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$source `` `(` $hint `)` attr-dict `:` type($source)"


@op_definition
class FusionBarrierOp(IRDLOperation):
    name = "iree_codegen.fusion_barrier"
    source = operand_def(_SAME)
    result = result_def(_SAME)
    traits = traits_def(Pure())
    assembly_format = "attr-dict $source `:` type($result)"


@op_definition
class SwizzleHintOp(IRDLOperation):
    """Asks that all accesses through the result permute their addresses, in the same way."""

    name = "iree_codegen.swizzle_hint"
    source = operand_def(_SAME)
    swizzle = prop_def(Attribute)
    result = result_def(_SAME)
    traits = traits_def(Pure())
    assembly_format = "$source `[` $swizzle attr-dict `]` `:` type($result)"


OPS = (IndexHintOp, FusionBarrierOp, SwizzleHintOp)
