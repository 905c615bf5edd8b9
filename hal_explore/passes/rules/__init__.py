"""What the kernel passes do with each op. An op's rules stand together, in its dialect's file.

| Table | Its rule | An op needs one if it |
|---|---|---|
| `extents.SHAPES` | gives the result's shape | can have a dynamic shape |
| `bounds.GUARDS` | inserts the checks that make the op safe | can trap, or uses a tensor or memref |
| `generalization.GENERALIZATIONS` | rewrites the op as `linalg.generic` | computes a tensor |
| `buffers.BUFFERIZATIONS` | rewrites the op on memrefs | still has tensors after that |

`generalization.by_element` makes a generalization from a formula for one element of the result.
`tensor.pad`, in `tensor_slices.py`, is a full example. Importing this package fills the tables.
"""

from hal_explore.passes.rules import (
    arith,
    arm_neon,
    atomics,
    attention,
    bufferization,
    codegen,
    codegen_hints,
    control_flow,
    dispatch,
    encoding,
    fft,
    forall,
    gpu,
    iree_gpu,
    kernel,
    linalg,
    linalg_ext_convolution,
    linalg_ext_indexing,
    linalg_named,
    memref,
    memref_views,
    pack,
    scan,
    scatter,
    sorting,
    tensor,
    tensor_indexed,
    tensor_reshapes,
    tensor_slices,
    util,
    vector,
)

__all__ = [
    "arith",
    "arm_neon",
    "atomics",
    "attention",
    "bufferization",
    "codegen",
    "codegen_hints",
    "control_flow",
    "dispatch",
    "encoding",
    "fft",
    "forall",
    "gpu",
    "iree_gpu",
    "kernel",
    "linalg",
    "linalg_ext_convolution",
    "linalg_ext_indexing",
    "linalg_named",
    "memref",
    "memref_views",
    "pack",
    "scan",
    "scatter",
    "sorting",
    "tensor",
    "tensor_indexed",
    "tensor_reshapes",
    "tensor_slices",
    "util",
    "vector",
]
