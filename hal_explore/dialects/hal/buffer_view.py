"""`hal.buffer_view.*`, and the ops that name element types and encodings."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import IndexType, IntegerAttr, StringAttr, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from hal_explore.abi.element_type import ElementType
from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.dispatch import verify_dynamic_dims
from hal_explore.dialects.hal.host_op import BUFFER, BUFFER_VIEW, RESULT, Folds, ImportOp, receiver
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import is_tensor, shape_of, stored_type
from hal_explore.dialects.syntax import (
    INDEX,
    clause,
    define,
    parse_colon_type,
    parse_indices,
    parse_keyword_attributes,
    parse_optional_indices,
    parse_typed_operands,
    write,
    write_keyword_attributes,
)

SHAPE_TYPE_ENCODING = (
    "`shape` `(` `[` $shape `]` `)` `type` `(` $element_type `)` `encoding` `(` $encoding_type `)`"
)


@op_definition
class CreateOp(ImportOp):
    """Today it takes a range of the buffer, and in 2021 it took all of it."""

    name = "hal.buffer_view.create"
    PARAMETERS: ClassVar = (
        "buffer",
        "source_offset",
        "source_length",
        "element_type",
        "encoding_type",
        "shape",
    )
    buffer = operand_def(BUFFER)
    rest = var_operand_def()
    result = result_def(BUFFER_VIEW)
    traits = traits_def(Pure(), Folds())

    @property
    def range(self) -> Sequence[SSAValue]:
        return self.rest[:2] if self.rest and self.rest[0].type == INDEX else ()

    @property
    def source_offset(self) -> SSAValue | None:
        return self.range[0] if self.range else None

    @property
    def source_length(self) -> SSAValue | None:
        return self.range[1] if self.range else None

    @property
    def element_type(self) -> SSAValue:
        return self.rest[len(self.range)]

    @property
    def encoding_type(self) -> SSAValue:
        return self.rest[len(self.range) + 1]

    @property
    def shape(self) -> Sequence[SSAValue]:
        return self.rest[len(self.range) + 2 :]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = [*clause(parser, "buffer", lambda: parse_typed_operands(parser))]
        operands += parse_optional_indices(parser, parser.Delimiter.SQUARE)
        shape = clause(parser, "shape", lambda: parse_indices(parser, parser.Delimiter.SQUARE))
        operands += [
            clause(parser, keyword, lambda: parser.parse_operand(i32))
            for keyword in ("type", "encoding")
        ]
        return cls.create(
            operands=[*operands, *shape],
            result_types=[parse_colon_type(parser)],
            attributes=parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        write(
            printer,
            " buffer(",
            self.buffer,
            " : ",
            BUFFER,
            ")",
            *(("[", self.range, "]") if self.range else ()),
        )
        write(
            printer,
            " shape([",
            self.shape,
            "]) type(",
            self.element_type,
            ") encoding(",
            self.encoding_type,
            ")",
        )
        write(printer, " : ", self.result.type)
        write_keyword_attributes(printer, self.attributes)

    def verify_(self) -> None:
        if list(self.rest.types) != [
            *[INDEX] * len(self.range),
            i32,
            i32,
            *[INDEX] * len(self.shape),
        ]:
            raise error_at(
                self,
                "expected an offset and a length or neither, then a type, an encoding and a shape",
            )


class QueryOp(ImportOp):
    PARAMETERS: ClassVar = ("buffer_view",)
    buffer_view = operand_def(BUFFER_VIEW)
    traits = traits_def(Pure(), Folds())
    assembly_format = f"{receiver('buffer_view')} {RESULT}"


_QUERIES = {
    "buffer": BUFFER,
    "byte_length": INDEX,
    "rank": INDEX,
    "element_type": i32,
    "encoding_type": i32,
}


@op_definition
class DimOp(QueryOp):
    name = "hal.buffer_view.dim"
    PARAMETERS: ClassVar = ("buffer_view", "index")
    index = prop_def(IntegerAttr[IndexType])
    result = result_def(INDEX)
    assembly_format = f"{receiver('buffer_view')} `` `[` $index `]` {RESULT}"


@op_definition
class DimsOp(IRDLOperation):
    name = "hal.buffer_view.dims"
    buffer_view = operand_def(BUFFER_VIEW)
    result = var_result_def(INDEX)
    traits = traits_def(Pure(), Folds())
    assembly_format = f"{receiver('buffer_view')} {RESULT}"


@op_definition
class AssertOp(ImportOp):
    name = "hal.buffer_view.assert"
    PARAMETERS: ClassVar = ("buffer_view", "message", "element_type", "encoding_type", "shape")
    buffer_view = operand_def(BUFFER_VIEW)
    message = prop_def(StringAttr)
    element_type = operand_def(i32)
    encoding_type = operand_def(i32)
    shape = var_operand_def(INDEX)
    assembly_format = (
        f"{receiver('buffer_view')} `message` `(` $message `)` "
        f"{SHAPE_TYPE_ENCODING} attr-dict-with-keyword"
    )


@op_definition
class TraceOp(ImportOp):
    """Its key comes first today, and was an attribute in 2021."""

    name = "hal.buffer_view.trace"
    views = var_operand_def(BUFFER_VIEW)
    key = opt_prop_def(StringAttr)

    def arguments(self) -> dict[str, str | Sequence[SSAValue]]:
        key = self.get_attr_or_prop("key")
        return {"key": key.data if isinstance(key, StringAttr) else "", "operands": self.views}

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if (key := parser.parse_optional_str_literal()) is not None:
            parser.parse_punctuation("=")
        attributes, operands = parser.parse_optional_attr_dict(), parse_typed_operands(parser)
        properties = {} if key is None else {"key": StringAttr(key)}
        return cls.create(
            operands=operands,
            properties=properties,
            attributes=attributes | parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        if self.key is None:
            printer.print_op_attributes(self.attributes)
        else:
            write(printer, " ", self.key, " =")
        if self.views:
            write(printer, " ", self.views, " : ", self.operand_types)
        write_keyword_attributes(printer, {} if self.key is None else self.attributes)


@op_definition
class ElementTypeOp(IRDLOperation):
    name = "hal.element_type"
    type = prop_def(Attribute)
    result = result_def(i32)
    traits = traits_def(Pure(), Folds())
    assembly_format = "`<` $type `>` attr-dict `:` type($result)"

    @property
    def code(self) -> int:
        if (element := stored_type(self.type)) is None:
            raise error_at(self, f"the HAL has no element type for {self.type}")
        return element.code


@op_definition
class EncodingTypeOp(IRDLOperation):
    name = "hal.encoding_type"
    result = result_def(i32)
    traits = traits_def(Pure(), Folds())
    assembly_format = "`<` `dense_row_major` `>` attr-dict `:` type($result)"


@op_definition
class TensorCastOp(IRDLOperation):
    """Between a tensor and a view or buffer, in 2021."""

    name = "hal.tensor.cast"
    source = operand_def()
    dims = var_operand_def(INDEX)
    result = result_def()
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = [
            *parse_typed_operands(parser),
            *parse_optional_indices(parser, parser.Delimiter.BRACES),
        ]
        parser.parse_punctuation("->")
        type = parser.parse_type()
        operands += parse_optional_indices(parser, parser.Delimiter.BRACES)
        return cls.create(
            operands=operands, result_types=[type], attributes=parse_keyword_attributes(parser)
        )

    def print(self, printer: Printer) -> None:
        def write_type(type: Attribute) -> None:
            write(printer, type)
            if self.dims and is_tensor(type):
                write(printer, "{", self.dims, "}")

        write(printer, " ", self.source, " : ")
        write_type(self.source.type)
        write(printer, " -> ")
        write_type(self.result.type)
        write_keyword_attributes(printer, self.attributes)

    @property
    def tensor(self) -> Attribute:
        return self.source.type if is_tensor(self.source.type) else self.result.type

    def verify_(self) -> None:
        if sum(
            value.type in (BUFFER, BUFFER_VIEW) for value in (self.source, self.result)
        ) != 1 or not is_tensor(self.tensor):
            raise error_at(
                self, "one side must be a tensor, and the other a buffer or a buffer view"
            )
        verify_dynamic_dims(self, self.tensor, shape_of(self.tensor), len(self.dims))


def element_code(op: IRDLOperation, tensor: Attribute) -> int:
    """The code with which an op makes a view of a tensor: 2021's, for the ops that only 2021 had."""
    if (element := stored_type(tensor)) is None:
        raise error_at(op, f"the HAL has no element type for {tensor}")
    old = element.code_2021
    is_same = old is not None and ElementType.from_code(old).dtype == element.dtype
    return old if old is not None and is_same and op.name != "arith.constant" else element.code


OPS = (
    CreateOp,
    *(
        define(QueryOp, f"hal.buffer_view.{name}", result=result_def(type))
        for name, type in _QUERIES.items()
    ),
    DimOp,
    DimsOp,
    AssertOp,
    TraceOp,
    ElementTypeOp,
    EncodingTypeOp,
    TensorCastOp,
)
