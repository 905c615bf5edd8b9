"""The ops that only the interpreter runs. No pass lowers them, in a kernel or to the VM."""

from xdsl.dialects import cf
from xdsl.ir import Operation

from hal_explore.dialects import util
from hal_explore.dialects.check import Check
from hal_explore.dialects.hal import command_buffer, device, fence, queue
from hal_explore.dialects.io_parameters import IoParameters
from hal_explore.dialects.stream import Stream

_PROGRAM_OPS: frozenset[type[Operation]] = frozenset(
    (
        *Stream.operations,
        *Check.operations,
        cf.SwitchOp,
        *IoParameters.operations,
        *(*fence.OPS, *device.OPS, *command_buffer.OPS, *queue.OPS),
        *(util.CallOp, util.GlobalLoadOp, util.GlobalStoreOp, util.StatusCheckOkOp, util.SwitchOp),
        *(util.AlignOp, util.CmpEqOp, util.CmpNeOp, util.NullOp, util.RangeMaxOp, util.RangeMinOp),
    )
)


def is_program_op(op: Operation) -> bool:
    return type(op) in _PROGRAM_OPS
