"""Arm's instructions that multiply small matrices of bytes, which IREE uses for `mmt4d`."""

from xdsl.dialects.builtin import VectorType, i8, i32
from xdsl.irdl import IRDLOperation, operand_def, result_def, traits_def
from xdsl.traits import Pure

from hal_explore.dialects.syntax import define

_BYTES, _SUMS = VectorType(i8, [16]), VectorType(i32, [4])
_UNSIGNED = {"smmla": (False, False), "ummla": (True, True), "usmmla": (True, False)}


class MatrixMultiplyOp(IRDLOperation):
    """Adds to a 2 × 2 matrix the product of a 2 × 8 one and the transpose of another."""

    sums = operand_def(_SUMS)
    lhs = operand_def(_BYTES)
    rhs = operand_def(_BYTES)
    result = result_def(_SUMS)
    traits = traits_def(Pure())

    @property
    def are_unsigned(self) -> tuple[bool, bool]:
        return _UNSIGNED[self.name.rpartition(".")[2]]


_FORMAT = "$sums `,` $lhs `,` $rhs attr-dict `:` type($lhs) `to` type($result)"
OPS = tuple(
    define(MatrixMultiplyOp, f"arm_neon.intr.{name}", assembly_format=_FORMAT) for name in _UNSIGNED
)
