"""Builds IR with Python's operators, and folds constants on the way so that kernels stay small.

A `Term` wraps an SSA value, and `a + b` on terms inserts an op at the `Builder`'s insertion point.
What is known at compile time stays a Python value: an `Extent` is an `int` or a term, and a
`Condition` is a `bool` or a term. So a pass writes one formula for static and dynamic shapes.
`Ranges` decides comparisons where it can, and equal pure ops at one insertion point are built once.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple, TypeVar, cast, overload

import numpy as np
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    LocationAttr,
    StringAttr,
    UnitAttr,
    UnknownLoc,
    f32,
    i1,
    i64,
)
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from hal_explore.dialects import kernel
from hal_explore.dialects.dense import dense_attr, float_array, numpy_type
from hal_explore.dialects.ranges import Interval, Ranges, compare
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.semantics import COMPARISONS, INTEGER_RULES, compute, signed
from hal_explore.dialects.shapes import element_of, integer_bits, is_vector, part_of
from hal_explore.dialects.slices import Mixed
from hal_explore.dialects.syntax import INDEX
from hal_explore.dialects.upstream.arith import PREDICATES, shaped_like

_Op = TypeVar("_Op", bound=Operation)
_RIGHT_IDENTITIES = {
    **dict.fromkeys(("addi", "subi", "ori", "xori", "shli", "shrsi", "shrui"), 0),
    **dict.fromkeys(("muli", "divui", "divsi", "floordivsi"), 1),
    "andi": -1,
}
_COMMUTATIVE = ("addi", "muli", "andi", "ori", "xori")
CONTRACT = {"fastmath": arith.FastMathFlagsAttr([FastMathFlag.ALLOW_CONTRACT])}
"""Lets a multiply and an add become one instruction."""


class Term:
    """An SSA value whose operators insert ops. `//` and `%` round down, and `>>` is unsigned.

    An integer `x * 0`, `x - x` or `x % 1` folds to the `int` 0. `Builder.term` wraps it again.
    """

    __slots__ = ("builder", "value")

    def __init__(self, builder: "Builder", value: SSAValue) -> None:
        self.builder = builder
        self.value = value

    @property
    def type(self) -> Attribute:
        return self.value.type

    def _apply(self, name: str, a: "Operand", b: "Operand") -> "Extent":
        if integer_bits(element_of(self.type)):
            return self.builder.integer(f"{name}i", a, b)
        if part_of(self.type):
            return self.builder.op(f"complex.{name}", a, b)
        return self.builder.op(f"arith.{name}f", a, b, **CONTRACT)

    def __add__(self, other: "Operand") -> "Term":
        return cast(Term, self._apply("add", self, other))

    @overload
    def __sub__(self, other: float) -> "Term": ...
    @overload
    def __sub__(self, other: "Term | SSAValue") -> "Extent": ...
    def __sub__(self, other: "Operand") -> "Extent":
        return self._apply("sub", self, other)

    def __rsub__(self, other: float) -> "Term":
        return cast(Term, self._apply("sub", other, self))

    @overload
    def __mul__(self, other: int) -> "Extent": ...  # pyright: ignore[reportOverlappingOverload]
    @overload
    def __mul__(self, other: "Operand") -> "Term": ...
    def __mul__(self, other: "Operand") -> "Extent":
        return self._apply("mul", self, other)

    def __truediv__(self, other: "Operand") -> "Term":
        return self.builder.op("arith.divf", self, other)

    def __rtruediv__(self, other: "Operand") -> "Term":
        return self.builder.op("arith.divf", other, self)

    def __floordiv__(self, other: "Extent") -> "Extent":
        return self.builder.floor_divide(self, other)

    def __rfloordiv__(self, other: "Extent") -> "Extent":
        return self.builder.floor_divide(other, self)

    def __mod__(self, other: "Extent") -> "Extent":
        return self.builder.modulo(self, other)

    def __rmod__(self, other: "Extent") -> "Extent":
        return self.builder.modulo(other, self)

    def __and__(self, other: "Operand") -> "Term":
        return cast(Term, self.builder.integer("andi", self, other))

    def __or__(self, other: "Operand") -> "Term":
        return cast(Term, self.builder.integer("ori", self, other))

    def __xor__(self, other: "Operand") -> "Term":
        return cast(Term, self.builder.integer("xori", self, other))

    def __lshift__(self, other: "Operand") -> "Term":
        return cast(Term, self.builder.integer("shli", self, other))

    def __rshift__(self, other: "Operand") -> "Term":
        return cast(Term, self.builder.integer("shrui", self, other))

    __radd__ = __add__
    __rmul__ = __mul__
    __rand__ = __and__
    __ror__ = __or__
    __rxor__ = __xor__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self.value is other.value

    def __hash__(self) -> int:
        return hash(self.value)


Extent = int | Term
"""An index: an `int` if it is known at compile time."""
Condition = bool | Term
"""An `i1`: a `bool` if it is known at compile time."""
Operand = float | Term | SSAValue
_Choice = TypeVar("_Choice", bound=Operand)


class ByteRange(NamedTuple):
    """The bytes that a finding is about. `binding` is a flat index, or None for other memory."""

    binding: int | None
    offset: Extent
    length: Extent


def mixed(extents: Iterable[Extent]) -> list[Mixed]:
    """Extents as the mix of numbers and SSA values that slicing ops take."""
    return [extent if isinstance(extent, int) else extent.value for extent in extents]


def is_scalar_constant(op: Operation) -> bool:
    return isinstance(op, arith.ConstantOp) and isinstance(op.value, IntegerAttr | FloatAttr)


class Builder:
    """Inserts ops into one function or region, with the location of the op that they replace."""

    def __init__(self, entry: Block) -> None:
        self.ranges = Ranges()
        self._entry = entry
        self._block = entry
        self._next: Operation | None = None
        self.location: LocationAttr = (
            parent.location if (parent := entry.parent_op()) else UnknownLoc()
        )
        self._constants: dict[tuple[Attribute, str], SSAValue] = {}
        self._built: dict[tuple[object, ...], Term] = {}
        for op in entry.ops:
            if not is_scalar_constant(op):
                break
            literal = cast("IntegerAttr | FloatAttr", op.properties["value"])
            self._constants.setdefault((literal.type, repr(literal.value.data)), op.results[0])

    def before(self, op: Operation) -> "Builder":
        """Move the insertion point to just before `op`, and take its location."""
        assert op.parent is not None
        self._block = op.parent
        self._next = op
        self._built = {}
        self.location = op.location
        return self

    @contextmanager
    def inside(self, block: Block) -> Generator[None]:
        """Insert at the end of a block that will be nested at the current insertion point."""
        outer = self._block, self._next, self._built, self.location
        self._block = block
        self._next = None
        self._built = dict(self._built)
        yield
        self._block, self._next, self._built, self.location = outer

    def insert(self, op: _Op) -> _Op:
        op.location = self.location
        return self.place(op)

    def place(self, op: _Op) -> _Op:
        """Insert an op that has a location already."""
        if self._next is None:
            self._block.add_op(op)
        else:
            self._block.insert_op_before(op, self._next)
        return op

    def constant(self, number: float, type: Attribute) -> SSAValue:
        """A scalar or splat constant. It is built once, at the top of the entry block."""
        key = type, repr(number)
        if key not in self._constants:
            op = OPS["complex.constant" if part_of(type) else "arith.constant"].create(
                result_types=[type], properties={"value": _literal_for(key[1], number, type)}
            )
            op.location = self.location
            if type == INDEX:
                op.results[0].name_hint = f"c{number}"
            if first := self._entry.first_op:
                self._entry.insert_op_before(op, first)
            else:
                self._entry.add_op(op)
            self._constants[key] = op.results[0]
        return self._constants[key]

    def results_for(self, op: Operation, results: Iterable[Operand]) -> list[SSAValue]:
        """`results` as values that can replace `op`'s results."""
        return [self.value(new, old.type) for new, old in zip(results, op.results, strict=True)]

    def value(self, operand: Operand, type: Attribute = INDEX) -> SSAValue:
        if isinstance(operand, Term):
            return operand.value
        return operand if isinstance(operand, SSAValue) else self.constant(operand, type)

    def term(self, operand: Operand, type: Attribute = INDEX) -> Term:
        return operand if isinstance(operand, Term) else Term(self, self.value(operand, type))

    def extent(self, value: Mixed) -> Extent:
        if isinstance(value, int):
            return value
        owner = value.owner
        is_known = isinstance(owner, arith.ConstantOp) and isinstance(owner.value, IntegerAttr)
        return self.ranges[value].low if is_known else Term(self, value)

    def extents(self, values: Iterable[Mixed]) -> list[Extent]:
        return [self.extent(value) for value in values]

    def range(self, extent: Extent) -> Interval:
        return self.ranges[extent if isinstance(extent, int) else extent.value]

    def op(
        self, name: str, *operands: Operand, type: Attribute | None = None, **properties: Attribute
    ) -> Term:
        """A pure op with one result. Numbers take the type of the last operand that has one."""
        like = next(
            (
                operand.type
                for operand in reversed(operands)
                if isinstance(operand, Term | SSAValue)
            ),
            INDEX,
        )
        values = [self.value(operand, like) for operand in operands]
        key = (name, *values, type, *properties.values())
        if key not in self._built:
            op = OPS[name].create(
                operands=values, result_types=[type or like], properties=properties
            )
            self._built[key] = Term(self, self.insert(op).results[0])
        return self._built[key]

    def integer(self, name: str, a: Operand, b: Operand) -> Extent:
        """The binary integer op `arith.<name>`, folded for constants and identities."""
        if isinstance(a, int) and isinstance(b, int):
            return compute(f"arith.{name}", a, b, 64) or 0
        if isinstance(a, int) and name in _COMMUTATIVE:
            a, b = b, a
        if isinstance(b, int) and _RIGHT_IDENTITIES.get(name) == b:
            return self.term(a)
        if (name == "muli" and b == 0) or (name == "subi" and a == b):
            return 0
        assert f"arith.{name}" in INTEGER_RULES
        return self.op(f"arith.{name}", a, b)

    def floor_divide(self, a: Extent, b: Extent) -> Extent:
        unsigned = self.range(a).low >= 0 and self.range(b).low >= 0
        return self.integer("divui" if unsigned else "floordivsi", a, b)

    def modulo(self, a: Extent, b: Extent) -> Extent:
        if self.range(a).low >= 0 and self.range(b).low >= 0:
            return 0 if b == 1 else self.integer("remui", a, b)
        remainder = self.integer("remsi", a, b)
        return self.select(self.compare("slt", remainder, 0), remainder + b, remainder)

    def minimum(self, a: Extent, b: Extent) -> Extent:
        first = compare("sle", self.range(a), self.range(b), 64)
        return self.integer("minsi", a, b) if first is None else a if first else b

    def maximum(self, a: Extent, b: Extent) -> Extent:
        first = compare("sge", self.range(a), self.range(b), 64)
        return self.integer("maxsi", a, b) if first is None else a if first else b

    def compare(self, predicate: str, a: Operand, b: Operand) -> Condition:
        """A comparison, or its outcome if the operands' ranges settle it."""
        type = next(
            (operand.type for operand in (a, b) if isinstance(operand, Term | SSAValue)), INDEX
        )
        if bits := integer_bits(type):
            x, y = (operand.value if isinstance(operand, Term) else operand for operand in (a, b))
            assert not isinstance(x, float)
            assert not isinstance(y, float)
            outcome = compare(predicate, self.ranges[x], self.ranges[y], bits)
            if x is y:
                return COMPARISONS[predicate[-2:]](0, 0)
            if outcome is not None:
                return outcome
        name = "arith.cmpi" if integer_bits(element_of(type)) else "arith.cmpf"
        code = IntegerAttr(PREDICATES[name].index(predicate), i64)
        return self.op(name, a, b, type=shaped_like(type, i1), predicate=code)

    @overload
    def select(self, condition: Term, a: Operand, b: Operand, type: Attribute = INDEX) -> Term: ...
    @overload
    def select(
        self, condition: Condition, a: _Choice, b: _Choice, type: Attribute = INDEX
    ) -> _Choice | Term: ...
    def select(
        self, condition: Condition, a: _Choice, b: _Choice, type: Attribute = INDEX
    ) -> _Choice | Term:
        """An `arith.select`, or just `a` or `b` if the condition is known."""
        if isinstance(condition, bool):
            return a if condition else b
        type = next(
            (operand.type for operand in (a, b) if isinstance(operand, Term | SSAValue)), type
        )
        return self.op("arith.select", condition, self.value(a, type), self.value(b, type))

    def all(self, conditions: Iterable[Condition]) -> Condition:
        return self._join("arith.andi", conditions, True)

    def any(self, conditions: Iterable[Condition]) -> Condition:
        return self._join("arith.ori", conditions, False)

    def _join(self, name: str, conditions: Iterable[Condition], result: Condition) -> Condition:
        neutral = result
        for condition in conditions:
            if condition is not neutral:
                if isinstance(condition, bool):
                    return condition
                result = condition if result is neutral else self.op(name, result, condition)
        return result

    def cast(self, name: str, operand: Operand, element: Attribute) -> Term:
        """Change the element type of a scalar or vector, if it is another."""
        term = self.term(operand)
        if element_of(term.type) == element:
            return term
        return self.op(f"arith.{name}", term, type=shaped_like(term.type, element))

    def convert(self, operand: Operand, element: Attribute, unsigned: bool = False) -> Term:
        """The same number in another element type. As in MLIR, a signed i1 that is set is -1."""
        source = element_of(self.term(operand).type)
        target = element
        if source == target:
            return self.term(operand)
        from_bits, to_bits = integer_bits(source), integer_bits(target)
        sign = "ui" if unsigned else "si"
        if from_bits and to_bits:
            if INDEX in (source, target):
                return self.cast("index_castui" if sign == "ui" else "index_cast", operand, element)
            return self.cast("trunci" if to_bits < from_bits else f"ext{sign}", operand, element)
        if from_bits:
            return self.cast(
                f"{sign}tofp", self.convert(operand, i64) if source == INDEX else operand, element
            )
        if to_bits:
            return self.convert(
                self.cast(f"fpto{sign}", operand, i64 if target == INDEX else target), element
            )
        source, target = cast(AnyFloat, source), cast(AnyFloat, target)
        if source.bitwidth == target.bitwidth:
            return self.convert(self.convert(operand, f32), element)
        return self.cast(
            "extf" if target.bitwidth > source.bitwidth else "truncf", operand, element
        )

    def check(
        self, condition: Condition, message: str, *values: Extent, marks: Sequence[str] = ()
    ) -> None:
        """Stop the dispatch unless the condition holds. Each `{}` in the message takes a value."""
        if condition is not True:
            text = message.format(*("{}" if isinstance(value, Term) else value for value in values))
            operands = [
                self.value(condition, i1),
                *(value.value for value in values if isinstance(value, Term)),
            ]
            op = kernel.CheckOp.create(operands=operands, properties={"message": StringAttr(text)})
            self.insert(op).attributes |= dict.fromkeys(marks, UnitAttr())

    def report(
        self,
        condition: Condition,
        kind: str,
        message: str,
        where: ByteRange | None,
        *values: Extent,
    ) -> None:
        """In a checked run, note a finding unless the condition holds."""
        if condition is not True:
            binding, *numbers = where or (None, 0, 0)
            properties = {
                "kind": StringAttr(kind),
                "message": StringAttr(message),
                "binding": None if binding is None else IntegerAttr(binding, INDEX),
            }
            operands = [
                self.value(condition, i1),
                [self.value(number or 0) for number in (*numbers, *values)],
            ]
            self.insert(kernel.ReportOp.build(operands=operands, properties=properties))

    def loop(
        self,
        bounds: tuple[Extent, Extent, Extent],
        body: Callable[[Extent, Sequence[Term]], Sequence[Term]],
        carried: Sequence[Term] = (),
    ) -> Sequence[Term]:
        """An `scf.for` from, to and by `bounds`, or just its body if that runs once."""
        start, stop, step = bounds
        if (
            isinstance(start, int)
            and start < self.range(stop).low
            and self.range(stop).high <= start + self.range(step).low
        ):
            return body(start, carried)
        types = [term.type for term in carried]
        block = Block(arg_types=[INDEX, *types])
        operands = [self.value(bound) for bound in (*bounds, *carried)]
        op = self.insert(
            scf.ForOp.create(operands=operands, result_types=types, regions=[Region(block)])
        )
        with self.inside(block):
            counter, *arguments = (Term(self, argument) for argument in block.args)
            self.insert(scf.YieldOp(*(term.value for term in body(counter, arguments))))
        return [Term(self, result) for result in op.results]

    def branch(
        self,
        condition: Condition,
        then: Callable[[], Sequence[Term]],
        otherwise: Callable[[], Sequence[Term]] = tuple,
    ) -> Sequence[Term]:
        """An `scf.if`, or just the side that is known to run."""
        if isinstance(condition, bool):
            return then() if condition else otherwise()
        blocks, results = [Block(), Block()], ()
        for block, side in zip(blocks, (then, otherwise), strict=True):
            with self.inside(block):
                results = side()
                self.insert(scf.YieldOp(*(term.value for term in results)))
        op = scf.IfOp(condition.value, [term.type for term in results], blocks[:1], blocks[1:])
        return [Term(self, result) for result in self.insert(op).results]


@lru_cache(1 << 12)
def _literal_for(text: str, number: float, type: Attribute) -> Attribute:
    """Cached `_literal`. `text` is in the key because -0.0 and 0 compare equal."""
    return _literal(number, type)


def _literal(number: float, type: Attribute) -> Attribute:
    element = element_of(type)
    if part := part_of(element):
        return ArrayAttr(_literal(component, part) for component in (number.real, number.imag))
    if bits := integer_bits(element):
        value = signed(int(number), bits)
        if not is_vector(type):
            return IntegerAttr(
                value % 2**bits if str(element).startswith("ui") else value,
                cast(IntegerType, element),
            )
        return dense_attr(
            type, np.array(value % 2 if bits == 1 else value).astype(numpy_type(element))
        )
    element = cast(AnyFloat, element)
    scalar = FloatAttr(float(number), element)
    return dense_attr(type, float_array(scalar.value.data, element)) if is_vector(type) else scalar
