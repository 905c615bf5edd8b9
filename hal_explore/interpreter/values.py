"""What an SSA value is while a host function runs."""

import numpy as np

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.interpreter.command_buffers import CommandBuffer, Symbol, Workload
from hal_explore.interpreter.commands import Fence, Timepoint
from hal_explore.runtime.buffer import Allocator, Buffer, View

Scalar = int | np.generic
"""An integer is a signed Python int, so a true `i1` is -1. A float is a NumPy scalar."""

_Handle = Timepoint | Fence | Allocator | DeviceInfo | CommandBuffer | Symbol | Workload
HostValue = Scalar | Buffer | View | _Handle | str | None
"""A resource, a file or any buffer is a `Buffer`, and a tensor or a buffer view is a `View`.

A device is `HOST_DEVICE` or, in the condition of a variant, the `DeviceInfo` that it is asked about.
`None` is a null reference.
"""

HOST_DEVICE = "cpu"


def boolean(truth: bool) -> int:
    """As an `i1`."""
    return -1 if truth else 0
