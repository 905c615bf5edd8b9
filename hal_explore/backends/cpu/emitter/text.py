"""Writes LLVM IR as text, which is faster than building it from Python objects.

LLVM's vectors have one dimension, so an n-dimensional vector is a list of its innermost rows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import VectorType
from xdsl.ir import Attribute, Operation

from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import MAX_VECTOR_ELEMENTS, element_of, integer_bits, shape_of

_FLOATS = {"f16": "half", "f32": "float", "f64": "double"}


class Type(NamedTuple):
    """A scalar, or one row of a vector."""

    element: str
    lanes: int = 0

    def __str__(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    def of(self, element: str) -> "Type":
        return Type(element, self.lanes)

    @property
    def scalar(self) -> "Type":
        return Type(self.element)

    @property
    def is_float(self) -> bool:
        return self.element in _FLOATS.values()

    @property
    def bits(self) -> int:
        return int(next((k for k, v in _FLOATS.items() if v == self.element), self.element)[1:])

    def constant(self, literal: object) -> "Value":
        return Value(self, f"splat ({self.element} {literal})" if self.lanes else str(literal))


class Value(NamedTuple):
    type: Type
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


I8, I64, POINTER = Type("i8"), Type("i64"), Type("ptr")
Rows = Sequence[Value]
"""A vector's rows in order, or one scalar."""


def element_type(op: Operation, type: Attribute) -> Type:
    element = element_of(type)
    bits = integer_bits(element)
    if (bits and bits <= 64) or element.name in _FLOATS:
        return Type(f"i{bits}" if bits else _FLOATS[element.name])
    raise cannot_run(op, f"on {element}")


def row_type(op: Operation, type: Attribute) -> Type:
    scalar, shape = element_type(op, type), shape_of(type)
    if element_of(type) is type:
        return scalar
    is_plain = isinstance(type, VectorType)
    if is_plain and math.prod(shape) > MAX_VECTOR_ELEMENTS:
        raise cannot_run(op, f"with a vector of over {MAX_VECTOR_ELEMENTS:,} elements")
    if not is_plain or not shape or not all(shape):
        raise cannot_run(op, f"on {type}")
    return Type(scalar.element, shape[-1])


def row_count(type: Attribute) -> int:
    return math.prod(shape_of(type)[:-1])


class Writer:
    """The body of one function."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.globals: dict[str, None] = {}
        self.block = "start"
        self._count = 0
        self._repeats: dict[str, Value] = {}

    def fresh(self, stem: str = "") -> str:
        self._count += 1
        return f"{stem or 'v'}{self._count}"

    def forget(self) -> None:
        """Stop reusing earlier instructions. Between two calls, equal instructions are written once."""
        self._repeats = {}

    def statement(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def label(self, name: str) -> None:
        self.lines.append(f"{name}:")
        self.block = name
        self.forget()

    def instruction(self, type: Type, text: str) -> Value:
        if text not in self._repeats:
            self._repeats[text] = value = Value(type, f"%{self.fresh()}")
            self.lines.append(f"  {value.name} = {text}")
        return self._repeats[text]

    def binary(self, opcode: str, a: Value, b: Value | int) -> Value:
        return self.instruction(a.type, f"{opcode} {a}, {_like(a, b).name}")

    def compare(self, opcode: str, a: Value, b: Value | int) -> Value:
        return self.instruction(a.type.of("i1"), f"{opcode} {a}, {_like(a, b).name}")

    def select(self, condition: Value, a: Value, b: Value | int) -> Value:
        return self.instruction(a.type, f"select {condition}, {a}, {_like(a, b)}")

    def cast(self, opcode: str, value: Value, element: str) -> Value:
        type = value.type.of(element)
        return (
            value if type == value.type else self.instruction(type, f"{opcode} {value} to {type}")
        )

    def resize(self, value: Value, element: str, *, signed: bool) -> Value:
        wider = Type(element).bits > value.type.bits
        return self.cast(("sext" if signed else "zext") if wider else "trunc", value, element)

    def call(self, type: Type, function: str, *arguments: object, flags: str = "") -> Value:
        return self.instruction(
            type, f"call {flags}{type} @{function}({', '.join(map(str, arguments))})"
        )

    def frozen(self, value: Value) -> Value:
        """Turn poison into an arbitrary value, where MLIR leaves a result undefined.

        Poison could let LLVM remove the check on an index.
        """
        return self.instruction(value.type, f"freeze {value}")

    def splat(self, scalar: Value, lanes: int) -> Value:
        type = Type(scalar.type.element, lanes)
        if not scalar.name.startswith("%"):
            return type.constant(scalar.name)
        first = self.instruction(type, f"insertelement {type} poison, {scalar}, i32 0")
        return self.instruction(
            type, f"shufflevector {first}, {type} poison, <{lanes} x i32> zeroinitializer"
        )

    def extract(self, vector: Value, lane: int) -> Value:
        return self.instruction(vector.type.scalar, f"extractelement {vector}, i32 {lane}")

    def assemble(self, scalars: Sequence[Value]) -> Value:
        type = Type(scalars[0].type.element, len(scalars))
        vector = Value(type, "poison")
        for lane, scalar in enumerate(scalars):
            vector = self.instruction(type, f"insertelement {vector}, {scalar}, i32 {lane}")
        return vector

    def mask(self, count: Value, lanes: int) -> Value:
        """True in the first `count` lanes."""
        clamped = self.call(
            I64, "llvm.smin", self.call(I64, "llvm.smax", count, "i64 0"), f"i64 {lanes}"
        )
        return self.compare(
            "icmp slt",
            iota(Type("i32", lanes)),
            self.splat(self.cast("trunc", clamped, "i32"), lanes),
        )

    def address(self, base: Value, element: Type, index: Value) -> Value:
        return self.instruction(index.type.of("ptr"), f"getelementptr {element}, {base}, {index}")


def vector_constant(type: Type, literals: Sequence[object]) -> Value:
    return Value(type, f"<{', '.join(f'{type.element} {literal}' for literal in literals)}>")


def iota(type: Type) -> Value:
    return vector_constant(type, range(type.lanes))


def _like(value: Value, other: Value | int) -> Value:
    return value.type.constant(other) if isinstance(other, int) else other
