"""A user's model, flags and inputs, and what IREE makes of them at each phase."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp

from hal_explore.abi.tolerance import Tolerance, Values
from hal_explore.analysis.kernel.outline import host_functions
from hal_explore.backends.base import Backend
from hal_explore.backends.cpu.backend import CPU
from hal_explore.backends.iree import compiler
from hal_explore.backends.iree.backend import IreeBackend
from hal_explore.backends.iree.compiled import CompiledModule
from hal_explore.backends.iree.failures import SECONDS_ALLOWED
from hal_explore.backends.iree.runtime import LoadedProgram, RuntimeDevice
from hal_explore.diagnosis.logs import LogSource
from hal_explore.diagnosis.whole_program import results_on, values_of
from hal_explore.errors import Error, listed
from hal_explore.execution.arguments import to_host
from hal_explore.execution.caller import Caller
from hal_explore.execution.copies import copied_arguments
from hal_explore.execution.in_iree import call_in_iree
from hal_explore.execution.loaded_module import LoadedModule
from hal_explore.interpreter.values import HostValue
from hal_explore.progress import working
from hal_explore.reader.phases import PHASES, SOURCES, phase_to_resume
from hal_explore.reader.text import read_leniently
from hal_explore.runtime.parameters import Parameters

START = "start"
"""IREE's name for a model before its first phase."""
_PHASES = (START, *PHASES)


@dataclass(frozen=True)
class Model:
    name: str
    text: str
    flags: tuple[str, ...]
    given_function: str | None
    inputs: Sequence[object]
    parameters: Parameters
    tolerance: Tolerance
    driver: str | None = None
    """None is the one that the target needs."""
    seconds: float | None = None
    _texts: dict[str, str] = field(default_factory=dict[str, str], init=False)
    _modules: dict[str, LoadedModule] = field(default_factory=dict[str, LoadedModule], init=False)

    @cached_property
    def start(self) -> str | None:
        """The phase that the text is at, if IREE has begun on it."""
        return phase_to_resume(self.text, self.name)

    @cached_property
    def phases(self) -> Sequence[str]:
        """From the text's own to the last whose kernels are source."""
        every = _PHASES[: _PHASES.index(SOURCES) + 1]
        if (self.start or START) not in every:
            raise Error(
                f"this IR is at the {self.start} phase, where its kernels are no longer source",
                hint="give the model, or the output of --compile-to=executable-sources",
            )
        return every[every.index(self.start or START) :]

    def text_at(self, phase: str) -> str:
        if phase == self.phases[0]:
            return self.text
        if phase not in self._texts:
            # The locations of its dispatches lead back to the model's lines.
            flags = [*self.flags, "--mlir-print-debuginfo"] if phase == SOURCES else self.flags
            with working(f"IREE is compiling to {phase}"):
                text = compiler.compile_to(phase, self.text, flags, start=self.start)
            self._texts[phase] = text.decode()
        return self._texts[phase]

    def module_at(self, phase: str) -> LoadedModule:
        if phase not in self._modules:
            name = self.name if phase == self.phases[0] else f"<{phase}>"
            self._modules[phase] = self.load(read_leniently(self.text_at(phase), name))
        return self._modules[phase]

    def load(self, op: ModuleOp) -> LoadedModule:
        return LoadedModule(op, self.parameters)

    @cached_property
    def function(self) -> str:
        if self.given_function is not None:
            return str(self.given_function).removeprefix("@")
        module = self.module_at(SOURCES)
        # Torch's importer adds an asynchronous twin of each function.
        names = [name for name in host_functions(module.op) if not name.endswith("$async")]
        if len(names) != 1:
            raise Error("say which function, with function=", hint=f"choose from {listed(names)}")
        return names[0]

    def caller_in(self, module: LoadedModule) -> Caller:
        return module.caller(module.functions[self.function])

    @cached_property
    def sources(self) -> Caller:
        return self.caller_in(self.module_at(SOURCES))

    @cached_property
    def arguments(self) -> Sequence[HostValue]:
        """The inputs, as the compiled function takes them."""
        return copied_arguments(to_host(self.sources.function, self.inputs))

    def results_in(self, module: LoadedModule, backend: Backend = CPU) -> list[Values]:
        """Our own run of the function, from the module's first state."""
        caller = self.caller_in(module)
        return results_on(caller, to_host(caller.function, self.inputs), backend)

    @cached_property
    def iree(self) -> IreeBackend:
        return IreeBackend(self.driver, self.flags, self.seconds)

    @cached_property
    def compiled(self) -> CompiledModule:
        return self.sources.selectors.iree.on(self.iree)

    @property
    def time_limit(self) -> float:
        return self.seconds or SECONDS_ALLOWED

    def vmfb(self) -> bytes:
        """What the user's own command makes, in one compile from their text."""
        with working("IREE is compiling"):
            return compiler.compile_vmfb(
                self.text, self.flags, start=self.start, seconds=self.time_limit
            )

    def results_in_iree(self, device: RuntimeDevice, phase: str = SOURCES) -> list[Values]:
        """The function's signature at `phase` says how to pass the inputs."""
        function = self.caller_in(self.module_at(phase)).function
        program = LoadedProgram(self.vmfb(), device, self.parameters, seconds=self.time_limit)
        with working("IREE is running the model"):
            results = call_in_iree(program, function, to_host(function, self.inputs))
        return [*map(values_of, results)]

    def log_of(self, text: str, start: str, stop: str) -> LogSource:
        """The text, which is at the phase `start`, and the IR after each pass that changes it."""
        flags = [*self.flags, f"--compile-to={stop}", "--mlir-print-ir-after-all"]
        # Copy-on-write, in `stream`, changes what the IR means even where it changes no op.
        if "stream" not in _PHASES[_PHASES.index(start) + 1 : _PHASES.index(stop) + 1]:
            flags.append("--mlir-print-ir-after-change")
        with working("IREE is printing its passes"):
            dumps = compiler.pass_dumps(
                text, flags, start=None if start == START else start, preface=start
            )
        return LogSource("iree-compile", *dumps)
