"""Reading types and attributes: unknown ones stay text, and each distinct one is read once."""

import math
import re
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnyDenseElement,
    DenseResourceAttr,
    FloatAttr,
    IntegerAttr,
    LocationAttr,
    RankedStructure,
    ShapedType,
    TensorType,
)
from xdsl.ir import Attribute, AttributeInvT, TypeAttribute
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineExpr,
    AffineMap,
)
from xdsl.parser import ParserState
from xdsl.parser.affine_parser import AffineParser
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRToken, MLIRTokenKind

from hal_explore.dialects.context import shared_context
from hal_explore.dialects.dense import Dense, nan_attr, numpy_type, read_dense
from hal_explore.dialects.hal.attributes import DeviceTargetAttr
from hal_explore.dialects.opaque import OpaqueAttr, OpaqueType, TypedOpaqueAttr
from hal_explore.dialects.origin import Position, Source, location_at
from hal_explore.dialects.registry import ATTRIBUTES
from hal_explore.dialects.shapes import element_of, shape_of
from hal_explore.dialects.syntax import RemembersAttributes, parse_colon_type, parse_parameters
from hal_explore.errors import Error, suggest
from hal_explore.reader.lexer import Lexer, on_one_line
from hal_explore.reader.tokens import TokenReader

MAX_ALIAS_EXPANSION = 1 << 20
"""How many other aliases an alias may stand for, counting those that they stand for."""

_ALIAS = re.compile(r"[#!][a-zA-Z_$][\w$-]*+(?![.<])")
_Parsed = TypeVar("_Parsed")
_TEXT_ONLY = ("affine_set", "sparse", "distinct", "opaque")
_BINARY_KINDS = {kind.get_token(): kind for kind in AffineBinaryOpKind}


