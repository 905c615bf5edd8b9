"""The `iree_encoding` dialect: ops that give a tensor an encoding, and take it away."""

from xdsl.dialects.builtin import IndexType, TensorType
from xdsl.ir import Attribute, Dialect
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.dispatch import verify_dynamic_dims
from hal_explore.dialects.encoding_attributes import ATTRIBUTES
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, shape_of

_FORMAT = (
    "attr-dict $source (`encoding_dims` `{` $encoding_dims^ `}`)? "
    "`:` type($source) `->` type($result)"
)


def _verify_same_elements(op: IRDLOperation) -> None:
    source, result = op.operands[0].type, op.results[0].type
    if element_of(source) != element_of(result) or len(shape_of(source)) != len(shape_of(result)):
        raise error_at(op, f"{op.name} cannot change a tensor's rank or element type")


@op_definition
class SetEncodingOp(IRDLOperation):
    """The same elements, with an encoding."""

    name = "iree_encoding.set_encoding"
    source = operand_def(TensorType[Attribute])
    encoding_dims = var_operand_def(IndexType)
    """The dynamic loop sizes of the op that the encoding is for."""
    result = result_def(TensorType[Attribute])
    traits = traits_def(Pure())
    assembly_format = _FORMAT

    def verify_(self) -> None:
        _verify_same_elements(self)


@op_definition
class UnsetEncodingOp(IRDLOperation):
    """The same elements, with no encoding."""

    name = "iree_encoding.unset_encoding"
    source = operand_def(TensorType[Attribute])
    result_dims = var_operand_def(IndexType)
    encoding_dims = var_operand_def(IndexType)
    result = result_def(TensorType[Attribute])
    traits = traits_def(Pure())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = _FORMAT + " (`` `{` $result_dims^ `}`)?"

    def verify_(self) -> None:
        _verify_same_elements(self)
        if self.result_dims:  # Before 3.0 it had none.
            type = self.result.type
            verify_dynamic_dims(self, type, type.get_shape(), len(self.result_dims))


Encoding = Dialect("iree_encoding", [SetEncodingOp, UnsetEncodingOp], list(ATTRIBUTES))
