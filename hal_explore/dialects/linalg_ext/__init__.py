"""IREE's `iree_linalg_ext`: the tensor ops that `linalg.generic` cannot express."""

from xdsl.ir import Dialect

from hal_explore.dialects.linalg_ext import base

LinalgExt = Dialect(
    "iree_linalg_ext",
    [
        base.YieldOp,
    ],
)
