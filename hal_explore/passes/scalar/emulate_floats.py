"""Emulates the narrow float types that a device lacks.

A narrow value becomes an integer with the same bits. An op that computes widens its operands to f32
with integer arithmetic, runs there, and rounds its result back.
"""

from dataclasses import dataclass
from functools import cache
from typing import cast

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    MemRefType,
    f32,
    f64,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import Rewriter

from hal_explore.abi.element_type import float_info
from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.dense import dense_attr, float_array, is_dense, numpy_type, stored_values
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of, is_memref, shape_of
from hal_explore.dialects.upstream import memref
from hal_explore.dialects.upstream.arith import shaped_like
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, replace

_ARITHMETIC = ("arith.", "math.", "vector.fma", "vector.reduction", "vector.multi_reduction")
_BIT_FOR_BIT = ("arith.constant", "arith.select", "arith.bitcast")
_INFINITY_BITS = 0x7F800000


@dataclass(frozen=True)
class EmulateFloats(KernelPass):
    """Floats narrower than f32 are integers that hold their bits. Each op works in f32, then rounds."""

    name = "kernel-emulate-floats"

    native: tuple[str, ...] = ()
    """The narrow types that the device has."""

    def rewrite(self, function: Function, b: Builder) -> None:
        ops = ops_in(function)
        for op in ops:
            if (
                op.name == "arith.truncf"
                and element_of(op.operands[0].type) == f64
                and element_of(op.results[0].type) != f32
            ):
                op.operands[0] = _rounded_to_odd(b.before(op), b.term(op.operands[0])).value
            elif op.name == "math.fma" and str(element_of(op.results[0].type)) in self.native:
                # LLVM would go through f64, and round with a function that a JIT does not have.
                wide = [b.before(op).convert(operand, f32) for operand in op.operands]
                replace(op, [b.convert(b.op(op.name, *wide), element_of(op.results[0].type))])
        values = [
            v
            for op in ops
            for v in (*op.results, *(a for r in op.regions for k in r.blocks for a in k.args))
        ]
        narrow: dict[SSAValue, Attribute] = {
            value: type for value in values if self._is_narrow(type := element_of(value.type))
        }
        if not narrow:
            return
        for value in list(narrow):
            type = narrow.pop(value)
            narrow[Rewriter.replace_value_with_new_type(value, _as_bits(value.type))] = type
        for op in ops:
            if isinstance(op, arith.ConstantOp) and op.result in narrow:
                op.properties["value"] = _literal_bits(op.value)
            elif op.name == "arith.bitcast" and op.operands[0].type == op.results[0].type:
                narrow_in = narrow.get(op.results[0])
                copy = b.before(op).op("arith.ori", op.operands[0], 0).value
                narrow |= {copy: narrow_in} if narrow_in else {}
                replace(op, [copy])
            elif computes(op) and any(value in narrow for value in (*op.operands, *op.results)):
                _compute_in_f32(b.before(op), op, narrow)
        for table in function.parent.ops if function.parent else ():
            if (
                isinstance(table, memref.GlobalOp)
                and self._is_narrow(table.type.element_type)
                and is_dense(table.initial_value)
            ):
                table.properties |= {
                    "type": _as_bits(table.type),
                    "initial_value": _literal_bits(table.initial_value),
                }

    def _is_narrow(self, type: Attribute) -> bool:
        return isinstance(type, AnyFloat) and type.bitwidth < 32 and str(type) not in self.native


def _rounded_to_odd(b: Builder, x: Term) -> Term:
    """An f64 that f32 holds exactly, and that rounds to any narrower type as `x` does."""
    bits = b.cast("bitcast", x, i64)
    dropped = (1 << 40) - 1
    return b.cast("bitcast", (bits | (bits & dropped) + dropped) & ~dropped, f64)


def computes(op: Operation) -> bool:
    return op.name.startswith(_ARITHMETIC) and op.name not in _BIT_FOR_BIT


def _as_bits(type: Attribute) -> Attribute:
    element = cast(AnyFloat, element_of(type))
    bits = IntegerType(element.bitwidth)
    return MemRefType(bits, shape_of(type)) if is_memref(type) else shaped_like(type, bits)


def _literal_bits(literal: Attribute) -> Attribute:
    if is_dense(literal):
        return dense_attr(_as_bits(literal.type), stored_values(literal))
    scalar = cast(FloatAttr, literal)
    data = float_array(scalar.value.data, scalar.type).tobytes()
    return IntegerAttr(int.from_bytes(data, "little"), scalar.type.bitwidth)


