"""IREE's `iree_vector_ext` dialect."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, IndexType, IntegerAttr, VectorType, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_attr_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    opt_result_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.matrix.inner_tiled import Settings
from hal_explore.dialects.matrix.options import (
    OptionsOp,
    parse_bracketed,
    parse_types,
    write_bracketed,
)
from hal_explore.dialects.opaque import UNKNOWN_TYPE
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, is_tensor, shape_of
from hal_explore.dialects.syntax import (
    clause,
    define,
    parse_colon_type,
    parse_indices,
    parse_typed_operands,
    write,
)


@irdl_attr_definition
class NestedLayout(Settings):
    name = "iree_vector_ext.nested_layout"


@op_definition
class ToLayoutOp(OptionsOp):
    """The same value. The layout says which thread will hold which element."""

    name = "iree_vector_ext.to_layout"
    source = operand_def()
    layout = prop_def()
    shared_memory_conversion = opt_prop_def()
    result = result_def()
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        parser.parse_keyword("to")
        named = {"layout": clause(parser, "layout", parser.parse_attribute)}
        named |= parse_bracketed(parser)
        type = parse_colon_type(parser)
        return cls.assemble([parser.resolve_operand(name, type)], named, [type])

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.source, " to layout(", self.layout, ")")
        write_bracketed(printer, self, ["shared_memory_conversion"])
        write(printer, " : ", self.result.type)

    def verify_(self) -> None:
        if self.source.type != self.result.type:
            raise error_at(self, "the result must have the type of the operand")


class DistributionCastOp(IRDLOperation):
    """Stands between a whole vector and one thread's part of it, while a pass converts them."""

    source = operand_def(VectorType[Attribute])
    result = result_def(VectorType[Attribute])
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `->` type($result)"


class IndexedTransferOp(OptionsOp):
    """Element `d` of the vector is at `offsets + maps[0](d)[s]` in the base.

    Symbol `i` is the element of index vector `i` that the next map picks. The last is the mask's.
    """

    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @staticmethod
    def parse_places(parser: Parser) -> tuple[SSAValue, Sequence[SSAValue], Sequence[SSAValue]]:
        base, offsets = (
            parser.parse_operand(UNKNOWN_TYPE),
            parse_indices(parser, parser.Delimiter.SQUARE),
        )
        if not parser.parse_optional_punctuation("["):
            return base, offsets, ()
        vectors = parse_typed_operands(parser)
        parser.parse_punctuation("]")
        return base, offsets, vectors

    def print_places(self, printer: Printer) -> None:
        assert isinstance(self, GatherOp | ScatterOp)
        write(printer, self.base, "[", self.offsets, "]")
        if self.index_vectors:
            write(printer, " [", self.index_vectors, " : ", self.index_vectors.types, "]")

    def print_ending(self, printer: Printer, types: list[Attribute]) -> None:
        assert isinstance(self, GatherOp | ScatterOp)
        if self.mask:
            write(printer, ", ", self.mask)
            types.append(self.mask.type)
        write_bracketed(printer, self, ["indexing_maps"])
        write(printer, " : ", types)

    def verify_(self) -> None:
        assert isinstance(self, GatherOp | ScatterOp)
        indexed = [self.base, *self.index_vectors, *([self.mask] if self.mask else [])]
        ranks = [len(shape_of(value.type)) for value in indexed]
        inputs = len(shape_of(self.vector.type)), len(self.index_vectors)
        maps = [map.data for map in self.indexing_maps]
        if (
            [len(map.results) for map in maps] != ranks
            or any((map.num_dims, map.num_symbols) != inputs for map in maps)
            or len(self.offsets) != ranks[0]
        ):
            raise error_at(self, "the offsets and indexing maps do not fit the operands")
        if element_of(self.base.type) != element_of(self.vector.type):
            raise error_at(self, "the vector must have the element type of the base")


