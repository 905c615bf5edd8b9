"""What is left to blame when a kernel is wrong on a device, and no stage of it is wrong on our CPU."""

from hal_explore.backends.base import Backend
from hal_explore.backends.iree.runtime import RuntimeDevice
from hal_explore.diagnosis.differences import Difference
from hal_explore.diagnosis.verdict.codegen import CompiledKernel
from hal_explore.diagnosis.verdict.facts import State, Step, VerdictFacts

_AFTER_LLVM = {
    "local-task": "LLVM and IREE's runtime",
    "local-sync": "LLVM and IREE's runtime",
}


def blame_device(
    kernel: CompiledKernel, device: RuntimeDevice, ours: Backend | None
) -> VerdictFacts:
    """`ours` is our own back end for the same device, if we have one."""
    searched = kernel.searched
    search = searched.search
    path = [Step(State.RIGHT, "stages up to", searched.name(search.last_right))]
    on_device = Step(State.WRONG, device.driver, device.name)
    if search.obstacles:
        first = min(search.obstacles)
        path += [Step(State.UNKNOWN, "stages from", searched.name(first)), on_device]
        sentence = (
            f"Its stages are right up to {searched.name(search.last_right)}. We cannot run the "
            f"{len(search.obstacles)} after that, so any of them, or the device, may be at fault."
        )
        return VerdictFacts("unknown", sentence, path, [str(search.obstacles[first])])
    if ours is None:
        left = _AFTER_LLVM.get(device.driver, "LLVM, the driver and IREE's runtime")
        if lowering := kernel.last_lowering:
            path.append(Step(State.UNKNOWN, "stages from", lowering))
            left = f"the passes from {lowering} on, {left}"
        sentence = f"Every stage that we can run is right. That leaves {left}."
        return VerdictFacts("driver", sentence, [*path, on_device])
    sentence, notes = _on_vulkan(kernel, ours)
    return VerdictFacts("driver", sentence, [*path, on_device], notes)


def _on_vulkan(kernel: CompiledKernel, ours: Backend) -> tuple[str, list[str]]:
    notes: list[str] = []
    if reasons := "; ".join(kernel.misfits(ours)):
        size = ours.device_info.limits.get("subgroup_size")
        if size and isinstance(resized := kernel.at_subgroup_size(size), Difference):
            notes.append(f"With subgroups of {size}, it is wrong on our CPU too: {resized.reason}")
        return f"Its SPIR-V is right, but does not fit that device: {reasons}.", notes
    outcome = kernel.finished_on(ours, keeps_non_writable=True)
    if isinstance(outcome, Difference):
        if kernel.finished_on(ours, keeps_non_writable=False) is None:
            notes.append("The driver gets it right if its inputs are not decorated NonWritable.")
        return (
            "Its SPIR-V is right on our CPU, and wrong on that driver under our runtime as well as "
            "IREE's. That leaves the driver.",
            notes,
        )
    if outcome is None:
        return (
            "Its SPIR-V is right on our CPU, and on that driver under our runtime. That leaves "
            "IREE's runtime, its serializer, and how the driver answers to them.",
            notes,
        )
    notes.append(f"Our own runtime cannot run it on that driver: {outcome.message}")
    return "Its SPIR-V is right on our CPU. That leaves the driver and IREE's runtime.", notes
