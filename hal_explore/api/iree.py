"""The functions of `hx.iree`."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from hal_explore.api.module import Module, parse
from hal_explore.errors import Error

_CPU = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
)


def sources(text: str | bytes, flags: Sequence[str] = ()) -> Module:
    """Compile StableHLO, TOSA, Torch or linalg as far as executable sources.

    `flags` go to `iree-compile`. The target is a generic CPU unless they name a device.
    """
    try:
        tools: Any = import_module("iree.compiler.tools")
    except ImportError:
        raise Error(
            "IREE's compiler is not installed", hint="pip install 'hal-explore[iree]'"
        ) from None
    if not isinstance(text, str | bytes):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise Error(f"sources takes MLIR text, not {type(text).__name__}")
    given = flags.split() if isinstance(flags, str) else list(flags)
    target = () if any(each.startswith("--iree-hal-target-") for each in given) else _CPU
    try:
        output = tools.compile_str(
            text,
            extra_args=[*target, *given, "--compile-to=executable-sources"],
            output_mlir_debuginfo=False,
        )
    except tools.CompilerToolError as error:
        diagnostics = str(error).partition("Diagnostics:\n")[2].partition("\nInvoked with:")[0]
        raise Error(f"IREE refused this program:\n{(diagnostics or str(error)).strip()}") from None
    return parse(output, name="<executable sources>")
