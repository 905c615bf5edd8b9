"""A recording with the time of each command: on our devices, on IREE, or from a profile of IREE's."""

import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hal_explore.analysis.program.commands import CommandFacts
from hal_explore.analysis.program.timing import Timing
from hal_explore.backends.base import Backend
from hal_explore.backends.iree.backend import IreeBackend
from hal_explore.backends.iree.compiler import run_tool
from hal_explore.backends.iree.process import runtime_tool_path
from hal_explore.backends.iree.runtime import LoadedProgram
from hal_explore.backends.iree.targets import CPU_DRIVER, driver_of
from hal_explore.backends.registry import backend_named
from hal_explore.diagnosis.roof import measured_roof
from hal_explore.errors import Error, counted, listed
from hal_explore.execution.arguments import to_host
from hal_explore.execution.caller import Caller
from hal_explore.execution.recording import RecordedCall, record
from hal_explore.execution.timing import time_call
from hal_explore.formats.iree_profile import IreeProfile, profiling_mode, read_iree_profile
from hal_explore.formats.parameter_files import write_safetensors
from hal_explore.interpreter.values import HostValue
from hal_explore.runtime.buffer import Buffer, View

_RUNS_IN_IREE = 5


def profile_call(
    caller: Caller, arguments: Sequence[object], backend: Backend, *, with_roof: bool
) -> RecordedCall:
    if isinstance(backend, IreeBackend):
        recorded, timing, same_hardware = _on_iree(caller, arguments, backend)
    else:
        recorded, times, runs = time_call(caller, to_host(caller.function, arguments), backend)
        method = f"the median of {counted(runs, 'run')} of the whole call, {backend.timed_span}"
        seconds = [
            statistics.median(own) if own and not command.is_of_initializer else None
            for command, own in zip(recorded.facts.commands, times, strict=True)
        ]
        if any(command.is_of_initializer for command in recorded.facts.commands):
            method += ". Initializers are not timed"
        timing = Timing(f"hal_explore's kernels on {backend.name}", method, seconds)
        same_hardware = backend
    if with_roof and same_hardware:
        timing = timing._replace(roof=measured_roof(same_hardware))
    return _with_timing(recorded, timing)


def profile_from_file(caller: Caller, arguments: Sequence[object], path: Path) -> RecordedCall:
    profile, recorded = read_iree_profile(path), record(caller, arguments)
    return _with_timing(recorded, _matched(profile, recorded, f"IREE's kernels, from {path.name}"))


def _with_timing(recorded: RecordedCall, timing: Timing) -> RecordedCall:
    return replace(recorded, facts=replace(recorded.facts, timing=timing))


def _on_iree(
    caller: Caller, arguments: Sequence[object], backend: IreeBackend
) -> tuple[RecordedCall, Timing, Backend | None]:
    """Also our own back end for the same hardware, if we have one."""
    given, recorded = to_host(caller.function, arguments), record(caller, arguments)
    compiled = caller.selectors.iree.on(backend)
    program, device = compiled.program, compiled.device
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "module.vmfb").write_bytes(program.vmfb)
        command = [
            runtime_tool_path("iree-benchmark-module"),
            f"--module={folder / 'module.vmfb'}",
            f"--device={device.uri}",
            f"--function={caller.function.sym_name.data}",
            *_input_flags(given, folder),
            *_parameter_flags(program, folder),
            f"--benchmark_min_time={_RUNS_IN_IREE}x",
            f"--device_profiling_mode={profiling_mode(device.driver)}",
            f"--device_profiling_output={folder / 'times.ireeprof'}",
        ]
        failure = f"IREE cannot profile this on {device.driver}"
        run_tool(command, b"", failure, seconds=compiled.seconds, environment=device.environment)
        profile = read_iree_profile(folder / "times.ireeprof")
    timing = _matched(profile, recorded, f"IREE's kernels on {device.driver}: {device.name}")
    ours = "cpu" if driver_of(device.driver) == CPU_DRIVER else device.ours
    return recorded, timing, backend_named(ours) if ours else None


def _input_flags(given: Sequence[HostValue], folder: Path) -> Iterator[str]:
    """IREE's tools supply the fences themselves."""
    for number, value in enumerate(given):
        file = folder / f"input{number}.bin"
        if isinstance(value, View):
            value.type.require_dense("form that IREE's tools take")
            file.write_bytes(bytes(value))
            yield f"--input={value.type}=@{file}" if value.byte_length else f"--input={value.type}"
        elif isinstance(value, Buffer):
            file.write_bytes(value.data.tobytes())
            yield f"--input=&{value.byte_length}xi8=@{file}"
        elif isinstance(value, int | np.generic):
            yield f"--input={value if isinstance(value, int) else value.item()}"


def _parameter_flags(program: LoadedProgram, folder: Path) -> Iterator[str]:
    for number, (scope, named) in enumerate(program.parameters_by_scope().items()):
        paths = [*{given.file.path: None for given in named.values() if given.file}]
        if arrays := {key: given for key, given in named.items() if not given.file}:
            paths.append(folder / f"parameters{number}.safetensors")
            with paths[-1].open("wb") as file:
                write_safetensors(arrays, file)
        yield from (f"--parameters={scope}={path}" for path in paths)


def _matched(profile: IreeProfile, recorded: RecordedCall, code: str) -> Timing:
    """A profile has whole calls, one after another, and names each dispatch only by its export."""
    commands, numbers = recorded.facts.commands, defaultdict[str, list[int]](list)
    if stop := recorded.facts.stop:
        raise Error(f"IREE's times cannot be matched to commands, since {stop}", stop.error.place)
    for command in filter(_is_dispatch_of_call, commands):
        numbers[command.name].append(command.number)
    times = defaultdict[str, list[float | None]](list)
    for dispatch in profile.dispatches:
        times[dispatch.name].append(dispatch.seconds)
    hint = "it must be of whole calls of this function, compiled from this IR, on these shapes"
    if strangers := [name for name in times if name not in numbers]:
        raise Error(
            f"the profile has dispatches that this call lacks: {listed(strangers, 4)}", hint=hint
        )
    calls = len(profile.dispatches) // sum(map(len, numbers.values()))
    seconds: list[float | None] = [None] * len(commands)
    for name, own in numbers.items():
        if len(times[name]) != calls * len(own) or not calls:
            cause = (
                f"the profile has {len(times[name])} runs of {name}, and one call has {len(own)}"
            )
            raise Error(cause, hint=hint)
        for position, number in enumerate(own):
            valid = [time for time in times[name][position :: len(own)] if time is not None]
            seconds[number] = statistics.median(valid) if valid else None
    method = (
        f"the median of {counted(calls, 'call')}, {profile.span}. "
        "Dispatches may overlap; fills, copies and initializers are not timed"
    )
    return Timing(code, method, seconds)


def _is_dispatch_of_call(command: CommandFacts) -> bool:
    return bool(command.export or command.variant) and not command.is_of_initializer
