"""The `gpu` ops by which a thread learns its place, waits for others and trades values with them."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    UnitAttr,
    i1,
    i32,
)
from xdsl.dialects.vector import CombiningKindFlag
from xdsl.ir import Attribute, Data, Operation
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_attr_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.syntax import (
    INDEX,
    define,
    index_attr,
    int_of,
    optional_clause,
    optional_setting,
    parse_attribute_of,
    parse_colon_type,
    parse_unit,
    setting,
    write,
    write_unit,
)

AXES = ("x", "y", "z")


class KeywordAttr(Data[str]):
    """One word of an enumeration. An op's own syntax has it without the brackets."""

    WORDS: ClassVar[Sequence[str]] = ()

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.parse_keyword_in(cls.WORDS)

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> Self:
        return cls(parser.parse_keyword_in(cls.WORDS))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class DimensionAttr(KeywordAttr):
    name = "gpu.dim"
    WORDS = AXES


@irdl_attr_definition
class AddressSpaceAttr(KeywordAttr):
    name = "gpu.address_space"
    WORDS = ("global", "workgroup", "private", "constant")


@irdl_attr_definition
class BarrierScopeAttr(KeywordAttr):
    name = "gpu.barrier_scope"
    WORDS = ("subgroup", "workgroup", "cluster")


@irdl_attr_definition
class ShuffleModeAttr(KeywordAttr):
    name = "gpu.shuffle_mode"
    WORDS = ("xor", "up", "down", "idx")


@irdl_attr_definition
class ReductionKindAttr(KeywordAttr):
    name = "gpu.all_reduce_op"
    WORDS = tuple(kind.value for kind in CombiningKindFlag)


@irdl_attr_definition
class BroadcastTypeAttr(KeywordAttr):
    name = "gpu.broadcast"
    WORDS = ("first_active_lane", "specific_lane")


class MappingAttr(KeywordAttr):
    """What takes the iterations along one dimension of an `scf.forall`."""

    WORDS = (*AXES, *(f"linear_dim_{number}" for number in range(10)))

    @property
    def is_linear(self) -> bool:
        return self.data not in AXES

    @property
    def rank(self) -> int:
        """The dimension with the lowest rank varies fastest from one thread to the next."""
        return self.WORDS.index(self.data)


@irdl_attr_definition
class ThreadMappingAttr(MappingAttr):
    name = "gpu.thread"


@irdl_attr_definition
class WarpMappingAttr(MappingAttr):
    name = "gpu.warp"


@irdl_attr_definition
class LaneMappingAttr(MappingAttr):
    name = "gpu.lane"


WORKGROUP = AddressSpaceAttr("workgroup")


class IndexOp(IRDLOperation):
    """An id or a size. The bound is a promise that we have no need of."""

    HAS_DIMENSION: ClassVar[bool] = False
    SHOWS_TYPE: ClassVar[bool] = False

    dimension = opt_prop_def(DimensionAttr)
    upper_bound = opt_prop_def(IntegerAttr[IndexType])
    result = result_def(IndexType)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        if cls.HAS_DIMENSION:
            properties["dimension"] = DimensionAttr.parse_bare(parser)
        if parser.parse_optional_keyword("upper_bound"):
            properties["upper_bound"] = index_attr(parser.parse_integer())
        attributes = parser.parse_optional_attr_dict()
        type = parse_colon_type(parser) if cls.SHOWS_TYPE else INDEX
        return cls.create(properties=properties, attributes=attributes, result_types=[type])

    def print(self, printer: Printer) -> None:
        if self.dimension:
            write(printer, " ", self.dimension.data)
        if self.upper_bound is not None:
            write(printer, " upper_bound ", self.upper_bound.value.data)
        printer.print_op_attributes(self.attributes)
        if self.SHOWS_TYPE:
            write(printer, " : ", self.result.type)

    def verify_(self) -> None:
        if self.HAS_DIMENSION and self.dimension is None:
            raise error_at(self, f"{self.name} needs a dimension")

    @property
    def axis(self) -> int:
        assert self.dimension is not None
        return AXES.index(self.dimension.data)


class _AlongAxis(IndexOp):
    HAS_DIMENSION: ClassVar[bool] = True


class _Typed(IndexOp):
    SHOWS_TYPE: ClassVar[bool] = True


ThreadIdOp = define(_AlongAxis, "gpu.thread_id")
BlockDimOp = define(_AlongAxis, "gpu.block_dim")
LaneIdOp = define(IndexOp, "gpu.lane_id")
SubgroupIdOp = define(_Typed, "gpu.subgroup_id")
SubgroupSizeOp = define(_Typed, "gpu.subgroup_size")
NumSubgroupsOp = define(_Typed, "gpu.num_subgroups")


