"""Matrix instructions and the GPU vendors' other ops, one file to a dialect."""

from hal_explore.dialects.matrix import amdgpu, gpu, inner_tiled, nvgpu, rocdl, vector_ext

OPS = (*amdgpu.OPS, *gpu.OPS, *inner_tiled.OPS, *nvgpu.OPS, *rocdl.OPS, *vector_ext.OPS)
ATTRIBUTES = (
    *amdgpu.ATTRIBUTES,
    *gpu.ATTRIBUTES,
    *inner_tiled.ATTRIBUTES,
    *rocdl.ATTRIBUTES,
    *vector_ext.ATTRIBUTES,
)
