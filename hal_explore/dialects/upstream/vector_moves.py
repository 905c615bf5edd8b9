"""Vector ops that only rearrange elements or their bits, and that xDSL lacks or misreads."""

import math
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    IntegerType,
    StringAttr,
    VectorType,
    i64,
)
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Attribute
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    operand_def,
    opt_operand_def,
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

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.shapes import element_of, shape_of
from hal_explore.dialects.slices import integer_array, integers_in
from hal_explore.dialects.syntax import (
    define,
    optional_setting,
    parse_colon_type,
    parse_integers,
    write,
)
from hal_explore.dialects.upstream.vector import parse_names, parse_types

_Vector = VectorType[Attribute]


class CastOp(IRDLOperation):
    source = operand_def(_Vector)
    result = result_def(_Vector)
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"


ShapeCastOp = define(CastOp, "vector.shape_cast")
BitcastOp = define(CastOp, "vector.bitcast")


@op_definition
class TransposeOp(IRDLOperation):
    name = "vector.transpose"
    source = operand_def(_Vector)
    permutation = prop_def(DenseArrayBase.constr(i64))
    result = result_def(_Vector)
    traits = traits_def(Pure())
    assembly_format = "$source `,` $permutation attr-dict `:` type($source) `to` type($result)"


@op_definition
class InsertOp(IRDLOperation):
    name = "vector.insert"
    T: ClassVar = VarConstraint("T", AnyAttr())
    source = operand_def()
    dest = operand_def(T)
    dynamic_position = var_operand_def(IndexType)
    static_position = prop_def(DenseArrayBase.constr(i64))
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = (
        "$source `,` $dest custom<DynamicIndexList>($dynamic_position, $static_position) "
        "attr-dict `:` type($source) `into` type($dest)"
    )
    custom_directives = (DynamicIndexList,)


@op_definition
class SplatOp(IRDLOperation):
    """Earlier releases' `vector.broadcast` of a scalar."""

    name = "vector.splat"
    T: ClassVar = VarConstraint("T", AnyAttr())
    source = operand_def(T)
    result = result_def(VectorType.constr(T))
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($result)"


@op_definition
class ExtractElementOp(IRDLOperation):
    """Earlier releases' `vector.extract` at a dynamic position."""

    name = "vector.extractelement"
    T: ClassVar = VarConstraint("T", AnyAttr())
    vector = operand_def(VectorType.constr(T))
    position = opt_operand_def(IntegerType | IndexType)
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = (
        "$vector `[` ($position^ `:` type($position))? `]` attr-dict `:` type($vector)"
    )


@op_definition
class InsertElementOp(IRDLOperation):
    """Earlier releases' `vector.insert` at a dynamic position."""

    name = "vector.insertelement"
    T: ClassVar = VarConstraint("T", AnyAttr())
    V: ClassVar = VarConstraint("V", VectorType.constr(T))
    source = operand_def(T)
    dest = operand_def(V)
    position = opt_operand_def(IntegerType | IndexType)
    result = result_def(V)
    traits = traits_def(Pure())
    assembly_format = (
        "$source `,` $dest `[` ($position^ `:` type($position))? `]` attr-dict `:` type($result)"
    )


class StridedSliceOp(IRDLOperation):
    """IREE 3.14 writes `offsets = [...], ...` where earlier releases had `{offsets = [...], ...}`."""

    KEYS: ClassVar[tuple[str, ...]]
    PREPOSITION: ClassVar[str]
    offsets = prop_def(ArrayAttr[IntegerAttr])
    strides = prop_def(ArrayAttr[IntegerAttr])
    result = result_def(_Vector)
    traits = traits_def(Pure())

    def numbers(self, key: str) -> list[int]:
        """The list that one of `KEYS` names. The earlier spelling stays among the attributes."""
        numbers: ArrayAttr[IntegerAttr] = getattr(self, key)
        return [number.value.data for number in numbers]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = parse_names(parser)
        properties: dict[str, Attribute] = {}
        for key in cls.KEYS:
            if (given := optional_setting(parser, key, parser.parse_attribute)) is not None:
                properties[key] = given
                parser.parse_optional_punctuation(",")
        attributes = parser.parse_optional_attr_dict()
        properties |= {key: attributes[key] for key in cls.KEYS if key in attributes}
        source = parse_colon_type(parser)
        parser.parse_keyword(cls.PREPOSITION)
        result = parser.parse_type()
        return cls.create(
            operands=parser.resolve_operands(names, [source, result][: len(names)], parser.pos),
            result_types=[result],
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands)
        if "offsets" not in self.attributes:
            write(printer, " ", [f"{key} = {self.numbers(key)}" for key in self.KEYS])
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.operands[0].type, f" {self.PREPOSITION} ", self.result.type)


