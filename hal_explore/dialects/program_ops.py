"""The ops that only the interpreter runs. No pass lowers them, in a kernel or to the VM."""

from xdsl.ir import Operation

from hal_explore.dialects import util
from hal_explore.dialects.check import Check
from hal_explore.dialects.hal import fence
from hal_explore.dialects.stream import Stream

_PROGRAM_OPS: frozenset[type[Operation]] = frozenset(
    (
        *Stream.operations,
        *Check.operations,
        *fence.OPS,
        *(util.CallOp, util.GlobalLoadOp, util.GlobalStoreOp, util.StatusCheckOkOp, util.SwitchOp),
        *(util.AlignOp, util.CmpEqOp, util.CmpNeOp, util.NullOp, util.RangeMaxOp, util.RangeMinOp),
    )
)


def is_program_op(op: Operation) -> bool:
    return type(op) in _PROGRAM_OPS
