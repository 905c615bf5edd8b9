"""The ops of `iree_codegen` that stand for dispatch tensors from `executable-configurations` on."""

from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.ir import Attribute, Dialect, Operation, SSAValue
from xdsl.irdl import IRDLOperation, operand_def, result_def, traits_def
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, shape_of


def _verify_transfer(op: Operation, tensor: SSAValue, buffer: SSAValue) -> None:
    has_same_rank = len(shape_of(tensor.type)) == len(shape_of(buffer.type))
    if not has_same_rank or element_of(tensor.type) != element_of(buffer.type):
        raise error_at(op, f"{tensor.type} and {buffer.type} differ in rank or element type")


@op_definition
class LoadFromBufferOp(IRDLOperation):
    name = "iree_codegen.load_from_buffer"
    buffer = operand_def(MemRefType[Attribute])
    tensor = result_def(TensorType[Attribute])
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$buffer attr-dict `:` type($buffer) `->` type($tensor)"

    def verify_(self) -> None:
        _verify_transfer(self, self.tensor, self.buffer)


@op_definition
class StoreToBufferOp(IRDLOperation):
    name = "iree_codegen.store_to_buffer"
    tensor = operand_def(TensorType[Attribute])
    buffer = operand_def(MemRefType[Attribute])
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$tensor `,` $buffer attr-dict `:` type($tensor) `into` type($buffer)"

    def verify_(self) -> None:
        _verify_transfer(self, self.tensor, self.buffer)


Codegen = Dialect("iree_codegen", [LoadFromBufferOp, StoreToBufferOp])
