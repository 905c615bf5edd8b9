"""The `affine` ops that compute indices, and the evaluation of affine expressions."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    UnitAttr,
    i64,
)
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from hal_explore.abi.encoding import Number, linear_index
from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.slices import (
    Mixed,
    dynamic_of,
    integer_array,
    integers_in,
    merge,
    static_of,
)
from hal_explore.dialects.syntax import (
    INDEX,
    define,
    parse_attribute_of,
    parse_indices,
    parse_optional_indices,
    parse_unit,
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


def parse_mixed(parser: Parser) -> list[Mixed]:
    """Read `(4, %n)`."""

    def entry() -> Mixed:
        number = parser.parse_optional_integer(allow_boolean=False)
        return parser.parse_operand(INDEX) if number is None else number

    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, entry)


class BasisOp(IRDLOperation):
    """Converts between a linear index and one index for each extent of a basis.

    The outermost extent may be left out, since no result depends on it.
    """

    static_basis = prop_def(DenseArrayBase.constr(i64))
    traits = traits_def(Pure())

    def values(self, operands: Sequence[Number]) -> list[Number | int]:
        """The results, for any numbers that `evaluate` takes."""
        raise NotImplementedError

    def _inner_extents(self, dynamic: Sequence[Number], rank: int) -> list[Number | int]:
        given = iter(dynamic)
        static = integers_in(self.static_basis)
        basis = [next(given) if extent == DYNAMIC_INDEX else extent for extent in static]
        return basis[len(basis) - rank + 1 :]

    def _verify_basis(self, dynamic: int, rank: int) -> None:
        static = integers_in(self.static_basis)
        if not rank or rank - len(static) not in (0, 1) or static.count(DYNAMIC_INDEX) != dynamic:
            raise error_at(self, "the basis needs an extent for each index, or all but the first")
        if any(extent <= 0 for extent in static if extent != DYNAMIC_INDEX):
            raise error_at(self, "the extents of a basis must be positive")


@op_definition
class LinearizeOp(BasisOp):
    name = "affine.linearize_index"
    indices = var_operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    disjoint = opt_prop_def(UnitAttr | IntegerAttr)
    """MLIR's generic form spells its absence as `false`."""
    result = result_def(IndexType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        disjoint = parse_unit(parser, "disjoint")
        indices = parse_indices(parser, parser.Delimiter.SQUARE)
        parser.parse_keyword("by")
        basis = parse_mixed(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return cls.build(
            operands=[indices, dynamic_of(basis)],
            properties={"static_basis": integer_array(static_of(basis)), "disjoint": disjoint},
            attributes=attributes,
            result_types=[parser.parse_type()],
        )

    def print(self, printer: Printer) -> None:
        if isinstance(self.disjoint, UnitAttr):
            printer.print_string(" disjoint")
        basis = merge(integers_in(self.static_basis), self.dynamic_basis)
        write(printer, " [", self.indices, "] by (", basis, ")")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.result.type)

    def values(self, operands: Sequence[Number]) -> list[Number | int]:
        rank = len(self.indices)
        return [linear_index(operands[:rank], [1, *self._inner_extents(operands[rank:], rank)])]

    def verify_(self) -> None:
        self._verify_basis(len(self.dynamic_basis), len(self.indices))


@op_definition
class DelinearizeOp(BasisOp):
    name = "affine.delinearize_index"
    position = operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    indices = var_result_def(IndexType)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.parse_operand(INDEX)
        parser.parse_keyword("into")
        basis = parse_mixed(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return cls.create(
            operands=[position, *dynamic_of(basis)],
            properties={"static_basis": integer_array(static_of(basis))},
            attributes=attributes,
            result_types=parser.parse_comma_separated_list(
                parser.Delimiter.NONE, parser.parse_type
            ),
        )

    def print(self, printer: Printer) -> None:
        basis = merge(integers_in(self.static_basis), self.dynamic_basis)
        write(printer, " ", self.position, " into (", basis, ")")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.result_types)

    def values(self, operands: Sequence[Number]) -> list[Number | int]:
        position: Number | int = operands[0]
        inner: list[Number | int] = []
        for extent in reversed(self._inner_extents(operands[1:], len(self.results))):
            inner.insert(0, position % extent)
            position = position // extent
        return [position, *inner]

    def verify_(self) -> None:
        self._verify_basis(len(self.dynamic_basis), len(self.results))


OPS = (
    *(define(MapOp, f"affine.{name}") for name in ("apply", "min", "max")),
    LinearizeOp,
    DelinearizeOp,
)
