"""Which of IREE's runtime drivers a program is compiled for."""

import re
from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp, StringAttr

from hal_explore.dialects.hal.attributes import DeviceTargetAttr
from hal_explore.dialects.hal.executable import BinaryOp, ExecutableOp, VariantOp
from hal_explore.dialects.util import GlobalOp

CPU_DRIVER = "local-task"
_DRIVERS = {
    **dict.fromkeys(("local", "llvm", "vmvx", "embedded", "system", "static", "cpu"), CPU_DRIVER),
    "rocm": "hip",
}
"""The drivers that are not named by a target's first word, as `vulkan-spirv`'s is."""
_TARGET_FLAG = re.compile(r"--?iree-hal-target-(?:device|backends)=(?:\w+=)?(.+)")


def driver_of(target: str) -> str:
    """The driver for a kind of device, a compiler back end or an executable format."""
    first_word = re.split(r"\W", target)[0]
    return _DRIVERS.get(first_word) or first_word or CPU_DRIVER


def driver_of_flags(flags: Sequence[str]) -> str | None:
    """The driver for the first target that flags of `iree-compile` name, if they name one."""
    matches = filter(None, map(_TARGET_FLAG.fullmatch, flags))
    return next((driver_of(match[1]) for match in matches), None)


def driver_of_module(module: ModuleOp) -> str | None:
    """The driver for the first target that a module names, if it names one."""
    return next(map(driver_of, _targets(module)), None)


def _targets(module: ModuleOp) -> Iterator[str]:
    for op in module.ops:
        if isinstance(op, GlobalOp) and isinstance(op.initial_value, DeviceTargetAttr):
            if isinstance(kind := op.initial_value.fields.data[0], StringAttr):
                yield kind.data
        elif isinstance(op, ExecutableOp):
            for held in op.body.ops:
                if isinstance(held, VariantOp):
                    yield held.target.backend.data
                elif isinstance(held, BinaryOp) and held.format:
                    yield held.format.data
