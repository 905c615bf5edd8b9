"""`!gpu.mma_matrix`, a matrix that a subgroup holds in no specified layout, and its ops."""

from collections.abc import Sequence
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    IndexType,
    IntAttr,
    IntegerAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryWriteEffect, Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.matrix.options import Keywords, OptionsOp, parse_types
from hal_explore.dialects.opaque import UNKNOWN_TYPE
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import shape_of
from hal_explore.dialects.syntax import index_attr, parse_colon_type, parse_indices, write


@irdl_attr_definition
class MatrixType(ParametrizedAttribute, TypeAttribute):
    """`use` is "AOp", "BOp" or "COp". A product takes elements of `ui8` as unsigned."""

    name = "gpu.mma_matrix"
    extents: ArrayAttr[IntAttr]
    element: Attribute
    use: StringAttr

    @classmethod
    def of(cls, rows: int, columns: int, element: Attribute, use: str) -> Self:
        return cls(ArrayAttr([IntAttr(rows), IntAttr(columns)]), element, StringAttr(use))

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.extents
        return rows.data, columns.data

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            shape, element = parser.parse_ranked_shape()
            if len(shape) != 2 or min(shape) < 1:
                parser.raise_error("a matrix has two static dimensions")
            parser.parse_punctuation(",")
            return ArrayAttr(map(IntAttr, shape)), element, StringAttr(parser.parse_str_literal())

    def print_parameters(self, printer: Printer) -> None:
        write(printer, "<{}x{}x".format(*self.shape), self.element, ", ", self.use, ">")


@irdl_attr_definition
class ElementwiseKind(Keywords):
    name = "gpu.mma_element_wise"


class MatrixAccess(OptionsOp):
    """Row `i` starts `i * leadDimension` of the memref's elements after the indexed one.

    Those elements may be vectors of another type. With `transpose`, the columns lie so.
    """

    OPTIONS: ClassVar = {"transpose": UnitAttr}
    lead_dimension = prop_def(IntegerAttr[IndexType], prop_name="leadDimension")
    transpose = opt_prop_def(UnitAttr)

    @classmethod
    def parse_layout(cls, parser: Parser) -> dict[str, Attribute]:
        if parser.parse_optional_keyword("leadDimension"):
            return {"leadDimension": index_attr(parser.parse_integer())} | cls.parse_options(parser)
        return cls.parse_options(parser)

    def print_place(self, printer: Printer) -> None:
        assert isinstance(self, LoadMatrixOp | StoreMatrixOp)
        write(printer, self.memref, "[", self.indices, "]")
        write(printer, " leadDimension ", self.number("leadDimension"))
        self.print_options(printer)

    def verify_(self) -> None:
        assert isinstance(self, LoadMatrixOp | StoreMatrixOp)
        if len(self.indices) != (rank := len(shape_of(self.memref.type))):
            raise error_at(self, f"{self.memref.type} takes {rank} indices")


@op_definition
class LoadMatrixOp(MatrixAccess):
    name = "gpu.subgroup_mma_load_matrix"
    memref = operand_def(MemRefType[Attribute])
    indices = var_operand_def(IndexType)
    matrix = result_def(MatrixType)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        indices = parse_indices(parser, parser.Delimiter.SQUARE)
        named = cls.parse_layout(parser)
        memref = parser.resolve_operand(name, parse_colon_type(parser))
        parser.parse_punctuation("->")
        return cls.assemble([memref, indices], named, [parser.parse_type()])

    def print(self, printer: Printer) -> None:
        write(printer, " ")
        self.print_place(printer)
        write(printer, " : ", self.memref.type, " -> ", self.matrix.type)


@op_definition
class StoreMatrixOp(MatrixAccess):
    name = "gpu.subgroup_mma_store_matrix"
    matrix = operand_def(MatrixType)
    memref = operand_def(MemRefType[Attribute])
    indices = var_operand_def(IndexType)
    traits = traits_def(MemoryWriteEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        indices = parse_indices(parser, parser.Delimiter.SQUARE)
        named = cls.parse_layout(parser)
        operands = parser.resolve_operands(names, parse_types(parser), parser.pos)
        return cls.assemble([*operands, indices], named)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.matrix, ", ")
        self.print_place(printer)
        write(printer, " : ", [self.matrix.type, self.memref.type])


@op_definition
class ComputeOp(OptionsOp):
    """`acc + lhs × rhs`. The options only repeat how the factors were loaded."""

    name = "gpu.subgroup_mma_compute"
    OPTIONS: ClassVar = {"a_transpose": UnitAttr, "b_transpose": UnitAttr}
    lhs = operand_def(MatrixType)
    rhs = operand_def(MatrixType)
    acc = operand_def(MatrixType)
    a_transpose = opt_prop_def(UnitAttr)
    b_transpose = opt_prop_def(UnitAttr)
    result = result_def(MatrixType)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        named = cls.parse_options(parser)
        types = parse_types(parser)
        parser.parse_punctuation("->")
        types.append(parser.parse_type())
        return cls.assemble(parser.resolve_operands(names, types, parser.pos), named, types[-1:])

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands)
        self.print_options(printer)
        write(printer, " : ", [self.lhs.type, self.rhs.type], " -> ", self.result.type)

    def verify_(self) -> None:
        (m, k), (depth, n), sums = (cast(MatrixType, type).shape for type in self.operand_types)
        if k != depth or sums != (m, n) or self.acc.type != self.result.type:
            raise error_at(self, "the shapes of these matrices do not make a product")


@op_definition
class ConstantMatrixOp(OptionsOp):
    name = "gpu.subgroup_mma_constant_matrix"
    value = operand_def()
    matrix = result_def(MatrixType)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_operand(UNKNOWN_TYPE)
        return cls.assemble([value], cls.parse_options(parser), [parse_colon_type(parser)])

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.value)
        self.print_options(printer)
        write(printer, " : ", self.matrix.type)


@op_definition
class ElementwiseOp(OptionsOp):
    name = "gpu.subgroup_mma_elementwise"
    arguments = var_operand_def(MatrixType)
    kind = prop_def(ElementwiseKind, prop_name="opType")
    result = result_def(MatrixType)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kind = ElementwiseKind.parse_bare(parser)
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        named = {"opType": kind} | cls.parse_options(parser)
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        arguments = parser.resolve_operands(names, type.inputs.data, parser.pos)
        return cls.assemble([arguments], named, type.outputs.data)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.kind.data, " ", self.arguments)
        self.print_options(printer)
        write(printer, " : (", self.arguments.types, ") -> ", self.result.type)

    def verify_(self) -> None:
        shapes = {cast(MatrixType, value.type).shape for value in (*self.arguments, self.result)}
        if len(shapes) > 1:
            raise error_at(self, "these matrices differ in shape")


OPS = (LoadMatrixOp, StoreMatrixOp, ComputeOp, ConstantMatrixOp, ElementwiseOp)
ATTRIBUTES = (MatrixType, ElementwiseKind)
