"""IREE's `hal` dialect."""

from xdsl.ir import Dialect

from hal_explore.dialects.hal import (
    allocator,
    attributes,
    buffer,
    buffer_view,
    command_buffer,
    device,
    executable,
    fence,
    host_op,
    interface,
    queue,
    tensor,
)

Hal = Dialect(
    "hal",
    [
        *(*executable.OPS, *interface.OPS, *allocator.OPS, *buffer.OPS, *buffer_view.OPS),
        *(*fence.OPS, *tensor.OPS, *device.OPS, *command_buffer.OPS, *queue.OPS),
    ],
    [
        *attributes.ATTRIBUTES,
        host_op.AllocatorType,
        host_op.BufferType,
        host_op.BufferViewType,
        fence.FenceType,
        device.ExecutableType,
        command_buffer.CommandBufferType,
        queue.FileType,
    ],
)
