"""The executables of `flow` and `stream`. They have no layout yet, so their kernels take arguments."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import IndexType, IntegerAttr, ModuleOp, SymbolRefAttr
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Operation, ParametrizedAttribute, Region, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    base,
    irdl_attr_definition,
    operand_def,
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
from hal_explore.dialects.dispatch import DispatchTensorType, verify_dynamic_dims
from hal_explore.dialects.hal.executable import Function, function_named
from hal_explore.dialects.signatures import Signature, write_body, write_region_signature
from hal_explore.dialects.symbols import ContainerOp, SymbolOp
from hal_explore.dialects.syntax import (
    INDEX,
    define,
    optional_clause,
    parse_keyword_attributes,
    write,
    write_keyword_attributes,
    write_symbol,
)


def parse_count_region(parser: Parser, keyword: str) -> Region:
    """Read `keyword(%workload: index) -> (index, index, index) {...}`, or give an empty region."""
    if not parser.parse_optional_keyword(keyword):
        return Region()
    return parser.parse_region(Signature(parser).arguments)


def write_count_region(printer: Printer, keyword: str, region: Region) -> None:
    if region.blocks:
        printer.print_string(f" {keyword}")
        write_region_signature(printer, region, [INDEX] * 3)
        write_body(printer, region)


class ExecutableOp(ContainerOp):
    @property
    def exports(self) -> list["ExportOp"]:
        return [op for op in self.body.ops if isinstance(op, ExportOp)]

    @property
    def inner_module(self) -> ModuleOp | None:
        return next((op for op in self.body.ops if isinstance(op, ModuleOp)), None)


class _EndOp(IRDLOperation):
    """A terminator that only MLIR's generic form shows."""

    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict"


class ExportOp(SymbolOp):
    """`@function as("name")`, where the name is left out if it is the function's."""

    function_ref = prop_def(SymbolRefAttr)
    count = region_def()

    @property
    def function(self) -> Function | None:
        holder = self.parent_op()
        module = holder.inner_module if isinstance(holder, ExecutableOp) else None
        name = self.function_ref.root_reference.data
        return function_named(module.body.block, name) if module else None

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        visibility, name = parser.parse_optional_visibility_keyword(), parser.parse_symbol_name()
        properties = {
            "sym_visibility": visibility,
            "sym_name": optional_clause(parser, "as", parser.parse_attribute) or name,
            "function_ref": SymbolRefAttr(name),
        }
        count = parse_count_region(parser, "workgroups")
        attributes = parse_keyword_attributes(parser)
        return cls.build(properties=properties, attributes=attributes, regions=[count])

    def print(self, printer: Printer) -> None:
        write_symbol(printer, self.function_ref.root_reference, self.sym_visibility)
        if self.sym_name != self.function_ref.root_reference:
            write(printer, " as(", self.sym_name, ")")
        write_count_region(printer, "workgroups", self.count)
        write_keyword_attributes(printer, self.attributes)


class ReturnOp(AbstractYieldOperation[Attribute]):
    traits = traits_def(IsTerminator())


class WorkgroupOp(IRDLOperation):
    """The id, count or size of a workgroup in one dimension."""

    dimension = prop_def(IntegerAttr[IndexType])
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "`[` $dimension `]` attr-dict `:` type($result)"


class ShapedBindingOp(IRDLOperation):
    """Gives a kernel's argument as a dispatch tensor, and says what its dynamic extents are."""

    traits = traits_def(Pure())

    def verify_(self) -> None:
        if isinstance(type := self.results[0].type, DispatchTensorType):
            given = len(self.operands) - (2 if isinstance(self, SubspanOp) else 1)
            verify_dynamic_dims(self, type, type.tensor.get_shape(), given)


@op_definition
class TieShapeOp(ShapedBindingOp):
    name = "flow.dispatch.tie_shape"
    T: ClassVar = VarConstraint("T", base(DispatchTensorType))
    operand = operand_def(T)
    dynamic_dims = var_operand_def(INDEX)
    result = result_def(T)
    assembly_format = "$operand attr-dict `:` type($result) (`` `{` $dynamic_dims^ `}`)?"


@irdl_attr_definition
class BindingType(ParametrizedAttribute, TypeAttribute):
    name = "stream.binding"


@op_definition
class SubspanOp(ShapedBindingOp):
    name = "stream.binding.subspan"
    binding = operand_def(BindingType)
    byte_offset = operand_def(INDEX)
    dynamic_dims = var_operand_def(INDEX)
    result = result_def()
    assembly_format = (
        "$binding `` `[` $byte_offset `]` attr-dict `:` type($binding) `->` type($result) "
        "(`` `{` $dynamic_dims^ `}`)?"
    )


def _ops_of(dialect: str, end: str) -> list[type[Operation]]:
    return [
        define(ExecutableOp, f"{dialect}.executable"),
        define(_EndOp, end),
        define(ExportOp, f"{dialect}.executable.export"),
        define(ReturnOp, f"{dialect}.return"),
        *(
            define(WorkgroupOp, f"{dialect}.dispatch.workgroup.{quantity}")
            for quantity in ("id", "count", "size")
        ),
    ]


FLOW_OPS = (*_ops_of("flow", "flow.executable_end"), TieShapeOp)
STREAM_OPS = (*_ops_of("stream", "stream.executable.end"), SubspanOp)
