"""A dispatch on tensors in its three forms: a region, an isolated body, and a call of an export."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, SymbolRefAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.early_executables import parse_count_region, write_count_region
from hal_explore.dialects.flow.shaped import (
    parse_dims,
    parse_shaped_type,
    verify_dims,
    with_dims,
    write_dims,
    write_shaped_type,
)
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.signatures import UNTIED, Signature, write_body, write_region_signature
from hal_explore.dialects.syntax import (
    INDEX,
    index_attr,
    parse_entry_points,
    parse_keyword_attributes,
    parse_optional_indices,
    write,
    write_entry_points,
    write_keyword_attributes,
)


class _ShapedFunctionType:
    """Reads `(index, tensor<?xf32>{%n}) -> (tensor<4xf32>, %tied{%n}, %tied as tensor<2xf32>)`."""

    def __init__(self, parser: Parser, names: Sequence[UnresolvedOperand]) -> None:
        self._parser, self._names = parser, [(name.operand_name, name.index) for name in names]
        start = parser.pos
        inputs = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: parse_shaped_type(parser)
        )
        self.arguments = parser.resolve_operands(names, [type for type, _ in inputs], start)
        self.argument_dims = [dim for _, dims in inputs for dim in dims]
        self.result_dims: list[SSAValue] = []
        self._ties: list[int] = []
        parser.parse_punctuation("->")
        listed = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, self._result)
        self.result_types = [self._result()] if listed is None else listed

    def _result(self) -> Attribute:
        parser, tie = self._parser, UNTIED
        if name := parser.parse_optional_unresolved_operand():
            if (name.operand_name, name.index) not in self._names:
                parser.raise_error("a result can only be tied to an argument", name.span)
            tie = self._names.index((name.operand_name, name.index))
        has_type = name is None or parser.parse_optional_keyword("as")
        type = parser.parse_type() if has_type else self.arguments[tie].type
        self._ties.append(tie)
        self.result_dims += parse_dims(parser, type)
        return type

    @property
    def tied_operands(self) -> Attribute | None:
        if all(tie == UNTIED for tie in self._ties):
            return None
        return ArrayAttr(map(index_attr, self._ties))


def _parse_names(parser: Parser) -> list[UnresolvedOperand]:
    return parser.parse_comma_separated_list(
        parser.Delimiter.PAREN, parser.parse_unresolved_operand
    )


def _write_workload(printer: Printer, workload: Sequence[SSAValue]) -> None:
    if workload:
        write(printer, "[", workload, "]")


class CallLikeOp(IRDLOperation):
    """Its kernel takes the arguments, and then each result that is not tied to one of them."""

    workload = var_operand_def(INDEX)
    arguments = var_operand_def()
    argument_dims = var_operand_def(INDEX)
    result_dims = var_operand_def(INDEX)
    tied_operands = opt_prop_def(ArrayAttr[IntegerAttr])
    outputs = var_result_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def ties(self) -> list[int]:
        """For each result, the number of the argument that it updates, or `UNTIED`."""
        if not self.tied_operands:
            return [UNTIED] * len(self.results)
        return [tie.value.data for tie in self.tied_operands]

    def _write_type(self, printer: Printer) -> None:
        def write_result(entry: tuple[tuple[SSAValue, list[SSAValue]], int]) -> None:
            (result, dims), tie = entry
            if tie == UNTIED:
                write(printer, result.type)
            elif self.arguments[tie].type == result.type:
                write(printer, self.arguments[tie])
            else:
                write(printer, self.arguments[tie], " as ", result.type)
            write_dims(printer, dims)

        with printer.delimited(" : (", ") -> "):
            arguments = with_dims(self.arguments, self.argument_dims)
            printer.print_list(arguments, lambda entry: write_shaped_type(printer, *entry))
        results = [*zip(with_dims(self.results, self.result_dims), self.ties, strict=True)]
        if len(results) == 1:
            write_result(results[0])
        else:
            with printer.in_parens():
                printer.print_list(results, write_result)

    def verify_(self) -> None:
        verify_dims(self, self.arguments, self.argument_dims)
        verify_dims(self, self.results, self.result_dims)
        numbers = range(UNTIED, len(self.arguments))
        if len(self.ties) != len(self.results) or any(tie not in numbers for tie in self.ties):
            raise error_at(self, "tied_operands needs an argument's number, or -1, for each result")


@op_definition
class DispatchOp(CallLikeOp):
    name = "flow.dispatch"
    entry_points = prop_def(ArrayAttr[SymbolRefAttr])

    @property
    def executable(self) -> str:
        return self.entry_points.data[0].root_reference.data

    @property
    def export(self) -> str:
        return self.entry_points.data[0].nested_references.data[-1].data

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        entry_points = parse_entry_points(parser)
        workload = parse_optional_indices(parser, parser.Delimiter.SQUARE)
        names, attributes = _parse_names(parser), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = _ShapedFunctionType(parser, names)
        return cls.build(
            operands=[workload, type.arguments, type.argument_dims, type.result_dims],
            properties={
                "entry_points": entry_points,
                "tied_operands": type.tied_operands,
            },
            attributes=attributes,
            result_types=[type.result_types],
        )

    def print(self, printer: Printer) -> None:
        write_entry_points(printer, self.entry_points)
        _write_workload(printer, self.workload)
        write(printer, "(", self.arguments, ")")
        printer.print_op_attributes(self.attributes)
        self._write_type(printer)

    def verify_(self) -> None:
        super().verify_()
        if not self.entry_points.data or not self.entry_points.data[0].nested_references.data:
            raise error_at(self, "a dispatch names an export as @executable::@export")


@op_definition
class WorkgroupsOp(CallLikeOp):
    name = "flow.dispatch.workgroups"
    body = region_def()
    count = region_def()
    traits = traits_def(IsolatedFromAbove())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        workload = parse_optional_indices(parser, parser.Delimiter.SQUARE)
        names = _parse_names(parser)
        parser.parse_punctuation(":")
        type = _ShapedFunctionType(parser, names)
        attributes = parse_keyword_attributes(parser)
        parser.parse_punctuation("=")
        body = parser.parse_region(Signature(parser).arguments)
        return cls.build(
            operands=[workload, type.arguments, type.argument_dims, type.result_dims],
            properties={"tied_operands": type.tied_operands},
            attributes=attributes,
            result_types=[type.result_types],
            regions=[body, parse_count_region(parser, "count")],
        )

    def print(self, printer: Printer) -> None:
        _write_workload(printer, self.workload)
        write(printer, "(", self.arguments, ")")
        self._write_type(printer)
        write_keyword_attributes(printer, self.attributes)
        printer.print_string(" =\n    ")
        write_region_signature(printer, self.body, ())
        write_body(printer, self.body)
        write_count_region(printer, "count", self.count)

    def verify_(self) -> None:
        super().verify_()
        wanted = len(self.arguments) + self.ties.count(UNTIED)
        if not self.body.blocks or len(self.body.blocks[0].args) != wanted:
            raise error_at(self, "the body takes each argument, and each result that is not tied")


@op_definition
class RegionOp(IRDLOperation):
    """Ops that will be one dispatch. They still use the values around them."""

    name = "flow.dispatch.region"
    result_dims = var_operand_def(INDEX)
    workload = var_operand_def(INDEX)
    outputs = var_result_def()
    body = region_def()
    count = region_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parse_keyword_attributes(parser)
        workload = parse_optional_indices(parser, parser.Delimiter.SQUARE)
        results: list[tuple[Attribute, Sequence[SSAValue]]] = []
        if parser.parse_optional_punctuation("->"):
            results = parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, lambda: parse_shaped_type(parser)
            )
        return cls.build(
            operands=[[dim for _, dims in results for dim in dims], workload],
            attributes=attributes,
            result_types=[[type for type, _ in results]],
            regions=[parser.parse_region(), parse_count_region(parser, "count")],
        )

    def print(self, printer: Printer) -> None:
        write_keyword_attributes(printer, self.attributes)
        _write_workload(printer, self.workload)
        with printer.delimited(" -> (", ")"):
            results = with_dims(self.results, self.result_dims)
            printer.print_list(results, lambda entry: write_shaped_type(printer, *entry))
        write_body(printer, self.body)
        write_count_region(printer, "count", self.count)

    def verify_(self) -> None:
        verify_dims(self, self.results, self.result_dims)
        ending = self.body.blocks[-1].last_op if self.body.blocks else None
        if ending is None or ending.operand_types != self.result_types:
            raise error_at(self, "the body must end in a flow.return of the region's results")


OPS = (DispatchOp, WorkgroupsOp, RegionOp)
