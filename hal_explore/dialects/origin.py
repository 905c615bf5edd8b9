"""Where an op came from. Passes hand an op's origin on, so that errors name the user's line."""

import re
from bisect import bisect_right
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, cast

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, BuiltinAttribute, Data, Operation
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from hal_explore.errors import Error, Place

_OP_NAME = re.compile(r'"?[\w.$]*"?')


@dataclass(eq=False)
class Source:
    """A text that was read, and what it defines outside any op."""

    name: str
    text: str = field(repr=False)
    aliases: dict[str, str] = field(default_factory=dict[str, str], repr=False)
    """Each alias's definition as written, since opaque text mentions aliases by name."""
    alias_values: dict[str, Attribute] = field(default_factory=dict[str, Attribute], repr=False)
    metadata: list[str] = field(default_factory=list[str], repr=False)
    """The `{-# ... #-}` sections as written, which hold the resources."""
    contents: dict[Operation | None, Hashable] = field(
        default_factory=dict[Operation | None, Hashable], repr=False
    )
    """A cache key for each executable and host function. Ops with equal keys mean the same."""
    verified: set[Operation] = field(default_factory=set[Operation], repr=False)
    """The ops that were copied from an earlier parse, and so need no verifying."""
    opaque: frozenset[str] = frozenset()
    """Ops to keep as text, though we define them."""
    module: Operation | None = field(default=None, repr=False)
    """What it was read as. Passes work on copies, which this text no longer describes."""
    compile_flags: tuple[str, ...] = ()
    """If we had IREE compile this text, the flags that it goes on with."""

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.end() for match in re.finditer("\n", self.text)]

    def line(self, offset: int) -> int:
        return bisect_right(self._line_ends, offset) + 1

    def place(self, offset: int, width: int = 1) -> Place:
        return Place.at(self.name, self.text, offset, width)


class Position(NamedTuple):
    source: Source
    offset: int
    written: str = ""
    """The `loc(...)` that the text gave, if any."""


class Origin(Data[Position], BuiltinAttribute):
    """The location of an op that we read: the position of its name."""

    name = "origin"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Position:
        parser.raise_error("an origin has no syntax")

    def print_parameter(self, printer: Printer) -> None:
        place = self.data.source.place(self.data.offset)
        printer.print_string("loc(")
        printer.print_string_literal(place.file)
        printer.print_string(f":{place.line}:{place.column})")

    def print_builtin(self, printer: Printer) -> None:
        self.print_parameter(printer)


def location_at(position: Position) -> LocationAttr:
    return cast(LocationAttr, Origin(position))


def position_in(location: Attribute) -> Position | None:
    return location.data if isinstance(location, Origin) else None


def position_of(op: Operation | None) -> Position | None:
    """Where an op was read. One that another project's pass made takes its parent's position."""
    while op is not None and not isinstance(op.location, Origin):
        op = op.parent_op()
    return None if op is None else position_in(op.location)


def line_of(op: Operation) -> int | None:
    position = position_of(op)
    return position and position.source.line(position.offset)


def place_at(position: Position | None) -> Place | None:
    if position is None:
        return None
    name = _OP_NAME.match(position.source.text, position.offset)
    return position.source.place(position.offset, len(name[0]) if name else 1)


class OpError(Error, VerifyException):
    """An error that xDSL's own tools also know how to report."""


def error_at(op: Operation, message: str, hint: str | None = None) -> Error:
    return OpError(message, place_at(position_of(op)), hint)


def placed_at(op: Operation, error: Error) -> Error:
    """`error`, at `op` unless it names a place already."""
    if error.place:
        return error
    kind = OpError if type(error) is Error else type(error)
    return kind(error.message, place_at(position_of(op)), error.hint)
