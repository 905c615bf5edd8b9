"""`stream.resource.*` and `stream.file.*`: allocating memory, and moving bytes into it."""

from typing import Self

from xdsl.dialects.builtin import UnitAttr, i1, i64
from xdsl.irdl import IRDLOperation, operand_def, opt_operand_def, opt_prop_def, result_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.stream.types import (
    AWAIT,
    FILE,
    ON,
    RESULT_TIMEPOINT,
    TIMEPOINT,
    AffinityOp,
    ResourceType,
    parse_sized_type,
    sized,
    write_sized_type,
)
from hal_explore.dialects.syntax import (
    INDEX,
    optional_clause,
    parse_colon_type,
    parse_inherent,
    parse_unit,
    write,
    write_clause,
    write_inherent,
    write_unit,
)


@op_definition
class AllocOp(AffinityOp):
    name = "stream.resource.alloc"
    storage_size = operand_def(INDEX)
    uninitialized = opt_prop_def(UnitAttr)
    affinity_first = opt_prop_def(UnitAttr)
    """Set when `on(...)` comes before `uninitialized`, as it did in 2024."""
    result = result_def(ResourceType)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        early = optional_clause(parser, "on", parser.parse_attribute)
        uninitialized = parse_unit(parser, "uninitialized")
        properties = {
            "uninitialized": uninitialized,
            "affinity": early or optional_clause(parser, "on", parser.parse_attribute),
            "affinity_first": UnitAttr() if early and uninitialized else None,
        }
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type, size = parse_sized_type(parser)
        return cls.build(
            operands=[size], properties=properties, attributes=attributes, result_types=[type]
        )

    def print(self, printer: Printer) -> None:
        if self.affinity_first:
            write_clause(printer, "on", self.affinity)
        write_unit(printer, "uninitialized", self.uninitialized)
        if not self.affinity_first:
            write_clause(printer, "on", self.affinity)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        write_sized_type(printer, self.result, self.storage_size)


@op_definition
class AllocaOp(AffinityOp):
    name = "stream.resource.alloca"
    storage_size = operand_def(INDEX)
    await_timepoint = opt_operand_def(TIMEPOINT)
    indeterminate_lifetime = opt_prop_def(UnitAttr)
    result = result_def(ResourceType)
    result_timepoint = result_def(TIMEPOINT)
    assembly_format = (
        f"`uninitialized` (`indeterminate` $indeterminate_lifetime^)? {ON} {AWAIT}:(`:`)? "
        f"attr-dict {sized('result', 'storage_size')} {RESULT_TIMEPOINT}"
    )


@op_definition
class DeallocaOp(AffinityOp):
    name = "stream.resource.dealloca"
    operand = operand_def(ResourceType)
    operand_size = operand_def(INDEX)
    await_timepoint = opt_operand_def(TIMEPOINT)
    prefer_origin = opt_prop_def(UnitAttr)
    result_timepoint = result_def(TIMEPOINT)
    assembly_format = (
        f"(`origin` $prefer_origin^)? {ON} {AWAIT}? $operand `:` {sized('operand')} "
        f"{RESULT_TIMEPOINT} attr-dict"
    )


@op_definition
class SizeOp(AffinityOp):
    name = "stream.resource.size"
    operand = operand_def(ResourceType)
    result = result_def(INDEX)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        properties = parse_inherent(parser, ["affinity"])
        attributes = parser.parse_optional_attr_dict()
        operand = parser.resolve_operand(name, parse_colon_type(parser))
        return cls.create(
            operands=[operand], properties=properties, attributes=attributes, result_types=[INDEX]
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operand)
        write_inherent(printer, self.properties)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.operand.type)


@op_definition
class SubviewOp(IRDLOperation):
    name = "stream.resource.subview"
    source = operand_def(ResourceType)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    result_size = operand_def(INDEX)
    result = result_def(ResourceType)
    assembly_format = (
        f"$source `[` $source_offset `]` `:` {sized('source')} `->` {sized('result')} "
        "attr-dict-with-keyword"
    )


@op_definition
class TryMapOp(AffinityOp):
    name = "stream.resource.try_map"
    source = operand_def()
    source_offset = operand_def(INDEX)
    result_size = operand_def(INDEX)
    did_map = result_def(i1)
    result = result_def(ResourceType)
    assembly_format = (
        f"{ON} $source `[` $source_offset `]` `:` type($source) `->` type($did_map) `,` "
        f"{sized('result')} attr-dict-with-keyword"
    )


class LoadingOp(IRDLOperation):
    """Reads one value at a byte offset of a resource, before or after allocation."""

    source = operand_def(ResourceType)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    result = result_def()
    assembly_format = (
        f"$source `[` $source_offset `]` `:` {sized('source')} `->` type($result) "
        "attr-dict-with-keyword"
    )


@op_definition
class LoadOp(LoadingOp):
    name = "stream.resource.load"


@op_definition
class StoreOp(IRDLOperation):
    name = "stream.resource.store"
    target = operand_def(ResourceType)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    value = operand_def()
    assembly_format = (
        f"$value `,` $target `[` $target_offset `]` `:` type($value) `->` {sized('target')} "
        "attr-dict-with-keyword"
    )


@op_definition
class FileConstantOp(AffinityOp):
    name = "stream.file.constant"
    source = operand_def()
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    source_length = operand_def(INDEX)
    result = result_def(FILE)
    assembly_format = (
        f"{ON} $source `[` $source_offset `for` $source_length `]` `:` {sized('source')} "
        "`->` type($result) attr-dict-with-keyword"
    )


@op_definition
class FileReadOp(AffinityOp):
    name = "stream.file.read"
    source = operand_def(FILE)
    source_offset = operand_def(i64)
    target = operand_def(ResourceType)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    length = operand_def(INDEX)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result_timepoint = result_def(TIMEPOINT)
    assembly_format = (
        f"{ON} {AWAIT}:(`:`)? $source `[` $source_offset `]` `,` $target `[` $target_offset `]` "
        f"`,` $length `:` type($source) `->` {sized('target')} {RESULT_TIMEPOINT} "
        "attr-dict-with-keyword"
    )


OPS = (
    *(AllocOp, AllocaOp, DeallocaOp, SizeOp, SubviewOp, TryMapOp, LoadOp, StoreOp),
    *(FileConstantOp, FileReadOp),
)
