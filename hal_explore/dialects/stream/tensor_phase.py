"""The `stream.tensor` ops that compute, which `iree-stream-encode-host-tensors` lowers."""

from collections.abc import Sequence
from itertools import islice
from typing import ClassVar, Self

from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, IndexType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import AttrSizedOperandSegments, operand_def, prop_def, result_def, var_operand_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.flow.shaped import dims_format, parse_shaped_type, write_dims
from hal_explore.dialects.shapes import is_tensor, shape_of
from hal_explore.dialects.stream.tensor import tensor_in
from hal_explore.dialects.stream.ties import UnallocatedOp
from hal_explore.dialects.stream.types import (
    ON,
    AffinityOp,
    ResourceType,
    parse_sized_type,
    verify_same_count,
    write_sized_type,
)
from hal_explore.dialects.stream.unallocated import (
    TIED_TARGET,
    DispatchingOp,
    TiedResults,
    UpdatingOp,
    in_parens_unless_one,
    is_resource,
)
from hal_explore.dialects.syntax import INDEX, write

_SEGMENTS = (AttrSizedOperandSegments(as_property=True),)
_RESULT = f"{tensor_in('result')} attr-dict-with-keyword"
_TARGET = f"$target_encoding {dims_format('target_encoding_dims')} `in` {TIED_TARGET}"


class _TensorOp(UnallocatedOp):
    IS_ON_TENSORS: ClassVar[bool] = True


@op_definition
class SizeOfOp(_TensorOp, AffinityOp):
    name = "stream.tensor.sizeof"
    encoding_dims = var_operand_def(INDEX)
    encoding = prop_def(Attribute)
    storage_size = result_def(IndexType)
    assembly_format = (
        f"{ON} $encoding {dims_format('encoding_dims')} attr-dict `:` type($storage_size)"
    )


@op_definition
class EmptyOp(_TensorOp, AffinityOp):
    name = "stream.tensor.empty"
    result_encoding_dims = var_operand_def(INDEX)
    result_size = operand_def(INDEX)
    result_encoding = prop_def(Attribute)
    result = result_def(ResourceType)
    assembly_format = f"{ON} `:` {_RESULT}"


@op_definition
class ConstantOp(_TensorOp, AffinityOp):
    name = "stream.tensor.constant"
    result_encoding_dims = var_operand_def(INDEX)
    value = prop_def(Attribute)
    result_encoding = prop_def(Attribute)
    result = result_def(ResourceType)
    assembly_format = (
        f"{ON} `:` $result_encoding {dims_format('result_encoding_dims')} `in` type($result) "
        "`=` $value attr-dict-with-keyword"
    )


@op_definition
class SplatOp(_TensorOp, AffinityOp):
    name = "stream.tensor.splat"
    value = operand_def()
    result_encoding_dims = var_operand_def(INDEX)
    result_size = operand_def(INDEX)
    result_encoding = prop_def(Attribute)
    result = result_def(ResourceType)
    assembly_format = f"{ON} $value `:` type($value) `->` {_RESULT}"


class _WholeCopyOp(_TensorOp, AffinityOp):
    source = operand_def(ResourceType)
    source_encoding_dims = var_operand_def(INDEX)
    source_size = operand_def(INDEX)
    result_encoding_dims = var_operand_def(INDEX)
    result_size = operand_def(INDEX)
    source_encoding = prop_def(Attribute)
    result_encoding = prop_def(Attribute)
    result = result_def(ResourceType)
    irdl_options = _SEGMENTS
    assembly_format = f"{ON} $source `:` {tensor_in('source')} `->` {_RESULT}"


@op_definition
class CloneOp(_WholeCopyOp):
    name = "stream.tensor.clone"


@op_definition
class EncodeOp(_WholeCopyOp):
    name = "stream.tensor.encode"


@op_definition
class SliceOp(_TensorOp, AffinityOp):
    name = "stream.tensor.slice"
    source = operand_def(ResourceType)
    source_encoding_dims = var_operand_def(INDEX)
    source_size = operand_def(INDEX)
    start_indices = var_operand_def(INDEX)
    lengths = var_operand_def(INDEX)
    result_encoding_dims = var_operand_def(INDEX)
    result_size = operand_def(INDEX)
    source_encoding = prop_def(Attribute)
    result_encoding = prop_def(Attribute)
    result = result_def(ResourceType)
    irdl_options = _SEGMENTS
    assembly_format = (
        f"{ON} $source `[` $start_indices `for` $lengths `]` `:` {tensor_in('source')} "
        f"`->` {_RESULT}"
    )


class _TensorUpdatingOp(_TensorOp, UpdatingOp):
    target_encoding_dims = var_operand_def(INDEX)
    target_size = operand_def(INDEX)
    start_indices = var_operand_def(INDEX)
    target_encoding = prop_def(Attribute)
    irdl_options = _SEGMENTS


@op_definition
class FillOp(_TensorUpdatingOp, AffinityOp):
    name = "stream.tensor.fill"
    lengths = var_operand_def(INDEX)
    value = operand_def()
    assembly_format = (
        f"{ON} $value `,` $target (`[` $start_indices `for` $lengths^ `]`)? `:` type($value) "
        f"`->` {_TARGET}"
    )


