"""The IR that ships with the course."""

import gzip
from importlib.resources import as_file, files
from typing import Any

from hal_explore.api.module import parse
from hal_explore.errors import UnknownName, suggest
from hal_explore.formats.parameters import GivenParameters


def example(name: str, *, parameters: GivenParameters = None) -> Any:
    """Open some IR that comes with the package, and so needs no IREE.

    Args:
        name: A module: "mlp", "chain", "variants" or "decoder". Or one of IREE's logs:
            "matmuls.log", "mfma.log" or "miscompile.log".
        parameters: As for `load`. Only "decoder" needs any, and only to run.

    Example:
        >>> list(hx.example("mlp").functions)
        ['classify']
    """
    found = {
        file.name.removesuffix(".gz").removesuffix(".mlir"): file
        for file in (files("hal_explore.notebooks") / "examples").iterdir()
    }
    if str(name) not in found:
        raise UnknownName(f"there is no example {name!r}", hint=suggest(str(name), sorted(found)))
    file = found[name]
    if name.endswith(".log"):
        from hal_explore.api.log import read_log

        with as_file(file) as path:
            return read_log(path)
    text = gzip.decompress(file.read_bytes()) if file.name.endswith(".gz") else file.read_bytes()
    return parse(text, name=f"{name}.mlir", parameters=parameters)
