"""Parsers for xDSL's own `scf` ops that take MLIR's optional parentheses and implied yields."""

from xdsl.dialects import scf
from xdsl.dialects.builtin import UnitAttr, i1
from xdsl.ir import Block, Operation, Region
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from hal_explore.dialects.signatures import parse_result_types, write_body, write_results
from hal_explore.dialects.syntax import INDEX, parse_keyword_attributes, write


def parse_assignments(
    parser: Parser,
) -> tuple[list[Parser.UnresolvedArgument], list[UnresolvedOperand]]:
    def one() -> tuple[Parser.UnresolvedArgument, UnresolvedOperand]:
        name = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        return name, parser.parse_unresolved_operand()

    pairs = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, one) or []
    return [name for name, _ in pairs], [value for _, value in pairs]


def _with_yield(region: Region) -> Region:
    if not region.blocks:
        region.add_block(Block())
    if not isinstance(region.blocks[-1].last_op, scf.YieldOp):
        region.blocks[-1].add_op(scf.YieldOp())
    return region


def parse_for(parser: Parser) -> Operation:
    counter = parser.parse_argument(expect_type=False)
    bounds: list[UnresolvedOperand] = []
    for word in ("=", "to", "step"):
        parser.parse_characters(word)
        bounds.append(parser.parse_unresolved_operand())
    start = parser.pos
    names, initial = (
        parse_assignments(parser) if parser.parse_optional_keyword("iter_args") else ([], [])
    )
    results = parse_result_types(parser)
    type = parser.parse_type() if parser.parse_optional_punctuation(":") else INDEX
    operands = parser.resolve_operands([*bounds, *initial], [type, type, type, *results], start)
    arguments = [counter.resolve(type), *map(Parser.UnresolvedArgument.resolve, names, results)]
    body = _with_yield(parser.parse_region(arguments))
    attributes = parser.parse_optional_attr_dict()
    return scf.ForOp.create(
        operands=operands, result_types=results, regions=[body], attributes=attributes
    )


def parse_if(parser: Parser) -> Operation:
    condition, results = parser.parse_operand(i1), parse_result_types(parser)
    then = _with_yield(parser.parse_region())
    otherwise = (
        _with_yield(parser.parse_region()) if parser.parse_optional_keyword("else") else Region()
    )
    return scf.IfOp(condition, results, then, otherwise, parser.parse_optional_attr_dict())


def parse_while(parser: Parser) -> Operation:
    start = parser.pos
    names, initial = parse_assignments(parser)
    parser.parse_punctuation(":")
    type = parser.parse_function_type()
    operands = parser.resolve_operands(initial, type.inputs.data, start)
    before = parser.parse_region(list(map(Parser.UnresolvedArgument.resolve, names, type.inputs)))
    parser.parse_keyword("do")
    return scf.WhileOp.create(
        operands=operands,
        result_types=type.outputs.data,
        regions=[before, parser.parse_region()],
        attributes=parse_keyword_attributes(parser),
    )


def parse_execute_region(parser: Parser) -> Operation:
    results = parse_result_types(parser)
    # xDSL's op has no such property, and it only tells a pass to leave the op alone.
    hints = {"no_inline": UnitAttr()} if parser.parse_optional_keyword("no_inline") else {}
    body = parser.parse_region()
    if len(body.blocks) < 2:
        _with_yield(body)
    return scf.ExecuteRegionOp.create(
        result_types=results, regions=[body], attributes=hints | parser.parse_optional_attr_dict()
    )


def print_execute_region(op: scf.ExecuteRegionOp, printer: Printer) -> None:
    """xDSL leaves out every block's terminator if there are no results."""
    write_results(printer, op.result_types)
    if "no_inline" in op.attributes:
        write(printer, " no_inline")
    write_body(printer, op.region)
    printer.print_op_attributes(op.attributes, reserved_attr_names=("no_inline",))


def parse_index_switch(parser: Parser) -> Operation:
    op = scf.IndexSwitchOp.parse(parser)
    for region in op.regions:
        _with_yield(region)
    return op
