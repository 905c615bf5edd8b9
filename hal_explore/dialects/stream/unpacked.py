"""The `stream.resource` ops that allocation makes, and that the next few passes lay out."""

from typing import Self

from xdsl.dialects.builtin import ArrayAttr, IndexType, IntegerAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    opt_operand_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.stream.ties import UnallocatedOp
from hal_explore.dialects.stream.types import (
    TIMEPOINT,
    AffinityOp,
    ResourceType,
    parse_arrow,
    parse_sized_type,
    verify_same_count,
    write_sized_type,
)
from hal_explore.dialects.syntax import (
    INDEX,
    index_attr,
    optional_clause,
    parse_colon_type,
    parse_integers,
    parse_keyword_attributes,
    write,
    write_clause,
    write_keyword_attributes,
)


@op_definition
class PackOp(UnallocatedOp, AffinityOp):
    """Gives each slice an offset in one slab. Two may overlap if their lifetimes do not."""

    name = "stream.resource.pack"
    offset = opt_operand_def(INDEX)
    sizes = var_operand_def(INDEX)
    lifetime_intervals = prop_def(ArrayAttr[IntegerAttr])
    total_length = result_def(IndexType)
    packed_offsets = var_result_def(IndexType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def lifetimes(self) -> list[tuple[int, int]]:
        """The first and the last moment of each slice."""
        moments = [moment.value.data for moment in self.lifetime_intervals]
        return [*zip(moments[::2], moments[1::2], strict=True)]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        moments: list[int] = []

        def parse_slice() -> SSAValue:
            moments.extend(parse_integers(parser))
            parser.parse_punctuation("=")
            return parser.parse_operand(INDEX)

        affinity = optional_clause(parser, "on", parser.parse_attribute)
        offset = optional_clause(parser, "offset", lambda: parser.parse_operand(INDEX))
        parser.parse_keyword("slices")
        with parser.in_parens():
            sizes = parser.parse_comma_separated_list(parser.Delimiter.BRACES, parse_slice)
        intervals = ArrayAttr(map(index_attr, moments))
        return cls.build(
            operands=[offset, sizes],
            properties={"affinity": affinity, "lifetime_intervals": intervals},
            result_types=[parse_colon_type(parser), [INDEX] * len(sizes)],
            attributes=parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        write_clause(printer, "on", self.affinity)
        write_clause(printer, "offset", self.offset)
        with printer.delimited(" slices({", "\n}) : index"), printer.indented():
            rows = zip(self.lifetimes, self.sizes, strict=True)
            printer.print_list(rows, lambda row: write(printer, "\n[", row[0], "] = ", row[1]), ",")
        write_keyword_attributes(printer, self.attributes)

    def verify_(self) -> None:
        moments = self.lifetime_intervals.data
        verify_same_count(
            sizes=self.sizes, offsets=self.packed_offsets, starts=moments[::2], ends=moments[1::2]
        )


@op_definition
class ConstantsOp(UnallocatedOp, AffinityOp):
    name = "stream.resource.constants"
    result_sizes = var_operand_def(INDEX)
    values = prop_def(ArrayAttr[Attribute])
    outputs = var_result_def(ResourceType)
    result_timepoint = result_def(TIMEPOINT)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_constant() -> tuple[Attribute, SSAValue, Attribute]:
            type, size = parse_sized_type(parser)
            parser.parse_punctuation("=")
            return type, size, parser.parse_attribute()

        affinity = optional_clause(parser, "on", parser.parse_attribute)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        rows = parser.parse_comma_separated_list(parser.Delimiter.NONE, parse_constant)
        parse_arrow(parser)
        return cls.build(
            operands=[[size for _, size, _ in rows]],
            properties={"affinity": affinity, "values": ArrayAttr(value for _, _, value in rows)},
            result_types=[[type for type, _, _ in rows], parser.parse_type()],
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        def write_constant(number: int) -> None:
            printer.print_string("\n")
            write_sized_type(printer, self.outputs[number], self.result_sizes[number])
            write(printer, " = ", self.values.data[number])

        write_clause(printer, "on", self.affinity)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" :")
        with printer.indented():
            printer.print_list(range(len(self.outputs)), write_constant, ",")
            write(printer, "\n=> ", TIMEPOINT)

    def verify_(self) -> None:
        verify_same_count(results=self.outputs, sizes=self.result_sizes, values=self.values.data)


OPS = (PackOp, ConstantsOp)
