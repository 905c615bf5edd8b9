"""Ops, attributes and types that we do not define. They keep their text and print back as it."""

from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple, cast

from xdsl.dialects.builtin import StringAttr, UnregisteredOp
from xdsl.ir import Attribute, BuiltinAttribute, Data, Operation, TypeAttribute
from xdsl.irdl import traits_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import OpTrait

from hal_explore.dialects.origin import error_at
from hal_explore.errors import Error

_REFUSED = "opaque.refused"


class OpaqueAttr(Data[str], BuiltinAttribute):
    """An attribute's whole text."""

    name = "opaque"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        parser.raise_error("only the reader makes opaque attributes")

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data)

    def print_builtin(self, printer: Printer) -> None:
        self.print_parameter(printer)


@dataclass(frozen=True)
class TypedOpaqueAttr(OpaqueAttr):
    """One whose text ends in `: type`."""

    type: Attribute


class OpaqueType(OpaqueAttr, TypeAttribute):
    """A type's whole text."""


UNKNOWN_TYPE = OpaqueType("!opaque.unknown")
"""The type of a value that an opaque op defines, until an op that we define uses it."""


class Hole(NamedTuple):
    """Where an opaque op's text mentions a part of the op."""

    kind: Literal["operand", "successor", "region", "argument"]
    number: int
    region: int = 0


class Template(Data[tuple[str | Hole, ...]]):
    """All that follows an opaque op's name."""

    name = "opaque.template"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[str | Hole, ...]:
        parser.raise_error("only the reader makes templates")

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string_literal(
                "".join(p if isinstance(p, str) else "_" for p in self.data)
            )


class OpaqueOp(Operation):
    """An op with real operands, results, successors and regions, and no known meaning."""

    traits = traits_def()

    @classmethod
    def has_trait(
        cls, trait: type[OpTrait] | OpTrait, *, value_if_unregistered: bool = True
    ) -> bool:
        return value_if_unregistered

    @property
    def pieces(self) -> tuple[str | Hole, ...]:
        return cast(Template, self.properties["template"]).data

    def print(self, printer: Printer) -> None:
        in_header = {p.region for p in self.pieces if isinstance(p, Hole) and p.kind == "argument"}
        for piece in self.pieces:
            match piece:
                case str():
                    printer.print_string(piece)
                case Hole("operand", number):
                    printer.print_ssa_value(self.operands[number])
                case Hole("successor", number):
                    printer.print_block_name(self.successors[number])
                case Hole("argument", number, region):
                    printer.print_ssa_value(self.regions[region].blocks[0].args[number])
                case Hole(_, number):
                    printer.print_region(
                        self.regions[number],
                        print_entry_block_args=number not in in_header,
                        print_empty_block=False,
                    )


@cache
def opaque_op_class(name: str) -> type[OpaqueOp]:
    return type("OpaqueOp", (OpaqueOp,), {"name": name})


def is_opaque(op: Operation) -> bool:
    return isinstance(op, OpaqueOp | UnregisteredOp)


def name_of(op: Operation) -> str:
    return op.op_name.data if isinstance(op, UnregisteredOp) else op.name


def mark_refused(op: Operation, why: str) -> None:
    """Note, in a copy of the program, what `cannot_run` should say if a call reaches the op."""
    op.attributes[_REFUSED] = StringAttr(why)


def why_refused(op: Operation) -> str | None:
    why = op.attributes.get(_REFUSED)
    return why.data if isinstance(why, StringAttr) else None


def cannot_run(op: Operation, why: str = "", hint: str = "") -> Error:
    return error_at(
        op,
        f"cannot run '{name_of(op)}'{why and ' '}{why}",
        hint or "it can be read and shown; docs/supported-ir.md lists what can run",
    )
