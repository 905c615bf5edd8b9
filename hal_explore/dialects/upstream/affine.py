"""`affine.apply`, `min` and `max` over any map, and the evaluation of affine expressions."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Self

from xdsl.dialects.builtin import AffineMapAttr, IndexType
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)
from xdsl.irdl import IRDLOperation, prop_def, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from hal_explore.abi.encoding import Number
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.syntax import (
    INDEX,
    define,
    parse_attribute_of,
    parse_indices,
    parse_optional_indices,
    write,
)


def evaluate(
    expr: AffineExpr, dims: Sequence[Number], symbols: Sequence[Number] = ()
) -> Number | int:
    """An expression's value, for any numbers whose `//` and `%` round down as Python's do.

    xDSL's own `eval` would negate them for `ceildiv`, and ours may build IR or stand for ranges.
    """
    match expr:
        case AffineConstantExpr():
            return expr.value
        case AffineDimExpr():
            return dims[expr.position]
        case AffineSymExpr():
            return symbols[expr.position]
        case _:
            assert isinstance(expr, AffineBinaryOpExpr)
    lhs = evaluate(expr.lhs, dims, symbols)
    rhs = evaluate(expr.rhs, dims, symbols)
    match expr.kind:
        case AffineBinaryOpKind.Add:
            return lhs + rhs
        case AffineBinaryOpKind.Mul:
            return lhs * rhs
        case AffineBinaryOpKind.Mod:
            return lhs % rhs
        case AffineBinaryOpKind.FloorDiv:
            return lhs // rhs
        case AffineBinaryOpKind.CeilDiv:
            return (lhs + (rhs + -1)) // rhs


def coefficients(expr: AffineExpr) -> dict[int, int] | None:
    """How much a linear expression grows with each dimension that it uses; None if not linear."""
    if isinstance(expr, AffineDimExpr):
        return {expr.position: 1}
    if not isinstance(expr, AffineBinaryOpExpr):
        return {}
    lhs, rhs = coefficients(expr.lhs), coefficients(expr.rhs)
    if lhs is None or rhs is None:
        return None
    if expr.kind == AffineBinaryOpKind.Add:
        return {dim: lhs.get(dim, 0) + rhs.get(dim, 0) for dim in lhs | rhs}
    if expr.kind == AffineBinaryOpKind.Mul and not (lhs and rhs):
        factor = evaluate(expr.rhs if lhs else expr.lhs, [0])
        return {dim: step * factor for dim, step in (lhs or rhs).items()}
    return None if lhs or rhs else {}


class MapOp(IRDLOperation):
    """The one result of a map, or the least or greatest of several."""

    arguments = var_operand_def(IndexType)
    map = prop_def(AffineMapAttr)
    result = result_def(IndexType)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        map = parse_attribute_of(parser, AffineMapAttr)
        start = parser.pos
        operands = parse_indices(parser, parser.Delimiter.PAREN)
        if len(operands) != map.data.num_dims:
            parser.raise_error(f"the map has {map.data.num_dims} dimensions", start)
        operands += parse_optional_indices(parser, parser.Delimiter.SQUARE)
        attributes = parser.parse_optional_attr_dict()
        return cls.create(
            operands=operands, result_types=[INDEX], properties={"map": map}, attributes=attributes
        )

    def print(self, printer: Printer) -> None:
        dims = self.map.data.num_dims
        write(printer, " ", self.map, "(", self.arguments[:dims], ")")
        if self.map.data.num_symbols:
            write(printer, "[", self.arguments[dims:], "]")
        printer.print_op_attributes(self.attributes)

    def values(self, operands: Sequence[Number]) -> list[Number | int]:
        map = self.map.data
        return [
            evaluate(e, operands[: map.num_dims], operands[map.num_dims :]) for e in map.results
        ]

    def pick(
        self,
        values: Iterable[Number],
        least: Callable[[Number, Number], Number] = min,
        greatest: Callable[[Number, Number], Number] = max,
    ) -> Number:
        """The op's result, from the results of its map."""
        return reduce(greatest if self.name == "affine.max" else least, values)

    def verify_(self) -> None:
        map = self.map.data
        if len(self.arguments) != map.num_dims + map.num_symbols:
            raise error_at(self, f"the map takes {map.num_dims + map.num_symbols} operands")
        if not map.results or (self.name == "affine.apply" and len(map.results) > 1):
            raise error_at(self, f"{self.name} cannot use a map with {len(map.results)} results")


OPS = tuple(define(MapOp, f"affine.{name}") for name in ("apply", "min", "max"))
