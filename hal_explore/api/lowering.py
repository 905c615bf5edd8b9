"""Turns what `lower` is given into a trace."""

from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from hal_explore.api.device import Device, device_named
from hal_explore.api.profile import Profile
from hal_explore.api.trace import OpenModule, Trace
from hal_explore.backends.base import Backend
from hal_explore.backends.registry import KINDS
from hal_explore.diagnosis import lowering
from hal_explore.errors import Error
from hal_explore.execution.launch_options import one_or_many
from hal_explore.passes.running import as_passes

Target = str | Device | Profile | ModulePass


def lower(
    name: str, op: ModuleOp, targets: Target | Iterable[Target], open_module: OpenModule
) -> Trace:
    passes: list[ModulePass] = []
    backend: Backend | None = None
    is_ended = False
    for target in one_or_many(targets):
        if is_ended:
            raise Error("nothing can follow a device's pipeline")
        if isinstance(target, Profile):
            from hal_explore.backends.vulkan.compiler import (
                pipeline,  # The CPU's never loads Vulkan.
            )

            passes += pipeline(target.device_info, None)
            is_ended = True
        elif isinstance(target, Device) or (
            isinstance(target, str) and target.partition(":")[0] in KINDS
        ):
            backend = device_named(target).backend
            passes += backend.pipeline()
            is_ended = True
        else:
            passes += as_passes(target)
    return Trace(lowering.lower(name, op, passes, backend), open_module)