@op_definition
class BarrierOp(IRDLOperation):
    """Orders the accesses to the address spaces that it lists or, with no list, to all."""

    name = "gpu.barrier"
    address_spaces = opt_prop_def(ArrayAttr[AddressSpaceAttr])
    scope = opt_prop_def(BarrierScopeAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        while clause := parser.parse_optional_keyword_in(("memfence", "scope")):
            if clause == "memfence":
                properties["address_spaces"] = parser.parse_attribute()
            else:
                properties["scope"] = parse_attribute_of(parser, BarrierScopeAttr)
        return cls.create(properties=properties, attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        if self.address_spaces is not None:
            write(printer, " memfence ", self.address_spaces)
        if self.scope and self.scope.data != "workgroup":
            write(printer, f" scope <{self.scope.data}>")
        printer.print_op_attributes(self.attributes)


@op_definition
class ShuffleOp(IRDLOperation):
    name = "gpu.shuffle"
    T: ClassVar = VarConstraint("T", AnyAttr())
    value = operand_def(T)
    offset = operand_def(i32)
    width = operand_def(i32)
    mode = prop_def(ShuffleModeAttr)
    shuffled = result_def(T)
    valid = result_def(i1)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        mode, start = ShuffleModeAttr.parse_bare(parser), parser.pos
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        attributes = parser.parse_optional_attr_dict()
        type = parse_colon_type(parser)
        return cls.create(
            operands=parser.resolve_operands(names, [type, i32, i32], start),
            properties={"mode": mode},
            attributes=attributes,
            result_types=[type, i1],
        )

    def print(self, printer: Printer) -> None:
        write(printer, f" {self.mode.data} ", self.operands)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.value.type)


@op_definition
class RotateOp(IRDLOperation):
    name = "gpu.rotate"
    T: ClassVar = VarConstraint("T", AnyAttr())
    value = operand_def(T)
    offset = prop_def(IntegerAttr.constr(i32))
    width = prop_def(IntegerAttr.constr(i32))
    rotated = result_def(T)
    valid = result_def(i1)
    assembly_format = "$value `,` $offset `,` $width attr-dict `:` type($value)"

    def verify_(self) -> None:
        _require_power_of_two(self, "width", self.width.value.data)


@op_definition
class BallotOp(IRDLOperation):
    name = "gpu.ballot"
    predicate = operand_def(i1)
    result = result_def(IntegerType)
    assembly_format = "$predicate attr-dict `:` type($result)"


@op_definition
class SubgroupBroadcastOp(IRDLOperation):
    name = "gpu.subgroup_broadcast"
    T: ClassVar = VarConstraint("T", AnyAttr())
    value = operand_def(T)
    lane = opt_operand_def(i32)
    broadcast_type = prop_def(BroadcastTypeAttr)
    result = result_def(T)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        kind = BroadcastTypeAttr.parse_bare(parser)
        lane = [parser.parse_operand(i32)] if kind.data == "specific_lane" else []
        attributes = parser.parse_optional_attr_dict()
        type = parse_colon_type(parser)
        return cls.create(
            operands=[parser.resolve_operand(name, type), *lane],
            properties={"broadcast_type": kind},
            attributes=attributes,
            result_types=[type],
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.value, f", {self.broadcast_type.data}")
        if self.lane is not None:
            write(printer, " ", self.lane)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.value.type)


def _require_power_of_two(op: Operation, what: str, number: int) -> None:
    if number < 1 or number.bit_count() != 1:
        raise error_at(op, f"the {what} must be a power of two, not {number}")


class ClusteredOp(IRDLOperation):
    """An op on each cluster of a subgroup: so many lanes, so far apart. By default there is one."""

    cluster_size = opt_prop_def(IntegerAttr.constr(i32))
    cluster_stride = opt_prop_def(IntegerAttr.constr(i32))

    @staticmethod
    def parse_cluster(parser: Parser) -> dict[str, Attribute]:
        def settings() -> dict[str, Attribute]:
            size = setting(parser, "size", lambda: IntegerAttr(parser.parse_integer(), i32))
            parser.parse_optional_punctuation(",")
            stride = optional_setting(parser, "stride", parser.parse_integer)
            return {
                "cluster_size": size,
                "cluster_stride": IntegerAttr(1 if stride is None else stride, i32),
            }

        return optional_clause(parser, "cluster", settings) or {}

    def print_cluster(self, printer: Printer) -> None:
        if self.cluster_size is not None:
            stride = "" if self.stride == 1 else f", stride = {self.stride}"
            write(printer, f" cluster(size = {int_of(self.cluster_size)}{stride})")

    @property
    def stride(self) -> int:
        return 1 if self.cluster_stride is None else self.cluster_stride.value.data

    def verify_(self) -> None:
        _require_power_of_two(self, "cluster's stride", self.stride)
        if self.cluster_size is not None:
            _require_power_of_two(self, "cluster's size", self.cluster_size.value.data)


@op_definition
class SubgroupReduceOp(ClusteredOp):
    name = "gpu.subgroup_reduce"
    T: ClassVar = VarConstraint("T", AnyAttr())
    value = operand_def(T)
    kind = prop_def(ReductionKindAttr, prop_name="op")
    uniform = opt_prop_def(UnitAttr)
    result = result_def(T)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kind, start = ReductionKindAttr.parse_bare(parser), parser.pos
        name = parser.parse_unresolved_operand()
        properties = {"op": kind, "uniform": parse_unit(parser, "uniform")}
        cluster = cls.parse_cluster(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        return cls.build(
            operands=parser.resolve_operands([name], type.inputs.data, start),
            properties=properties | cluster,
            attributes=attributes,
            result_types=type.outputs.data,
        )

    def print(self, printer: Printer) -> None:
        write(printer, f" {self.kind.data} ", self.value)
        write_unit(printer, "uniform", self.uniform)
        self.print_cluster(printer)
        printer.print_op_attributes(self.attributes)
        write(printer, " : (", self.value.type, ") -> ", self.result.type)


OPS = (
    ThreadIdOp,
    BlockDimOp,
    LaneIdOp,
    SubgroupIdOp,
    SubgroupSizeOp,
    NumSubgroupsOp,
    BarrierOp,
    ShuffleOp,
    RotateOp,
    BallotOp,
    SubgroupBroadcastOp,
    SubgroupReduceOp,
)
ATTRIBUTES = (
    DimensionAttr,
    AddressSpaceAttr,
    BarrierScopeAttr,
    ShuffleModeAttr,
    ReductionKindAttr,
    BroadcastTypeAttr,
    ThreadMappingAttr,
    WarpMappingAttr,
    LaneMappingAttr,
)
