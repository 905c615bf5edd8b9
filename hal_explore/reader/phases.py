"""IREE's `--compile-to` phases, and which of them some IR is at."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from hal_explore.dialects.opaque import name_of
from hal_explore.reader.text import read_leniently

SOURCES, CONFIGURATIONS = "executable-sources", "executable-configurations"
TARGETS = "executable-targets"
PHASES = (
    *("input", "abi", "preprocessing", "global-optimization", "dispatch-creation", "flow"),
    *("stream", SOURCES, CONFIGURATIONS, TARGETS, "hal", "vm"),
)
_DEFAULT_DEVICE = "stream.affinity.default"
_IN_LATER_PHASES = (_DEFAULT_DEVICE, "stream.cmd.", "hal.devices.", "vm.module")
_DISPATCH_REGIONS = ("flow.dispatch.workgroups", "flow.dispatch.region")
_HOLD_KERNELS = (*_DISPATCH_REGIONS, "flow.executable", "stream.executable", "hal.executable")


def phase_to_resume(text: str, name: str) -> str | None:
    """The phase that IREE must go on from, or None if it may start at the beginning.

    Where two phases look alike this is the earlier, whose passes are safe to run again.
    """
    if not any(word in text for word in _IN_LATER_PHASES):
        return None  # A model as it was exported, which would only be slow to read.
    return phase_of(read_leniently(text, name))


def phase_of(module: ModuleOp) -> str | None:
    """As `phase_to_resume`, of IR that has been read."""
    names = {name_of(op) for op in _host_ops(module)}

    def has(*prefixes: str) -> bool:
        return any(name.startswith(prefixes) for name in names)

    if has("vm."):
        return "vm"
    if has("hal.device.queue.", "hal.devices.count", "hal.executable.create"):
        return "hal"
    if has("stream.cmd.", "stream.resource.", "stream.tensor.import", "stream.tensor.export"):
        if has("stream.executable") or not has("hal.executable"):
            return "stream"
        is_translated = any(
            name_of(op).startswith(("llvm.", "spirv.", "vm.")) for op in module.walk()
        )
        return TARGETS if is_translated else SOURCES
    if _DEFAULT_DEVICE not in module.attributes or has("torch.", "stablehlo.", "tosa."):
        return None
    # A program may have dispatches of its own from the start, beside ops that are in none yet.
    if not has("linalg.", "iree_linalg_ext.", "iree_tensor_ext.compute_barrier."):
        if has(*_DISPATCH_REGIONS):
            return "dispatch-creation"
        if has("flow.dispatch"):
            return "flow"
    return "global-optimization" if has("iree_tensor_ext.compute_barrier.") else "preprocessing"


def _host_ops(parent: Operation) -> Iterator[Operation]:
    for op in (op for region in parent.regions for block in region.blocks for op in block.ops):
        yield op
        if name_of(op) not in _HOLD_KERNELS:
            yield from _host_ops(op)
