"""What the `stream.tensor` and `stream.async` ops of the stages before allocation share."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, SymbolRefAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    base,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.irdl.declarative_assembly_format import (
    CustomDirective,
    ParsingState,
    PrintingState,
    irdl_custom_directive,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from hal_explore.dialects.definition import SharedOperandsOp
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.signatures import UNTIED
from hal_explore.dialects.stream.ties import UnallocatedOp
from hal_explore.dialects.stream.types import ResourceType, sized
from hal_explore.dialects.syntax import (
    INDEX,
    index_attr,
    optional_clause,
    parse_entry_points,
    parse_optional_indices,
    write,
    write_clause,
    write_entry_points,
)


@irdl_custom_directive
class Tie(CustomDirective):
    """`%target as`, before the type of a result."""

    def parse(self, parser: Parser, state: ParsingState) -> None:
        if parser.parse_optional_unresolved_operand():
            parser.parse_keyword("as")

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        write(printer, " ", op.operands[0], " as")
        state.should_emit_space, state.last_was_punctuation = True, False


TIED_TARGET = f"custom<Tie>() {sized('target')} attr-dict-with-keyword"


class UpdatingOp(UnallocatedOp, SharedOperandsOp):
    """Its result is its target, with a part of it changed."""

    WRITES_TIED_OPERANDS: ClassVar[bool] = True
    T: ClassVar = VarConstraint("T", base(ResourceType))
    target = operand_def(T)
    result = result_def(T)
    custom_directives = (Tie,)

    @property
    def ties(self) -> Sequence[int]:
        return [0]


def parse_size(parser: Parser) -> SSAValue:
    with parser.in_braces():
        return parser.parse_operand(INDEX)


class TiedResults:
    """Reads results that are each `T{%size}`, `%operand{%size}` or `%operand as T{%size}`."""

    def __init__(
        self, parser: Parser, names: Sequence[UnresolvedOperand], operands: Sequence[SSAValue]
    ) -> None:
        self._parser, self._operands = parser, operands
        self._names = [(name.operand_name, name.index) for name in names]
        self.types: list[Attribute] = []
        self.sizes: list[SSAValue] = []
        self._ties: list[int] = []

    def parse_all(self) -> None:
        parser = self._parser
        if parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, self.parse) is None:
            self.parse()

    def parse(self) -> None:
        parser, tie = self._parser, UNTIED
        if name := parser.parse_optional_unresolved_operand():
            if (name.operand_name, name.index) not in self._names:
                parser.raise_error("a result can only be tied to an operand", name.span)
            tie = self._names.index((name.operand_name, name.index))
        has_type = name is None or parser.parse_optional_keyword("as")
        self.types.append(parser.parse_type() if has_type else self._operands[tie].type)
        self.sizes.append(parse_size(parser))
        self._ties.append(tie)

    @property
    def tied_operands(self) -> Attribute | None:
        if all(tie == UNTIED for tie in self._ties):
            return None
        return ArrayAttr(map(index_attr, self._ties))


class TyingOp(UnallocatedOp, SharedOperandsOp):
    """Any of its outputs may be tied to one of its arguments."""

    tied_operands = opt_prop_def(ArrayAttr[IntegerAttr])
    affinity = opt_prop_def(Attribute)
    outputs = var_result_def(ResourceType)

    def tied_arguments(self) -> list[int]:
        """For each output, the number of its argument, or `UNTIED`."""
        given = [tie.value.data for tie in self.tied_operands or ()]
        return (given + [UNTIED] * len(self.outputs))[: len(self.outputs)]

    def write_output(
        self, printer: Printer, number: int, arguments: Sequence[SSAValue], size: SSAValue
    ) -> None:
        tie, type = self.tied_arguments()[number], self.outputs[number].type
        if tie == UNTIED:
            write(printer, type)
        elif arguments[tie].type == type:
            write(printer, arguments[tie])
        else:
            write(printer, arguments[tie], " as ", type)
        write(printer, "{", size, "}")

    def verify_ties(self, arguments: Sequence[SSAValue]) -> None:
        allowed = [UNTIED, *(n for n, value in enumerate(arguments) if is_resource(value))]
        if any(tie not in allowed for tie in self.tied_arguments()):
            raise VerifyException("a result can only be tied to a resource among its operands")


def is_resource(value: SSAValue) -> bool:
    return isinstance(value.type, ResourceType)


class DispatchingOp(TyingOp):
    """Its kernel takes the arguments, and then each output that is not tied to one of them."""

    WRITES_TIED_OPERANDS: ClassVar[bool] = True
    workload = var_operand_def(INDEX)
    arguments = var_operand_def()
    argument_sizes = var_operand_def(INDEX)
    entry_points = prop_def(ArrayAttr[SymbolRefAttr])

    @property
    def ties(self) -> Sequence[int]:
        return [tie if tie == UNTIED else len(self.workload) + tie for tie in self.tied_arguments()]

    @property
    def resources(self) -> list[SSAValue]:
        return [*filter(is_resource, self.arguments)]

    @staticmethod
    def parse_callee(parser: Parser) -> tuple[dict[str, Attribute | None], Sequence[SSAValue]]:
        """Read `on(...) @executable::@export[%workload]`, as properties and the workload."""
        properties = {
            "affinity": optional_clause(parser, "on", parser.parse_attribute),
            "entry_points": parse_entry_points(parser),
        }
        return properties, parse_optional_indices(parser, parser.Delimiter.SQUARE)

    def write_callee(self, printer: Printer) -> None:
        write_clause(printer, "on", self.affinity)
        write_entry_points(printer, self.entry_points)
        if self.workload:
            write(printer, "[", self.workload, "]")

    def verify_call(self) -> None:
        if not self.entry_points.data or not self.entry_points.data[0].nested_references.data:
            raise error_at(self, "a dispatch names an export as @executable::@export")
        self.verify_ties(self.arguments)


def in_parens_unless_one(printer: Printer, count: int) -> AbstractContextManager[None]:
    return nullcontext() if count == 1 else printer.in_parens()
