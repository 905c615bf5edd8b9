"""Runs a host program's commands on a device, each as it comes."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.ir import Operation

from hal_explore.abi.memory import MemoryAccess, MemoryType
from hal_explore.abi.packing import Bytes, repeat_into
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.api.device import Device
from hal_explore.errors import Error
from hal_explore.execution.arguments import copied
from hal_explore.host.commands import Command, Copy, Dispatch, Fill
from hal_explore.runtime.buffer import Allocator, Buffer
from hal_explore.runtime.memory import zeroed


def export_for(exports: Mapping[str, Any], command: Dispatch) -> Any:
    export = exports[f"{command.executable}::{command.export}"]
    if (wanted := len(export.facts.layout.bindings)) != len(command.spans):
        raise Error(
            f"@{export.name} has {wanted} bindings, but the dispatch gives {len(command.spans)}"
        )
    return export


def facts_for(exports: Mapping[str, Any], command: Dispatch, device: Device) -> ExportFacts:
    return export_for(exports, command).facts_for(command, device)


def on_copies(command: Dispatch, written: Collection[int]) -> Dispatch:
    """Bindings that share an allocation share its copy. One that is only read needs none."""
    resources = [span.resource for span in command.spans]
    changed = {id(resources[index].allocation) for index in written}
    copies = copied(resources, shared=[x for x in resources if id(x.allocation) not in changed])
    pairs = zip(command.spans, copies, strict=True)
    return replace(command, spans=[span._replace(resource=copy) for span, copy in pairs])


class RunningQueue:
    runs_checks = True

    def __init__(self, exports: Mapping[str, Any], device: Device) -> None:
        self._exports, self._device = exports, device

    def allocate(self, size: int, lifetime: str) -> Buffer:
        if (driver := self._device.driver) is None or size < 0:
            return Allocator().allocate(size)
        return Buffer(driver.zeros(size), 0, size, MemoryType.DEVICE_LOCAL)

    def constant(self, data: Buffer) -> Buffer:
        """A copy, since IREE lets a dispatch write to a constant that nothing else uses."""
        return self._device.upload(data.data).buffer

    def submit(self, command: Command, op: Operation, after: int) -> int:
        match command:
            case Fill(target, pattern):
                if (buffer := target.buffer).byte_length % len(pattern):
                    raise Error(
                        f"{target.length:,} bytes cannot be filled with a pattern of {len(pattern)}"
                    )
                repeat_into(data := zeroed(target.length), np.frombuffer(pattern, np.uint8))
                _write(buffer, data)
            case Copy(source, target):
                _write(target.buffer, source.buffer.data)
            case Dispatch():
                export = export_for(self._exports, command)
                buffers = command.buffers(export.facts.layout)
                export.dispatch(buffers, command.constants, self._device, command.workload)
        return 0

    def fault(self, kind: str, message: str, op: Operation) -> None:
        raise Error(message)


def _write(target: Buffer, data: Bytes) -> None:
    target.require("a fill or copy", access=MemoryAccess.WRITE)
    target.write(data)
