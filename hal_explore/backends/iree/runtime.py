"""Runs compiled programs in IREE's runtime. None of this needs IREE's compiler.

device = find_device("vulkan")                      # None if there is none here
program = LoadedProgram(vmfb, device, parameters)
results = program.call("main", [as_view(x), 3])     # or one of `failures.py`'s errors
"""

import itertools
import os
import re
import subprocess
import weakref
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import cast

import numpy as np

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import ViewType
from hal_explore.abi.packing import Bytes
from hal_explore.backends.iree import messages
from hal_explore.backends.iree.failures import SECONDS_ALLOWED, Failure, LoadFailure
from hal_explore.backends.iree.messages import FileRange, NewFence, RawBuffer, RawValue, RawView
from hal_explore.backends.iree.process import Worker, runtime_tool_path, worker
from hal_explore.backends.registry import backend_named
from hal_explore.errors import Error
from hal_explore.runtime.buffer import Allocator, Buffer, View
from hal_explore.runtime.memory import address_of
from hal_explore.runtime.parameters import NO_PARAMETERS, Parameter, Parameters

Value = View | Buffer | NewFence | int | float | None

_MISSING_SCOPE = re.compile(r"no provider registered that handles scopes like '(.*?)'")
_context_numbers = itertools.count()


@dataclass(frozen=True)
class RuntimeDevice:
    """A device of one of IREE's drivers."""

    uri: str
    """As `iree-run-module --device=` takes it."""
    name: str
    """As its driver gives it."""
    environment: Mapping[str, str] = field(default_factory=dict[str, str], compare=False)
    """What a process must add to ours for the driver to find it."""
    ours: str | None = None
    """Our own name for it, if it is one of our Vulkan devices."""

    @property
    def driver(self) -> str:
        return self.uri.partition("://")[0]


@cache
def find_device(driver: str) -> RuntimeDevice | None:
    """The device that a driver runs on here, or None. `targets.py` says which driver a program needs.

    Args:
        driver: One of IREE's, or a URI such as "cuda://1". "vulkan", "vulkan:1" and so on are our
            own devices of those names.
    """
    kind, _, path = driver.partition(":")
    path = path.removeprefix("//")
    if kind in ("local-task", "local-sync"):
        return RuntimeDevice(kind, "this machine's CPU")
    environment: Mapping[str, str] = {}
    our_name = None
    if kind == "vulkan":
        from_ours = not path or path.isdigit()
        try:
            ours = backend_named(f"vulkan:{path or 0}" if from_ours else "vulkan")
        except Error:
            return None
        uuid, environment = ours.whereabouts()
        if from_ours:
            path, our_name = f"GPU-{uuid}", ours.name
    with worker() as process:
        task = messages.ListDevices(kind)
        answer = process.ask(task, "listing its devices", SECONDS_ALLOWED, environment)
    names = {} if isinstance(answer, messages.Refused) else cast(dict[str, str], answer)
    for number, (found, name) in enumerate(names.items()):
        if path in ("", found, str(number)):
            return RuntimeDevice(f"{kind}://{found}", name, environment, our_name)
    return None


