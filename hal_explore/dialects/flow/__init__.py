"""IREE's `flow` dialect: a host program on tensors, whose dispatches have been formed."""

from xdsl.ir import Dialect

from hal_explore.dialects import dispatch as dispatch_tensors
from hal_explore.dialects.early_executables import FLOW_OPS
from hal_explore.dialects.flow import dispatch, tensor

Flow = Dialect(
    "flow",
    [*dispatch_tensors.Flow.operations, *FLOW_OPS, *dispatch.OPS, *tensor.OPS],
    list(dispatch_tensors.Flow.attributes),
)
TensorExt = Dialect(
    "iree_tensor_ext",
    [*dispatch_tensors.TensorExt.operations, *tensor.COMPUTE_BARRIERS, tensor.ExtBitcastOp],
    list(dispatch_tensors.TensorExt.attributes),
)