class _LiteralAffineParser(AffineParser):
    """Keeps expressions as written. xDSL's simplifies them, and refuses `s0 * s1`."""

    def _parse_primary(self, parse_optional_bare_id: Callable[[], AffineExpr | None]) -> AffineExpr:
        if self.parse_optional_punctuation("-"):
            return _negated(self._parse_primary(parse_optional_bare_id))
        return super()._parse_primary(parse_optional_bare_id)

    def _create_binop_expr(self, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
        if binop.text == "-":
            return AffineBinaryOpExpr(AffineBinaryOpKind.Add, lhs, _negated(rhs))
        if binop.text not in "+*" and isinstance(rhs, AffineConstantExpr) and rhs.value <= 0:
            self.raise_error(f"{binop.text} needs a positive divisor", binop.span)
        return AffineBinaryOpExpr(_BINARY_KINDS[binop.text], lhs, rhs)


def _negated(expr: AffineExpr) -> AffineExpr:
    if isinstance(expr, AffineConstantExpr):
        return AffineConstantExpr(-expr.value)
    return AffineBinaryOpExpr(AffineBinaryOpKind.Mul, expr, AffineConstantExpr(-1))


class AttributeReader(TokenReader, RemembersAttributes):
    def __init__(self, source: Source, start: int, end: int) -> None:
        super().__init__(shared_context(), "")
        self.source = source
        self.text = source.text[:end]
        self.scanner = Lexer(Input(self.text, source.name))
        self.scanner.pos = start
        self._parser_state = ParserState(self.scanner)
        self.attribute_aliases = source.alias_values
        self._seen: dict[tuple[Hashable, str], object] = {}
        self._expansions: dict[str, int] = {}

    @property
    def token(self) -> MLIRToken:
        return self._parser_state.current_token

    def jump_to(self, position: int) -> None:
        self._resume_from(position)

    def once(self, key: Hashable, start: int, end: int, parse: Callable[[], _Parsed]) -> _Parsed:
        """Call `parse`, unless the same text was parsed before. IREE repeats long types and layouts."""
        entry = (key, self.text[start:end])
        if entry in self._seen:
            self.jump_to(end)
            return cast("_Parsed", self._seen[entry])
        result = self._seen[entry] = parse()
        return result

    def parse_parameters_of(self, kind: type[AttributeInvT]) -> AttributeInvT:
        if self.token.kind != MLIRTokenKind.LESS:
            return parse_parameters(self, kind)
        end = self.scanner.end_of_brackets(self.pos)
        return self.once(kind, self.pos, end, lambda: parse_parameters(self, kind))

    def parse_optional_type(self) -> TypeAttribute | None:
        token = self.token
        start, end = token.span.start, token.span.end
        if token.kind not in (MLIRTokenKind.BARE_IDENT, MLIRTokenKind.EXCLAMATION_IDENT):
            return super().parse_optional_type()
        name = self.text[start:end]
        if name in ("tensor", "memref", "vector", "complex", "tuple") or name[0] == "!":
            if not self.text.startswith("<", end):
                return super().parse_optional_type()
            end = self.scanner.end_of_brackets(end)
        elif (None, name) not in self._seen:
            if type := super().parse_optional_type():
                self._seen[None, name] = type
            return type
        return self.once(None, start, end, super().parse_optional_type)

    def _parse_optional_builtin_parametrized_attr(self) -> Attribute | None:
        start, name = self.pos, self.token.text
        if name in _TEXT_ONLY:
            end = self.token.span.end
            while self.text.startswith(("[", "<"), end):
                end = self.scanner.end_of_brackets(end)
            return self._opaque_attribute(start, end)
        parse = super()._parse_optional_builtin_parametrized_attr
        if name == "affine_map" and self.text.startswith("<", self.token.span.end):
            return self.once(name, start, self.scanner.end_of_brackets(self.token.span.end), parse)
        return parse()

    def _opaque_attribute(self, start: int, end: int) -> Attribute:
        self.jump_to(end)
        type = self.parse_type() if self.parse_optional_punctuation(":") else None
        text = on_one_line(self.text[start : self.scanner.previous_end])
        return OpaqueAttr(text) if type is None else TypedOpaqueAttr(text, type)

    def _parse_extended_type_or_attribute(self, attr_or_dialect_name: str, is_type: bool) -> Any:
        name, end = attr_or_dialect_name, self.scanner.previous_end
        start, has_body = end - len(name) - 1, self.text.startswith("<", end)
        if "." not in name and not has_body:
            alias = self.text[start:end]
            if alias not in self.attribute_aliases:
                hint = suggest(alias, self.attribute_aliases)
                raise Error(f"{alias} is not defined", self.source.place(start, len(alias)), hint)
            return self.attribute_aliases[alias]
        known = ATTRIBUTES.get(name)
        if known is DeviceTargetAttr:  # Its text goes on after its brackets.
            return parse_parameters(self, known)
        if known and issubclass(known, TypeAttribute) == is_type:
            return self.parse_parameters_of(known)
        if has_body:
            end = self.scanner.end_of_brackets(end)
        if not is_type:
            return self._opaque_attribute(start, end)
        self.jump_to(end)
        return OpaqueType(on_one_line(self.text[start:end]))

    def parse_optional_builtin_int_or_float_attr(self) -> IntegerAttr | FloatAttr | None:
        literal = self.token
        number = super().parse_optional_builtin_int_or_float_attr()
        if isinstance(number, FloatAttr) and math.isnan(number.value.data):
            return (
                nan_attr(int(literal.text, 16), number.type) if literal.text[:2] == "0x" else number
            )
        return number

    def parse_affine_map(self) -> AffineMap:
        return _LiteralAffineParser(self._parser_state).parse_affine_map()

    def _parse_builtin_dense_attr(self) -> Any:
        start = self.scanner.previous_end - len("dense")
        literal = self._dense_literal()
        type = parse_colon_type(self)
        if numpy_type(element_of(type)) is None:
            return TypedOpaqueAttr(self.text[start : self.scanner.previous_end], type)
        return self._dense(literal, type, start)

    def parse_dense_int_or_fp_elements_attr(
        self, type: RankedStructure[AnyDenseElement] | None
    ) -> Dense:
        start, literal = self.pos, self._dense_literal()
        return self._dense(literal, type or parse_colon_type(self), start)

    def _dense_literal(self) -> str:
        start = self.pos
        if self.token.kind != MLIRTokenKind.LESS:
            self.raise_error("expected '<' after 'dense'")
        end = self.scanner.end_of_brackets(start)
        self.jump_to(end)
        return self.text[start + 1 : end - 1].strip()

    def _dense(self, literal: str, type: Attribute, start: int) -> Dense:
        if not isinstance(type, ShapedType) or DYNAMIC_INDEX in shape_of(type):
            self.raise_error("a dense literal needs a type with a static shape", start)
        try:
            return read_dense(literal, type)
        except Error as error:
            self.raise_error(error.message, start)

    def _parse_builtin_dense_resource_attr(self) -> DenseResourceAttr:
        # xDSL keeps resources in one table for the process. Ours stay with their source.
        with self.in_angle_brackets():
            handle = self.expect(self.parse_optional_identifier_or_str_literal, "expected a name")
        return DenseResourceAttr.from_params(
            handle, cast(TensorType[Attribute], parse_colon_type(self))
        )

    def parse_optional_location(self) -> LocationAttr | None:
        token = self.token
        if token.kind != MLIRTokenKind.BARE_IDENT or not self.text.startswith(
            "loc(", token.span.start
        ):
            return None
        start, end = token.span.start, self.scanner.end_of_brackets(token.span.end)
        self.jump_to(end)
        return location_at(Position(self.source, start, self.text[start:end]))

    def parse_optional_attribute(self) -> Attribute | None:
        start = self.pos
        if self.parse_optional_location():
            return OpaqueAttr(self.text[start : self.scanner.previous_end])
        return super().parse_optional_attribute()

    def _parse_alias_def(self) -> None:
        name = self._consume_token()
        if name.text in self.source.aliases:
            self.raise_error(f"{name.text} is already defined", name.span)
        self.parse_punctuation("=", f" after {name.text}")
        start = self.pos
        self.attribute_aliases[name.text] = self.parse_attribute()
        text = self.source.aliases[name.text] = on_one_line(
            self.text[start : self.scanner.previous_end]
        )
        if not isinstance(self.attribute_aliases[name.text], OpaqueAttr):
            used = (self._expansions.get(alias, 0) + 1 for alias in aliases_in(text))
            self._expansions[name.text] = sum(used)
            if self._expansions[name.text] > MAX_ALIAS_EXPANSION:
                self.raise_error(
                    f"{name.text} stands for over {MAX_ALIAS_EXPANSION:,} aliases", name.span
                )


def aliases_in(text: str) -> list[str]:
    """All that may be the name of an alias."""
    return _ALIAS.findall(text)
