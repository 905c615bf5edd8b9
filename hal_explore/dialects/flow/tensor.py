"""`flow.tensor.*`: what the host does with tensors between dispatches."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import StringAttr, TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    VarConstraint,
    base,
    operand_def,
    prop_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.flow.shaped import (
    parse_dims,
    parse_shaped_type,
    shaped,
    verify_dims,
    with_dims,
    write_shaped_type,
)
from hal_explore.dialects.opaque import UNKNOWN_TYPE
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, shape_of
from hal_explore.dialects.syntax import (
    INDEX,
    define,
    parse_colon_type,
    parse_indices,
    parse_keyword_attributes,
    parse_optional_indices,
    write,
    write_keyword_attributes,
)

TENSOR = base(TensorType[Attribute])
_ATTRIBUTES = "attr-dict-with-keyword"


def _verify_indices(op: Operation, tensor: SSAValue, *lists: tuple[SSAValue, ...]) -> None:
    if any(len(indices) != len(shape_of(tensor.type)) for indices in lists):
        raise error_at(op, f"{op.name} needs one index for each dimension of {tensor.type}")


def _verify_same_elements(op: Operation, first: SSAValue, second: SSAValue) -> None:
    if element_of(first.type) != element_of(second.type):
        raise error_at(op, f"{first.type} and {second.type} have different element types")


@op_definition
class ConstantOp(IRDLOperation):
    name = "flow.tensor.constant"
    value = prop_def(Attribute)
    result = result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, value = parser.parse_optional_attr_dict(), parser.parse_attribute()
        type: Attribute = getattr(value, "type", UNKNOWN_TYPE)
        return cls.create(properties={"value": value}, attributes=attributes, result_types=[type])

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        write(printer, " ", self.value)


@op_definition
class DynamicConstantOp(IRDLOperation):
    """A constant whose shape the compiler may not know."""

    name = "flow.tensor.dynamic_constant"
    value = prop_def(Attribute)
    result = result_def(TENSOR)
    assembly_format = "attr-dict $value `->` type($result)"


class IdentityOp(IRDLOperation):
    """Gives the values of its operand. It only tells the compiler of a shape, a device or a copy."""

    T: ClassVar = VarConstraint("T", TENSOR)
    operand = operand_def(T)
    dims = var_operand_def(INDEX)
    result = result_def(T)

    def verify_(self) -> None:
        verify_dims(self, [self.operand], self.dims)


_SHAPED_OPERAND = shaped("operand", "dims")


@op_definition
class TieShapeOp(IdentityOp):
    name = "flow.tensor.tie_shape"
    assembly_format = f"$operand `:` {_SHAPED_OPERAND} {_ATTRIBUTES}"


@op_definition
class CloneOp(IdentityOp):
    name = "flow.tensor.clone"
    assembly_format = f"$operand `:` {_SHAPED_OPERAND} {_ATTRIBUTES}"


@op_definition
class BarrierOp(IdentityOp):
    name = "flow.tensor.barrier"
    target = prop_def(Attribute)
    assembly_format = f"$operand `:` {_SHAPED_OPERAND} `on` $target {_ATTRIBUTES}"


@op_definition
class TransferOp(IdentityOp):
    name = "flow.tensor.transfer"
    target = prop_def(Attribute)
    assembly_format = f"$operand `:` {_SHAPED_OPERAND} `to` $target {_ATTRIBUTES}"


COMPUTE_BARRIERS = [
    define(
        IdentityOp,
        f"iree_tensor_ext.compute_barrier.{side}",
        assembly_format=f"$operand `:` {_SHAPED_OPERAND} `->` type($result) attr-dict",
    )
    for side in ("start", "end")
]


class RetypeOp(IRDLOperation):
    """Gives the contents of a tensor under another type."""

    source = operand_def(TENSOR)
    source_dims = var_operand_def(INDEX)
    result_dims = var_operand_def(INDEX)
    result = result_def(TENSOR)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = f"$source `:` {shaped('source')} `->` {shaped('result')} {_ATTRIBUTES}"

    def verify_(self) -> None:
        verify_dims(self, [self.source], self.source_dims)
        verify_dims(self, [self.result], self.result_dims)


@op_definition
class ReshapeOp(RetypeOp):
    name = "flow.tensor.reshape"


@op_definition
class BitcastOp(RetypeOp):
    name = "flow.tensor.bitcast"


@op_definition
class ExtBitcastOp(RetypeOp):
    name = "iree_tensor_ext.bitcast"


@op_definition
class EncodeOp(RetypeOp):
    name = "flow.tensor.encode"


class UndefinedOp(IRDLOperation):
    """A new tensor whose contents are not defined."""

    result_dims = var_operand_def(INDEX)
    result = result_def(TENSOR)
    assembly_format = f"`:` {shaped('result')} {_ATTRIBUTES}"

    def verify_(self) -> None:
        verify_dims(self, [self.result], self.result_dims)


@op_definition
class EmptyOp(UndefinedOp):
    name = "flow.tensor.empty"


@op_definition
class AllocaOp(UndefinedOp):
    name = "flow.tensor.alloca"


def _parse_element_access(parser: Parser) -> tuple[SSAValue, list[SSAValue], list[SSAValue]]:
    """Read `%tensor[%i, %j] : type{%dims}` as the tensor, its dims and the indices."""
    name = parser.parse_unresolved_operand()
    indices = parse_optional_indices(parser, parser.Delimiter.SQUARE)
    type = parse_colon_type(parser)
    return parser.resolve_operand(name, type), [*parse_dims(parser, type)], [*indices]


def _write_element_access(
    printer: Printer, tensor: SSAValue, dims: tuple[SSAValue, ...], indices: tuple[SSAValue, ...]
) -> None:
    write(printer, " ", tensor)
    if indices:
        write(printer, "[", indices, "]")
    printer.print_string(" : ")
    write_shaped_type(printer, tensor, dims)


@op_definition
class SplatOp(IRDLOperation):
    name = "flow.tensor.splat"
    value = operand_def()
    result_dims = var_operand_def(INDEX)
    result = result_def(TENSOR)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, type = parser.parse_unresolved_operand(), parse_colon_type(parser)
        return cls.build(
            operands=[parser.resolve_operand(name, element_of(type)), parse_dims(parser, type)],
            result_types=[type],
            attributes=parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.value, " : ")
        write_shaped_type(printer, self.result, self.result_dims)
        write_keyword_attributes(printer, self.attributes)

    def verify_(self) -> None:
        verify_dims(self, [self.result], self.result_dims)
        _verify_same_elements(self, self.value, self.result)


@op_definition
class LoadOp(IRDLOperation):
    name = "flow.tensor.load"
    source = operand_def(TENSOR)
    source_dims = var_operand_def(INDEX)
    indices = var_operand_def(INDEX)
    result = result_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, dims, indices = _parse_element_access(parser)
        return cls.build(
            operands=[source, dims, indices],
            result_types=[element_of(source.type)],
            attributes=parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        _write_element_access(printer, self.source, self.source_dims, self.indices)
        write_keyword_attributes(printer, self.attributes)

    def verify_(self) -> None:
        verify_dims(self, [self.source], self.source_dims)
        _verify_indices(self, self.source, self.indices)
        _verify_same_elements(self, self.source, self.result)


@op_definition
class StoreOp(IRDLOperation):
    name = "flow.tensor.store"
    value = operand_def()
    target = operand_def(TENSOR)
    target_dims = var_operand_def(INDEX)
    indices = var_operand_def(INDEX)
    result = result_def(TENSOR)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        target, dims, indices = _parse_element_access(parser)
        return cls.build(
            operands=[parser.resolve_operand(name, element_of(target.type)), target, dims, indices],
            result_types=[target.type],
            attributes=parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.value, ",")
        _write_element_access(printer, self.target, self.target_dims, self.indices)
        write_keyword_attributes(printer, self.attributes)

    def verify_(self) -> None:
        verify_dims(self, [self.target], self.target_dims)
        _verify_indices(self, self.target, self.indices)
        _verify_same_elements(self, self.value, self.target)


@op_definition
class SliceOp(IRDLOperation):
    name = "flow.tensor.slice"
    source = operand_def(TENSOR)
    source_dims = var_operand_def(INDEX)
    start_indices = var_operand_def(INDEX)
    lengths = var_operand_def(INDEX)
    result_dims = var_operand_def(INDEX)
    result = result_def(TENSOR)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$source `[` $start_indices `for` $lengths `]` `:` "
        f"{shaped('source')} `->` {shaped('result')} {_ATTRIBUTES}"
    )

    def verify_(self) -> None:
        verify_dims(self, [self.source], self.source_dims)
        verify_dims(self, [self.result], self.result_dims)
        _verify_indices(self, self.source, self.start_indices, self.lengths)
        _verify_same_elements(self, self.source, self.result)


@op_definition
class UpdateOp(IRDLOperation):
    name = "flow.tensor.update"
    target = operand_def(TENSOR)
    target_dims = var_operand_def(INDEX)
    start_indices = var_operand_def(INDEX)
    update = operand_def(TENSOR)
    update_dims = var_operand_def(INDEX)
    result = result_def(TENSOR)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        update = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        target = parser.parse_unresolved_operand()
        indices = parse_indices(parser, parser.Delimiter.SQUARE)
        parser.parse_punctuation(":")
        update_type, update_dims = parse_shaped_type(parser)
        parser.parse_punctuation("->")
        if parser.parse_optional_unresolved_operand():
            parser.parse_keyword("as")
        type, dims = parse_shaped_type(parser)
        return cls.build(
            operands=[
                parser.resolve_operand(target, type),
                dims,
                indices,
                parser.resolve_operand(update, update_type),
                update_dims,
            ],
            result_types=[type],
            attributes=parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.update, ", ", self.target, "[", self.start_indices, "] : ")
        write_shaped_type(printer, self.update, self.update_dims)
        write(printer, " -> ", self.target, " as ")
        write_shaped_type(printer, self.result, self.target_dims)
        write_keyword_attributes(printer, self.attributes)

    def verify_(self) -> None:
        verify_dims(self, [self.target], self.target_dims)
        verify_dims(self, [self.update], self.update_dims)
        _verify_indices(self, self.target, self.start_indices)
        _verify_same_elements(self, self.update, self.target)


@op_definition
class TraceOp(IRDLOperation):
    name = "flow.tensor.trace"
    values = var_operand_def(TENSOR)
    value_dims = var_operand_def(INDEX)
    key = prop_def(StringAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        dims: list[SSAValue] = []

        def parse_value() -> SSAValue:
            name, type = parser.parse_unresolved_operand(), parse_colon_type(parser)
            dims.extend(parse_dims(parser, type))
            return parser.resolve_operand(name, type)

        key = StringAttr(parser.parse_str_literal())
        parser.parse_punctuation("=")
        values = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_value)
        attributes = parse_keyword_attributes(parser)
        return cls.build(operands=[values, dims], properties={"key": key}, attributes=attributes)

    def print(self, printer: Printer) -> None:
        def write_value(entry: tuple[SSAValue, list[SSAValue]]) -> None:
            write(printer, entry[0], " : ")
            write_shaped_type(printer, *entry)

        write(printer, " ", self.key, " = ")
        with printer.in_square_brackets():
            printer.print_list(with_dims(self.values, self.value_dims), write_value)
        write_keyword_attributes(printer, self.attributes)

    def verify_(self) -> None:
        verify_dims(self, self.values, self.value_dims)


OPS = (
    *(ConstantOp, DynamicConstantOp, TieShapeOp, CloneOp, BarrierOp, TransferOp),
    *(ReshapeOp, BitcastOp, EncodeOp, EmptyOp, AllocaOp, SplatOp),
    *(LoadOp, StoreOp, SliceOp, UpdateOp, TraceOp),
)
