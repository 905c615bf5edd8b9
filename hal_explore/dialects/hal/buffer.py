"""`hal.buffer.*`, and the ops that lead from a device to its allocator."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, Pure

from hal_explore.dialects.definition import OwnLayoutOp, op_definition
from hal_explore.dialects.hal.attributes import DeviceType
from hal_explore.dialects.hal.flags import MEMORY_TYPES, USAGES, Flags, FlagsAttr, adopt_flags
from hal_explore.dialects.hal.host_op import ALLOCATOR, BUFFER, RESULT, Folds, ImportOp, receiver
from hal_explore.dialects.syntax import (
    INDEX,
    clause,
    parse_keyword_attributes,
    parse_typed_operands,
    write,
    write_keyword_attributes,
)


@op_definition
class SubspanOp(ImportOp):
    name = "hal.buffer.subspan"
    PARAMETERS: ClassVar = ("source_buffer", "source_offset", "length")
    source_buffer = operand_def(BUFFER)
    source_offset = operand_def(INDEX)
    length = operand_def(INDEX)
    result = result_def(BUFFER)
    traits = traits_def(Pure())
    assembly_format = f"{receiver('source_buffer')} `` `[` $source_offset `,` $length `]` {RESULT}"


@op_definition
class LengthOp(ImportOp):
    name = "hal.buffer.length"
    PARAMETERS: ClassVar = ("buffer",)
    buffer = operand_def(BUFFER)
    result = result_def(INDEX)
    traits = traits_def(Pure(), Folds())
    assembly_format = f"{receiver('buffer')} {RESULT}"


@op_definition
class AllocatorOp(ImportOp):
    name = "hal.buffer.allocator"
    PARAMETERS: ClassVar = ("buffer",)
    buffer = operand_def(BUFFER)
    result = result_def(ALLOCATOR)
    traits = traits_def(Pure(), Folds())
    assembly_format = f"{receiver('buffer')} {RESULT}"


@op_definition
class LoadOp(IRDLOperation):
    name = "hal.buffer.load"
    buffer = operand_def(BUFFER)
    offset = operand_def(INDEX)
    result = result_def()
    traits = traits_def(MemoryReadEffect())
    assembly_format = f"{receiver('buffer')} `` `[` $offset `]` {RESULT}"


@op_definition
class StoreOp(IRDLOperation):
    name = "hal.buffer.store"
    value = operand_def()
    buffer = operand_def(BUFFER)
    offset = operand_def(INDEX)
    assembly_format = (
        f"{receiver('buffer')} `` `[` $offset `]` "
        "`value` `(` $value `:` type($value) `)` attr-dict-with-keyword"
    )


@op_definition
class AssertOp(ImportOp, OwnLayoutOp):
    name = "hal.buffer.assert"
    PARAMETERS: ClassVar = (
        "buffer",
        "message",
        "allocator",
        "minimum_length",
        "memory_types",
        "buffer_usage",
    )
    buffer = operand_def(BUFFER)
    allocator = operand_def(ALLOCATOR)
    minimum_length = operand_def(INDEX)
    message = prop_def(StringAttr)
    memory_types = prop_def(FlagsAttr, prop_name="type")
    buffer_usage = prop_def(FlagsAttr, prop_name="usage")

    @classmethod
    def adopt(cls, generic: Operation) -> None:
        adopt_flags(generic, MEMORY_TYPES, theirs="memory_types", ours="type")
        adopt_flags(generic, USAGES, theirs="buffer_usage", ours="usage")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_angle_brackets():
            operands = [*parse_typed_operands(parser)]
        message = StringAttr(clause(parser, "message", parser.parse_str_literal))
        operands += clause(parser, "allocator", lambda: parse_typed_operands(parser))
        operands.append(clause(parser, "minimum_length", lambda: parser.parse_operand(INDEX)))
        properties = {
            "message": message,
            "type": FlagsAttr(clause(parser, "type", lambda: Flags.parse(parser, MEMORY_TYPES))),
            "usage": FlagsAttr(clause(parser, "usage", lambda: Flags.parse(parser, USAGES))),
        }
        return cls.create(
            operands=operands, properties=properties, attributes=parse_keyword_attributes(parser)
        )

    def print(self, printer: Printer) -> None:
        write(printer, "<", self.buffer, " : ", BUFFER, "> message(", self.message, ")")
        write(
            printer,
            " allocator(",
            self.allocator,
            " : ",
            ALLOCATOR,
            ") minimum_length(",
            self.minimum_length,
        )
        write(printer, f") type({self.memory_types.data}) usage({self.buffer_usage.data})")
        write_keyword_attributes(printer, self.attributes)


@op_definition
class SharedDeviceOp(ImportOp):
    name = "hal.ex.shared_device"
    result = result_def(DeviceType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"


@op_definition
class GetDeviceOp(ImportOp):
    name = "hal.devices.get"
    PARAMETERS: ClassVar = ("index",)
    index = operand_def(INDEX)
    result = result_def(DeviceType)
    traits = traits_def(Pure())
    assembly_format = "$index attr-dict `:` type($result)"


@op_definition
class DeviceAllocatorOp(ImportOp):
    name = "hal.device.allocator"
    PARAMETERS: ClassVar = ("device",)
    device = operand_def(DeviceType)
    result = result_def(ALLOCATOR)
    traits = traits_def(Pure())
    assembly_format = f"{receiver('device')} {RESULT}"


OPS = (
    SubspanOp,
    LengthOp,
    AllocatorOp,
    LoadOp,
    StoreOp,
    AssertOp,
    SharedDeviceOp,
    GetDeviceOp,
    DeviceAllocatorOp,
)
