"""`hal.command_buffer.*`: commands that are written down now, and run when a queue is given them.

Where an op takes a buffer, an `index` stands for a slot of the binding table that comes with each
submission. That is what lets one command buffer serve every call.
"""

from xdsl.dialects.builtin import IndexType, IntegerAttr, StringAttr, i8, i16, i32, i64
from xdsl.ir import ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    AnyOf,
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_attr_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    var_operand_def,
)

from hal_explore.dialects import util
from hal_explore.dialects.definition import SharedOperandsOp, op_definition
from hal_explore.dialects.hal.attributes import DeviceType
from hal_explore.dialects.hal.device import AFFINITY, CONSTANTS, EXECUTABLE, ON_DEVICE
from hal_explore.dialects.hal.directives import (
    BINDINGS,
    FLAGS,
    RESERVED,
    Bindings,
    bits_directive,
    require_one_length,
    typed,
)
from hal_explore.dialects.hal.host_op import RESULT, BufferType, receiver
from hal_explore.dialects.syntax import INDEX


@irdl_attr_definition
class CommandBufferType(ParametrizedAttribute, TypeAttribute):
    name = "hal.command_buffer"


COMMAND_BUFFER = CommandBufferType()
PATTERN = AnyOf.get(i8, i16, i32)
ONE_SHOT = 1
_BUFFER_OR_SLOT = BufferType | IndexType
_STAGES = {
    "CommandIssue": 0x1,
    "CommandProcess": 0x2,
    "Dispatch": 0x4,
    "Transfer": 0x8,
    "CommandRetire": 0x10,
    "Host": 0x20,
}
_Bits = bits_directive(
    flags=RESERVED,
    modes={"OneShot": ONE_SHOT, "AllowInlineExecution": 0x10},
    command_categories={"Transfer": 1, "Dispatch": 2},
    source_stage_mask=_STAGES,
    target_stage_mask=_STAGES,
)
_INTO = receiver("command_buffer")
_END = f"{FLAGS} attr-dict-with-keyword"
_TARGET = typed("target", "target_buffer")


@op_definition
class CreateOp(IRDLOperation):
    name = "hal.command_buffer.create"
    device = operand_def(DeviceType())
    queue_affinity = operand_def(i64)
    binding_capacity = opt_operand_def(INDEX)
    modes = prop_def(IntegerAttr)
    command_categories = prop_def(IntegerAttr)
    result = result_def(COMMAND_BUFFER)
    custom_directives = (_Bits,)
    assembly_format = (
        f"{ON_DEVICE} `mode` `(` custom<Bits>($modes) `)` "
        f"`categories` `(` custom<Bits>($command_categories) `)` {AFFINITY} "
        f"(`bindings` `(` $binding_capacity^ `)`)? {RESULT}"
    )


class RecordOp(SharedOperandsOp):
    """An op that adds to a command buffer."""

    command_buffer = operand_def(COMMAND_BUFFER)


@op_definition
class FinalizeOp(RecordOp):
    name = "hal.command_buffer.finalize"
    assembly_format = f"{_INTO} attr-dict-with-keyword"


@op_definition
class BeginDebugGroupOp(RecordOp):
    name = "hal.command_buffer.begin_debug_group"
    label = prop_def(StringAttr)
    assembly_format = f"{_INTO} `label` `(` $label `)` attr-dict-with-keyword"


@op_definition
class EndDebugGroupOp(RecordOp):
    name = "hal.command_buffer.end_debug_group"
    assembly_format = f"{_INTO} attr-dict-with-keyword"


class _FlaggedOp(RecordOp):
    flags = prop_def(IntegerAttr)
    custom_directives = (_Bits, Bindings)


@op_definition
class BarrierOp(_FlaggedOp):
    name = "hal.command_buffer.execution_barrier"
    source_stage_mask = prop_def(IntegerAttr)
    target_stage_mask = prop_def(IntegerAttr)
    assembly_format = (
        f"{_INTO} `source` `(` custom<Bits>($source_stage_mask) `)` "
        f"`target` `(` custom<Bits>($target_stage_mask) `)` {_END}"
    )


@op_definition
class FillOp(_FlaggedOp):
    name = "hal.command_buffer.fill_buffer"
    target_buffer = operand_def(_BUFFER_OR_SLOT)
    target_offset = operand_def(INDEX)
    length = operand_def(INDEX)
    pattern = operand_def(PATTERN)
    assembly_format = (
        f"{_INTO} {_TARGET} `` `[` $target_offset `,` $length `]` "
        f"{typed('pattern', 'pattern')} {_END}"
    )


@op_definition
class UpdateOp(_FlaggedOp):
    """A copy from the host's memory."""

    name = "hal.command_buffer.update_buffer"
    source_buffer = operand_def(util.BufferType)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    target_buffer = operand_def(_BUFFER_OR_SLOT)
    target_offset = operand_def(INDEX)
    length = operand_def(INDEX)
    assembly_format = (
        f"{_INTO} `source` `(` $source_buffer `:` type($source_buffer) `` `{{` $source_size `}}` `)` "
        f"`` `[` $source_offset `]` {_TARGET} `` `[` $target_offset `]` "
        f"`length` `(` $length `)` {_END}"
    )


COPIED_RANGES = (
    f"{typed('source', 'source_buffer')} `` `[` $source_offset `]` "
    f"{_TARGET} `` `[` $target_offset `]` `length` `(` $length `)`"
)


@op_definition
class CopyOp(_FlaggedOp):
    name = "hal.command_buffer.copy_buffer"
    source_buffer = operand_def(_BUFFER_OR_SLOT)
    source_offset = operand_def(INDEX)
    target_buffer = operand_def(_BUFFER_OR_SLOT)
    target_offset = operand_def(INDEX)
    length = operand_def(INDEX)
    assembly_format = f"{_INTO} {COPIED_RANGES} {_END}"


@op_definition
class DispatchOp(_FlaggedOp):
    name = "hal.command_buffer.dispatch"
    executable = operand_def(EXECUTABLE)
    entry_point = operand_def(i64)
    x = operand_def(INDEX)
    y = operand_def(INDEX)
    z = operand_def(INDEX)
    constants = var_operand_def(i32)
    binding_buffers = var_operand_def(_BUFFER_OR_SLOT)
    binding_offsets = var_operand_def(INDEX)
    binding_lengths = var_operand_def(INDEX)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        f"{_INTO} {typed('target', 'executable')} `` `[` $entry_point `]` "
        f"`workgroups` `(` `[` $x `,` $y `,` $z `]` `)` {CONSTANTS} {BINDINGS} {_END}"
    )

    def verify_(self) -> None:
        require_one_length(self, self.binding_buffers, self.binding_offsets, self.binding_lengths)


OPS = (
    *(CreateOp, FinalizeOp, BeginDebugGroupOp, EndDebugGroupOp),
    *(BarrierOp, FillOp, UpdateOp, CopyOp, DispatchOp),
)
