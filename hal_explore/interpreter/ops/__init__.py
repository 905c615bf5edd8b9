"""What each op does on the host. Importing a dialect's file registers its ops with the core."""

from hal_explore.interpreter.ops import (
    arith,
    check,
    control_flow,
    fence,
    hal,
    hal_command_buffer,
    hal_device,
    hal_queue,
    stream,
    stream_cmd,
    stream_parameter,
    util,
    vm,
)

__all__ = [
    "arith",
    "check",
    "control_flow",
    "fence",
    "hal",
    "hal_command_buffer",
    "hal_device",
    "hal_queue",
    "stream",
    "stream_cmd",
    "stream_parameter",
    "util",
    "vm",
]
