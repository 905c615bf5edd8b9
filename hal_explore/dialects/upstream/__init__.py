"""MLIR ops that xDSL lacks or misreads. Each goes when xDSL's own can stand in for it."""

from hal_explore.dialects.upstream import (
    affine,
    amdgpu,
    arith,
    forall,
    linalg,
    memref,
    pack,
    scalar,
    tensor,
    vector,
)

OPS = (
    *affine.OPS,
    *amdgpu.OPS,
    *arith.OPS,
    *forall.OPS,
    *linalg.OPS,
    *memref.OPS,
    *pack.OPS,
    *scalar.OPS,
    *tensor.OPS,
    *vector.OPS,
)
