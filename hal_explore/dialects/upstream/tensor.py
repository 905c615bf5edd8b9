"""Tensor ops that xDSL lacks, or whose definitions refuse the attributes that IREE puts on ops."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    IndexType,
    TensorType,
    UnitAttr,
    i64,
)
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoMemoryEffect, Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, is_tensor, shape_of, stored_bits
from hal_explore.dialects.slices import integer_array, integers_in
from hal_explore.dialects.syntax import clause, parse_integers, write


@op_definition
class EmptyOp(IRDLOperation):
    name = "tensor.empty"
    dynamic_sizes = var_operand_def(IndexType)
    result = result_def(TensorType[Attribute])
    traits = traits_def(NoMemoryEffect())
    assembly_format = "`(` $dynamic_sizes `)` attr-dict `:` type($result)"

    def verify_(self) -> None:
        _verify_sizes(self)


def _verify_sizes(op: Operation) -> None:
    type = op.results[0].type
    if (wanted := shape_of(type).count(DYNAMIC_INDEX)) != len(op.operands):
        raise error_at(op, f"{type} needs {wanted} dynamic sizes")


@op_definition
class YieldOp(IRDLOperation):
    name = "tensor.yield"
    value = operand_def()
    traits = traits_def(IsTerminator(), Pure())
    assembly_format = "$value attr-dict `:` type($value)"


@op_definition
class PadOp(IRDLOperation):
    name = "tensor.pad"
    source = operand_def(TensorType[Attribute])
    low = var_operand_def(IndexType)
    high = var_operand_def(IndexType)
    static_low = prop_def(DenseArrayBase.constr(i64))
    static_high = prop_def(DenseArrayBase.constr(i64))
    nofold = opt_prop_def(UnitAttr)
    body = region_def("single_block")
    result = result_def(TensorType[Attribute])
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    custom_directives = (DynamicIndexList,)
    assembly_format = (
        "$source (`nofold` $nofold^)? `low` `` custom<DynamicIndexList>($low, $static_low) "
        "`high` `` custom<DynamicIndexList>($high, $static_high) $body attr-dict "
        "`:` type($source) `to` type($result)"
    )

    def verify_(self) -> None:
        block, rank = self.body.block, len(shape_of(self.source.type))
        ranks = (self.static_low, self.static_high, block.args, shape_of(self.result.type))
        if any(len(per_axis) != rank for per_axis in ranks):
            raise error_at(self, f"low, high, the body's arguments and the result need rank {rank}")
        _verify_yield(self, block)


def _verify_yield(op: Operation, block: Block) -> None:
    element = element_of(op.results[0].type)
    if not isinstance(block.last_op, YieldOp) or block.last_op.value.type != element:
        raise error_at(op, f"the body must end in a tensor.yield of {element}")


@op_definition
class GenerateOp(IRDLOperation):
    name = "tensor.generate"

    dynamic_sizes = var_operand_def(IndexType)
    body = region_def("single_block")
    result = result_def(TensorType[Attribute])
    assembly_format = "$dynamic_sizes $body attr-dict `:` type($result)"

    def verify_(self) -> None:
        _verify_sizes(self)
        if list(self.body.block.arg_types) != [IndexType()] * len(shape_of(self.result.type)):
            raise error_at(self, "the body takes an index for each dimension")
        _verify_yield(self, self.body.block)


@op_definition
class RankOp(IRDLOperation):
    name = "tensor.rank"

    source = operand_def()
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source)"


@op_definition
class BitcastOp(IRDLOperation):
    name = "tensor.bitcast"

    source = operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def verify_(self) -> None:
        if stored_bits(self.source.type) != stored_bits(self.result.type):
            raise error_at(self, "a bitcast keeps the width of an element")


@op_definition
class ReshapeOp(IRDLOperation):
    name = "tensor.reshape"

    source = operand_def()
    shape = operand_def(TensorType[Attribute])
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"

    def verify_(self) -> None:
        if is_tensor(self.result.type) and (
            shape_of(self.shape.type) != (len(shape_of(self.result.type)),)
            or element_of(self.source.type) != element_of(self.result.type)
        ):
            raise error_at(
                self, "a reshape keeps the element type, and takes an extent for each dimension"
            )


class IndexedOp(IRDLOperation):
    """Moves slices that are one element thick along `dims`, at the coordinates in `indices`."""

    KEYWORD: ClassVar[str] = ""

    tensors = var_operand_def(TensorType[Attribute])
    dims = prop_def(DenseArrayBase.constr(i64))
    unique = opt_prop_def(UnitAttr)
    result = result_def(TensorType[Attribute])
    traits = traits_def(Pure())

    @property
    def source(self) -> SSAValue:
        return self.tensors[0]

    @property
    def whole(self) -> SSAValue:
        return self.tensors[-2]

    @property
    def indices(self) -> SSAValue:
        return self.tensors[-1]

    @property
    def kept_axes(self) -> list[int]:
        """The axes of `whole` that a slice has. It may drop all of `dims`."""
        part = self.result if len(self.tensors) == 2 else self.source
        rank = len(shape_of(self.whole.type))
        keeps_all = len(shape_of(part.type)) == len(shape_of(self.indices.type)) - 1 + rank
        return [axis for axis in range(rank) if keeps_all or axis not in integers_in(self.dims)]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = [parser.parse_unresolved_operand()]
        if cls is ScatterOp:
            parser.parse_keyword("into")
            names.append(parser.parse_unresolved_operand())
        with parser.in_square_brackets():
            names.append(parser.parse_unresolved_operand())
        properties = {
            "dims": integer_array(clause(parser, cls.KEYWORD, lambda: parse_integers(parser))),
            "unique": UnitAttr() if parser.parse_optional_keyword("unique") else None,
        }
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        return cls.build(
            operands=[parser.resolve_operands(names, type.inputs.data, parser.pos)],
            properties=properties,
            attributes=attributes,
            result_types=type.outputs.data,
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.source)
        if isinstance(self, ScatterOp):
            write(printer, " into ", self.whole)
        write(printer, "[", self.indices, f"] {self.KEYWORD}([", integers_in(self.dims), "])")
        if self.unique:
            write(printer, " unique")
        printer.print_op_attributes(self.attributes)
        write(printer, " : (", self.operand_types, ") -> ", self.result.type)

    def verify_(self) -> None:
        dims, rank = integers_in(self.dims), len(shape_of(self.whole.type))
        if shape_of(self.indices.type)[-1:] != (len(dims),) or not set(dims) <= set(range(rank)):
            raise error_at(
                self, f"the indices must end in one coordinate for each of {self.KEYWORD}"
            )


@op_definition
class GatherOp(IndexedOp):
    name = "tensor.gather"
    KEYWORD: ClassVar[str] = "gather_dims"


@op_definition
class ScatterOp(IndexedOp):
    name = "tensor.scatter"
    KEYWORD: ClassVar[str] = "scatter_dims"


OPS = (EmptyOp, YieldOp, PadOp, GenerateOp, RankOp, BitcastOp, ReshapeOp, GatherOp, ScatterOp)
