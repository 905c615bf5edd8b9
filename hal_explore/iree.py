"""Drives real IREE, which the packages `iree-base-compiler` and `iree-base-runtime` install."""

import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from hal_explore.api.device import Device, iree_device
from hal_explore.api.module import Module
from hal_explore.backends.iree import compiler
from hal_explore.backends.iree.failures import Crash, Failure, Timeout
from hal_explore.backends.iree.programs import program_text, read_sources
from hal_explore.errors import Error
from hal_explore.formats.parameters import GivenParameters, open_parameters
from hal_explore.progress import working
from hal_explore.reader.phases import PHASES, SOURCES, phase_to_resume
from hal_explore.runtime.parameters import Parameters

if TYPE_CHECKING:
    from hal_explore.api.trace import Trace

__all__ = ["Crash", "Failure", "Timeout", "device", "sources", "trace"]

Program = str | bytes | os.PathLike[str] | Module


def device(
    driver: str | None = None, flags: Sequence[str] = (), *, timeout: float | None = None
) -> Device:
    """Real IREE as a device: its compiler's code, on its runtime, in a process of its own.

    Args:
        driver: One of IREE's, such as "local-task", "vulkan" or "cuda://1". "vulkan" and "vulkan:1" are
            the devices that we call so. By default, the one that the target needs.
        flags: For `iree-compile`. By default, those that `hx.iree.sources` made the module with.
            A module that names its target keeps it.
        timeout: Seconds for each compile and each call, after which it raises a `Timeout`. The default is 300.

    Example:
        >>> text = "func.func @twice(%x: i32) -> i32 { %0 = arith.addi %x, %x : i32  return %0 : i32 }"
        >>> hx.parse(text)["twice"](4, device=hx.iree.device("local-sync"))
        8
    """
    return iree_device(driver, tuple(compiler.flag_list(flags)), timeout)


@working("IREE is compiling")
def sources(
    program: Program, flags: Sequence[str] = (), *, parameters: GivenParameters = None
) -> Module:
    """Compile a program as far as executable sources, which we can run.

    Args:
        program: StableHLO, TOSA, Torch or linalg, as text, bytecode or a path; or the path of an ONNX
            file. IR of one of IREE's earlier phases goes on from that phase.
        flags: For `iree-compile`. The target is a generic CPU unless they, or the IR, name a device.
        parameters: As for `hx.load`. By default, a module keeps its own.

    Raises:
        Error: If IREE refuses the program, with its diagnostics.

    Example:
        >>> module = hx.iree.sources('''func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
        ...   %0 = stablehlo.add %x, %x : tensor<2xf32>
        ...   return %0 : tensor<2xf32> }''')
        >>> str(module["main"]("2xf32=1 2"))
        '2xf32=2 4'
    """
    text, phase = _text_and_phase(program)
    if phase and PHASES.index(phase) > PHASES.index(SOURCES):
        raise Error(
            f"this IR is at the {phase} phase, where its kernels are no longer source",
            hint="hx.load opens it as it is",
        )
    ir = text if phase == SOURCES else compiler.compile_to(SOURCES, text, flags, start=phase)
    return Module(
        read_sources(ir, compiler.later_flags(flags)), _parameters_of(program, parameters)
    )


@working("IREE is compiling")
def trace(
    program: Program, flags: Sequence[str] = (), *, parameters: GivenParameters = None
) -> "Trace":
    """Compile a program all the way, and keep the IR after each of IREE's passes.

    Args:
        program, flags, parameters: As for `sources`.

    Returns:
        A stage for each pass. If one fails, the trace ends there, and its `.error` has IREE's diagnostics.

    Example:
        >>> hx.iree.trace(text).find("linalg.softmax")  # doctest: +SKIP
    """
    from hal_explore.api.trace import Trace
    from hal_explore.diagnosis.logs import LogSource

    open_module = partial(Module, parameters=_parameters_of(program, parameters))
    text, phase = _text_and_phase(program)
    dumps = compiler.pass_dumps(text, flags, start=phase)
    return Trace(LogSource("iree-compile", *dumps), open_module)


def _text_and_phase(program: Program) -> tuple[str, str | None]:
    text = str(program) if isinstance(program, Module) else program_text(program)
    return text, phase_to_resume(text, "<program>")


def _parameters_of(program: Program, given: GivenParameters) -> Parameters:
    if given is None and isinstance(program, Module):
        return program._loaded.parameters  # pyright: ignore[reportPrivateUsage]
    return open_parameters(given)
