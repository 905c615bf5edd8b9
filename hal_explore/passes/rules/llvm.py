"""The rule for the `llvm.inline_asm` that blends two vectors."""

import numpy as np
from xdsl.dialects.builtin import i1

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.dense import dense_attr
from hal_explore.dialects.upstream.arith import shaped_like
from hal_explore.dialects.upstream.llvm import BlendOp
from hal_explore.passes.bounds import GUARDS
from hal_explore.passes.editing import replace


@GUARDS.register(BlendOp)
def _lower_blend(b: Builder, op: BlendOp) -> None:
    type = shaped_like(op.result.type, i1)
    lanes = b.op("arith.constant", type=type, value=dense_attr(type, np.array(op.takes_second)))
    replace(op, [b.select(lanes, op.second, op.first)])
