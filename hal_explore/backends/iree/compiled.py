"""What real IREE makes of one module: its program, and its kernels to dispatch one at a time."""

import threading
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from hal_explore.backends.iree import compiler, dispatch_functions
from hal_explore.backends.iree.backend import IreeBackend
from hal_explore.backends.iree.failures import SECONDS_ALLOWED
from hal_explore.backends.iree.messages import NewFence
from hal_explore.backends.iree.runtime import LoadedProgram, RuntimeDevice, Value, find_device
from hal_explore.backends.iree.targets import (
    CPU_DRIVER,
    driver_of,
    driver_of_flags,
    driver_of_module,
)
from hal_explore.dialects import vm
from hal_explore.dialects.hal.executable import ExportOp
from hal_explore.dialects.hal.fence import FenceType
from hal_explore.dialects.origin import position_of
from hal_explore.dialects.semantics import signed
from hal_explore.dialects.util import GlobalOp
from hal_explore.errors import Error
from hal_explore.progress import working
from hal_explore.reader.phases import PHASES, SOURCES, phase_of
from hal_explore.reader.printer import print_ir
from hal_explore.runtime.buffer import Buffer
from hal_explore.runtime.parameters import NO_PARAMETERS, Parameters


class NoDevice(Error):
    """Nothing on this machine can run what IREE compiles for the target."""


class BoundRange(NamedTuple):
    """A binding. Those that share one `Buffer` object share one buffer in IREE too."""

    buffer: Buffer
    offset: int
    length: int


class CompiledModule:
    """Each of its programs is compiled when it is first needed."""

    def __init__(self, module: ModuleOp, parameters: Parameters, backend: IreeBackend) -> None:
        self._module, self.parameters, self._backend = module, parameters, backend
        self.seconds = backend.seconds or SECONDS_ALLOWED
        self._alone: dict[ExportOp, LoadedProgram] = {}
        self._program: LoadedProgram | None = None
        self._lock = threading.Lock()

    @cached_property
    def phase(self) -> str | None:
        """The one that IREE goes on from."""
        return phase_of(self._module)

    @property
    def has_sources(self) -> bool:
        """Whether IREE has made its dispatches and their layouts."""
        return self.phase is not None and PHASES.index(self.phase) >= PHASES.index(SOURCES)

    @cached_property
    def flags(self) -> tuple[str, ...]:
        """The device's or, if it has none, those that the module was made with."""
        position = position_of(self._module)
        flags = self._backend.flags or (position.source.compile_flags if position else ())
        driver = self._backend.driver
        if driver and driver_of(driver) != CPU_DRIVER and not driver_of_flags(flags):
            return f"--iree-hal-target-device={driver_of(driver)}", *flags
        return flags

    @cached_property
    def device(self) -> RuntimeDevice:
        # IREE ignores the target of the flags if the module has one.
        needed = driver_of_module(self._module) or driver_of_flags(self.flags)
        return device_for(self._backend.driver, needed)

    @property
    def program(self) -> LoadedProgram:
        """The module as it is. Its globals last from call to call."""
        with self._lock:  # Or threads that come here at once would each have their own globals.
            if self._program is None:
                self._program = LoadedProgram(
                    self._compile(str(print_ir(self._module)), self.phase),
                    self.device,
                    self.parameters,
                    seconds=self.seconds,
                    has_state=self.phase == "vm" or any(map(_is_mutable_global, self._module.ops)),
                )
        return self._program

    def fresh_program(self) -> LoadedProgram:
        """The module's functions, from their first state. It shares one compile with `dispatch`."""
        vmfb = self._dispatchable.vmfb
        return LoadedProgram(vmfb, self.device, self.parameters, seconds=self.seconds)

    def sources(self) -> bytes:
        """The text of a module of an earlier phase, at `executable-sources`."""
        text = str(print_ir(self._module))
        return compiler.compile_to(SOURCES, text, self.flags, start=self.phase)

    def dispatch(
        self,
        export: ExportOp,
        bindings: Sequence[BoundRange],
        workload: Sequence[int],
        words: Sequence[int],
        *,
        written: Collection[int],
        alone: bool = False,
    ) -> None:
        """Run IREE's kernel for an export on given bytes.

        Args:
            bindings: By flat index.
            words: The push constants.
            written: The bindings whose whole buffers are updated afterwards.
            alone: Compile only this export's executable. Otherwise one compile serves all the
                exports that the module's host functions dispatch.
        """
        name = dispatch_functions.name_of_export(export)
        program = self._program_of(export) if alone else self._dispatchable
        call_dispatch_function(program, name.function, bindings, workload, words, written=written)

    @cached_property
    def _dispatchable(self) -> LoadedProgram:
        vmfb = self._compile(dispatch_functions.with_dispatch_functions(self._module), self.phase)
        return LoadedProgram(vmfb, self.device, self.parameters, seconds=self.seconds)

    def _program_of(self, export: ExportOp) -> LoadedProgram:
        if export not in self._alone:
            phase = "executable-targets" if export.function is None else SOURCES
            vmfb = self._compile(dispatch_functions.dispatchable_alone(export), phase)
            self._alone[export] = LoadedProgram(
                vmfb, self.device, NO_PARAMETERS, seconds=self.seconds
            )
        return self._alone[export]

    def _compile(self, text: str, phase: str | None) -> bytes:
        _ = self.device  # If there is none, say so before a long compile.
        with working("IREE is compiling"):
            try:
                return compiler.compile_vmfb(text, self.flags, start=phase, seconds=self.seconds)
            except Error as error:
                hint = error.hint or "IREE's line numbers are of the IR as we print it"
                raise type(error)(error.message, error.place, hint) from None


def device_for(driver: str | None, needed: str | None) -> RuntimeDevice:
    """`driver` is the one that the user asked for, and `needed` the one that the target says."""
    driver = driver or needed or CPU_DRIVER
    if needed and driver_of(driver) != needed:
        raise Error(
            f"this program's target needs IREE's driver {needed}, not {driver}",
            hint='use device="iree", or compile the model for another target with hx.iree.sources',
        )
    if (device := find_device(driver)) is None:
        raise NoDevice(f"IREE's driver {driver} has no such device on this machine")
    return device


def call_dispatch_function(
    program: LoadedProgram,
    name: str,
    bindings: Sequence[BoundRange],
    workload: Sequence[int],
    words: Sequence[int],
    *,
    written: Collection[int],
) -> None:
    """Call one of the functions of `dispatch_functions.py`, and update the buffers of `written` bindings."""
    outputs = {id(bindings[i].buffer): i * len(BoundRange._fields) for i in written}
    arguments: list[Value] = [part for bound in bindings for part in bound]
    arguments += [*workload, *(signed(word, 32) for word in words), NewFence(is_pending=True)]
    program.call(name, arguments, outputs=outputs.values())


def _is_mutable_global(op: object) -> bool:
    return isinstance(op, GlobalOp) and op.is_mutable is not None


def with_fences(arguments: Sequence[Value], types: Sequence[Attribute]) -> list[Value]:
    """An asynchronous function waits for one fence and signals another, which is its last."""
    referents = [type.target if isinstance(type, vm.RefType) else type for type in types]
    fences = [number for number, type in enumerate(referents) if isinstance(type, FenceType)]
    return [
        NewFence(is_pending=number == fences[-1]) if number in fences else argument
        for number, argument in enumerate(arguments)
    ]
