"""Prints IR as MLIR does: with the same value names, and aliases for long attributes.

It also records where each op and value lies in the text, which the listings use for their links.
"""

import re
from collections import ChainMap
from dataclasses import dataclass
from io import StringIO

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import AffineMapAttr, AnyFloat
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, Region, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineConstantExpr, AffineExpr
from xdsl.printer import Printer

from hal_explore.dialects.dense import dense_text, float_array, float_text, is_dense, numpy_type
from hal_explore.dialects.hal.attributes import DeviceTargetAttr, LayoutAttr, TargetAttr
from hal_explore.dialects.hal.flags import FlagsAttr
from hal_explore.dialects.hal.interface import WorkgroupOp
from hal_explore.dialects.opaque import OpaqueAttr, OpaqueOp
from hal_explore.dialects.origin import Source, position_in, position_of
from hal_explore.dialects.signatures import print_function
from hal_explore.dialects.upstream.scf import print_execute_region
from hal_explore.reader.attributes import aliases_in

_ALIASED = (LayoutAttr, TargetAttr, DeviceTargetAttr, AffineMapAttr, OpaqueAttr)


@dataclass(frozen=True)
class Printed:
    """Text, and where in `body` the ops and values are."""

    preamble: str
    body: str
    trailer: str
    ops: list[tuple[int, int, Operation]]
    values: list[tuple[int, int, SSAValue]]

    def __str__(self) -> str:
        return f"{self.preamble}{self.body}\n{self.trailer}"


def print_ir(op: Operation, *, is_generic: bool = False, has_locations: bool = False) -> Printed:
    """Print an op, with the aliases and resources that it needs.

    `is_generic` asks for the generic form, which an op that is opaque or has named flags lacks.
    With `has_locations`, an op that was read without a `loc(...)` prints its place in the source.
    """
    position = position_of(op)
    source = position.source if position else Source("", "")
    printer = _Printer(source)
    printer.is_generic = is_generic
    printer.has_locations = has_locations
    printer.print_op(op)
    body = printer.text.getvalue()
    trailer = "".join(f"\n{section}\n" for section in source.metadata)
    return Printed(printer.aliases.preamble(body), body, trailer, printer.ops, printer.values)


class _Aliases:
    """Names for long attributes: the source's own, or else those that IREE would choose."""

    def __init__(self, source: Source) -> None:
        self._definitions = dict(source.aliases)
        values = reversed(source.alias_values.items())
        self._names: dict[Attribute, str] = {v: k for k, v in values if isinstance(v, _ALIASED)}
        self._counts: dict[str, int] = {}

    def name(self, attribute: Attribute, printer: "_Printer") -> str | None:
        if attribute not in self._names and (stem := _alias_stem(attribute)):
            while True:
                count = self._counts[stem] = self._counts.get(stem, -1) + 1
                separator = "_" if stem[-1].isdigit() else ""
                name = f"{stem}{separator}{count}" if count else stem
                if name not in self._definitions:
                    break
            self._definitions[name] = printer.in_full(attribute)
            self._names[attribute] = name
        return self._names.get(attribute)

    def preamble(self, body: str) -> str:
        used = set(aliases_in(body))
        pending = list(used)
        while pending:
            more = set(aliases_in(self._definitions.get(pending.pop(), ""))) - used
            used |= more
            pending += more
        return "".join(
            f"{name} = {text}\n" for name, text in self._definitions.items() if name in used
        )


def _alias_stem(attribute: Attribute) -> str | None:
    if isinstance(attribute, TargetAttr):
        return "#executable_target_" + re.sub(r"[^A-Za-z0-9_]", "_", attribute.format.data)
    return {LayoutAttr.name: "#pipeline_layout", AffineMapAttr.name: "#map"}.get(attribute.name)


@dataclass
class _Scope:
    """The value names that a region may not use again."""

    taken: ChainMap[str, None]
    results: int = 0
    arguments: int = 0
    conflicts: int = 0

    def nested(self) -> "_Scope":
        return _Scope(self.taken.new_child(), self.results, self.arguments, self.conflicts)

    def claim(self, hint: str | None, *, is_argument: bool = False) -> str:
        name = hint
        while name is None or name in self.taken:
            if hint is not None:
                name = f"{hint}_{self.conflicts}"
                self.conflicts += 1
            elif is_argument:
                name = f"arg{self.arguments}"
                self.arguments += 1
            else:
                name = str(self.results)
                self.results += 1
        self.taken[name] = None
        return name


