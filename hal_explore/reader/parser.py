"""Parses ops, on top of xDSL's parser.

An op that we define is parsed by its own syntax, or converted from the generic form. Another op, or a
form that our definition cannot hold, becomes an opaque op (`opaque.py`). The result of an opaque op
has an unknown type until an op that we define uses it. Every op records its position in the text.
An executable or host function whose text was parsed lately is copied from a cache (`reuse.py`).
"""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, UnregisteredOp
from xdsl.ir import Attribute, AttributeInvT, Block, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import ForwardDeclaredValue, Parser, UnresolvedOperand
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from hal_explore.dialects.definition import OwnLayoutOp
from hal_explore.dialects.opaque import UNKNOWN_TYPE, OpaqueAttr
from hal_explore.dialects.origin import Position, Source, location_at, position_in
from hal_explore.dialects.registry import op_named
from hal_explore.dialects.signatures import parse_function
from hal_explore.dialects.upstream import scf
from hal_explore.errors import Error, InternalError, suggest
from hal_explore.reader import reuse
from hal_explore.reader.attributes import AttributeReader
from hal_explore.reader.blame import is_our_bug
from hal_explore.reader.opaque import read_opaque_op
from hal_explore.reader.spelling import has_changing_syntax, intended_op, uses_unknown_form

MAX_NESTING = 64
MAX_RESULTS = 1 << 16

_PARSERS: dict[str, Callable[[Parser], Operation]] = {
    "func.func": partial(parse_function, func.FuncOp),
    "scf.execute_region": scf.parse_execute_region,
    "scf.for": scf.parse_for,
    "scf.if": scf.parse_if,
    "scf.index_switch": scf.parse_index_switch,
    "scf.while": scf.parse_while,
}
_SHORT_NAMES = {
    "module": "builtin.module",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
    "return": "func.return",
    "call": "func.call",
}
_unregistered_op = cache(UnregisteredOp.with_name)
_NAME_SUFFIX = re.compile(r"(_\d+)+$")


