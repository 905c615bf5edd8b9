"""What each op does on the host. Importing a dialect's file registers its ops with the core."""

from hal_explore.interpreter.ops import (
    arith,
    check,
    control_flow,
    fence,
    flow,
    hal,
    hal_command_buffer,
    hal_device,
    hal_queue,
    hal_tensor,
    stream,
    stream_cmd,
    stream_parameter,
    tensor,
    util,
    vm,
)

__all__ = [
    "arith",
    "check",
    "control_flow",
    "fence",
    "flow",
    "hal",
    "hal_command_buffer",
    "hal_device",
    "hal_queue",
    "hal_tensor",
    "stream",
    "stream_cmd",
    "stream_parameter",
    "tensor",
    "util",
    "vm",
]
