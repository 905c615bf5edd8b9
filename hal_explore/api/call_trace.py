"""`replay`: runs one of IREE's YAML call traces."""

import os
from typing import NamedTuple

from hal_explore.api.buffer_view import BufferView, as_public
from hal_explore.api.device import Device, device_named
from hal_explore.diagnosis import replay as replaying
from hal_explore.paths import as_path
from hal_explore.progress import working


class Call(NamedTuple):
    """One call of a trace. `is_checked` says whether the trace had results to compare."""

    function: str
    arguments: tuple[object, ...]
    results: tuple[object, ...]
    is_checked: bool

    def __repr__(self) -> str:
        given, results = (
            ", ".join(str(value.type if isinstance(value, BufferView) else value) for value in side)
            for side in (self.arguments, self.results)
        )
        text = f"{self.function}({given}) -> ({results})"
        return f"{text}, as the trace says" if self.is_checked else text


@working("Replaying")
def replay(path: str | os.PathLike[str], device: str | Device = "cpu") -> list[Call]:
    """Run the calls of a YAML trace, whose modules are executable sources as text.

    Args:
        path: The trace, as IREE's tools or `Function.save_trace` write it.
        device: Where to run it.

    Returns:
        Its calls, each with `.function`, `.arguments` and `.results`.

    Raises:
        Error: At the first call whose `results` differ from the trace's.

    Example:
        >>> hx.replay("calls.yaml")  # doctest: +SKIP
        [module.main(2x2xf32) -> (2xf32), as the trace says]
    """
    return [
        Call(name, tuple(map(as_public, arguments)), tuple(map(as_public, results)), is_checked)
        for name, arguments, results, is_checked in replaying.replay(
            as_path(path), device_named(device).backend
        )
    ]
