"""MLIR ops that xDSL lacks or misreads. Each goes when xDSL's own can stand in for it."""

from hal_explore.dialects.upstream import (
    affine,
    amdgpu,
    arith,
    arm_neon,
    atomics,
    bufferization,
    forall,
    linalg,
    memref,
    pack,
    scalar,
    tensor,
    ub,
    vector,
    vector_memory,
    vector_moves,
)

OPS = (
    *affine.OPS,
    *amdgpu.OPS,
    *arith.OPS,
    *arm_neon.OPS,
    *atomics.OPS,
    *bufferization.OPS,
    *forall.OPS,
    *linalg.OPS,
    *memref.OPS,
    *pack.OPS,
    *scalar.OPS,
    *tensor.OPS,
    *ub.OPS,
    *vector.OPS,
    *vector_memory.OPS,
    *vector_moves.OPS,
)
