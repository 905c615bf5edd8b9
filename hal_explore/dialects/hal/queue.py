"""`hal.device.queue.*`: work that starts when one fence is reached, and signals another when done."""

from xdsl.dialects.builtin import IntegerAttr, i32, i64
from xdsl.ir import ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    SameVariadicOperandSize,
    irdl_attr_definition,
    operand_def,
    prop_def,
    result_def,
    var_operand_def,
)

from hal_explore.dialects import util
from hal_explore.dialects.definition import SharedOperandsOp, op_definition
from hal_explore.dialects.hal.attributes import DeviceType
from hal_explore.dialects.hal.command_buffer import COMMAND_BUFFER, COPIED_RANGES, PATTERN
from hal_explore.dialects.hal.device import AFFINITY, ON_DEVICE
from hal_explore.dialects.hal.directives import (
    BINDINGS,
    FLAGS,
    RESERVED,
    Bindings,
    bits_directive,
    typed,
)
from hal_explore.dialects.hal.fence import FENCE
from hal_explore.dialects.hal.host_op import BUFFER, RESULT, receiver
from hal_explore.dialects.syntax import INDEX


@irdl_attr_definition
class FileType(ParametrizedAttribute, TypeAttribute):
    name = "hal.file"


FILE = FileType()
IN_QUEUE = (
    f"{receiver('device')} {AFFINITY} `wait` `(` $wait_fence `)` `signal` `(` $signal_fence `)`"
)
MEMORY = "`type` `(` $memory_types `)` `usage` `(` $buffer_usage `)`"
_END = f"{FLAGS} attr-dict-with-keyword"
_Bits = bits_directive(
    flags=RESERVED,
    access={"Read": 1, "Write": 2, "Discard": 4, "MayAlias": 8, "Unaligned": 0x10, "Any": 0x20},
)


class QueueOp(SharedOperandsOp):
    device = operand_def(DeviceType())
    queue_affinity = operand_def(i64)
    wait_fence = operand_def(FENCE)
    signal_fence = operand_def(FENCE)


class _FlaggedOp(QueueOp):
    flags = prop_def(IntegerAttr)
    custom_directives = (_Bits, Bindings)


@op_definition
class AllocaOp(QueueOp):
    name = "hal.device.queue.alloca"
    pool = operand_def(i64)
    memory_types = operand_def(i32)
    buffer_usage = operand_def(i32)
    size = operand_def(INDEX)
    flags = prop_def(IntegerAttr)
    result = result_def(BUFFER)
    custom_directives = (bits_directive(flags={"IndeterminateLifetime": 1}),)
    assembly_format = (
        f"{IN_QUEUE} `pool` `(` $pool `)` {MEMORY} {FLAGS} "
        "`:` type($result) `` `{` $size `}` attr-dict-with-keyword"
    )


@op_definition
class DeallocaOp(QueueOp):
    name = "hal.device.queue.dealloca"
    buffer = operand_def(BUFFER)
    flags = prop_def(IntegerAttr)
    custom_directives = (bits_directive(flags={"PreferOrigin": 1}),)
    assembly_format = f"{IN_QUEUE} {typed('buffer', 'buffer')} {_END}"


@op_definition
class FillOp(_FlaggedOp):
    name = "hal.device.queue.fill"
    target_buffer = operand_def(BUFFER)
    target_offset = operand_def(INDEX)
    length = operand_def(INDEX)
    pattern = operand_def(PATTERN)
    assembly_format = (
        f"{IN_QUEUE} {typed('target', 'target_buffer')} `` `[` $target_offset `]` "
        f"`length` `(` $length `)` {typed('pattern', 'pattern')} {_END}"
    )


_TRANSFER = f"{IN_QUEUE} {COPIED_RANGES} {_END}"


@op_definition
class CopyOp(_FlaggedOp):
    name = "hal.device.queue.copy"
    source_buffer = operand_def(BUFFER)
    source_offset = operand_def(INDEX)
    target_buffer = operand_def(BUFFER)
    target_offset = operand_def(INDEX)
    length = operand_def(INDEX)
    assembly_format = _TRANSFER


@op_definition
class UpdateOp(_FlaggedOp):
    """A copy from the host's memory."""

    name = "hal.device.queue.update"
    source_buffer = operand_def(util.BufferType)
    source_offset = operand_def(INDEX)
    target_buffer = operand_def(BUFFER)
    target_offset = operand_def(INDEX)
    length = operand_def(INDEX)
    assembly_format = _TRANSFER


@op_definition
class ReadOp(_FlaggedOp):
    """A copy from a file."""

    name = "hal.device.queue.read"
    source_buffer = operand_def(FILE)
    source_offset = operand_def(i64)
    target_buffer = operand_def(BUFFER)
    target_offset = operand_def(INDEX)
    length = operand_def(INDEX)
    assembly_format = _TRANSFER


@op_definition
class BarrierOp(_FlaggedOp):
    name = "hal.device.queue.barrier"
    assembly_format = f"{IN_QUEUE} {_END}"


_COMMANDS = "`commands` `(` $command_buffer `)`"


@op_definition
class ExecuteOp(_FlaggedOp):
    name = "hal.device.queue.execute"
    command_buffer = operand_def(COMMAND_BUFFER)
    assembly_format = f"{IN_QUEUE} {_COMMANDS} {_END}"


@op_definition
class ExecuteIndirectOp(_FlaggedOp):
    """Its bindings are the table that the command buffer's slots refer to."""

    name = "hal.device.queue.execute.indirect"
    command_buffer = operand_def(COMMAND_BUFFER)
    binding_buffers = var_operand_def(BUFFER)
    binding_offsets = var_operand_def(INDEX)
    binding_lengths = var_operand_def(INDEX)
    irdl_options = (SameVariadicOperandSize(),)
    assembly_format = f"{IN_QUEUE} {_COMMANDS} {BINDINGS} {_END}"


@op_definition
class FlushOp(IRDLOperation):
    name = "hal.device.queue.flush"
    device = operand_def(DeviceType())
    queue_affinity = operand_def(i64)
    assembly_format = f"{receiver('device')} {AFFINITY} attr-dict-with-keyword"


@op_definition
class FileFromMemoryOp(IRDLOperation):
    name = "hal.ex.file.from_memory"
    device = operand_def(DeviceType())
    queue_affinity = operand_def(i64)
    buffer = operand_def(util.BufferType)
    offset = operand_def(INDEX)
    length = operand_def(INDEX)
    flags = operand_def(i32)
    access = prop_def(IntegerAttr)
    result = result_def(FILE)
    custom_directives = (_Bits,)
    assembly_format = (
        f"{ON_DEVICE} {AFFINITY} `access` `(` custom<Bits>($access) `)` "
        f"{typed('buffer', 'buffer')} `` `[` $offset `for` $length `]` `flags` `(` $flags `)` {RESULT}"
    )


OPS = (
    *(AllocaOp, DeallocaOp, FillOp, CopyOp, UpdateOp, ReadOp),
    *(BarrierOp, ExecuteOp, ExecuteIndirectOp, FlushOp, FileFromMemoryOp),
)
