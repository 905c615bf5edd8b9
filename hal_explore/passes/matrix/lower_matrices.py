from dataclasses import dataclass

from hal_explore.dialects import matrix
from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in

_NAMES = frozenset(op.name for op in matrix.OPS)


@dataclass(frozen=True)
class LowerMatrices(KernelPass):
    """No matrix instruction, and no op of `amdgpu`, `rocdl`, `nvgpu` or `iree_vector_ext`."""

    name = "kernel-lower-matrices"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        if ops := [op for op in ops_in(function) if op.name in _NAMES]:
            from hal_explore.passes.matrix.rules import lower_all

            lower_all(function, b, ops)