class Reader(AttributeReader):
    """Reads the text of a source between two offsets."""

    def __init__(self, source: Source, start: int, end: int) -> None:
        super().__init__(source, start, end)
        self._parents: list[str] = []
        self._outer_names: frozenset[str] = frozenset()
        self._first_uses: dict[str, tuple[Span, list[str]]] = {}

    def read(self) -> ModuleOp:
        ops: list[Operation] = []
        while (kind := self.token.kind) != MLIRTokenKind.EOF:
            if kind in (MLIRTokenKind.HASH_IDENT, MLIRTokenKind.EXCLAMATION_IDENT):
                self._parse_alias_def()
            elif kind == MLIRTokenKind.FILE_METADATA_BEGIN:
                end = self.scanner.end_of_brackets(self.pos)
                self.source.metadata.append(self.text[self.pos : end])
                self.jump_to(end)
            else:
                ops.append(self.expect(self.parse_optional_operation, "expected an op"))
        self._check_all_defined()
        if len(ops) == 1 and isinstance(ops[0], ModuleOp):
            return ops[0]
        module = ModuleOp(ops)
        module.location = location_at(Position(self.source, 0))
        return module

    def parse_operation(self) -> Operation:
        start = self.token.span.start
        # Inside an executable, what is valid depends on the layouts around it.
        may_recur = (
            self.text.startswith(("hal.executable ", "util.func "), start)
            and not self.ssa_values
            and all(parent == "builtin.module" for parent in self._parents)
        )
        if (
            not may_recur
            or self.source.opaque
            or not (found := reuse.content_of(self.source, start))
        ):
            return self._parse_operation()
        content, end = found
        if op := reuse.copy_of(content, self.source, start):
            self.source.verified.add(op)
            self.jump_to(end)
        else:
            op = self._parse_operation()
            if self.scanner.previous_end != end or self.forward_ssa_references:
                return op
        self.source.contents[op] = content
        return op

    def _parse_operation(self) -> Operation:
        bound = self._parse_op_result_list()
        count = sum(size for _, size in bound)
        token = self.token
        if count > MAX_RESULTS or len(self._parents) >= MAX_NESTING:
            self.raise_error(
                f"ops may have {MAX_RESULTS:,} results and be nested {MAX_NESTING} deep"
            )
        if token.kind == MLIRTokenKind.STRING_LIT:
            self._parents.append(name := self.parse_str_literal())
            op = self._parse_generic(name)
        elif token.kind == MLIRTokenKind.BARE_IDENT:
            self._parents.append(name := self._full_name(token.span))
            op = self._parse_custom(name, token.span, count)
        else:
            self.raise_error("expected the name of an op")
        self._parents.pop()
        written = position_in(op.location)
        op.location = location_at(
            Position(self.source, token.span.start, written.written if written else "")
        )
        if bound and count != len(op.results):
            self.raise_error(f"{name} has {len(op.results)} results, not {count}", bound[0][0])
        results = iter(op.results)
        for span, size in bound:
            self._register_ssa_definition(span.text[1:], [next(results) for _ in range(size)], span)
        return op

    def _full_name(self, span: Span) -> str:
        name = span.text
        in_opaque = bool(self._parents) and op_named(self._parents[-1]) is None
        if name in _SHORT_NAMES and (name != "return" or not in_opaque):
            return _SHORT_NAMES[name]
        if (
            op_named(name) is None
            and name not in self.source.opaque
            and (("." not in name and not in_opaque) or intended_op(name))
        ):
            hint = f"did you mean '{meant}'?" if (meant := intended_op(name)) else "is this MLIR?"
            raise Error(f"unknown op '{name}'", self.source.place(span.start, len(name)), hint)
        return name

    def _parse_custom(self, name: str, span: Span, results: int) -> Operation:
        kind = op_named(name)
        if (
            kind is None
            or name in self.source.opaque
            or uses_unknown_form(name, self.text, span.end)
        ):
            self._parents[-1] = ""
            return read_opaque_op(self, name, span.end, results)
        self._consume_token()
        try:
            op = _PARSERS.get(name, kind.parse)(self)
        except (Error, RecursionError):
            raise
        except Exception as error:
            if is_our_bug(error):
                place = self.source.place(span.start, span.len)
                raise InternalError.during(f"reading {name}", error, place) from error
            if has_changing_syntax(name):
                return read_opaque_op(self, name, span.end, results)
            if isinstance(error, ParseError):
                raise
            self.raise_error(f"malformed {name}: {error}", span)
        op.location = self.parse_optional_location() or op.location
        return op

    def _parse_generic(self, name: str) -> Operation:
        op = self._parse_generic_operation(_unregistered_op(name))
        kind = cast(type[IRDLOperation] | None, op_named(name))
        if kind is None or name in self.source.opaque:
            return op
        if issubclass(kind, OwnLayoutOp):
            kind.adopt(op)
        elif name == "func.func" and "no_inline" in op.properties:  # xDSL's has no such property.
            op.attributes["no_inline"] = op.properties.pop("no_inline")
        known = kind.get_irdl_definition().properties
        is_opaque_constant = name == "arith.constant" and isinstance(
            op.properties.get("value"), OpaqueAttr
        )
        lacks_segments = (
            "operandSegmentSizes" in known.keys() - op.properties.keys() - op.attributes.keys()
        )
        # A form that our definition cannot hold stays opaque.
        if is_opaque_constant or lacks_segments or not op.properties.keys() <= known.keys():
            return op
        del op.attributes["op_name__"]
        inherent = {key: op.attributes.pop(key) for key in known if key in op.attributes}
        defined = kind.create(
            operands=op.operands,
            result_types=op.result_types,
            properties=inherent | op.properties,
            attributes=op.attributes,
            successors=op.successors,
            regions=[op.detach_region(region) for region in op.regions],
            location=op.location,
        )
        op.drop_all_references()
        return defined

    def parse_isolated_region(self, arguments: Sequence[Parser.Argument] | None) -> Region:
        """Parse a region whose names may shadow those around it."""
        outer, self._outer_names = self._outer_names, frozenset(self.ssa_values)
        region = self.parse_region(arguments)
        self._outer_names = outer
        return region

    def _parse_block(self) -> Block:
        if self.token.kind != MLIRTokenKind.CARET_IDENT:
            at_end = self.token.kind == MLIRTokenKind.EOF
            self.raise_error(
                "the text ends before a closing '}'" if at_end else "expected an op or '}'"
            )
        return super()._parse_block()

    def resolve_operand(
        self, operand: UnresolvedOperand, type: AttributeInvT
    ) -> SSAValue[AttributeInvT]:
        name = operand.operand_name
        if values := self.ssa_values.get(name):
            if operand.index >= len(values):
                self.raise_error(f"%{name} has only {len(values)} results", operand.span)
            value = values[operand.index]
        else:
            if name not in self._first_uses:
                self._first_uses[name] = operand.span, list(self.ssa_values)
            pending = self.forward_ssa_references.setdefault(name, {})
            value = pending.setdefault(operand.index, ForwardDeclaredValue(type))
        self._unify(value, type, operand.span)
        return cast(SSAValue[AttributeInvT], value)

    def _unify(self, value: SSAValue, type: Attribute, span: Span) -> None:
        if value.type is type or type is UNKNOWN_TYPE:
            return
        if value.type is UNKNOWN_TYPE:
            value._type = type  # pyright: ignore[reportPrivateUsage]
        elif value.type != type:
            self.raise_error(
                f"{span.text} is defined and used with different types: {value.type} and {type}",
                span,
            )

    def _register_ssa_definition(self, name: str, values: Sequence[SSAValue], span: Span) -> None:
        if name in self.ssa_values and name not in self._outer_names:
            self.raise_error(f"%{name} is already defined", span)
        self.ssa_values[name] = tuple(values)
        for index, placeholder in self.forward_ssa_references.pop(name, {}).items():
            if index >= len(values):
                self.raise_error(f"%{name} has only {len(values)} results", span)
            self._unify(values[index], placeholder.type, span)
            placeholder.replace_all_uses_with(values[index])
        for value in () if name[0].isdigit() else values:
            # xDSL's own setter drops one numeric suffix, and its printer can then repeat a name.
            value._name = _NAME_SUFFIX.sub("", name) or None  # pyright: ignore[reportPrivateUsage]

    def _check_all_defined(self) -> None:
        for name in self.forward_ssa_references:
            span, in_scope = self._first_uses[name]
            hint = suggest(span.text, (f"%{defined}" for defined in in_scope)) if in_scope else None
            raise Error(
                f"%{name} is used but never defined", self.source.place(span.start, span.len), hint
            )
