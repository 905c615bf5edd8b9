"""Drives real IREE, which the package `iree-base-compiler` installs."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from hal_explore.api.module import Module, parse
from hal_explore.backends.iree import compiler
from hal_explore.formats.parameters import GivenParameters, open_parameters
from hal_explore.progress import working

if TYPE_CHECKING:
    from hal_explore.api.trace import Trace

__all__ = ["sources", "trace"]


@working("IREE is compiling")
def sources(
    text: str | bytes | Module, flags: Sequence[str] = (), *, parameters: GivenParameters = None
) -> Module:
    """Compile a program as far as executable sources, which we can run.

    Args:
        text: StableHLO, TOSA, Torch or linalg.
        flags: For `iree-compile`. The target is a generic CPU unless they name a device.
        parameters: As for `hx.load`.

    Raises:
        Error: If IREE refuses the program, with its diagnostics.

    Example:
        >>> module = hx.iree.sources('''func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
        ...   %0 = stablehlo.add %x, %x : tensor<2xf32>
        ...   return %0 : tensor<2xf32> }''')
        >>> str(module["main"]("2xf32=1 2"))
        '2xf32=2 4'
    """
    ir = compiler.compile_to("executable-sources", _as_text(text), flags)
    return parse(ir, name="<executable sources>", parameters=parameters)


@working("IREE is compiling")
def trace(
    text: str | bytes | Module, flags: Sequence[str] = (), *, parameters: GivenParameters = None
) -> "Trace":
    """Compile a program all the way, and keep the IR after each of IREE's passes.

    Args:
        text, flags, parameters: As for `sources`.

    Returns:
        A stage for each pass. If one fails, the trace ends there, and its `.error` has IREE's diagnostics.

    Example:
        >>> hx.iree.trace(text).find("linalg.softmax")  # doctest: +SKIP
    """
    from hal_explore.api.trace import Trace
    from hal_explore.diagnosis.logs import LogSource

    open_module = partial(Module, parameters=open_parameters(parameters))
    return Trace(
        LogSource("iree-compile", *compiler.pass_dumps(_as_text(text), flags)), open_module
    )


def _as_text(program: str | bytes | Module) -> str | bytes:
    return str(program) if isinstance(program, Module) else program
