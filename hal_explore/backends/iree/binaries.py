"""Dispatches executables that IREE has compiled already, such as those in a capture.

IREE's Python runtime loads only whole programs. So this writes one at the `hal` phase, which holds the
binaries and has a function for each of theirs.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr

from hal_explore.backends.iree.backend import IreeBackend
from hal_explore.backends.iree.compiled import BoundRange, call_dispatch_function, device_for
from hal_explore.backends.iree.compiler import compile_vmfb
from hal_explore.backends.iree.failures import SECONDS_ALLOWED
from hal_explore.backends.iree.runtime import LoadedProgram
from hal_explore.backends.iree.targets import driver_of
from hal_explore.dialects.semantics import signed

_DEVICE = "%device : !hal.device"
_PRELUDE = """    %zero = arith.constant 0 : index
    %any = arith.constant -1 : i64
    %device = hal.devices.get %zero : !hal.device"""


class FunctionInfo(NamedTuple):
    name: str
    constants: int
    bindings: int


class ExecutableBinary(NamedTuple):
    format: str
    data: bytes
    constants: tuple[int, ...]
    """Those that it is loaded with."""
    functions: tuple[FunctionInfo, ...]


class LoadedBinaries:
    def __init__(self, binaries: Sequence[ExecutableBinary], backend: IreeBackend) -> None:
        self._numbers = {binary: number for number, binary in enumerate(dict.fromkeys(binaries))}
        device = device_for(backend.driver, driver_of(binaries[0].format))
        text = "\n".join(_module_part(binary, number) for binary, number in self._numbers.items())
        vmfb = compile_vmfb(f"module {{\n{text}\n}}", (), start="hal")
        self._program = LoadedProgram(vmfb, device, seconds=backend.seconds or SECONDS_ALLOWED)

    def dispatch(
        self,
        binary: ExecutableBinary,
        function: FunctionInfo,
        bindings: Sequence[BoundRange],
        workgroups: Sequence[int],
        words: Sequence[int],
    ) -> None:
        """Every binding's buffer is updated, since a binary does not say which it writes."""
        name = _function_name(self._numbers[binary], binary.functions.index(function))
        written = range(len(bindings))
        call_dispatch_function(self._program, name, bindings, workgroups, words, written=written)


def _function_name(binary: int, function: int) -> str:
    return f"dispatch_{binary}_{function}"


def _module_part(binary: ExecutableBinary, number: int) -> str:
    data = f'dense<"0x{binary.data.hex()}"> : vector<{len(binary.data)}xi8>'
    words = [f"%word{i}" for i in range(len(binary.constants))]
    definitions = "".join(
        f"    {name} = arith.constant {signed(word, 32)} : i32\n"
        for name, word in zip(words, binary.constants, strict=True)
    )
    constants = f" constants([{', '.join(words)}])" if words else ""
    functions = "\n".join(_function(binary, number, i) for i in range(len(binary.functions)))
    return f"""  hal.executable private @executable{number} {{
    hal.executable.binary public @binary <format = {StringAttr(binary.format)}, data = {data}>
  }}
  util.global private @loaded{number} : !hal.executable
  util.initializer {{
{_PRELUDE}
{definitions}    %loaded = hal.executable.create device({_DEVICE}) affinity(%any)
        target(@executable{number}::@binary){constants} : !hal.executable
    util.global.store %loaded, @loaded{number} : !hal.executable
    util.return
  }}
{functions}"""


def _function(binary: ExecutableBinary, number: int, ordinal: int) -> str:
    """Its arguments are as for the functions of `dispatch_functions.py`, with workgroups for a workload."""
    name, constant_count, binding_count = binary.functions[ordinal]
    symbol = SymbolRefAttr(f"executable{number}", ["binary", name])
    numbers, words = range(binding_count), [f"%word{i}" for i in range(constant_count)]
    parameters = [
        *(f"%buffer{i}: !hal.buffer, %offset{i}: index, %length{i}: index" for i in numbers),
        "%x: index, %y: index, %z: index",
        *(f"{word}: i32" for word in words),
        "%signal: !hal.fence",
    ]
    constants = f" constants([{', '.join(words)}])" if words else ""
    bindings = ", ".join(f"(%buffer{i} : !hal.buffer)[%offset{i}, %length{i}]" for i in numbers)
    commands, executable = "%commands : !hal.command_buffer", "target(%loaded : !hal.executable)"
    return f"""  util.func public @{_function_name(number, ordinal)}({", ".join(parameters)}) {{
{_PRELUDE}
    %loaded = util.global.load @loaded{number} : !hal.executable
    %function = hal.executable.lookup.function {executable} function({symbol}) : i64
    %commands = hal.command_buffer.create device({_DEVICE}) mode(OneShot)
        categories("Transfer|Dispatch") affinity(%any) : !hal.command_buffer
    hal.command_buffer.dispatch<{commands}> {executable}[%function] workgroups([%x, %y, %z])
       {constants} bindings([{bindings}]) flags("None")
    hal.command_buffer.finalize<{commands}>
    %now = util.null : !hal.fence
    hal.device.queue.execute<{_DEVICE}> affinity(%any) wait(%now) signal(%signal) commands(%commands) flags("None")
    util.return
  }}"""
