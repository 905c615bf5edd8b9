from dataclasses import dataclass

from xdsl.dialects.builtin import f32, f64
from xdsl.ir import SSAValue

from hal_explore.abi.element_type import float_info
from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.dense import numpy_type
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.shapes import element_of
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, wrap_result
from hal_explore.passes.scalar.emulate_floats import computes


@dataclass(frozen=True)
class FlushSubnormals(KernelPass):
    """Arithmetic takes and gives zero in place of a subnormal value, as some GPUs' does."""

    name = "kernel-flush-subnormals"
    SWEEPS = False

    types: tuple[str, ...] = ("f32",)

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            if computes(op):
                for number, operand in enumerate(op.operands):
                    if self._is_flushed(operand):
                        op.operands[number] = _flushed(b.before(op), b.term(operand)).value
                if self._is_flushed(op.results[0]):
                    wrap_result(b, op, lambda result: _flushed(b, result))

    def _is_flushed(self, value: SSAValue) -> bool:
        return str(element_of(value.type)) in self.types


def _flushed(b: Builder, value: Term) -> Term:
    type = element_of(value.type)
    dtype = numpy_type(type)
    assert dtype is not None
    size = b.op("math.absf", b.convert(value, f64 if type == f64 else f32))
    is_subnormal = b.compare("olt", size, float(float_info(dtype).smallest_normal))
    return b.select(is_subnormal, b.op("math.copysign", 0.0, value), value)