class _Printer(Printer):
    is_generic = has_locations = False

    def __init__(self, source: Source) -> None:
        self.text = StringIO()
        super().__init__(self.text)
        self.aliases = _Aliases(source)
        self.ops: list[tuple[int, int, Operation]] = []
        self.values: list[tuple[int, int, SSAValue]] = []
        self._scopes: dict[Region | None, _Scope] = {None: _Scope(ChainMap())}
        self._names: dict[SSAValue, str] = {}
        self._root: Operation | None = None

    def _scope_of(self, region: Region | None) -> _Scope:
        """Names all that a region defines, before anything in the regions nested in it."""
        if region is not None and region not in self._scopes:
            owner = region.parent
            outside = None if owner is None or owner is self._root else owner.parent_region()
            scope = self._scopes[region] = self._scope_of(outside).nested()
            for block in region.blocks:
                for argument in block.args:
                    self._names[argument] = scope.claim(
                        argument.name_hint, is_argument=block is region.first_block
                    )
                for op in block.ops:
                    self._name_results(op, scope)
        return self._scopes[region]

    def _name_results(self, op: Operation, scope: _Scope) -> None:
        if len(op.results) > 1 and not any(result.name_hint for result in op.results):
            group = scope.claim(None)
            self._names |= {result: f"{group}#{result.index}" for result in op.results}
            return
        for result in op.results:
            default = op.argument_name if isinstance(op, WorkgroupOp) else None
            self._names[result] = scope.claim(result.name_hint or default)

    def _name_of(self, value: SSAValue) -> str:
        if value not in self._names:
            owner = value.owner
            self._scope_of(owner.parent if isinstance(owner, Block) else owner.parent_region())
        if value not in self._names:
            self._names[value] = self._scopes[None].claim(value.name_hint)
        return self._names[value]

    def _print_value(self, value: SSAValue, name: str) -> None:
        start = self.text.tell()
        self.print_string(f"%{name}")
        self.values.append((start, self.text.tell(), value))

    def print_ssa_value(self, value: SSAValue) -> str:
        self._print_value(value, name := self._name_of(value))
        return name

    def _print_results(self, op: Operation) -> None:
        first: OpResult | None = op.results[0] if op.results else None
        if first is not None and (name := self._name_of(first)).endswith("#0"):
            self._print_value(first, f"{name[:-2]}:{len(op.results)}")
            self.print_string(" = ")
        else:
            super()._print_results(op)

    def print_block_argument(self, arg: BlockArgument, print_type: bool = True) -> None:
        super().print_block_argument(arg, print_type)
        if print_type:
            self._print_location(arg.location)

    def _print_location(self, location: Attribute) -> None:
        if (position := position_in(location)) and position.written:
            self.print_string(f" {position.written}")
        elif position and self.has_locations:
            self.print_string(" ")
            self.print_attribute(location)

    def enter_scope(self) -> None:
        self._block_names.append({})

    def exit_scope(self) -> None:
        self._block_names.pop()

    def print_op(self, op: Operation) -> None:
        self._root = self._root or op
        start, index = self.text.tell(), len(self.ops)
        self.ops.append((start, start, op))
        self.print_generic_format = self.is_generic and not (
            isinstance(op, OpaqueOp)
            or any(isinstance(value, FlagsAttr) for value in op.properties.values())
        )
        if isinstance(op, func.FuncOp) and not self.is_generic:
            self.print_string(op.name)
            print_function(op, self)
        elif isinstance(op, scf.ExecuteRegionOp) and not self.is_generic:
            self._print_results(op)
            self.print_string(op.name)
            print_execute_region(op, self)
        else:
            super().print_op(op)
        self._print_location(op.location)
        self.ops[index] = start, self.text.tell(), op

    def print_float(self, value: float, type: AnyFloat) -> None:
        if numpy_type(type) is not None:
            self.print_string(float_text(float_array(value, type)))
        else:
            super().print_float(value, type)

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, _ALIASED) and (alias := self.aliases.name(attribute, self)):
            self.print_string(alias)
        elif is_dense(attribute):
            self.print_string(f"{dense_text(attribute)} : ")
            self.print_attribute(attribute.type)
        else:
            super().print_attribute(attribute)

    def in_full(self, attribute: Attribute) -> str:
        """The text that an alias stands for."""
        if isinstance(attribute, AffineMapAttr):
            map = attribute.data
            dims = ", ".join(f"d{i}" for i in range(map.num_dims))
            symbols = ", ".join(f"s{i}" for i in range(map.num_symbols))
            results = ", ".join(_affine_text(expr) for expr in map.results)
            return f"affine_map<({dims}){f'[{symbols}]' if symbols else ''} -> ({results})>"
        stream, self.stream = self.stream, StringIO()
        super().print_attribute(attribute)
        text, self.stream = self.stream.getvalue(), stream
        return text


def _affine_text(expr: AffineExpr, *, tight: bool = False) -> str:
    """An expression as MLIR prints it. `tight` puts a binary expression in parentheses."""
    if not isinstance(expr, AffineBinaryOpExpr):
        return str(expr)
    lhs, rhs = expr.lhs, expr.rhs
    if negated := _negation_of(expr):
        text = f"-{_affine_text(negated, tight=True)}"
    elif expr.kind != AffineBinaryOpKind.Add:
        text = f"{_affine_text(lhs, tight=True)} {expr.kind.get_token()} {_affine_text(rhs, tight=True)}"
    else:
        term = _negation_of(rhs) or rhs
        is_sum = isinstance(term, AffineBinaryOpExpr) and term.kind == AffineBinaryOpKind.Add
        text = (
            f"{_affine_text(lhs)} {'+' if term is rhs else '-'} {_affine_text(term, tight=is_sum)}"
        )
    return f"({text})" if tight else text


def _negation_of(expr: AffineExpr) -> AffineExpr | None:
    if isinstance(expr, AffineConstantExpr) and expr.value < 0:
        return AffineConstantExpr(-expr.value)
    if isinstance(expr, AffineBinaryOpExpr) and expr.kind == AffineBinaryOpKind.Mul:
        return expr.lhs if expr.rhs == AffineConstantExpr(-1) else None
    return None
