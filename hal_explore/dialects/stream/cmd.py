"""`stream.cmd.*`: commands for a device, and the regions that order them."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, BlockArgument, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    SameVariadicOperandSize,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.signatures import write_body
from hal_explore.dialects.stream.types import (
    TIMEPOINT,
    AffinityOp,
    ResourceType,
    parse_arrow,
    parse_sized_resources,
    parse_sized_type,
    sized,
    verify_same_count,
    write_sized_resources,
    write_sized_type,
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
class YieldOp(IRDLOperation):
    """Ends a region of commands, where only the generic form shows it, or of `stream.async` ops."""

    name = "stream.yield"
    resources = var_operand_def()
    resource_sizes = var_operand_def(INDEX)
    irdl_options = (SameVariadicOperandSize(),)
    traits = traits_def(IsTerminator())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict()
        return cls.build(operands=parse_sized_resources(parser), attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        write_sized_resources(printer, self.resources, self.resource_sizes)


def parse_commands(parser: Parser, arguments: Sequence[Parser.Argument] = ()) -> Region:
    region = parser.parse_region(arguments)
    if not isinstance(region.blocks[-1].last_op, YieldOp):
        region.blocks[-1].add_op(YieldOp.create())
    return region


def write_commands(printer: Printer, region: Region) -> None:
    last = region.block.last_op
    is_implied = isinstance(last, YieldOp) and not last.operands and not last.attributes
    write_body(printer, region, terminator=not is_implied)


@op_definition
class ExecuteOp(AffinityOp):
    """Submits the commands of its body, whose arguments stand for its resources."""

    name = "stream.cmd.execute"
    resources = var_operand_def(ResourceType)
    resource_sizes = var_operand_def(INDEX)
    await_timepoint = opt_operand_def(TIMEPOINT)
    once = opt_prop_def(UnitAttr)
    body = region_def("single_block")
    result_timepoint = result_def(TIMEPOINT)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        resources, sizes, arguments = list[SSAValue](), list[SSAValue](), list[Parser.Argument]()

        def parse_capture() -> None:
            name = parser.parse_unresolved_operand()
            parser.parse_keyword("as")
            argument = parser.parse_argument(expect_type=False)
            parser.parse_punctuation(":")
            type, size = parse_sized_type(parser)
            resources.append(parser.resolve_operand(name, type))
            sizes.append(size)
            arguments.append(argument.resolve(type))

        properties = {
            "once": parse_unit(parser, "once"),
            "affinity": optional_clause(parser, "on", parser.parse_attribute),
        }
        if awaited := optional_clause(parser, "await", lambda: parser.parse_operand(TIMEPOINT)):
            parse_arrow(parser)
        parser.parse_keyword("with")
        parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_capture)
        body = parse_commands(parser, arguments)
        parse_arrow(parser)
        return cls.build(
            operands=[resources, sizes, awaited],
            properties=properties,
            regions=[body],
            result_types=[parser.parse_type()],
            attributes=parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        def write_capture(argument: BlockArgument) -> None:
            write(printer, self.resources[argument.index], " as ", argument, ": ")
            write_sized_type(printer, argument, self.resource_sizes[argument.index])

        write_unit(printer, "once", self.once)
        write_clause(printer, "on", self.affinity)
        if self.await_timepoint:
            write(printer, " await(", self.await_timepoint, ") =>")
        with printer.delimited(" with(", ")"):
            printer.print_list(self.body.block.args, write_capture)
        write_commands(printer, self.body)
        write(printer, " => ", TIMEPOINT)
        write_keyword_attributes(printer, self.attributes)

    def verify_(self) -> None:
        verify_same_count(resources=self.resources, sizes=self.resource_sizes)
        if tuple(self.body.block.arg_types) != tuple(self.resources.types):
            raise VerifyException("its body needs an argument of each resource's type")


class _GroupOp(IRDLOperation):
    body = region_def("single_block")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        body = parse_commands(parser)
        return cls.create(regions=[body], attributes=parse_keyword_attributes(parser))

    def print(self, printer: Printer) -> None:
        write_commands(printer, self.body)
        write_keyword_attributes(printer, self.attributes)

    def verify_(self) -> None:
        if self.body.block.args:
            raise VerifyException("its body takes no arguments")


@op_definition
class SerialOp(_GroupOp):
    name = "stream.cmd.serial"


@op_definition
class ConcurrentOp(_GroupOp):
    name = "stream.cmd.concurrent"


class CacheOp(IRDLOperation):
    """A hint to the caches about one range of a resource."""

    target = operand_def(ResourceType)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    target_length = operand_def(INDEX)


_RANGE = "$target `[` $target_offset `for` $target_length `]` `:`"
_TARGET = f"{sized('target')} attr-dict-with-keyword"


@op_definition
class FlushOp(CacheOp):
    name = "stream.cmd.flush"
    source_affinity = opt_prop_def(Attribute)
    assembly_format = f"(`to` `(` $source_affinity^ `)`)? {_RANGE} {_TARGET}"


@op_definition
class InvalidateOp(CacheOp):
    name = "stream.cmd.invalidate"
    source_affinity = opt_prop_def(Attribute)
    assembly_format = f"(`from` `(` $source_affinity^ `)`)? {_RANGE} {_TARGET}"


@op_definition
class DiscardOp(CacheOp):
    name = "stream.cmd.discard"
    assembly_format = f"{_RANGE} {_TARGET}"


@op_definition
class FillOp(IRDLOperation):
    name = "stream.cmd.fill"
    target = operand_def(ResourceType)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    target_length = operand_def(INDEX)
    value = operand_def()
    assembly_format = f"$value `,` {_RANGE} type($value) `->` {_TARGET}"


@op_definition
class CopyOp(IRDLOperation):
    name = "stream.cmd.copy"
    source = operand_def(ResourceType)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    target = operand_def(ResourceType)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    length = operand_def(INDEX)
    assembly_format = (
        "$source `[` $source_offset `]` `,` $target `[` $target_offset `]` `,` $length `:` "
        f"{sized('source')} `->` {_TARGET}"
    )


OPS = (YieldOp, ExecuteOp, SerialOp, ConcurrentOp, FlushOp, InvalidateOp, DiscardOp, FillOp, CopyOp)