@op_definition
class UpdateOp(_TensorUpdatingOp, AffinityOp):
    name = "stream.tensor.update"
    update = operand_def(ResourceType)
    update_encoding_dims = var_operand_def(INDEX)
    update_size = operand_def(INDEX)
    update_encoding = prop_def(Attribute)
    assembly_format = (
        f"{ON} $update `,` $target `[` $start_indices `]` `:` {tensor_in('update')} `->` {_TARGET}"
    )


@op_definition
class StoreOp(_TensorUpdatingOp):
    name = "stream.tensor.store"
    value = operand_def()
    assembly_format = (
        f"$value `,` $target (`[` $start_indices^ `]`)? `:` type($value) `->` {_TARGET}"
    )


@op_definition
class LoadOp(_TensorOp):
    name = "stream.tensor.load"
    source = operand_def(ResourceType)
    source_encoding_dims = var_operand_def(INDEX)
    source_size = operand_def(INDEX)
    indices = var_operand_def(INDEX)
    source_encoding = prop_def(Attribute)
    result = result_def()
    irdl_options = _SEGMENTS
    assembly_format = (
        f"$source (`[` $indices^ `]`)? `:` {tensor_in('source')} `->` type($result) "
        "attr-dict-with-keyword"
    )


class _EncodedResults(TiedResults):
    """Each has `tensor<?xf32>{%dim} in` before it."""

    def __init__(
        self, parser: Parser, names: Sequence[UnresolvedOperand], operands: Sequence[SSAValue]
    ) -> None:
        super().__init__(parser, names, operands)
        self.encodings: list[Attribute] = []
        self.dims: list[SSAValue] = []

    def parse(self) -> None:
        encoding, dims = parse_shaped_type(self._parser)
        self.encodings.append(encoding)
        self.dims += dims
        self._parser.parse_keyword("in")
        super().parse()


@op_definition
class DispatchOp(_TensorOp, DispatchingOp):
    name = "stream.tensor.dispatch"
    operand_encoding_dims = var_operand_def(INDEX)
    result_sizes = var_operand_def(INDEX)
    result_encoding_dims = var_operand_def(INDEX)
    operand_encodings = prop_def(ArrayAttr[Attribute])
    """One for each argument. That of a scalar means nothing."""
    result_encodings = prop_def(ArrayAttr[Attribute])
    irdl_options = _SEGMENTS

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        sizes, dims, encodings = list[SSAValue](), list[SSAValue](), list[Attribute]()

        def parse_argument_type() -> Attribute:
            type, own_dims = parse_shaped_type(parser)
            encodings.append(type)
            dims.extend(own_dims)
            if is_tensor(type):
                parser.parse_keyword("in")
                type, size = parse_sized_type(parser)
                sizes.append(size)
            return type

        properties, workload = cls.parse_callee(parser)
        parens = parser.Delimiter.PAREN
        names = parser.parse_comma_separated_list(parens, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parens, parse_argument_type)
        arguments = parser.resolve_operands(names, types, parser.pos)
        parser.parse_punctuation("->")
        results = _EncodedResults(parser, names, arguments)
        results.parse_all()
        properties |= {
            "operand_encodings": ArrayAttr(encodings),
            "result_encodings": ArrayAttr(results.encodings),
            "tied_operands": results.tied_operands,
        }
        return cls.build(
            operands=[workload, arguments, sizes, dims, results.sizes, results.dims],
            properties=properties,
            attributes=attributes,
            result_types=[results.types],
        )

    def print(self, printer: Printer) -> None:
        sizes = iter(self.argument_sizes)
        dims = iter((*self.operand_encoding_dims, *self.result_encoding_dims))

        def write_encoding(type: Attribute) -> None:
            write(printer, type)
            write_dims(printer, [*islice(dims, shape_of(type).count(DYNAMIC_INDEX))])
            printer.print_string(" in ")

        def write_argument_type(number: int) -> None:
            if is_resource(argument := self.arguments[number]):
                write_encoding(self.operand_encodings.data[number])
                write_sized_type(printer, argument, next(sizes))
            else:
                write(printer, argument.type)

        def write_result(number: int) -> None:
            write_encoding(self.result_encodings.data[number])
            self.write_output(printer, number, self.arguments, self.result_sizes[number])

        self.write_callee(printer)
        write(printer, "(", self.arguments, ")")
        printer.print_op_attributes(self.attributes)
        with printer.delimited(" : (", ") -> "):
            printer.print_list(range(len(self.arguments)), write_argument_type)
        with in_parens_unless_one(printer, len(self.outputs)):
            printer.print_list(range(len(self.outputs)), write_result)

    def verify_(self) -> None:
        self.verify_call()
        verify_same_count(resources=self.resources, sizes=self.argument_sizes)
        verify_same_count(operands=self.arguments, encodings=self.operand_encodings.data)
        verify_same_count(
            results=self.outputs, sizes=self.result_sizes, encodings=self.result_encodings.data
        )


OPS = (
    *(SizeOfOp, EmptyOp, ConstantOp, SplatOp, CloneOp, EncodeOp, SliceOp),
    *(FillOp, UpdateOp, StoreOp, LoadOp, DispatchOp),
)