def _compute_in_f32(b: Builder, op: Operation, narrow: dict[SSAValue, Attribute]) -> None:
    operands = [
        _format(op, narrow[x]).decode(b, b.term(x)) if x in narrow else b.term(x)
        for x in op.operands
    ]
    result = op.results[0]
    type = shaped_like(result.type, f32) if result in narrow else result.type
    if op.name in ("arith.extf", "arith.truncf"):
        value = b.convert(operands[0], element_of(type))
    else:
        value = b.op(op.name, *operands, type=type, **op.properties)
    if result in narrow:
        value = _format(op, narrow[result]).encode(b, value)
        narrow[value.value] = narrow[result]
    replace(op, [value])


@dataclass(frozen=True)
class _Format:
    width: int
    mantissa: int
    bias: int
    largest: int
    """The bits of the largest finite value."""
    overflow: int
    """The bits that a larger value rounds to."""
    nan: int
    has_one_zero: bool
    """Whether the type has no -0, and uses those bits for NaN."""

    @property
    def sign(self) -> int:
        return 1 << self.width - 1

    @property
    def dropped(self) -> int:
        return 23 - self.mantissa

    def decode(self, b: Builder, narrow: Term) -> Term:
        bits = b.convert(narrow, i32, unsigned=True)
        if self.bias == 127:
            return b.cast("bitcast", bits << self.dropped, f32)
        size = bits & self.sign - 1
        wide = (size << self.dropped) + (127 - self.bias << 23)
        subnormal = b.convert(size, f32) * 2.0 ** (1 - self.bias - self.mantissa)
        wide = b.select(
            b.compare("ult", size, 1 << self.mantissa), b.cast("bitcast", subnormal, i32), wide
        )
        wide = b.select(
            b.compare("ugt", size, self.largest), size << self.dropped | _INFINITY_BITS, wide
        )
        if self.has_one_zero:
            wide = b.select(b.compare("eq", bits, self.nan), _INFINITY_BITS | 1 << 22, wide)
        return b.cast("bitcast", wide | (bits & self.sign) << 32 - self.width, f32)

    def encode(self, b: Builder, value: Term) -> Term:
        bits = b.cast("bitcast", value, i32)
        size = bits & 0x7FFFFFFF
        # Round to nearest, and on a tie to even.
        rounded = size + ((1 << self.dropped - 1) - 1) + (size >> self.dropped & 1)
        narrow = rounded - (127 - self.bias << 23) >> self.dropped
        if self.bias != 127:
            units = b.op(
                "math.roundeven", b.op("math.absf", value) * 2.0 ** (self.bias - 1 + self.mantissa)
            )
            narrow = b.select(
                b.compare("ult", size, 128 - self.bias << 23), b.convert(units, i32), narrow
            )
            narrow = b.select(b.compare("ugt", narrow, self.largest), self.overflow, narrow)
        narrow = b.select(b.compare("ugt", size, _INFINITY_BITS), self.nan, narrow)
        signed = narrow | bits >> 32 - self.width & self.sign
        if self.has_one_zero:
            signed = b.select(b.compare("eq", narrow, 0), 0, signed, signed.type)
        return b.convert(signed, IntegerType(self.width))


class _PowerOfTwo:
    """f8E8M0FNU, which is the exponent of an f32 alone."""

    def decode(self, b: Builder, narrow: Term) -> Term:
        bits = b.convert(narrow, i32, unsigned=True)
        is_odd_one = b.compare("eq", bits, 0) | b.compare("eq", bits, 255)
        return b.cast("bitcast", bits << 23 | b.convert(is_odd_one, i32, unsigned=True) << 22, f32)

    def encode(self, b: Builder, value: Term) -> Term:
        """MLIR's lowering drops the sign and rounds toward zero."""
        return b.convert(b.cast("bitcast", value, i32) >> 23, IntegerType(8))


def _format(op: Operation, type: Attribute) -> _Format | _PowerOfTwo:
    if str(type) == "f8E8M0FNU":
        return _PowerOfTwo()
    if (format := _format_of(type)) is None:
        raise cannot_run(op, f"on {type}")
    return format


@cache
def _format_of(type: Attribute) -> _Format | None:
    dtype = numpy_type(type)
    if dtype is None or not (info := float_info(dtype)).nmant:
        return None
    with np.errstate(all="ignore"):
        special = np.array([float(info.max), np.inf, np.nan], np.float32).astype(dtype)
    largest, overflow, nan = special.view(f"u{dtype.itemsize}").tolist()
    return _Format(
        info.bits, info.nmant, 1 - info.minexp, largest, overflow, nan, str(type).endswith("UZ")
    )
