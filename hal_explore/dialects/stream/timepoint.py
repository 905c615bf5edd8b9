"""`stream.timepoint.*`: the order of asynchronous work."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import UnitAttr
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    VarConstraint,
    base,
    operand_def,
    opt_prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.stream.types import (
    ARROW,
    ON,
    RESULT_TIMEPOINT,
    TIMEPOINT,
    AffinityOp,
    ResourceType,
    parse_arrow,
    parse_sized_resources,
    sized,
    verify_same_count,
    write_sized_resources,
)
from hal_explore.dialects.syntax import (
    INDEX,
    optional_clause,
    parse_keyword_attributes,
    parse_unit,
    write,
    write_clause,
    write_keyword_attributes,
    write_unit,
)


@op_definition
class ImmediateOp(IRDLOperation):
    name = "stream.timepoint.immediate"
    result_timepoint = result_def(TIMEPOINT)
    assembly_format = f"attr-dict {RESULT_TIMEPOINT}"


@op_definition
class JoinOp(IRDLOperation):
    name = "stream.timepoint.join"
    await_timepoints = var_operand_def(TIMEPOINT)
    result_timepoint = result_def(TIMEPOINT)
    assembly_format = f"`max` `(` $await_timepoints `)` {RESULT_TIMEPOINT} attr-dict-with-keyword"


@op_definition
class ImportOp(AffinityOp):
    name = "stream.timepoint.import"
    fences = var_operand_def()
    result_timepoint = result_def(TIMEPOINT)
    assembly_format = (
        f"{ON} $fences `:` `(` type($fences) `)` {RESULT_TIMEPOINT} attr-dict-with-keyword"
    )


@op_definition
class ExportOp(AffinityOp):
    name = "stream.timepoint.export"
    await_timepoint = operand_def(TIMEPOINT)
    fences = var_result_def()
    assembly_format = f"{ON} $await_timepoint {ARROW} `(` type($fences) `)` attr-dict-with-keyword"


@op_definition
class ChainExternalOp(AffinityOp):
    name = "stream.timepoint.chain_external"
    await_timepoint = operand_def(TIMEPOINT)
    fences = var_operand_def()
    assembly_format = (
        f"{ON} $await_timepoint {ARROW} `(` $fences `:` type($fences) `)` attr-dict-with-keyword"
    )


@op_definition
class BarrierOp(AffinityOp):
    name = "stream.timepoint.barrier"
    T: ClassVar = VarConstraint("T", base(ResourceType))
    resource = operand_def(T)
    resource_size = operand_def(INDEX)
    result = result_def(T)
    result_timepoint = result_def(TIMEPOINT)
    assembly_format = (
        f"{ON} $resource `:` {sized('resource')} {RESULT_TIMEPOINT} attr-dict-with-keyword"
    )


@op_definition
class AwaitOp(AffinityOp):
    """Gives back its resources once the timepoint is reached. Until 3.x it had an affinity."""

    name = "stream.timepoint.await"
    resources = var_operand_def(ResourceType)
    resource_sizes = var_operand_def(INDEX)
    await_timepoint = operand_def(TIMEPOINT)
    sync = opt_prop_def(UnitAttr)
    ready = var_result_def(ResourceType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = {
            "affinity": optional_clause(parser, "on", parser.parse_attribute),
            "sync": parse_unit(parser, "sync"),
        }
        timepoint = parser.parse_operand(TIMEPOINT)
        parse_arrow(parser)
        resources, sizes = parse_sized_resources(parser)
        return cls.build(
            operands=[resources, sizes, timepoint],
            properties=properties,
            attributes=parse_keyword_attributes(parser),
            result_types=[[resource.type for resource in resources]],
        )

    def print(self, printer: Printer) -> None:
        write_clause(printer, "on", self.affinity)
        write_unit(printer, "sync", self.sync)
        write(printer, " ", self.await_timepoint, " =>")
        write_sized_resources(printer, self.resources, self.resource_sizes)
        write_keyword_attributes(printer, self.attributes)

    def verify_(self) -> None:
        verify_same_count(resources=self.resources, sizes=self.resource_sizes, results=self.ready)


OPS = (ImmediateOp, JoinOp, ImportOp, ExportOp, ChainExternalOp, BarrierOp, AwaitOp)
