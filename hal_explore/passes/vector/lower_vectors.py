"""Lowers the `vector` dialect to the few ops that the back ends have. `lowering.py` does the work."""

from dataclasses import dataclass

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.shapes import is_vector
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in


@dataclass(frozen=True)
class LowerVectors(KernelPass):
    """Vectors are small, and only `kernel.pick`, `kernel.load` and `kernel.store` move elements.

    A large vector is an allocation, and an op on it is a loop.
    """

    name = "kernel-lower-vectors"
    SWEEPS = False

    is_gpu: bool = False

    def rewrite(self, function: Function, b: Builder) -> None:
        ops = ops_in(function)
        if any(is_vector(result.type) for op in ops for result in op.results):
            from hal_explore.passes.vector.lowering import lower_vectors

            lower_vectors(b, function, ops, is_gpu=self.is_gpu)
