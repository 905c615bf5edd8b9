"""What is to blame for a wrong dispatch: one of its kernel's stages, or what comes after them."""

from dataclasses import replace

from hal_explore.analysis.program.locations import source_lines
from hal_explore.backends.base import Backend
from hal_explore.backends.iree.runtime import RuntimeDevice
from hal_explore.backends.registry import backend_named
from hal_explore.diagnosis.differences import Difference
from hal_explore.diagnosis.verdict.codegen import CompiledKernel
from hal_explore.diagnosis.verdict.facts import Culprit, State, VerdictFacts
from hal_explore.diagnosis.verdict.trail import Trail, short_name
from hal_explore.reader.phases import SOURCES, TARGETS

_CPU_DRIVERS = ("local-task", "local-sync")


def our_twin(device: RuntimeDevice | None) -> Backend | None:
    """Our own back end for the Vulkan device that IREE uses."""
    return backend_named(device.ours) if device and device.ours else None


def blame_kernel(
    trail: Trail, kernel: CompiledKernel, device: RuntimeDevice | None, on_device: Difference | None
) -> VerdictFacts:
    """`on_device` is how IREE's run of it differs. With no device, one of its stages is known to be wrong."""
    command, model = kernel.suspect.command, kernel.model
    trail.step(State.WRONG, f"dispatch {command.number}", command.name)
    victim = f"dispatch {command.number}, {command.name}"
    if kernel.searched.search.first_wrong is not None or device is None:
        found = replace(
            trail.blame_pass(kernel.searched, victim, "in code generation"), phase=TARGETS
        )
    elif overreaching := kernel.past_the_end():
        trail.notes.append(
            "That pass reaches narrow elements through 32-bit words, and IREE's runtime does not "
            "round a binding up to one. With bindings that are rounded up, IREE is right."
        )
        found = trail.blame_pass(overreaching, victim, "in code generation")
        assert found.difference is not None
        difference = replace(found.difference, elements=on_device and on_device.elements)
        found = replace(found, phase=TARGETS, difference=difference)
    elif findings := kernel.source_findings:
        found = trail.conclude(
            "unknown", f"The source of {victim}, has a fault already: {findings[0]}."
        )
        found = replace(
            found, phase=SOURCES, difference=Difference(str(findings[0]), None, findings)
        )
    else:
        culprit, sentence = _after_the_stages(trail, kernel, device)
        trail.device(State.WRONG, device)
        found = trail.conclude(culprit, f"On {short_name(device)}, {victim}, is wrong. {sentence}")
        found = replace(found, difference=on_device, searched=kernel.searched)
    origins = source_lines(command.op, model.name, model.text)
    return replace(found, suspect=kernel.suspect, origins=origins)


def _after_the_stages(
    trail: Trail, kernel: CompiledKernel, device: RuntimeDevice
) -> tuple[Culprit, str]:
    searched, search = kernel.searched, kernel.searched.search
    last_right = searched.name(search.last_right)
    trail.step(State.RIGHT, "stages up to", last_right)
    if search.obstacles:
        first = min(search.obstacles)
        trail.step(State.UNKNOWN, "stages from", searched.name(first))
        trail.notes.append(str(search.obstacles[first]))
        return "unknown", (
            f"Its stages are right up to {last_right}. We cannot run the {len(search.obstacles)} "
            "after that, so any of them, or the device, may be at fault."
        )
    if ours := our_twin(device):
        return "driver", _on_vulkan(trail, kernel, ours)
    left = (
        "LLVM and IREE's runtime"
        if device.driver in _CPU_DRIVERS
        else "LLVM, the driver and IREE's runtime"
    )
    if lowering := kernel.last_lowering:
        trail.step(State.UNKNOWN, "stages from", lowering)
        left = f"the passes from {lowering} on, {left}"
    return "driver", f"Every stage that we can run is right. That leaves {left}."


def _on_vulkan(trail: Trail, kernel: CompiledKernel, ours: Backend) -> str:
    if reasons := "; ".join(kernel.misfits(ours)):
        size = ours.device_info.limits.get("subgroup_size")
        if size and isinstance(resized := kernel.at_subgroup_size(size), Difference):
            trail.notes.append(
                f"With subgroups of {size}, it is wrong on our CPU too: {resized.reason}"
            )
        return f"Its SPIR-V is right, but does not fit that device: {reasons}."
    outcome = kernel.finished_on(ours, keeps_non_writable=True)
    if isinstance(outcome, Difference):
        if kernel.finished_on(ours, keeps_non_writable=False) is None:
            trail.notes.append(
                "The driver gets it right if its inputs are not decorated NonWritable."
            )
        return (
            "Its SPIR-V is right on our CPU, and wrong on that driver under our runtime as well as "
            "IREE's. That leaves the driver."
        )
    if outcome is None:
        return (
            "Its SPIR-V is right on our CPU, and on that driver under our runtime. That leaves "
            "IREE's runtime, its serializer, and how the driver answers to them."
        )
    trail.notes.append(f"Our own runtime cannot run it on that driver: {outcome.message}")
    return "Its SPIR-V is right on our CPU. That leaves the driver and IREE's runtime."
