"""The `stream.tensor` ops that survive scheduling: those that show a resource as a tensor."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple, Self

from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.shapes import shape_of
from hal_explore.dialects.stream.types import (
    ON,
    AffinityOp,
    ResourceType,
    parse_sized_type,
    sized,
    verify_same_count,
    write_sized_type,
)
from hal_explore.dialects.syntax import (
    INDEX,
    parse_colon_type,
    parse_keyword_attributes,
    parse_optional_indices,
    write,
    write_keyword_attributes,
)


def tensor_in(value: str) -> str:
    """The format of `tensor<?xf32>{%dim} in !stream.resource<...>{%size}`."""
    return f"${value}_encoding (`` `{{` ${value}_encoding_dims^ `}}`)? `in` {sized(value)}"


@op_definition
class ImportOp(AffinityOp):
    name = "stream.tensor.import"
    source = operand_def()
    result_encoding_dims = var_operand_def(INDEX)
    result_size = operand_def(INDEX)
    result_encoding = prop_def(Attribute)
    consume = opt_prop_def(UnitAttr)
    """Set when the program takes the source as storage of its own."""
    result = result_def(ResourceType)
    assembly_format = (
        f"{ON} (`consume` $consume^)? $source `:` type($source) `->` {tensor_in('result')} "
        "attr-dict-with-keyword"
    )


@op_definition
class ExportOp(AffinityOp):
    name = "stream.tensor.export"
    source = operand_def(ResourceType)
    source_encoding_dims = var_operand_def(INDEX)
    source_size = operand_def(INDEX)
    source_encoding = prop_def(Attribute)
    result = result_def()
    assembly_format = (
        f"{ON} $source `:` {tensor_in('source')} `->` type($result) attr-dict-with-keyword"
    )


class TracedTensor(NamedTuple):
    resource: SSAValue
    size: SSAValue
    type: Attribute
    dims: Sequence[SSAValue]


@op_definition
class TraceOp(IRDLOperation):
    name = "stream.tensor.trace"
    resources = var_operand_def(ResourceType)
    resource_sizes = var_operand_def(INDEX)
    resource_encoding_dims = var_operand_def(INDEX)
    key = prop_def(StringAttr)
    resource_encodings = prop_def(ArrayAttr[Attribute])
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def tensors(self) -> list[TracedTensor]:
        dims = iter(self.resource_encoding_dims)
        rows = zip(self.resources, self.resource_sizes, self.resource_encodings, strict=True)
        return [
            TracedTensor(resource, size, type, [*islice(dims, shape_of(type).count(DYNAMIC_INDEX))])
            for resource, size, type in rows
        ]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_tensor() -> TracedTensor:
            name, type = parser.parse_unresolved_operand(), parse_colon_type(parser)
            dims = parse_optional_indices(parser, parser.Delimiter.BRACES)
            parser.parse_keyword("in")
            resource_type, size = parse_sized_type(parser)
            return TracedTensor(parser.resolve_operand(name, resource_type), size, type, dims)

        key = StringAttr(parser.parse_str_literal())
        parser.parse_punctuation("=")
        tensors = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_tensor)
        return cls.build(
            operands=[
                [tensor.resource for tensor in tensors],
                [tensor.size for tensor in tensors],
                [dim for tensor in tensors for dim in tensor.dims],
            ],
            properties={
                "key": key,
                "resource_encodings": ArrayAttr(tensor.type for tensor in tensors),
            },
            attributes=parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        def write_tensor(tensor: TracedTensor) -> None:
            write(printer, "\n", tensor.resource, " : ", tensor.type)
            if tensor.dims:
                write(printer, "{", tensor.dims, "}")
            printer.print_string(" in ")
            write_sized_type(printer, tensor.resource, tensor.size)

        write(printer, " ", self.key, " = [")
        with printer.indented():
            printer.print_list(self.tensors, write_tensor, ",")
        printer.print_string("\n]")
        write_keyword_attributes(printer, self.attributes)

    def verify_(self) -> None:
        types = self.resource_encodings.data
        verify_same_count(resources=self.resources, sizes=self.resource_sizes, types=types)
        shapes = [extent for type in types for extent in shape_of(type)]
        if shapes.count(DYNAMIC_INDEX) != len(self.resource_encoding_dims):
            raise VerifyException("each dynamic dimension needs one operand")


OPS = (ImportOp, ExportOp, TraceOp)
