"""IREE's `iree_linalg_ext`: the tensor ops that `linalg.generic` cannot express."""

from xdsl.ir import Dialect

from hal_explore.dialects.linalg_ext import attention, base, convolution, indexing, rows, scatter

LinalgExt = Dialect(
    "iree_linalg_ext",
    [
        base.YieldOp,
        *attention.OPS,
        *convolution.OPS,
        *indexing.OPS,
        *rows.OPS,
        scatter.ScatterOp,
    ],
)
