"""Vector ops that xDSL lacks, or whose attributes it drops. See also `vector_*.py`."""

from collections.abc import Mapping
from typing import ClassVar, Self, cast

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    IndexType,
    IntegerAttr,
    StringAttr,
    VectorType,
    i1,
    i64,
)
from xdsl.ir import Attribute, SSAValue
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
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure, RecursiveMemoryEffect
from xdsl.utils.hints import isa

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.opaque import UNKNOWN_TYPE
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, is_tensor, shape_of
from hal_explore.dialects.slices import integers_in
from hal_explore.dialects.syntax import (
    optional_setting,
    parse_attribute_of,
    parse_colon_type,
    parse_indices,
    setting,
    write,
)


def combining_kind(name: str) -> vector.CombiningKindAttr:
    return vector.CombiningKindAttr(vector.CombiningKindFlag(name))


def parse_names(parser: Parser) -> list[UnresolvedOperand]:
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)


def parse_types(parser: Parser) -> list[Attribute]:
    parser.parse_punctuation(":")
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)


def _among(attributes: Mapping[str, Attribute], *keys: str) -> dict[str, Attribute]:
    return {key: attributes[key] for key in keys if key in attributes}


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
    fastmath = opt_prop_def(arith.FastMathFlagsAttr)
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = (
        "$kind `,` $source `,` $start (`fastmath` `` $fastmath^)? attr-dict $reduction_dims "
        "`:` type($source) `to` type($result)"
    )


@op_definition
class ScanOp(IRDLOperation):
    name = "vector.scan"
    source = operand_def(VectorType[Attribute])
    start = operand_def(VectorType[Attribute])
    kind = prop_def(vector.CombiningKindAttr)
    reduction_dim = prop_def(IntegerAttr)
    inclusive = prop_def(IntegerAttr)
    result = result_def(VectorType[Attribute])
    last = result_def(VectorType[Attribute])
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {
            "kind": parse_attribute_of(parser, vector.CombiningKindAttr)
        }
        parser.parse_punctuation(",")
        names = parse_names(parser)
        # Before IREE 3.14, these two were in the dictionary.
        if (axis := optional_setting(parser, "reduction_dim", parser.parse_integer)) is not None:
            parser.parse_punctuation(",")
            properties["reduction_dim"] = IntegerAttr(axis, i64)
            properties["inclusive"] = setting(parser, "inclusive", parser.parse_attribute)
        attributes = parser.parse_optional_attr_dict()
        properties |= _among(attributes, "reduction_dim", "inclusive")
        types = parse_types(parser)
        return cls.create(
            operands=parser.resolve_operands(names, types, parser.pos),
            result_types=types,
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        write(printer, f" <{self.kind.data.value}>, ", self.operands)
        if "inclusive" not in self.attributes:
            axis = self.reduction_dim.value.data
            write(printer, f" reduction_dim = {axis}, inclusive = ", self.inclusive)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.operand_types)


class ProductOp(IRDLOperation):
    lhs = operand_def()
    rhs = operand_def()
    start = opt_operand_def()
    kind = opt_prop_def(vector.CombiningKindAttr)
    fastmath = opt_prop_def(arith.FastMathFlagsAttr)
    result = result_def()
    traits = traits_def(Pure())

    @property
    def kind_name(self) -> str:
        return self.kind.data.value if self.kind else "add"


@op_definition
class OuterProductOp(ProductOp):
    name = "vector.outerproduct"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = parse_names(parser)
        attributes = parser.parse_optional_attr_dict()
        types = parse_types(parser)
        vectors = [type for type in types if isa(type, VectorType[Attribute])]
        shape = [extent for type in vectors for extent in type.shape]
        scalable = ArrayAttr(flag for type in vectors for flag in type.scalable_dims)
        result = VectorType(element_of(types[0]), shape, scalable)
        return cls.create(
            operands=parser.resolve_operands(names, [*types, result][: len(names)], parser.pos),
            result_types=[result],
            properties={key: attributes.pop(key) for key in _among(attributes, "kind")},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands)
        if self.start:
            printer.print_op_attributes(self.properties | self.attributes)
        write(printer, " : ", self.operand_types[:2])


