"""Functions, initializers and calls."""

from typing import Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, OpResult
from xdsl.irdl import (
    IRDLOperation,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, SymbolOpInterface

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.opaque import UNKNOWN_TYPE
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.signatures import UNTIED, parse_function, print_function, write_body
from hal_explore.dialects.syntax import (
    index_attr,
    parse_inherent,
    parse_keyword_attributes,
    write,
    write_keyword_attributes,
    write_properties,
)


class FunctionOp(IRDLOperation):
    body = region_def()
    sym_name = prop_def(StringAttr)
    sym_visibility = opt_prop_def(StringAttr)
    function_type = prop_def(FunctionType)
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    res_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    tied_operands = opt_prop_def(ArrayAttr[Attribute])
    inlining_policy = opt_prop_def(Attribute)
    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return parse_function(cls, parser)

    def print(self, printer: Printer) -> None:
        print_function(self, printer)


@op_definition
class FuncOp(FunctionOp):
    name = "util.func"


@op_definition
class ReturnOp(AbstractYieldOperation[Attribute]):
    name = "util.return"
    traits = traits_def(IsTerminator())

    def verify_(self) -> None:
        parent = self.parent_op()
        if isinstance(parent, FuncOp) and parent.function_type.outputs.data != self.operand_types:
            raise error_at(self, f"these results do not match the type {parent.function_type}")


@op_definition
class InitializerOp(IRDLOperation):
    """Runs once, before the first call into its module."""

    name = "util.initializer"
    body = region_def()
    function_type = prop_def(FunctionType)
    traits = traits_def(IsolatedFromAbove())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(
            properties={"function_type": FunctionType.from_lists([], [])},
            attributes=parse_keyword_attributes(parser),
            regions=[parser.parse_region()],
        )

    def print(self, printer: Printer) -> None:
        write_keyword_attributes(printer, self.attributes)
        write_body(printer, self.body)

    def verify_(self) -> None:
        if self.body.blocks and self.body.blocks[0].args:
            raise error_at(self, "an initializer takes no arguments")


_CALL_SETTINGS = ("arg_attrs", "res_attrs")


@op_definition
class CallOp(IRDLOperation):
    """A result may be tied to an operand, whose storage it then has: `-> %operand as type`."""

    name = "util.call"
    arguments = var_operand_def()
    callee = prop_def(SymbolRefAttr)
    tied_operands = opt_prop_def(ArrayAttr[IntegerAttr])
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    res_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    outputs = var_result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_result() -> tuple[Attribute, int]:
            if (name := parser.parse_optional_unresolved_operand()) is None:
                return parser.parse_type(), UNTIED
            if (operand := parser.resolve_operand(name, UNKNOWN_TYPE)) not in operands:
                parser.raise_error("a result can only be tied to an operand", name.span)
            type = parser.parse_type() if parser.parse_optional_keyword("as") else operand.type
            return type, operands.index(operand)

        start, properties = parser.pos, {"callee": parser.parse_attribute()}
        parens = parser.Delimiter.PAREN
        names = parser.parse_comma_separated_list(parens, parser.parse_unresolved_operand)
        properties |= parse_inherent(parser, _CALL_SETTINGS)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parens, parser.parse_type)
        operands = parser.resolve_operands(names, types, start)
        parser.parse_punctuation("->")
        results = parser.parse_optional_comma_separated_list(parens, parse_result)
        if results is None:
            results = parser.parse_comma_separated_list(parser.Delimiter.NONE, parse_result)
        if any(tie != UNTIED for _, tie in results):
            properties["tied_operands"] = ArrayAttr(index_attr(tie) for _, tie in results)
        return cls.create(
            operands=operands,
            properties=properties,
            attributes=attributes,
            result_types=[type for type, _ in results],
        )

    def print(self, printer: Printer) -> None:
        def write_result(result: OpResult) -> None:
            tie = self.tied_operands.data[result.index].value.data if self.tied_operands else UNTIED
            if tie == UNTIED:
                write(printer, result.type)
            elif self.operands[tie].type == result.type:
                write(printer, self.operands[tie])
            else:
                write(printer, self.operands[tie], " as ", result.type)

        write(printer, " ", self.callee, "(", self.operands, ")")
        write_properties(printer, self, _CALL_SETTINGS)
        printer.print_op_attributes(self.attributes)
        write(printer, " : (", self.operand_types, ") -> ")
        if len(self.results) == 1:
            write_result(self.results[0])
        else:
            with printer.in_parens():
                printer.print_list(self.results, write_result)

    def verify_(self) -> None:
        ties = [tie.value.data for tie in self.tied_operands or ()]
        are_operands = all(UNTIED <= tie < len(self.operands) for tie in ties)
        if ties and (len(ties) != len(self.results) or not are_operands):
            raise error_at(self, "tied_operands needs an operand's number, or -1, for each result")
