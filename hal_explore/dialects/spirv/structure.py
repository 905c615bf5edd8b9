"""Modules, functions, entry points and structured control flow."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    FunctionType,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    i1,
    i32,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    successor_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.signatures import (
    Signature,
    write_body,
    write_region_signature,
)
from hal_explore.dialects.spirv.memory import GlobalVariableOp
from hal_explore.dialects.syntax import (
    define,
    optional_clause,
    parse_keyword_attributes,
    parse_typed_operands,
    write,
    write_clause,
    write_keyword_attributes,
)

KEEPS_NON_WRITABLE = "kernel.keeps_non_writable"
"""On a `spirv.module`: its binary has the `NonWritable` decorations that we otherwise leave out."""


@op_definition
class ModuleOp(IRDLOperation):
    name = "spirv.module"
    sym_name = opt_prop_def(StringAttr)
    addressing = prop_def(StringAttr)
    memory = prop_def(StringAttr)
    requires = opt_prop_def(Attribute)
    body = region_def()
    traits = traits_def(IsolatedFromAbove(), NoTerminator())

    @property
    def bound_variables(self) -> list[GlobalVariableOp]:
        return [op for op in self.body.ops if isinstance(op, GlobalVariableOp) and op.slot]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute | None] = {"sym_name": parser.parse_optional_symbol_name()}
        properties |= {
            key: StringAttr(parser.parse_identifier()) for key in ("addressing", "memory")
        }
        properties["requires"] = (
            parser.parse_attribute() if parser.parse_optional_keyword("requires") else None
        )
        attributes = parse_keyword_attributes(parser)
        return cls.build(
            properties=properties, attributes=attributes, regions=[parser.parse_region(())]
        )

    def print(self, printer: Printer) -> None:
        if self.sym_name:
            write(printer, " ", SymbolRefAttr(self.sym_name))
        write(printer, f" {self.addressing.data} {self.memory.data}")
        if self.requires:
            write(printer, " requires ", self.requires)
        write_keyword_attributes(printer, self.attributes)
        write_body(printer, self.body)


@op_definition
class FuncOp(IRDLOperation):
    name = "spirv.func"
    sym_name = prop_def(StringAttr)
    function_type = prop_def(FunctionType)
    control = prop_def(StringAttr)
    body = region_def()
    traits = traits_def(IsolatedFromAbove())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, signature = parser.parse_symbol_name(), Signature(parser)
        properties = signature.properties | {
            "sym_name": name,
            "control": StringAttr(parser.parse_str_literal()),
        }
        attributes = parse_keyword_attributes(parser)
        body = parser.parse_region(signature.arguments)
        return cls.create(properties=properties, attributes=attributes, regions=[body])

    def print(self, printer: Printer) -> None:
        write(printer, " ", SymbolRefAttr(self.sym_name))
        write_region_signature(printer, self.body, self.function_type.outputs.data)
        write(printer, " ", self.control)
        write_keyword_attributes(printer, self.attributes)
        write_body(printer, self.body)


@op_definition
class EntryPointOp(IRDLOperation):
    name = "spirv.EntryPoint"
    model = prop_def(StringAttr)
    symbols = prop_def(ArrayAttr[SymbolRefAttr])
    """The function, then the variables of its interface."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        model = StringAttr(parser.parse_str_literal())
        names = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_symbol_name)
        return cls.create(
            properties={"model": model, "symbols": ArrayAttr(map(SymbolRefAttr, names))}
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.model, " ", self.symbols.data)


@op_definition
class ExecutionModeOp(IRDLOperation):
    name = "spirv.ExecutionMode"
    function = prop_def(SymbolRefAttr)
    mode = prop_def(StringAttr)
    numbers = prop_def(ArrayAttr[IntegerAttr])

    @staticmethod
    def of(function: StringAttr, mode: str, *numbers: int) -> "ExecutionModeOp":
        values = ArrayAttr(IntegerAttr(number, i32) for number in numbers)
        return ExecutionModeOp.create(
            properties={
                "function": SymbolRefAttr(function),
                "mode": StringAttr(mode),
                "numbers": values,
            }
        )

    @classmethod
    def parse(cls, parser: Parser) -> "ExecutionModeOp":
        function = parser.parse_symbol_name()
        mode = parser.parse_str_literal()
        numbers: list[int] = []
        while parser.parse_optional_punctuation(","):
            numbers.append(parser.parse_integer())
        return cls.of(function, mode, *numbers)

    def print(self, printer: Printer) -> None:
        write(
            printer,
            " ",
            self.function,
            " ",
            [self.mode, *(number.value.data for number in self.numbers)],
        )


class Construct(IRDLOperation):
    """A selection or a loop. Its last block is the merge block.

    A loop's second block is its header, and its last but one is its continue block.
    """

    control = opt_prop_def(StringAttr)
    outputs = var_result_def()
    body = region_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        control = optional_clause(parser, "control", parser.parse_identifier)
        has_results = parser.parse_optional_punctuation("->")
        types = (
            parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
            if has_results
            else []
        )
        properties = {"control": StringAttr(control)} if control else {}
        return cls.create(
            properties=properties, result_types=types, regions=[parser.parse_region(())]
        )

    def print(self, printer: Printer) -> None:
        write_clause(printer, "control", self.control and self.control.data)
        if self.results:
            write(printer, " -> ", self.result_types)
        write_body(printer, self.body)


SelectionOp = define(Construct, "spirv.mlir.selection")
LoopOp = define(Construct, "spirv.mlir.loop")


@op_definition
class MergeOp(AbstractYieldOperation[Attribute]):
    name = "spirv.mlir.merge"
    traits = traits_def(IsTerminator())


@op_definition
class ReturnOp(IRDLOperation):
    name = "spirv.Return"
    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict"


def _parse_edge(parser: Parser) -> tuple[Block, Sequence[SSAValue]]:
    block, passed = parser.parse_successor(), ()
    if parser.parse_optional_punctuation("("):
        passed = parse_typed_operands(parser)
        parser.parse_punctuation(")")
    return block, passed


def _write_edge(printer: Printer, block: Block, passed: Sequence[SSAValue]) -> None:
    printer.print_block_name(block)
    if passed:
        write(printer, "(", passed, " : ", [value.type for value in passed], ")")


@op_definition
class BranchOp(IRDLOperation):
    name = "spirv.Branch"
    passed = var_operand_def()
    target = successor_def()
    traits = traits_def(IsTerminator())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        target, passed = _parse_edge(parser)
        return cls.create(operands=passed, successors=[target])

    def print(self, printer: Printer) -> None:
        write(printer, " ")
        _write_edge(printer, self.target, self.passed)


@op_definition
class BranchConditionalOp(IRDLOperation):
    name = "spirv.BranchConditional"
    condition = operand_def(i1)
    if_true = var_operand_def()
    if_false = var_operand_def()
    true_target = successor_def()
    false_target = successor_def()
    traits = traits_def(IsTerminator())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parser.resolve_operand(parser.parse_unresolved_operand(), i1)
        parser.parse_punctuation(",")
        yes, no = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, lambda: _parse_edge(parser)
        )
        return cls.build(operands=[condition, yes[1], no[1]], successors=[yes[0], no[0]])

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.condition, ", ")
        _write_edge(printer, self.true_target, self.if_true)
        write(printer, ", ")
        _write_edge(printer, self.false_target, self.if_false)


OPS = (
    ModuleOp,
    FuncOp,
    EntryPointOp,
    ExecutionModeOp,
    SelectionOp,
    LoopOp,
    MergeOp,
    ReturnOp,
    BranchOp,
    BranchConditionalOp,
)
