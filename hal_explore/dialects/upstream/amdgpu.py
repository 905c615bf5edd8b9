"""The `amdgpu` ops that only relabel memory."""

from typing import Self

from xdsl.dialects.builtin import IntegerAttr, IntegerType, UnitAttr, i1, i64
from xdsl.irdl import AttrSizedOperandSegments, operand_def, opt_operand_def, opt_prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.syntax import (
    optional_clause,
    parse_colon_type,
    parse_unit,
    write,
    write_clause,
    write_unit,
)
from hal_explore.dialects.upstream.memref import CastOp


@op_definition
class BufferCastOp(CastOp):
    """The same elements, behind a buffer descriptor. The stride is a hint for the cache."""

    name = "amdgpu.fat_raw_buffer_cast"
    source = operand_def()  # Again, since xDSL puts inherited operands last.
    valid_bytes = opt_operand_def()
    swizzle_stride = opt_operand_def()
    checks_bounds = opt_prop_def(IntegerAttr.constr(i1), prop_name="boundsCheck")
    resets_offset = opt_prop_def(UnitAttr, prop_name="resetOffset")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        name = parser.parse_unresolved_operand()
        valid = optional_clause(parser, "validBytes", lambda: parser.parse_operand(i64))
        stride = optional_clause(
            parser, "cacheSwizzleStride", lambda: parser.parse_operand(IntegerType(14))
        )
        properties = {
            "boundsCheck": optional_clause(parser, "boundsCheck", parser.parse_attribute),
            "resetOffset": parse_unit(parser, "resetOffset"),
        }
        attributes = parser.parse_optional_attr_dict()
        (source,) = parser.resolve_operands([name], [parse_colon_type(parser)], start)
        parser.parse_keyword("to")
        return cls.build(
            operands=[source, valid, stride],
            properties=properties,
            attributes=attributes,
            result_types=[parser.parse_type()],
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.source)
        write_clause(printer, "validBytes", self.valid_bytes)
        write_clause(printer, "cacheSwizzleStride", self.swizzle_stride)
        write_clause(printer, "boundsCheck", self.checks_bounds)
        write_unit(printer, "resetOffset", self.resets_offset)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.source.type, " to ", self.result.type)


OPS = (BufferCastOp,)
