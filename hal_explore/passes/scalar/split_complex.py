"""Lowers complex numbers to vectors of two floats, and each `complex` op to its formula."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnyFloat,
    IntegerType,
    MemRefType,
    TensorType,
    VectorType,
    i1,
)
from xdsl.ir import Attribute, Operation

from hal_explore.dialects.builder import Builder, Condition, Operand, Term
from hal_explore.dialects.dense import dense_array, dense_attr, is_dense
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of, is_memref, part_of, shape_of
from hal_explore.dialects.slices import integer_array
from hal_explore.dialects.upstream import memref, scalar
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import erase, ops_in, replace, retype
from hal_explore.passes.scalar.expand_scalars import by_squaring
from hal_explore.passes.structured import load_tile, store_tile


@dataclass(frozen=True)
class SplitComplex(KernelPass):
    """A complex number is a vector of its two parts, and a flat memref of them is twice as long."""

    name = "kernel-split-complex"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        ops = [
            op
            for op in ops_in(function)
            if any(part_of(element_of(value.type)) for value in (*op.operands, *op.results))
        ]
        if not ops:
            return
        retype(function, _split_type)
        for op in ops:
            _split(b.before(op), op)
        for table in function.parent.ops if function.parent else ():
            if isinstance(table, memref.GlobalOp) and part_of(table.type.element_type):
                _split_table(table)


def _split_type(type: Attribute) -> Attribute:
    if not (part := part_of(element_of(type))):
        return type
    if not is_memref(type):
        return VectorType(part, [2])
    return MemRefType(
        part, [extent if extent == DYNAMIC_INDEX else 2 * extent for extent in shape_of(type)]
    )


def _split_table(table: memref.GlobalOp) -> None:
    if not is_dense(table.initial_value):
        return  # It is refused where it is used.
    type = _split_type(table.type)
    values = np.ascontiguousarray(dense_array(table.initial_value))
    literal = dense_attr(TensorType(element_of(type), shape_of(type)), values)
    table.properties |= {"type": type, "initial_value": literal}


def _split(b: Builder, op: Operation) -> None:
    if isinstance(op, SubspanOp | memref.AllocOp):
        if DYNAMIC_INDEX in shape_of(op.results[0].type):
            op.operands[-1] = b.value(b.extent(op.operands[-1]) * 2)
    elif isinstance(op, memref.LoadOp):
        at = [b.extent(op.indices[0]) * 2]
        replace(op, [load_tile(b, op.memref, at, [[1]], [2], op.value.type)])
    elif isinstance(op, memref.StoreOp):
        store_tile(b, b.term(op.value), op.memref, [b.extent(op.indices[0]) * 2], [[1]], [2])
        erase(op)
    elif op.name.startswith("complex."):
        result = _Formulas(b).evaluate(op)
        replace(op, [result.vector if isinstance(result, _Complex) else result])


class _Complex(NamedTuple):
    re: Term
    im: Term

    @staticmethod
    def of(vector: Term) -> "_Complex":
        type = element_of(vector.type)
        op = vector.builder.op
        return _Complex(
            *(
                op("vector.extract", vector, type=type, static_position=integer_array([lane]))
                for lane in (0, 1)
            )
        )

    @property
    def vector(self) -> Term:
        b = self.re.builder
        type = VectorType(self.re.type, [2])
        is_first = b.op("vector.create_mask", 1, type=VectorType(i1, [2]))
        re, im = (b.op("vector.broadcast", component, type=type) for component in self)
        return b.select(is_first, re, im)


class _Formulas:
    """Each public method is the `complex` op of its name. Branch cuts are C's."""

    def __init__(self, b: Builder) -> None:
        self._b = b

    def evaluate(self, op: Operation) -> _Complex | Term:
        b = self._b
        if isinstance(op, scalar.ComplexConstantOp):
            return _Complex(
                *(b.term(component.value.data, component.type) for component in op.value)
            )
        operands = [
            _Complex.of(b.term(operand)) if shape_of(operand.type) else b.term(operand)
            for operand in op.operands
        ]
        if isinstance(op, scalar.ComplexBitcastOp):
            return self._bitcast(op, operands[0])
        return getattr(self, op.name.removeprefix("complex."))(*operands)

    def _bitcast(self, op: Operation, x: _Complex | Term) -> _Complex | Term:
        b = self._b
        target = op.results[0].type
        part = cast(AnyFloat, x.re.type if isinstance(x, _Complex) else element_of(target))
        other = target if isinstance(x, _Complex) else x.type
        if getattr(other, "bitwidth", 0) != 2 * part.bitwidth:
            raise cannot_run(op, "between these types")
        half, whole = IntegerType(part.bitwidth), IntegerType(2 * part.bitwidth)
        if isinstance(x, _Complex):
            low, high = (
                b.convert(b.cast("bitcast", component, half), whole, unsigned=True)
                for component in x
            )
            return b.cast("bitcast", low | high << part.bitwidth, target)
        bits = b.cast("bitcast", x, whole)
        halves = (b.convert(word, half) for word in (bits, bits >> part.bitwidth))
        return _Complex(*(b.cast("bitcast", word, part) for word in halves))

    def _real(self, name: str, *operands: Term | float) -> Term:
        return self._b.op(f"math.{name}", *operands)

    def _minus(self, x: Term) -> Term:
        return self._b.op("arith.negf", x)

    def _where(
        self, test: Condition, then: Sequence[Operand], otherwise: Sequence[Operand]
    ) -> _Complex:
        return _Complex(
            *(
                self._b.term(self._b.select(test, *pair))
                for pair in zip(then, otherwise, strict=True)
            )
        )

    def _is_zero(self, z: _Complex) -> Condition:
        return self._b.compare("oeq", z.re, 0.0) & self._b.compare("oeq", z.im, 0.0)

    def _product(self, x: Term, y: Term) -> Term:
        """Rounded on its own, so that z times its conjugate is real."""
        return self._b.op("arith.mulf", x, y)

    def create(self, re: Term, im: Term) -> _Complex:
        return _Complex(re, im)

    def re(self, z: _Complex) -> Term:
        return z.re

    def im(self, z: _Complex) -> Term:
        return z.im

    def eq(self, z: _Complex, w: _Complex) -> Term:
        b = self._b
        return b.term(b.compare("oeq", z.re, w.re) & b.compare("oeq", z.im, w.im))

    def neq(self, z: _Complex, w: _Complex) -> Term:
        return self.eq(z, w) ^ -1

    def neg(self, z: _Complex) -> _Complex:
        return _Complex(self._minus(z.re), self._minus(z.im))

    def conj(self, z: _Complex) -> _Complex:
        return _Complex(z.re, self._minus(z.im))

    def add(self, z: _Complex, w: _Complex) -> _Complex:
        return _Complex(z.re + w.re, z.im + w.im)

    def sub(self, z: _Complex, w: _Complex) -> _Complex:
        return _Complex(self._b.term(z.re - w.re), self._b.term(z.im - w.im))

    def mul(self, z: _Complex, w: _Complex) -> _Complex:
        times = self._product
        real = self._b.term(times(z.re, w.re) - times(z.im, w.im))
        return _Complex(real, times(z.re, w.im) + times(z.im, w.re))

    def div(self, z: _Complex, w: _Complex) -> _Complex:
        """Smith's method, whose intermediate values do not overflow."""
        is_flat = self._b.compare("oge", self._real("absf", w.re), self._real("absf", w.im))
        large, small = self._where(is_flat, w, (w.im, self._minus(w.re)))
        x, y = self._where(is_flat, z, (z.im, self._minus(z.re)))
        ratio = self._b.select(self._is_zero(w), 0.0, small / large)
        scale = large + small * ratio
        return _Complex((x + y * ratio) / scale, (y - x * ratio) / scale)

    def abs(self, z: _Complex) -> Term:
        b = self._b
        x, y = (self._real("absf", component) for component in z)
        large, small = b.op("arith.maximumf", x, y), b.op("arith.minimumf", x, y)
        ratio = b.select(b.compare("oeq", large, 0.0), 0.0, small / large)
        is_infinite = b.compare("oeq", x, math.inf) | b.compare("oeq", y, math.inf)
        size = large * self._real("sqrt", ratio * ratio + 1.0)
        return b.term(b.select(is_infinite, math.inf, size))

    def angle(self, z: _Complex) -> Term:
        return self._real("atan2", z.im, z.re)

    def sign(self, z: _Complex) -> _Complex:
        return self._where(self._is_zero(z), z, [component / self.abs(z) for component in z])

    def _imaginary_part_of_exp(self, z: _Complex) -> Term:
        turned = self._real("exp", z.re) * self._real("sin", z.im)
        return self._b.select(self._b.compare("oeq", z.im, 0.0), z.im, turned)

    def exp(self, z: _Complex) -> _Complex:
        real = self._real("exp", z.re) * self._real("cos", z.im)
        return _Complex(real, self._imaginary_part_of_exp(z))

    def expm1(self, z: _Complex) -> _Complex:
        half = self._real("sin", z.im * 0.5)
        real = self._real("expm1", z.re) * self._real("cos", z.im) - half * half * 2.0
        return _Complex(self._b.term(real), self._imaginary_part_of_exp(z))

    def log(self, z: _Complex) -> _Complex:
        return _Complex(self._real("log", self.abs(z)), self.angle(z))

    def log1p(self, z: _Complex) -> _Complex:
        far = self.log(_Complex(z.re + 1.0, z.im))
        near = self._real("log1p", z.re * (z.re + 2.0) + z.im * z.im) * 0.5
        return far._replace(
            re=self._b.select(self._b.compare("olt", self.abs(z), 0.5), near, far.re)
        )

    def sqrt(self, z: _Complex) -> _Complex:
        b = self._b
        large = self._real("sqrt", self.abs(z) * 0.5 + self._real("absf", z.re) * 0.5)
        small = b.select(self._is_zero(z), 0.0, self._real("absf", z.im) * 0.5 / large)
        re, im = self._where(b.compare("oge", z.re, 0.0), (large, small), (small, large))
        return _Complex(re, self._real("copysign", im, z.im))

    def rsqrt(self, z: _Complex) -> _Complex:
        return self.div(self._one(z), self.sqrt(z))

    def _one(self, like: _Complex) -> _Complex:
        return _Complex(*(self._b.term(number, like.re.type) for number in (1.0, 0.0)))

    def _times_i(self, z: _Complex) -> _Complex:
        return _Complex(self._minus(z.im), z.re)

    def _over_i(self, z: _Complex) -> _Complex:
        return _Complex(z.im, self._minus(z.re))

    def sin(self, z: _Complex) -> _Complex:
        real = self._real
        return _Complex(
            real("sin", z.re) * real("cosh", z.im), real("cos", z.re) * real("sinh", z.im)
        )

    def cos(self, z: _Complex) -> _Complex:
        real = self._real
        im = self._minus(real("sin", z.re) * real("sinh", z.im))
        return _Complex(real("cos", z.re) * real("cosh", z.im), im)

    def tanh(self, z: _Complex) -> _Complex:
        """By the addition formula, which stays finite for a large real part."""
        x = self._real("tanh", z.re)
        y = self._real("tan", z.im)
        secant = 1.0 / self._real("cosh", z.re)
        scale = (x * y) * (x * y) + 1.0
        return _Complex(x * (y * y + 1.0) / scale, y * (secant * secant) / scale)

    def tan(self, z: _Complex) -> _Complex:
        return self._over_i(self.tanh(self._times_i(z)))

    def pow(self, z: _Complex, w: _Complex) -> _Complex:
        vanishes = self._is_zero(z) & self._b.compare("ogt", w.re, 0.0)
        power = self._where(vanishes, (0.0, 0.0), self.exp(self.mul(w, self.log(z))))
        return self._where(self._is_zero(w), (1.0, 0.0), power)

    def powi(self, z: _Complex, n: Term) -> _Complex:
        def times(x: Term, y: Term) -> Term:
            return self.mul(_Complex.of(x), _Complex.of(y)).vector

        b = self._b
        one = self._one(z)
        power = _Complex.of(by_squaring(b, z.vector, self._real("absi", n), one.vector, times))
        return self._where(b.compare("slt", n, 0), self.div(one, power), power)

    def atan2(self, y: _Complex, x: _Complex) -> _Complex:
        radius = self.sqrt(self.add(self.mul(x, x), self.mul(y, y)))
        return self._over_i(self.log(self.div(self.add(x, self._times_i(y)), radius)))
