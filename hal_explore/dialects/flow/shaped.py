"""Tensors whose dynamic extents are operands, written `tensor<?x4xf32>{%rows}`."""

from collections.abc import Iterable, Sequence
from itertools import islice

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import shape_of
from hal_explore.dialects.syntax import parse_optional_indices, write


def dims_format(dims: str) -> str:
    return f"(`` `{{` ${dims}^ `}}`)?"


def shaped(value: str, dims: str = "") -> str:
    """The assembly format of a value's type and its dynamic extents."""
    return f"type(${value}) {dims_format(dims or f'{value}_dims')}"


def parse_dims(parser: Parser, type: Attribute) -> Sequence[SSAValue]:
    """Braces after a static type open something else, such as a region."""
    if DYNAMIC_INDEX not in shape_of(type):
        return ()
    return parse_optional_indices(parser, parser.Delimiter.BRACES)


def parse_shaped_type(parser: Parser) -> tuple[Attribute, Sequence[SSAValue]]:
    type = parser.parse_type()
    return type, parse_dims(parser, type)


def write_dims(printer: Printer, dims: Sequence[SSAValue]) -> None:
    if dims:
        write(printer, "{", dims, "}")


def write_shaped_type(printer: Printer, value: SSAValue, dims: Sequence[SSAValue]) -> None:
    write(printer, value.type)
    write_dims(printer, dims)


def with_dims(
    values: Iterable[SSAValue], dims: Iterable[SSAValue]
) -> list[tuple[SSAValue, list[SSAValue]]]:
    """Each value with its own extents, from the one list that an op has for them all."""
    remaining = iter(dims)
    return [
        (value, [*islice(remaining, shape_of(value.type).count(DYNAMIC_INDEX))]) for value in values
    ]


def verify_dims(op: Operation, values: Iterable[SSAValue], dims: Sequence[SSAValue]) -> None:
    wanted = sum(shape_of(value.type).count(DYNAMIC_INDEX) for value in values)
    if wanted != len(dims):
        raise error_at(
            op,
            f"{op.name} has {wanted} dynamic dimensions but gives {len(dims)} of them",
            "give one index for each '?', in braces after the type",
        )