class LoadedProgram:
    """A `.vmfb` on a device. It is loaded at the first call, and its globals last from call to call."""

    def __init__(
        self,
        vmfb: bytes,
        device: RuntimeDevice,
        parameters: Parameters = NO_PARAMETERS,
        *,
        seconds: float = SECONDS_ALLOWED,
        has_state: bool = False,
    ) -> None:
        """`seconds` limits the load and each call. With `has_state`, lost globals are an error."""
        self.vmfb, self.device, self._parameters = vmfb, device, parameters
        self._seconds, self._has_state = seconds, has_state
        self._context = next(_context_numbers)
        self._holder: Worker | None = None
        self._scopes = set(parameters.scopes)

    def call(
        self, function: str, arguments: Sequence[Value], *, outputs: Collection[int] = ()
    ) -> list[Value]:
        """The function's results. The arguments whose numbers are in `outputs` are updated.

        Raises:
            Failure: If IREE gives an error, or as a `LoadFailure`, `Crash` or `Timeout`.
        """
        self._parameters.require_unchanged()
        raw = {id(value): _to_raw(value) for value in arguments}
        read_back = sorted(outputs)
        given = [raw[id(value)] for value in arguments]
        task = messages.Invoke(self._context, function, given, read_back)
        with worker() as process:
            if process is not self._holder:
                self._load(process)
            answer = self._ask(process, task, f"running on {self.device.driver}")
        if isinstance(answer, messages.Refused):
            raise Failure(f"IREE failed while running on {self.device.driver}:\n{answer.status}")
        values = cast(list[RawValue], answer)
        count = len(values) - len(read_back)
        for number, after in zip(read_back, values[count:], strict=True):
            if isinstance(after, RawBuffer | RawView):
                _bytes_of(cast(View | Buffer, arguments[number])).write(after.data)
        return [*map(_from_raw, values[:count])]

    def parameters_by_scope(self) -> dict[str, dict[str, Parameter]]:
        """Those that are for any scope are in each that the program uses."""
        if self._parameters.in_any_scope:
            with worker() as process:
                if self._holder is None:
                    self._load(process)
        return {scope: self._parameters.in_scope(scope) for scope in self._scopes}

    def _ask(self, process: Worker, task: messages.Task, activity: str) -> object:
        return process.ask(task, activity, self._seconds, self.device.environment)

    def _load(self, process: Worker) -> None:
        was_loaded, self._holder = self._holder is not None, None
        if was_loaded and self._has_state:
            raise Failure(
                "IREE's process has ended since the last call, and this module's globals with it",
                hint="call again to start from their initial values",
            )
        scopes = self._scopes
        while True:
            sent = {scope: _sent(self._parameters, scope) for scope in scopes}
            task = messages.Load(self._context, self.vmfb, self.device.uri, sent)
            answer = self._ask(process, task, f"loading the program on {self.device.driver}")
            if not isinstance(answer, messages.Refused):
                break
            # Some parameters are for any scope, and only a refusal says which a `.vmfb` uses.
            missing = _MISSING_SCOPE.search(answer.status)
            if not missing or missing[1] in scopes:
                raise LoadFailure(
                    f"IREE cannot load the program on {self.device.driver}:\n{answer.status}"
                )
            scopes.add(missing[1])
        self._holder = process
        weakref.finalize(self, process.unused.append, self._context)


def run_module(
    vmfb: bytes, device: RuntimeDevice, flags: Sequence[str], folder: Path, seconds: float
) -> str | None:
    """What `iree-run-module` says if it fails in a folder with these flags, or None."""
    (folder / "module.vmfb").write_bytes(vmfb)
    tool = [runtime_tool_path("iree-run-module"), "--module=module.vmfb", f"--device={device.uri}"]
    try:
        done = subprocess.run(
            [*tool, *flags],
            cwd=folder,
            env={**os.environ, **device.environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"(stopped after {seconds:g} seconds)"
    said = done.stdout.decode(errors="replace")
    return f"{said}(exit status {done.returncode})" if done.returncode else None


def _sent(parameters: Parameters, scope: str) -> dict[str, Bytes | FileRange]:
    return {
        key: _range_or_bytes(parameter) for key, parameter in parameters.in_scope(scope).items()
    }


def _range_or_bytes(parameter: Parameter) -> Bytes | FileRange:
    """Weights that lie in a file are mapped by the worker too, and not copied to it."""
    data, file = parameter.read(), parameter.file
    if file and data.size:
        offset = address_of(data) - address_of(np.frombuffer(file.memory, np.uint8))
        if 0 <= offset <= len(file.memory) - data.size:
            return FileRange(str(file.path), offset, data.size)
    return data


def _bytes_of(value: View | Buffer) -> Buffer:
    return value.buffer.subspan(0, value.byte_length) if isinstance(value, View) else value


def _to_raw(value: Value) -> RawValue:
    if isinstance(value, View):
        value.type.require_dense("form that IREE's runtime takes")
        return RawView(_bytes_of(value).data, value.type.shape, value.type.element_type.code)
    return RawBuffer(value.data) if isinstance(value, Buffer) else value


def _from_raw(value: RawValue) -> Value:
    if isinstance(value, RawView):
        type = ViewType(tuple(value.shape), ElementType.from_code(value.element_code))
        return View(Allocator().clone(value.data), type)
    return Allocator().clone(value.data) if isinstance(value, RawBuffer) else value
