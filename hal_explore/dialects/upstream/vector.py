"""Vector ops that xDSL lacks, or whose attributes it drops."""

from typing import ClassVar, Self

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    VectorType,
    i1,
    i64,
)
from xdsl.ir import Attribute
from xdsl.irdl import (
    AnyAttr,
    AttrSizedOperandSegments,
    IRDLOperation,
    VarConstraint,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    opt_result_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.opaque import UNKNOWN_TYPE
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, is_tensor, shape_of
from hal_explore.dialects.slices import integers_in
from hal_explore.dialects.syntax import parse_colon_type, parse_indices, write


def combining_kind(name: str) -> vector.CombiningKindAttr:
    return vector.CombiningKindAttr(vector.CombiningKindFlag(name))


@op_definition
class StepOp(IRDLOperation):
    name = "vector.step"
    result = result_def(VectorType[Attribute])
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"


@op_definition
class ReductionOp(IRDLOperation):
    name = "vector.reduction"
    T: ClassVar = VarConstraint("T", AnyAttr())
    source = operand_def(VectorType.constr(T))
    start = opt_operand_def(T)
    kind = prop_def(vector.CombiningKindAttr)
    fastmath = opt_prop_def(arith.FastMathFlagsAttr)
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = (
        "$kind `,` $source (`,` $start^)? (`fastmath` `` $fastmath^)? attr-dict "
        "`:` type($source) `into` type($result)"
    )


@op_definition
class MultiReductionOp(IRDLOperation):
    name = "vector.multi_reduction"
    T: ClassVar = VarConstraint("T", AnyAttr())
    source = operand_def(VectorType[Attribute])
    start = operand_def(T)
    kind = prop_def(vector.CombiningKindAttr)
    reduction_dims = prop_def(DenseArrayBase.constr(i64))
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = "$kind `,` $source `,` $start attr-dict $reduction_dims `:` type($source) `to` type($result)"


@op_definition
class CreateMaskOp(IRDLOperation):
    name = "vector.create_mask"
    sizes = var_operand_def(IndexType)
    result = result_def(VectorType.constr(i1))
    traits = traits_def(Pure())
    assembly_format = "$sizes attr-dict `:` type($result)"

    def verify_(self) -> None:
        if len(self.sizes) != max(len(shape_of(self.result.type)), 1):
            raise error_at(self, "a mask takes one size for each dimension")


class TransferOp(IRDLOperation):
    """Moves a vector to or from a memref or tensor, leaving out elements that lie outside it."""

    in_bounds = opt_prop_def(ArrayAttr[IntegerAttr])
    permutation_map = opt_prop_def(AffineMapAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        writes = cls is TransferWriteOp
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        indices = parse_indices(parser, parser.Delimiter.SQUARE)
        while parser.parse_optional_punctuation(","):
            names.append(parser.parse_unresolved_operand())
        attributes = parser.parse_optional_attr_dict()
        first = parse_colon_type(parser)
        parser.parse_punctuation(",")
        second = parser.parse_type()
        types = [first, second if writes else element_of(first), UNKNOWN_TYPE][: max(len(names), 2)]
        a, b, *mask = parser.resolve_operands(names, types, parser.pos)
        written = [second] if is_tensor(second) else []
        return cls.build(
            operands=[a, b, indices, mask] if writes else [a, indices, b, mask],
            properties={key: attributes.pop(key, None) for key in ("in_bounds", "permutation_map")},
            attributes=attributes,
            result_types=[written if writes else second],
        )

    def print(self, printer: Printer) -> None:
        assert isinstance(self, TransferReadOp | TransferWriteOp)
        if isinstance(self, TransferReadOp):
            write(printer, " ", self.base, "[", self.indices, "], ", self.padding)
            types = [self.base.type, self.vector.type]
        else:
            write(printer, " ", [self.vector, self.base], "[", self.indices, "]")
            types = [self.vector.type, self.base.type]
        if self.mask:
            write(printer, ", ", self.mask)
        shown = {
            key: value for key, value in self.properties.items() if key != "operandSegmentSizes"
        }
        printer.print_op_attributes(shown | self.attributes)
        write(printer, " : ", types)

    def verify_(self) -> None:
        assert isinstance(self, TransferReadOp | TransferWriteOp)
        if len(self.indices) != (rank := len(shape_of(self.base.type))):
            raise error_at(self, f"{self.base.type} takes {rank} indices, not {len(self.indices)}")


@op_definition
class TransferReadOp(TransferOp):
    name = "vector.transfer_read"
    base = operand_def()
    indices = var_operand_def(IndexType)
    padding = operand_def()
    mask = opt_operand_def()
    vector = result_def(VectorType[Attribute])


@op_definition
class TransferWriteOp(TransferOp):
    name = "vector.transfer_write"
    vector = operand_def(VectorType[Attribute])
    base = operand_def()
    indices = var_operand_def(IndexType)
    mask = opt_operand_def()
    tensor = opt_result_def()


OPS = (StepOp, ReductionOp, MultiReductionOp, CreateMaskOp, TransferReadOp, TransferWriteOp)


def can_broadcast(op: vector.BroadcastOp) -> bool:
    source, target = shape_of(op.source.type), shape_of(op.vector.type)
    pairs = zip(source[::-1], target[::-1], strict=False)
    return len(source) <= len(target) and all(a in (1, b) for a, b in pairs)


def extracts_known_place(op: vector.ExtractOp) -> bool:
    pairs = zip(integers_in(op.static_position), shape_of(op.vector.type), strict=False)
    return not op.dynamic_position and all(0 <= at < n for at, n in pairs)


def reduces_rows(op: MultiReductionOp) -> bool:
    rows = shape_of(op.source.type)[:-1]
    return integers_in(op.reduction_dims) == (1,) and rows == shape_of(op.results[0].type)
