"""`stream.cmd.dispatch`: the command that launches a kernel."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, SymbolRefAttr, i32
from xdsl.ir import SSAValue
from xdsl.irdl import AttrSizedOperandSegments, IRDLOperation, prop_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.stream.types import (
    ResourceType,
    parse_sized_type,
    verify_same_count,
    write_sized_type,
)
from hal_explore.dialects.syntax import (
    INDEX,
    parse_entry_points,
    parse_keyword_attributes,
    parse_optional_indices,
    parse_typed_operands,
    write,
    write_entry_points,
    write_keyword_attributes,
)

_ACCESS_BITS = {"ro": 1, "wo": 2, "rw": 3}
_ACCESS_ATTRS = {keyword: IntegerAttr(bits, i32) for keyword, bits in _ACCESS_BITS.items()}
_ACCESS_KEYWORDS = {bits: keyword for keyword, bits in _ACCESS_BITS.items()}


class DispatchBinding(NamedTuple):
    access: str
    """What the dispatch claims to do to the range: `ro`, `wo` or `rw`."""
    resource: SSAValue
    size: SSAValue
    offset: SSAValue
    length: SSAValue


def _parse_binding(parser: Parser) -> DispatchBinding:
    """Read `ro %resource[%offset for %length] : type{%size}`."""
    access, name = parser.parse_keyword_in(_ACCESS_BITS), parser.parse_unresolved_operand()
    parser.parse_punctuation("[")
    offset = parser.parse_operand(INDEX)
    parser.parse_keyword("for")
    length = parser.parse_operand(INDEX)
    parser.parse_punctuation("]")
    parser.parse_punctuation(":")
    type, size = parse_sized_type(parser)
    return DispatchBinding(access, parser.resolve_operand(name, type), size, offset, length)


@op_definition
class DispatchOp(IRDLOperation):
    name = "stream.cmd.dispatch"
    workload = var_operand_def(INDEX)
    constants = var_operand_def()
    resources = var_operand_def(ResourceType)
    resource_sizes = var_operand_def(INDEX)
    resource_offsets = var_operand_def(INDEX)
    resource_lengths = var_operand_def(INDEX)
    entry_points = prop_def(ArrayAttr[SymbolRefAttr])
    """The same export in each variant, as `@executable::@variant::@export`."""
    resource_accesses = prop_def(ArrayAttr[IntegerAttr])
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def executable(self) -> str:
        return self.entry_points.data[0].root_reference.data

    @property
    def export(self) -> str:
        nested = self.entry_points.data[0].nested_references.data
        if not nested:
            raise error_at(self, "a dispatch names an export as @executable::@variant::@export")
        return nested[-1].data

    @property
    def bindings(self) -> list[DispatchBinding]:
        accesses = [_ACCESS_KEYWORDS[bits.value.data] for bits in self.resource_accesses]
        ranges = self.resources, self.resource_sizes, self.resource_offsets, self.resource_lengths
        return list(map(DispatchBinding, accesses, *ranges))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        entry_points = parse_entry_points(parser)
        workload = parse_optional_indices(parser, parser.Delimiter.SQUARE)
        constants: Sequence[SSAValue] = ()
        if parser.parse_optional_punctuation("("):
            constants = parse_typed_operands(parser)
            parser.parse_punctuation(")")
        bindings = parser.parse_comma_separated_list(
            parser.Delimiter.BRACES, lambda: _parse_binding(parser)
        )
        return cls.build(
            operands=[
                workload,
                constants,
                [binding.resource for binding in bindings],
                [binding.size for binding in bindings],
                [binding.offset for binding in bindings],
                [binding.length for binding in bindings],
            ],
            properties={
                "entry_points": entry_points,
                "resource_accesses": ArrayAttr(_ACCESS_ATTRS[row.access] for row in bindings),
            },
            attributes=parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        def write_binding(binding: DispatchBinding) -> None:
            write(printer, f"\n{binding.access} ", binding.resource)
            write(printer, "[", binding.offset, " for ", binding.length, "] : ")
            write_sized_type(printer, binding.resource, binding.size)

        write_entry_points(printer, self.entry_points)
        if self.workload:
            write(printer, "[", self.workload, "]")
        if self.constants:
            write(printer, "(", self.constants, " : ", self.constants.types, ")")
        printer.print_string(" {")
        with printer.indented():
            printer.print_list(self.bindings, write_binding, ",")
        printer.print_string("\n}")
        write_keyword_attributes(printer, self.attributes)

    def verify_(self) -> None:
        if not self.entry_points.data:
            raise VerifyException("it names no export")
        if any(bits.value.data not in _ACCESS_KEYWORDS for bits in self.resource_accesses):
            raise VerifyException("an access is 1 (read), 2 (write) or 3 (both)")
        verify_same_count(
            resources=self.resources,
            sizes=self.resource_sizes,
            offsets=self.resource_offsets,
            lengths=self.resource_lengths,
            accesses=self.resource_accesses.data,
        )