@op_definition
class ExtractStridedSliceOp(StridedSliceOp):
    name = "vector.extract_strided_slice"
    KEYS: ClassVar[tuple[str, ...]] = ("offsets", "sizes", "strides")
    PREPOSITION: ClassVar[str] = "to"
    source = operand_def(_Vector)
    sizes = prop_def(ArrayAttr[IntegerAttr])


@op_definition
class InsertStridedSliceOp(StridedSliceOp):
    name = "vector.insert_strided_slice"
    KEYS: ClassVar[tuple[str, ...]] = ("offsets", "strides")
    PREPOSITION: ClassVar[str] = "into"
    source = operand_def(_Vector)
    dest = operand_def(_Vector)


@op_definition
class FromElementsOp(IRDLOperation):
    name = "vector.from_elements"
    elements = var_operand_def()
    result = result_def(_Vector)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = parse_names(parser)
        attributes = parser.parse_optional_attr_dict()
        type = parse_colon_type(parser)
        operands = parser.resolve_operands(names, [element_of(type)] * len(names), parser.pos)
        return cls.create(operands=operands, result_types=[type], attributes=attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.elements)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.result.type)


@op_definition
class ToElementsOp(IRDLOperation):
    name = "vector.to_elements"
    MOST: ClassVar[int] = 1 << 16
    source = operand_def(_Vector)
    elements = var_result_def()
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        attributes = parser.parse_optional_attr_dict()
        type = parse_colon_type(parser)
        if (count := math.prod(shape_of(type))) > cls.MOST:
            parser.raise_error(f"{cls.name} may have {cls.MOST:,} results")
        return cls.create(
            operands=[parser.resolve_operand(name, type)],
            result_types=[element_of(type)] * count,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.source)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.source.type)


@op_definition
class ShuffleOp(IRDLOperation):
    name = "vector.shuffle"
    first = operand_def(_Vector)
    second = operand_def(_Vector)
    mask = prop_def(DenseArrayBase.constr(i64))
    result = result_def(_Vector)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = parse_names(parser)
        mask = parse_integers(parser)
        attributes = parser.parse_optional_attr_dict()
        types = parse_types(parser)
        return cls.create(
            operands=parser.resolve_operands(names, types, parser.pos),
            result_types=[VectorType(element_of(types[0]), [len(mask), *shape_of(types[0])[1:]])],
            properties={"mask": integer_array(mask)},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands, " [", integers_in(self.mask), "]")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.operand_types)


@op_definition
class InterleaveOp(IRDLOperation):
    name = "vector.interleave"
    T: ClassVar = VarConstraint("T", AnyAttr())
    even = operand_def(T)
    odd = operand_def(T)
    result = result_def(_Vector)
    traits = traits_def(Pure())
    assembly_format = "$even `,` $odd attr-dict `:` type($even) `->` type($result)"


@op_definition
class DeinterleaveOp(IRDLOperation):
    name = "vector.deinterleave"
    T: ClassVar = VarConstraint("T", AnyAttr())
    source = operand_def(_Vector)
    even = result_def(T)
    odd = result_def(T)
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `->` type($even)"


@op_definition
class InlineAsmOp(IRDLOperation):
    """The form in which MLIR writes the blends of a transpose for AVX2. Others stay opaque."""

    name = "llvm.inline_asm"
    inputs = var_operand_def()
    asm_string = prop_def(StringAttr)
    constraints = prop_def(StringAttr)
    asm_dialect = opt_prop_def(IntegerAttr)
    tail_call_kind = opt_prop_def()
    outputs = var_result_def()

    INTEL: ClassVar[int] = 1

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        optional_setting(parser, "asm_dialect", lambda: parser.parse_keyword("intel"))
        text = parser.parse_str_literal()
        parser.parse_punctuation(",")
        constraints = parser.parse_str_literal()
        names = parse_names(parser)
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        return cls.create(
            operands=parser.resolve_operands(names, type.inputs.data, parser.pos),
            result_types=type.outputs.data,
            properties={
                "asm_string": StringAttr(text),
                "constraints": StringAttr(constraints),
                "asm_dialect": IntegerAttr(cls.INTEL, i64),
            },
        )

    def print(self, printer: Printer) -> None:
        if self.asm_dialect is not None and self.asm_dialect.value.data == self.INTEL:
            write(printer, " asm_dialect = intel")
        write(printer, " ", [self.asm_string, self.constraints], " ", self.inputs, " : ")
        printer.print_function_type(self.operand_types, self.result_types)


OPS = (
    ShapeCastOp,
    BitcastOp,
    TransposeOp,
    InsertOp,
    SplatOp,
    ExtractElementOp,
    InsertElementOp,
    ExtractStridedSliceOp,
    InsertStridedSliceOp,
    FromElementsOp,
    ToElementsOp,
    ShuffleOp,
    InterleaveOp,
    DeinterleaveOp,
    InlineAsmOp,
)
