"""`Function`: a public host function."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hal_explore.api.buffer_view import BufferView
from hal_explore.api.device import Device, device_named
from hal_explore.api.display import Shown
from hal_explore.api.export import Export, Kernels
from hal_explore.backends.base import Backend
from hal_explore.backends.iree.backend import IreeBackend
from hal_explore.dialects.hal import executable
from hal_explore.errors import Error
from hal_explore.execution.loaded_module import LoadedModule
from hal_explore.paths import as_path
from hal_explore.progress import working
from hal_explore.reader.printer import print_ir

if TYPE_CHECKING:
    from hal_explore.api.recording import Recording
    from hal_explore.execution.caller import Caller
    from hal_explore.views.live.panel import Explorer


class Function(Shown):
    """A function that runs on the host, and dispatches kernels. `module["main"]` gives one.

    Example:
        >>> classify = hx.example("mlp")["classify"]
        >>> classify("8x32xf32=1", "32x24xf32=1", "24xf32=0", "24x10xf32=1").shape
        (8, 10)
    """

    def __init__(self, op: executable.Function, module: LoadedModule, exports: Kernels) -> None:
        self._op, self._module, self._exports = op, module, exports

    @property
    def name(self) -> str:
        """The function's symbol."""
        return self._op.sym_name.data

    @cached_property
    def _caller(self) -> "Caller":
        return self._module.caller(self._op)

    def __call__(self, *arguments: object, device: str | Device = "cpu") -> Any:
        """Run it.

        Args:
            *arguments: A tensor or view is an array, a `BufferView` or text such as "2xf32=1 2". A
                buffer is a `Buffer` or an array, and a scalar is a number. Allocators, devices and
                fences may be left out. An argument is left unchanged and shares no memory with a
                result, unless the program declares it as an output.
            device: "cpu", "vulkan", "iree" or a `Device`.

        Returns:
            Its result, a tuple of several, or None. A tensor is a `BufferView`.

        Raises:
            Error: If a command cannot run, its `.recording` has the commands up to that one.
        """
        backend = device_named(device).backend
        try:
            results = self._caller.call(arguments, backend, BufferView)
        except Error as error:
            if error.is_from_command:
                from hal_explore.api.recording import lead_to_recording

                lead_to_recording(error, self._caller, arguments, backend, self._exports)
            raise
        return results[0] if len(results) == 1 else tuple(results) or None

    @working("Recording")
    def record(self, *arguments: object) -> "Recording":
        """List the commands of a call, with the bytes that each touches.

        No kernel is compiled or run, unless the program's course depends on what they compute.
        If a command cannot be followed, the recording ends there, and has an `.error`.

        Args:
            *arguments: As for a call. A tensor may be a shape alone, such as "4x32xf32".

        Example:
            >>> shapes = "8x32xf32", "32x24xf32", "24xf32", "24x10xf32"
            >>> len(hx.example("mlp")["classify"].record(*shapes).commands)
            3
        """
        from hal_explore.api.recording import Recording
        from hal_explore.execution.recording import record

        return Recording(record(self._caller, arguments), self._exports)

    @working("Profiling")
    def profile(
        self,
        *arguments: object,
        device: str | Device | None = None,
        file: str | os.PathLike[str] | None = None,
        roof: bool = True,
    ) -> "Recording":
        """Record a call with each command's `.seconds`, `.flops` and `.bytes`. It shows as a roofline.

        Args:
            *arguments: As for a call or, with `file`, as for `record`.
            device: As for a call. The default is "cpu".
            file: Take the times from this `.ireeprof`, which IREE wrote for the same program.
            roof: Whether to measure what the device can do. That is done once, and takes about a second.

        Example:
            >>> inputs = "8x32xf32=1", "32x24xf32=1", "24xf32=0", "24x10xf32=1"
            >>> command = hx.example("mlp")["classify"].profile(*inputs, roof=False).commands[1]
            >>> command.flops, command.seconds > 0
            (3840, True)
        """
        from hal_explore.api.recording import Recording
        from hal_explore.diagnosis.profile import profile_call, profile_from_file

        if file is not None:
            if device is not None:
                raise Error("with file= nothing runs", hint="leave device= out")
            recorded = profile_from_file(self._caller, arguments, as_path(file))
            return Recording(recorded, self._exports)
        backend = device_named(device or "cpu").backend
        caller, exports = parts_of(with_iree_dispatches(self, [backend]))
        return Recording(profile_call(caller, arguments, backend, with_roof=roof), exports)

    def save_trace(
        self, path: str | os.PathLike[str], *arguments: object, device: str | Device = "cpu"
    ) -> None:
        """Call it, and write the call and its results as a YAML trace that `hx.replay` checks.

        Args:
            path: The trace. The module's IR goes beside it, under the same name with `.mlir` added.
                It names the files of parameters, and those that are arrays go beside it too.
            *arguments, device: As for a call.
        """
        from hal_explore.formats.call_trace import save_trace

        backend = device_named(device).backend
        save_trace(self._op, self._module.parameters, as_path(path), arguments, backend)

    def __str__(self) -> str:
        return str(print_ir(self._op))

    def __repr__(self) -> str:
        from hal_explore.views.function import function_text

        return function_text(self._op)

    def _html(self) -> str:
        from hal_explore.views.function import function_picture

        return function_picture(self._op).html

    def explore(self) -> "Explorer":
        """A widget for the IR: click a value for its definition and uses, fold regions, search."""
        from hal_explore.views import function, listing
        from hal_explore.views.live.ir import explore_ir

        op = self._op
        return explore_ir(
            lambda: function.function_picture(op),
            function.function_heading(op),
            listing.Listing(op),
        )


def parts_of(function: Function) -> tuple["Caller", Mapping[str, Export]]:
    """What runs a function, and its module's exports."""
    return function._caller, function._exports  # pyright: ignore[reportPrivateUsage]


def with_iree_dispatches(function: Function, backends: Sequence[Backend]) -> Function:
    """Before `executable-sources`, our dispatches are not IREE's. If it is to run, use those that it makes."""
    from hal_explore.backends.iree.programs import read_sources

    iree = parts_of(function)[0].selectors.iree
    compiles = [iree.on(backend) for backend in backends if isinstance(backend, IreeBackend)]
    if not compiles or compiles[0].has_sources:
        return function
    if len(compiles) > 1:
        raise Error(
            "at this phase, each IREE device would make other dispatches of the program",
            hint='compare each with "cpu", or compare them on hx.iree.sources(module)',
        )
    with working("IREE is compiling"):
        op = read_sources(compiles[0].sources(), compiles[0].flags)
    return function._exports._open_module(op).functions[function.name]  # pyright: ignore[reportPrivateUsage]