@op_definition
class GatherOp(IndexedTransferOp):
    name = "iree_vector_ext.transfer_gather"
    base = operand_def()
    offsets = var_operand_def(IndexType)
    index_vectors = var_operand_def()
    padding = operand_def()
    mask = opt_operand_def()
    vector = result_def(VectorType[Attribute])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        places = cls.parse_places(parser)
        parser.parse_punctuation(",")
        padding = parser.parse_operand(UNKNOWN_TYPE)
        mask = (
            parser.parse_operand(UNKNOWN_TYPE) if parser.parse_optional_punctuation(",") else None
        )
        named = parse_bracketed(parser)
        return cls.assemble([*places, padding, mask], named, parse_types(parser)[1:2])

    def print(self, printer: Printer) -> None:
        write(printer, " ")
        self.print_places(printer)
        write(printer, ", ", self.padding)
        self.print_ending(printer, [self.base.type, self.vector.type])


@op_definition
class ScatterOp(IndexedTransferOp):
    name = "iree_vector_ext.transfer_scatter"
    base = operand_def()
    vector = operand_def(VectorType[Attribute])
    offsets = var_operand_def(IndexType)
    index_vectors = var_operand_def()
    mask = opt_operand_def()
    tensor = opt_result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        vector = parser.parse_operand(UNKNOWN_TYPE)
        parser.parse_keyword("into")
        base, *places = cls.parse_places(parser)
        mask = (
            parser.parse_operand(UNKNOWN_TYPE) if parser.parse_optional_punctuation(",") else None
        )
        named = parse_bracketed(parser)
        parse_types(parser)
        results = [parser.parse_type()] if parser.parse_optional_punctuation("->") else []
        return cls.assemble([base, vector, *places, mask], named, [results])

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.vector, " into ")
        self.print_places(printer)
        self.print_ending(printer, [self.vector.type, self.base.type])
        if is_tensor(self.base.type):
            write(printer, " -> ", self.base.type)


@op_definition
class ArgCompareOp(OptionsOp):
    """`iree_linalg_ext.arg_compare`, on vectors."""

    name = "iree_vector_ext.arg_compare"
    values = operand_def(VectorType[Attribute])
    indices = opt_operand_def(VectorType[Attribute])
    start_value = operand_def(VectorType[Attribute])
    start_index = operand_def(VectorType[Attribute])
    index_base = opt_operand_def(IndexType)
    dimension = prop_def(IntegerAttr)
    best_value = result_def(VectorType[Attribute])
    best_index = result_def(VectorType[Attribute])
    body = region_def("single_block")
    traits = traits_def(Pure())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def operands() -> Sequence[SSAValue]:
            return parse_typed_operands(parser)

        attributes = parser.parse_optional_attr_dict()
        dimension = IntegerAttr(clause(parser, "dimension", parser.parse_integer), i64)
        values, *indices = clause(parser, "ins", operands)
        starts = clause(parser, "inits", operands)
        base = ()
        if parser.parse_optional_keyword("index_base"):
            with parser.in_parens():
                base = operands()
        body = parser.parse_region()
        parser.parse_punctuation("->")
        return cls.build(
            operands=[values, indices, *starts, base],
            properties={"dimension": dimension},
            attributes=attributes,
            regions=[body],
            result_types=parser.parse_comma_separated_list(
                parser.Delimiter.NONE, parser.parse_type
            ),
        )

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        write(printer, " dimension(", self.number("dimension"), ")")
        for keyword, given in (
            ("ins", [self.values, self.indices]),
            ("inits", [self.start_value, self.start_index]),
            ("index_base", [self.index_base]),
        ):
            if values := [value for value in given if value]:
                types = [value.type for value in values]
                write(printer, f" {keyword}(", values, " : ", types, ")")
        write(printer, " ")
        printer.print_region(self.body)
        write(printer, " -> ", self.result_types)


@op_definition
class YieldOp(IRDLOperation):
    name = "iree_vector_ext.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator(), Pure())
    assembly_format = "attr-dict ($values^ `:` type($values))?"


OPS = (
    ToLayoutOp,
    define(DistributionCastOp, "iree_vector_ext.to_simd"),
    define(DistributionCastOp, "iree_vector_ext.to_simt"),
    GatherOp,
    ScatterOp,
    ArgCompareOp,
    YieldOp,
)
ATTRIBUTES = (NestedLayout,)
