"""IREE's `iree_gpu` dialect: barriers on tensors, and scans across a subgroup."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import IndexType, UnitAttr
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    RangeOf,
    RangeVarConstraint,
    VarConstraint,
    irdl_attr_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.syntax import parse_colon_type, parse_unit, setting, write, write_unit
from hal_explore.dialects.upstream.gpu import ClusteredOp, MappingAttr


@irdl_attr_definition
class LaneIdAttr(MappingAttr):
    """`#iree_gpu.lane_id<0>` is `#gpu.lane<linear_dim_0>`."""

    name = "iree_gpu.lane_id"
    WORDS = tuple(map(str, range(10)))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            start = parser.pos
            if (word := str(parser.parse_integer())) not in cls.WORDS:
                parser.raise_error("expected a dimension from 0 to 9", start)
            return word


@op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    name = "iree_gpu.yield"
    traits = traits_def(IsTerminator())


@op_definition
class BarrierRegionOp(IRDLOperation):
    """A barrier, the body, and another barrier. Each result has what all the threads put in it."""

    name = "iree_gpu.barrier_region"
    inputs = var_operand_def()
    outputs = var_result_def()
    body = region_def("single_block")
    assembly_format = (
        "(`ins` `(` $inputs^ `:` type($inputs) `)`)? $body attr-dict `:` type($outputs)"
    )

    def verify_(self) -> None:
        ending = self.body.block.last_op
        if list(self.body.block.arg_types) != list(self.operand_types):
            raise error_at(self, "the body must take each input")
        if not isinstance(ending, YieldOp) or list(ending.operand_types) != list(self.result_types):
            raise error_at(self, f"the body must end in an {YieldOp.name} of each result")


@op_definition
class ValueBarrierOp(IRDLOperation):
    """Gives its inputs once all the threads have finished writing or reading them."""

    name = "iree_gpu.value_barrier"
    T: ClassVar = RangeVarConstraint("T", RangeOf(AnyAttr()))
    inputs = var_operand_def(T)
    outputs = var_result_def(T)
    assembly_format = "$inputs attr-dict `:` type($inputs)"


@op_definition
class BufferResourceCastOp(IRDLOperation):
    """A hint that a tensor is to be read through a buffer descriptor."""

    name = "iree_gpu.buffer_resource_cast"
    T: ClassVar = VarConstraint("T", AnyAttr())
    source = operand_def(T)
    swizzle_stride = opt_operand_def(IndexType)
    result = result_def(T)
    assembly_format = (
        "$source (`cacheSwizzleStride` `(` $swizzle_stride^ `)`)? attr-dict `:` type($result)"
    )


@op_definition
class SubgroupScanOp(ClusteredOp):
    """For each lane, the combination of the lanes before it in its cluster, and that of them all."""

    name = "iree_gpu.subgroup_scan"
    T: ClassVar = VarConstraint("T", AnyAttr())
    value = operand_def(T)
    identity = opt_operand_def(T)
    inclusive = opt_prop_def(UnitAttr)
    result = result_def(T)
    total = result_def(T)
    combiner = region_def("single_block")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def typed_operand() -> SSAValue:
            name = parser.parse_unresolved_operand()
            return parser.resolve_operand(name, parse_colon_type(parser))

        inclusive = parse_unit(parser, "inclusive")
        with parser.in_parens():
            name = parser.parse_unresolved_operand()
            has_identity = parser.parse_optional_punctuation(",")
            identity = setting(parser, "identity", typed_operand) if has_identity else None
        cluster = cls.parse_cluster(parser)
        combiner = parser.parse_region()
        attributes = parser.parse_optional_attr_dict()
        type = parse_colon_type(parser)
        return cls.build(
            operands=[parser.resolve_operand(name, type), identity],
            properties={"inclusive": inclusive, **cluster},
            attributes=attributes,
            regions=[combiner],
            result_types=[type, type],
        )

    def print(self, printer: Printer) -> None:
        write_unit(printer, "inclusive", self.inclusive)
        write(printer, "(", self.value)
        if self.identity is not None:
            write(printer, ", identity = ", self.identity, " : ", self.identity.type)
        write(printer, ")")
        self.print_cluster(printer)
        write(printer, " ")
        printer.print_region(self.combiner)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.value.type)

    def verify_(self) -> None:
        super().verify_()
        block, type = self.combiner.block, self.value.type
        ending = block.last_op
        yielded = list(ending.operand_types) if isinstance(ending, YieldOp) else None
        if list(block.arg_types) != [type, type] or yielded != [type]:
            raise error_at(self, f"the combiner must take two values of {type}, and yield one")
        if self.inclusive is None and self.identity is None:
            raise error_at(self, "an exclusive scan needs an identity")


IreeGpu = Dialect(
    "iree_gpu",
    [YieldOp, BarrierRegionOp, ValueBarrierOp, BufferResourceCastOp, SubgroupScanOp],
    [LaneIdAttr],
)
