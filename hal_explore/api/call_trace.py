"""`replay`: runs one of IREE's YAML call traces, or opens one of its captures."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hal_explore.api.buffer_view import BufferView, as_public
from hal_explore.api.device import Device, device_named
from hal_explore.api.export import Export
from hal_explore.api.module import Module
from hal_explore.api.recording import Recording
from hal_explore.backends.iree.backend import IreeBackend
from hal_explore.diagnosis import replay as replaying
from hal_explore.errors import Error
from hal_explore.paths import as_path, has_suffix
from hal_explore.progress import working


class Call(NamedTuple):
    """One call of a trace. `is_checked` says whether the trace had results to compare."""

    function: str
    arguments: tuple[object, ...]
    results: tuple[object, ...]
    is_checked: bool

    def __repr__(self) -> str:
        given, results = (
            ", ".join(str(value.type if isinstance(value, BufferView) else value) for value in side)
            for side in (self.arguments, self.results)
        )
        text = f"{self.function}({given}) -> ({results})"
        return f"{text}, as the trace says" if self.is_checked else text


@working("Replaying")
def replay(
    path: str | os.PathLike[str],
    device: str | Device | None = None,
    *,
    module: Module | None = None,
) -> Any:
    """Run the calls of a YAML trace, or open an `.ireereplay` capture or an `.ireeprof` profile.

    Args:
        path: A trace as IREE's tools or `Function.save_trace` write it, whose modules are executable
            sources as text; or the file of `--device_replay_output` or `--device_profiling_output`.
        device: Where to run a trace; by default "cpu". A capture's values come from its own
            binaries, on "iree" or an `hx.iree.device`.
        module: For a capture, its program's executable sources. Then commands have kernels, and
            values have types. Otherwise a value is the bytes of a binding.

    Returns:
        Of a trace, a list of its calls, each with `.function`, `.arguments` and `.results`. Of a
        capture or a profile, a `Recording`.

    Raises:
        Error: At the first call whose `results` differ from the trace's.

    Example:
        >>> hx.replay("calls.yaml")  # doctest: +SKIP
        [module.main(2x2xf32) -> (2xf32), as the trace says]
    """
    file = as_path(path)
    if has_suffix(file, ".ireereplay"):
        return _open_capture(file, device_named(device or "iree"), module)
    if module is not None:
        raise Error(
            f"module= is for an .ireereplay capture, which {file} is not",
            hint="function.profile(..., file=) joins a profile to its program",
        )
    if has_suffix(file, ".ireeprof"):
        from hal_explore.diagnosis.capture import ProfiledCall

        return Recording(ProfiledCall.read(file), {})
    return [
        Call(name, tuple(map(as_public, arguments)), tuple(map(as_public, results)), is_checked)
        for name, arguments, results, is_checked in replaying.replay(
            file, device_named(device or "cpu").backend
        )
    ]


def _open_capture(file: Path, device: Device, module: Module | None) -> Recording:
    from hal_explore.diagnosis.capture import CapturedCall

    if not isinstance(device.backend, IreeBackend):
        raise Error(
            f"a capture holds IREE's binaries, which do not run on {device.name}",
            hint="leave device= out",
        )
    if not isinstance(module, Module | None):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise Error(f"module= takes a module, not {type(module).__name__}", hint="use hx.load")
    loaded = module and module._loaded  # pyright: ignore[reportPrivateUsage]
    kernels: Mapping[str, Export] = module._kernels if module else {}  # pyright: ignore[reportPrivateUsage]
    return Recording(CapturedCall(file, loaded, device.backend), kernels)
