"""Ways to define an op."""

from functools import cache
from typing import TypeVar

from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation, OpDef, get_accessors_from_op_def
from xdsl.irdl.declarative_assembly_format import FormatProgram
from xdsl.parser import Parser
from xdsl.printer import Printer

_Op = TypeVar("_Op", bound=IRDLOperation)


class SharedOperandsOp(IRDLOperation):
    """A base class whose operands come before those of its subclasses. xDSL would put them after."""


def op_definition(kind: type[_Op]) -> type[_Op]:
    """xDSL's `irdl_op_definition`, except that the assembly format is compiled on first use.

    Compiling it costs ten times as much as the rest of a definition, and a program uses few ops.
    """
    definition = OpDef.from_pyrdl(kind)
    if issubclass(kind, SharedOperandsOp):
        order = [name for base in reversed(kind.__mro__) for name in vars(base)]
        definition.operands.sort(key=lambda operand: order.index(operand[0]))
    text, definition.assembly_format = definition.assembly_format, None
    members = get_accessors_from_op_def(definition, kind.verify_)
    if text is not None:
        program = cache(lambda: FormatProgram.from_str(text, definition))

        def parse(cls: type[_Op], parser: Parser) -> _Op:
            return program().parse(parser, cls)

        def print(self: _Op, printer: Printer) -> None:
            program().print(printer, self)

        members |= {"parse": classmethod(parse), "print": print}
    for name, member in members.items():
        setattr(kind, name, member)
    return kind


class OwnLayoutOp(IRDLOperation):
    """An op whose properties or regions we lay out differently from IREE's generic form."""

    @classmethod
    def adopt(cls, generic: Operation) -> None:
        """Rewrite an op that was read in generic form to our layout, in place."""
        raise NotImplementedError
