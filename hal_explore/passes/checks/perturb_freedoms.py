from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import UnitAttr, f64
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.linalg_ext.attention import AnyAttentionOp
from hal_explore.dialects.shapes import element_of, integer_bits, stored_bits
from hal_explore.dialects.upstream import linalg
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, wrap_result
from hal_explore.passes.extents import rank_of
from hal_explore.passes.rules.linalg_named import IN_OWN_TYPE
from hal_explore.passes.structured import empty_like, generic

_QUERY, _VALUE = 0, 2
_SHIFTS = (arith.ShLIOp, arith.ShRSIOp, arith.ShRUIOp)


@dataclass(frozen=True)
class PerturbFreedoms(KernelPass):
    """What MLIR leaves to a compiler is disturbed, though our own back ends agree on it.

    A softmax may compute in its operands' type, and an attention round its scaled queries and its
    weights to that. A conversion to an integer that does not fit, or a shift by too much, may give
    anything.
    """

    name = "kernel-perturb-freedoms"
    SWEEPS = False

    trial: int = 0

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            if isinstance(op, AnyAttentionOp):
                for number in (_QUERY, _VALUE):
                    if (stored_bits(op.operands[number].type) or 32) < 32:
                        op.operands[number] = _rounded_again(b.before(op), op.operands[number])
            elif isinstance(op, linalg.SoftmaxOp):
                op.attributes[IN_OWN_TYPE] = UnitAttr()
            elif op.name in ("arith.fptosi", "arith.fptoui") or isinstance(op, _SHIFTS):
                wrap_result(b, op, lambda result, op=op: self._if_defined(b, op, result))

    def _if_defined(self, b: Builder, op: Operation, result: Term) -> Term:
        bits = integer_bits(element_of(result.type)) or 64
        if isinstance(op, _SHIFTS):
            is_defined = b.compare("ult", op.operands[1], bits)
        else:
            low, high = (-1.0, 2.0**bits)
            if op.name == "arith.fptosi":
                low, high = -(2.0 ** (bits - 1)) - 1, 2.0 ** (bits - 1)
            wide = b.convert(op.operands[0], f64)
            is_defined = b.all((b.compare("ogt", wide, low), b.compare("olt", wide, high)))
        if isinstance(is_defined, bool):
            return result
        extreme = (1 << bits - 1) - 1 if self.trial % 2 else -(1 << bits - 1)
        return b.select(is_defined, result, extreme, result.type)


def _rounded_again(b: Builder, tensor: SSAValue) -> SSAValue:
    """Times one, to which `kernel-perturb-roundings` adds a rounding's error."""
    maps = [AffineMap.identity(rank_of(tensor))] * 2

    def body(arguments: Sequence[Term]) -> list[Term]:
        return [b.op("arith.mulf", arguments[0], 1.0)]

    return generic(b, [tensor], [empty_like(b, tensor)], maps, body).results[0]