@op_definition
class ContractOp(ProductOp):
    name = "vector.contract"
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    iterator_types = prop_def(ArrayAttr[Attribute])
    """Strings, or in the generic form attributes that we keep as text. The maps say the same."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = cast(DictionaryAttr, parser.parse_attribute()).data
        names = parse_names(parser)
        attributes = parser.parse_optional_attr_dict()
        types = parse_types(parser)
        parser.parse_keyword("into")
        result = parser.parse_type()
        return cls.create(
            operands=parser.resolve_operands(names, [*types, result], parser.pos),
            result_types=[result],
            properties=dict(properties),
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        kept = self.indexing_maps.data[-1].data.used_dims()
        loops = range(len(self.iterator_types))
        kinds = ArrayAttr(StringAttr("parallel" if n in kept else "reduction") for n in loops)
        printer.print_op_attributes(self.properties | {"iterator_types": kinds})
        write(printer, " ", self.operands)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.operand_types[:2], " into ", self.result.type)

    def verify_(self) -> None:
        maps = [map.data for map in self.indexing_maps]
        if len(maps) != 3 or len(self.operands) != 3:
            raise error_at(self, "a contraction has three operands, and a map for each")
        for map, operand in zip(maps, self.operands, strict=True):
            if (map.num_dims, len(map.results)) != (
                len(self.iterator_types),
                len(shape_of(operand.type)),
            ):
                raise error_at(self, f"the map {map} does not suit {operand.type} and the loops")


@op_definition
class ConstantMaskOp(IRDLOperation):
    name = "vector.constant_mask"
    mask_dim_sizes = prop_def(DenseArrayBase.constr(i64))
    result = result_def(VectorType.constr(i1))
    traits = traits_def(Pure())
    assembly_format = "$mask_dim_sizes attr-dict `:` type($result)"

    def verify_(self) -> None:
        if len(self.mask_dim_sizes) != max(len(shape_of(self.result.type)), 1):
            raise error_at(self, "a mask takes one size for each dimension")


@op_definition
class YieldOp(IRDLOperation):
    name = "vector.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator(), Pure())
    assembly_format = "attr-dict ($values^ `:` type($values))?"


@op_definition
class MaskOp(IRDLOperation):
    """Runs the op in its body, if there is one, only where the mask is set."""

    name = "vector.mask"
    mask = operand_def(VectorType.constr(i1))
    passthru = opt_operand_def()
    values = var_result_def()
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = parse_names(parser)
        body = parser.parse_region()
        last = body.block.last_op
        if not isinstance(last, YieldOp):
            body.block.add_op(YieldOp.create(operands=last.results if last else ()))
        attributes = parser.parse_optional_attr_dict()
        mask = parse_colon_type(parser)
        results = [parser.parse_type()] if parser.parse_optional_punctuation("->") else []
        return cls.create(
            operands=parser.resolve_operands(names, [mask, *results][: len(names)], parser.pos),
            result_types=results,
            attributes=attributes,
            regions=[body],
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands, " ")
        printer.print_region(self.body)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.mask.type)
        if self.values:
            write(printer, " -> ", self.result_types)

    def verify_(self) -> None:
        *masked, ending = self.body.block.ops
        if len(masked) > 1 or ending.operand_types != self.result_types:
            raise error_at(self, "a vector.mask holds one op, and has that op's results")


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
        names = parse_names(parser)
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

    @property
    def dest(self) -> SSAValue:
        return self.base


OPS = (
    *(StepOp, ReductionOp, MultiReductionOp, ScanOp, OuterProductOp, ContractOp),
    *(CreateMaskOp, ConstantMaskOp, MaskOp, YieldOp, TransferReadOp, TransferWriteOp),
)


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
