"""`stream.cmd.parameter.*`: moving bytes between resources and a model's named weights."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from hal_explore.dialects.definition import op_definition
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
    optional_clause,
    parse_keyword_attributes,
    write,
    write_clause,
    write_keyword_attributes,
)
from hal_explore.dialects.util import BufferType


class Reference(NamedTuple):
    """`%scope::%key[%offset]`, where the scope and the key are buffers of text."""

    scope: SSAValue | None
    key: SSAValue
    offset: SSAValue


class _Range(NamedTuple):
    """`%resource[%offset for %length] : type{%size}`."""

    resource: SSAValue
    size: SSAValue
    offset: SSAValue
    length: SSAValue


def parse_reference(parser: Parser) -> Reference:
    scope, key = None, parser.parse_operand(BufferType())
    if parser.parse_optional_punctuation(":"):
        parser.parse_punctuation(":")
        scope, key = key, parser.parse_operand(BufferType())
    with parser.in_square_brackets():
        return Reference(scope, key, parser.parse_operand(i64))


def write_reference(printer: Printer, reference: Reference) -> None:
    if reference.scope:
        write(printer, reference.scope, "::")
    write(printer, reference.key, "[", reference.offset, "]")


def _parse_range(parser: Parser) -> _Range:
    name = parser.parse_unresolved_operand()
    with parser.in_square_brackets():
        offset = parser.parse_operand(INDEX)
        parser.parse_keyword("for")
        length = parser.parse_operand(INDEX)
    parser.parse_punctuation(":")
    type, size = parse_sized_type(parser)
    return _Range(parser.resolve_operand(name, type), size, offset, length)


def _write_range(printer: Printer, part: _Range) -> None:
    write(printer, part.resource, "[", part.offset, " for ", part.length, "] : ")
    write_sized_type(printer, part.resource, part.size)


def _shared(parser: Parser, what: str, values: Sequence[SSAValue | None]) -> SSAValue | None:
    if len(set(values)) != 1:
        parser.raise_error(f"this op needs one {what} for all its rows")
    return values[0]


class ParameterOp(AffinityOp):
    """`on(...) await(...) => rows => !stream.timepoint`, with a row for each parameter."""

    IS_BATCH: ClassVar[bool] = True
    """Whether its rows are a list in braces. Otherwise it has one."""
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def references(self) -> Sequence[Reference]:
        raise NotImplementedError

    @classmethod
    def parse_rows(cls, parser: Parser) -> tuple[list["_Operand"], list[Sequence[Attribute]]]:
        """Its operands and result types, up to the timepoints."""
        raise NotImplementedError

    def write_row(self, printer: Printer, number: int) -> None:
        raise NotImplementedError

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        affinity = optional_clause(parser, "on", parser.parse_attribute)
        if awaited := optional_clause(parser, "await", lambda: parser.parse_operand(TIMEPOINT)):
            parse_arrow(parser)
        operands, types = cls.parse_rows(parser)
        parse_arrow(parser)
        return cls.build(
            operands=[*operands, awaited],
            properties={"affinity": affinity},
            result_types=[*types, parser.parse_type()],
            attributes=parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        write_clause(printer, "on", self.affinity)
        if self.operands[-1].type == TIMEPOINT:
            write(printer, " await(", self.operands[-1], ") =>")
        if self.IS_BATCH:
            printer.print_string(" {")
            with printer.indented():
                for number in range(len(self.references)):
                    printer.print_string(",\n" if number else "\n")
                    self.write_row(printer, number)
            printer.print_string("\n}")
        else:
            printer.print_string(" ")
            self.write_row(printer, 0)
        write(printer, " => ", TIMEPOINT)
        write_keyword_attributes(printer, self.attributes)


_Operand = SSAValue | Sequence[SSAValue] | None


def _reference_operands(parser: Parser, references: Sequence[Reference]) -> list[_Operand]:
    scope = _shared(parser, "scope", [reference.scope for reference in references])
    return [scope, [row.key for row in references], [row.offset for row in references]]


@op_definition
class LoadOp(ParameterOp):
    """Makes a resource of each parameter."""

    name = "stream.cmd.parameter.load"
    scope = opt_operand_def()
    keys = var_operand_def()
    offsets = var_operand_def(i64)
    sizes = var_operand_def(INDEX)
    await_timepoint = opt_operand_def(TIMEPOINT)
    resources = var_result_def(ResourceType)
    result_timepoint = result_def(TIMEPOINT)

    @property
    def references(self) -> Sequence[Reference]:
        return [Reference(self.scope, *row) for row in zip(self.keys, self.offsets, strict=True)]

    @classmethod
    def parse_rows(cls, parser: Parser) -> tuple[list[_Operand], list[Sequence[Attribute]]]:
        def parse_row() -> tuple[Reference, Attribute, SSAValue]:
            reference = parse_reference(parser)
            parser.parse_punctuation(":")
            return reference, *parse_sized_type(parser)

        rows = parser.parse_comma_separated_list(parser.Delimiter.BRACES, parse_row)
        operands = _reference_operands(parser, [reference for reference, _, _ in rows])
        return [*operands, [size for _, _, size in rows]], [[type for _, type, _ in rows]]

    def write_row(self, printer: Printer, number: int) -> None:
        write_reference(printer, Reference(self.scope, self.keys[number], self.offsets[number]))
        printer.print_string(" : ")
        write_sized_type(printer, self.resources[number], self.sizes[number])

    def verify_(self) -> None:
        verify_same_count(
            keys=self.keys, offsets=self.offsets, sizes=self.sizes, results=self.resources
        )


class TransferOp(ParameterOp):
    """Copies between parameters and ranges of one resource."""

    WRITES_PARAMETERS: ClassVar[bool]
    if TYPE_CHECKING:  # Each subclass defines these operands, in IREE's order for its direction.
        scope: SSAValue | None
        keys: Sequence[SSAValue]
        offsets: Sequence[SSAValue]
        resource: SSAValue
        resource_size: SSAValue
        resource_offsets: Sequence[SSAValue]
        lengths: Sequence[SSAValue]

    @property
    def references(self) -> Sequence[Reference]:
        return [Reference(self.scope, *row) for row in zip(self.keys, self.offsets, strict=True)]

    @classmethod
    def parse_rows(cls, parser: Parser) -> tuple[list[_Operand], list[Sequence[Attribute]]]:
        def parse_row() -> tuple[Reference, _Range]:
            if cls.WRITES_PARAMETERS:
                part = _parse_range(parser)
                parser.parse_punctuation("->")
                return parse_reference(parser), part
            reference = parse_reference(parser)
            parser.parse_punctuation("->")
            return reference, _parse_range(parser)

        braces = parser.Delimiter.BRACES
        rows = (
            parser.parse_comma_separated_list(braces, parse_row) if cls.IS_BATCH else [parse_row()]
        )
        parameters = _reference_operands(parser, [reference for reference, _ in rows])
        parts = [part for _, part in rows]
        resource: list[_Operand] = [
            _shared(parser, "resource", [part.resource for part in parts]),
            parts[0].size,
            [part.offset for part in parts],
            [part.length for part in parts],
        ]
        return (resource + parameters if cls.WRITES_PARAMETERS else parameters + resource), []

    def write_row(self, printer: Printer, number: int) -> None:
        reference = Reference(self.scope, self.keys[number], self.offsets[number])
        part = _Range(
            self.resource, self.resource_size, self.resource_offsets[number], self.lengths[number]
        )
        if self.WRITES_PARAMETERS:
            _write_range(printer, part)
            printer.print_string(" -> ")
            write_reference(printer, reference)
        else:
            write_reference(printer, reference)
            printer.print_string(" -> ")
            _write_range(printer, part)

    def verify_(self) -> None:
        verify_same_count(
            keys=self.keys, offsets=self.offsets, ranges=self.resource_offsets, lengths=self.lengths
        )
        if not self.IS_BATCH and len(self.keys) != 1:
            raise VerifyException("it takes one parameter")


class FromParametersOp(TransferOp):
    WRITES_PARAMETERS: ClassVar[bool] = False
    scope = opt_operand_def()
    keys = var_operand_def()
    offsets = var_operand_def(i64)
    resource = operand_def(ResourceType)
    resource_size = operand_def(INDEX)
    resource_offsets = var_operand_def(INDEX)
    lengths = var_operand_def(INDEX)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result_timepoint = result_def(TIMEPOINT)


class ToParametersOp(TransferOp):
    WRITES_PARAMETERS: ClassVar[bool] = True
    resource = operand_def(ResourceType)
    resource_size = operand_def(INDEX)
    resource_offsets = var_operand_def(INDEX)
    lengths = var_operand_def(INDEX)
    scope = opt_operand_def()
    keys = var_operand_def()
    offsets = var_operand_def(i64)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result_timepoint = result_def(TIMEPOINT)


@op_definition
class ReadOp(FromParametersOp):
    name = "stream.cmd.parameter.read"
    IS_BATCH: ClassVar[bool] = False


@op_definition
class GatherOp(FromParametersOp):
    name = "stream.cmd.parameter.gather"


@op_definition
class WriteOp(ToParametersOp):
    name = "stream.cmd.parameter.write"
    IS_BATCH: ClassVar[bool] = False


@op_definition
class ScatterOp(ToParametersOp):
    name = "stream.cmd.parameter.scatter"


OPS = (LoadOp, ReadOp, GatherOp, WriteOp, ScatterOp)
