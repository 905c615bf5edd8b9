"""The part of IREE's `stream` dialect that a scheduled host program uses.

Operands and properties have IREE's names and order, so the generic form needs no code of its own.
"""

from xdsl.ir import Dialect

from hal_explore.dialects.early_executables import STREAM_OPS, BindingType
from hal_explore.dialects.stream import cmd, dispatch, parameter, resource, tensor, timepoint, types

Stream = Dialect(
    "stream",
    [
        *cmd.OPS,
        dispatch.DispatchOp,
        *parameter.OPS,
        *resource.OPS,
        *tensor.OPS,
        *timepoint.OPS,
        *STREAM_OPS,
    ],
    [*types.TYPES, BindingType],
)
