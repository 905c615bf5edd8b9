"""The `bufferization` ops that IREE leaves in a kernel on its way from tensors to memrefs."""

from typing import Self

from xdsl.dialects.builtin import IndexType, MemRefType, TensorType, UnitAttr
from xdsl.ir import Attribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    opt_result_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.dispatch import verify_dynamic_dims
from hal_explore.dialects.shapes import shape_of
from hal_explore.dialects.syntax import (
    INDEX,
    optional_clause,
    optional_setting,
    parse_colon_type,
    parse_indices,
    write,
    write_clause,
)


@op_definition
class AllocTensorOp(IRDLOperation):
    """An empty tensor, or a copy of one, that is to have memory of its own."""

    name = "bufferization.alloc_tensor"
    dynamic_sizes = var_operand_def(IndexType)
    copy = opt_operand_def(TensorType[Attribute])
    size_hint = opt_operand_def(IndexType)
    memory_space = opt_prop_def(Attribute)
    result = result_def(TensorType[Attribute])
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        sizes = parse_indices(parser, parser.Delimiter.PAREN)
        copied = optional_clause(parser, "copy", parser.parse_unresolved_operand)
        hint = optional_setting(parser, "size_hint", lambda: parser.parse_operand(INDEX))
        # Earlier releases have the memory space among the attributes.
        attributes = parser.parse_optional_properties_dict() | parser.parse_optional_attr_dict()
        type = parse_colon_type(parser)
        return cls.build(
            operands=[sizes, copied and parser.resolve_operand(copied, type), hint],
            properties={"memory_space": attributes.pop("memory_space", None)},
            attributes=attributes,
            result_types=[type],
        )

    def print(self, printer: Printer) -> None:
        write(printer, "(", self.dynamic_sizes, ")")
        write_clause(printer, "copy", self.copy)
        if self.size_hint:
            write(printer, " size_hint = ", self.size_hint)
        if self.memory_space is not None:
            write(printer, " <{memory_space = ", self.memory_space, "}>")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.result.type)

    def verify_(self) -> None:
        shape = () if self.copy else shape_of(self.result.type)
        verify_dynamic_dims(self, self.result.type, shape, len(self.dynamic_sizes))


@op_definition
class ToTensorOp(IRDLOperation):
    name = "bufferization.to_tensor"
    buffer = operand_def(MemRefType[Attribute])
    restrict = opt_prop_def(UnitAttr)
    writable = opt_prop_def(UnitAttr)
    tensor = result_def(TensorType[Attribute])
    assembly_format = (
        "$buffer (`restrict` $restrict^)? (`writable` $writable^)? attr-dict "
        "`:` type($buffer) `to` type($tensor)"
    )


@op_definition
class ToBufferOp(IRDLOperation):
    name = "bufferization.to_buffer"
    tensor = operand_def(TensorType[Attribute])
    read_only = opt_prop_def(UnitAttr)
    buffer = result_def(MemRefType[Attribute])
    assembly_format = (
        "$tensor (`read_only` $read_only^)? attr-dict `:` type($tensor) `to` type($buffer)"
    )


@op_definition
class MaterializeOp(IRDLOperation):
    """Stores a tensor in a memref, or says which other tensor's memory it is to have."""

    name = "bufferization.materialize_in_destination"
    source = operand_def(TensorType[Attribute])
    dest = operand_def()
    restrict = opt_prop_def(UnitAttr)
    writable = opt_prop_def(UnitAttr)
    result = opt_result_def(TensorType[Attribute])
    assembly_format = (
        "$source `in` (`restrict` $restrict^)? (`writable` $writable^)? $dest attr-dict "
        "`:` functional-type(operands, results)"
    )


OPS = (AllocTensorOp, ToTensorOp, ToBufferOp, MaterializeOp)
