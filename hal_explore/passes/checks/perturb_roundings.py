import math
from dataclasses import dataclass

from xdsl.dialects.builtin import AnyFloat, f32, f64, i32
from xdsl.ir import Operation, SSAValue

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.shapes import element_of, stored_bits
from hal_explore.passes.base import KernelPass
from hal_explore.passes.checks.noise import noise, unit_roundoff
from hal_explore.passes.editing import ops_in, wrap_result

_CORRECTLY_ROUNDED = (
    *("arith.addf", "arith.subf", "arith.mulf", "arith.divf", "arith.truncf"),
    *("math.fma", "math.sqrt", "vector.fma"),
)
_EXACT_MATH = (
    *("math.absf", "math.copysign", "math.ceil", "math.floor"),
    *("math.round", "math.roundeven", "math.trunc"),
)
_ACCURATE_BESIDE_ONE = (
    *("math.sin", "math.cos", "math.tanh", "math.erf", "math.erfc"),
    *("math.tan", "math.asin", "math.acos", "math.atan", "math.sinh", "math.asinh", "math.atanh"),
    *("math.log", "math.log2", "math.log10", "math.log1p", "math.expm1"),
)
"""Approximations of these bound the absolute error near their zeros, not the relative one."""
_ROUNDING_UNITS, _APPROXIMATION_UNITS = 8, 128
"""The least error that an op is given in f32 and f64, in units of roundoff."""


@dataclass(frozen=True)
class PerturbRoundings(KernelPass):
    """Each float op that rounds or approximates is off by a few times what it may be on any device.

    The error is a hash of the operands, so values that are computed alike stay equal.
    """

    name = "kernel-perturb-roundings"
    SWEEPS = False

    trial: int = 0

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            is_inexact = op.name in _CORRECTLY_ROUNDED or (
                op.name.startswith("math.") and op.name not in _EXACT_MATH
            )
            if is_inexact and _is_float(op.results[0]):
                wrap_result(b, op, lambda result, op=op: self._perturbed(b, op, result))

    def _perturbed(self, b: Builder, op: Operation, result: Term) -> Term:
        type = element_of(result.type)
        wide = f64 if type == f64 else f32
        operands = [b.convert(operand, f32) for operand in op.operands if _is_float(operand)]
        keys = [b.cast("bitcast", operand, i32) for operand in operands]
        value = b.convert(result, wide)
        size = b.op("math.absf", value)
        if (stored_bits(type) or 0) < 32:  # It is computed in f32, and then rounded once.
            error = size * unit_roundoff(type)
        elif op.name in _CORRECTLY_ROUNDED:
            error = size * (_ROUNDING_UNITS * unit_roundoff(type))
        else:
            error = size * (_APPROXIMATION_UNITS * unit_roundoff(type))
        if op.name in _ACCURATE_BESIDE_ONE:
            error = error + _ROUNDING_UNITS * unit_roundoff(wide)
        moved = value + error * b.convert(noise(b, keys, len(op.name), self.trial), wide)
        return b.select(b.compare("olt", size, math.inf), b.convert(moved, type), result)


def _is_float(value: SSAValue) -> bool:
    return isinstance(element_of(value.type), AnyFloat)
