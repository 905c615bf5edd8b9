"""IREE's `io_parameters` dialect: queue operations that bring weights into buffers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from hal_explore.dialects import util
from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.hal.directives import require_one_length
from hal_explore.dialects.hal.fence import FENCE
from hal_explore.dialects.hal.host_op import BUFFER
from hal_explore.dialects.hal.queue import QueueOp
from hal_explore.dialects.stream.parameter import Reference
from hal_explore.dialects.syntax import (
    INDEX,
    Printable,
    clause,
    parse_colon_type,
    parse_keyword_attributes,
    parse_typed_operands,
    write,
    write_clause,
    write_keyword_attributes,
)


class _Row(NamedTuple):
    """`%scope::%key[%offset]`, and the operands that follow it on its line."""

    scope: SSAValue | None
    key: SSAValue
    offset: SSAValue
    rest: Sequence[SSAValue]


def _parse_queue(parser: Parser) -> list[SSAValue]:
    with parser.in_angle_brackets():
        device = parse_typed_operands(parser)
    return [
        *device,
        clause(parser, "affinity", lambda: parser.parse_operand(i64)),
        clause(parser, "wait", lambda: parser.parse_operand(FENCE)),
        clause(parser, "signal", lambda: parser.parse_operand(FENCE)),
    ]


def _parse_rows(parser: Parser, parse_rest: Callable[[], Sequence[SSAValue]]) -> list[_Row]:
    def row() -> _Row:
        scope, key = None, parser.parse_operand(util.BufferType())
        if parser.parse_optional_punctuation(":"):
            parser.parse_punctuation(":")
            scope, key = key, parser.parse_operand(util.BufferType())
        with parser.in_square_brackets():
            offset = parser.parse_operand(i64)
        return _Row(scope, key, offset, parse_rest())

    start = parser.pos
    rows = parser.parse_comma_separated_list(parser.Delimiter.BRACES, row)
    if len({row.scope for row in rows}) != 1:
        parser.raise_error("expected one or more parameters, all of one scope", start)
    return rows


class ParameterOp(QueueOp):
    scope = opt_operand_def(util.BufferType)
    keys = var_operand_def(util.BufferType)
    offsets = var_operand_def(i64)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def references(self) -> list[Reference]:
        return [Reference(self.scope, *pair) for pair in zip(self.keys, self.offsets, strict=True)]

    def _print_queue(self, printer: Printer) -> None:
        write(printer, "<", self.device, " : ", self.device.type, ">")
        write_clause(printer, "affinity", self.queue_affinity)
        write_clause(printer, "wait", self.wait_fence)
        write_clause(printer, "signal", self.signal_fence)

    def _print_rows(self, printer: Printer, rests: Sequence[Sequence[Printable]]) -> None:
        scope = (self.scope, "::") if self.scope else ()
        printer.print_string(" {")
        for number, (key, offset) in enumerate(zip(self.keys, self.offsets, strict=True)):
            separator = "," if number else ""
            write(printer, separator, "\n  ", *scope, key, "[", offset, "]", *rests[number])
        printer.print_string("\n}")
        write_keyword_attributes(printer, self.attributes)


@op_definition
class LoadOp(ParameterOp):
    """Each parameter becomes a buffer of its own."""

    name = "io_parameters.load"
    memory_types = operand_def(i32)
    buffer_usage = operand_def(i32)
    lengths = var_operand_def(INDEX)
    buffers = var_result_def(BUFFER)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def length() -> list[SSAValue]:
            if parse_colon_type(parser) != BUFFER:
                parser.raise_error(f"a parameter is loaded as a {BUFFER}")
            with parser.in_braces():
                return [parser.parse_operand(INDEX)]

        queue = _parse_queue(parser)
        memory = [
            clause(parser, key, lambda: parser.parse_operand(i32)) for key in ("type", "usage")
        ]
        rows = _parse_rows(parser, length)
        keys, offsets = [row.key for row in rows], [row.offset for row in rows]
        return cls.build(
            operands=[*queue, rows[0].scope, keys, offsets, *memory, [row.rest[0] for row in rows]],
            result_types=[[BUFFER] * len(rows)],
            attributes=parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        self._print_queue(printer)
        write_clause(printer, "type", self.memory_types)
        write_clause(printer, "usage", self.buffer_usage)
        self._print_rows(printer, [(" : ", BUFFER, "{", length, "}") for length in self.lengths])

    def verify_(self) -> None:
        require_one_length(self, self.keys, self.offsets, self.lengths, self.buffers)


@op_definition
class GatherOp(ParameterOp):
    """Each parameter is copied to a range of one buffer."""

    name = "io_parameters.gather"
    target_buffer = operand_def(BUFFER)
    target_offsets = var_operand_def(INDEX)
    lengths = var_operand_def(INDEX)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def target() -> list[SSAValue]:
            parser.parse_punctuation("->")
            buffer = parser.parse_operand(BUFFER)
            with parser.in_square_brackets():
                offset = parser.parse_operand(INDEX)
                parser.parse_keyword("for")
                length = parser.parse_operand(INDEX)
            if parse_colon_type(parser) != BUFFER:
                parser.raise_error(f"parameters are gathered into a {BUFFER}")
            return [buffer, offset, length]

        queue, start = _parse_queue(parser), parser.pos
        rows = _parse_rows(parser, target)
        keys, offsets = [row.key for row in rows], [row.offset for row in rows]
        buffers, places, lengths = zip(*(row.rest for row in rows), strict=True)
        if len(set(buffers)) > 1:
            parser.raise_error("parameters are gathered into one buffer", start)
        return cls.build(
            operands=[*queue, rows[0].scope, keys, offsets, buffers[0], places, lengths],
            attributes=parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        self._print_queue(printer)
        targets = [
            (" -> ", self.target_buffer, "[", offset, " for ", length, "] : ", BUFFER)
            for offset, length in zip(self.target_offsets, self.lengths, strict=True)
        ]
        self._print_rows(printer, targets)

    def verify_(self) -> None:
        require_one_length(self, self.keys, self.offsets, self.target_offsets, self.lengths)


IoParameters = Dialect("io_parameters", [LoadOp, GatherOp])
