"""The IR that ships with the course."""

from importlib.resources import as_file, files
from typing import Any

from hal_explore.api.module import parse
from hal_explore.errors import UnknownName, suggest


def example(name: str) -> Any:
    """Open some real IREE output that comes with the package, and so needs no IREE.

    Args:
        name: A module: "mlp", "chain" or "variants". Or the trace "matmuls.log".

    Example:
        >>> list(hx.example("mlp").functions)
        ['classify']
    """
    found = {
        file.name.removesuffix(".mlir").removesuffix(".gz"): file
        for file in (files("hal_explore.notebooks") / "examples").iterdir()
    }
    if str(name) not in found:
        raise UnknownName(f"there is no example {name!r}", hint=suggest(str(name), sorted(found)))
    if name.endswith(".log"):
        from hal_explore.api.log import read_log

        with as_file(found[name]) as path:
            return read_log(path)
    return parse(found[name].read_bytes(), name=found[name].name)
