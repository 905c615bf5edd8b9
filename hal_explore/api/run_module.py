"""`hal-explore run`: calls a function with `iree-run-module`'s flags and text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hal_explore.api.buffer_view import BufferView
from hal_explore.api.module import load
from hal_explore.api.results import difference, results_of
from hal_explore.errors import Error, counted


def run_module(
    path: Path,
    name: str | None,
    device: str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    expected: Sequence[str],
) -> int:
    functions = load(path).functions
    if name is None and len(functions) != 1:
        raise Error(
            "say which function to call with --function",
            hint=f"it has: {', '.join(functions) or 'none'}",
        )
    function = functions[name or next(iter(functions))]
    print(f"EXEC @{function.name}")
    where = "cpu" if device.startswith("local") else device.removesuffix("://")
    results = results_of(function(*inputs, device=where))
    for flag, given in (("--output", outputs), ("--expected_output", expected)):
        if given and len(given) != len(results):
            raise Error(
                f"the function has {counted(len(results), 'result')}, but there are {len(given)} of {flag}"
            )
    for number, (result, place) in enumerate(
        zip(results, outputs or ["-" * (not expected)] * len(results), strict=True)
    ):
        if not (outputs or expected):
            print(f"result[{number}]: ", end="")
        _write(result, place)
    failures = [
        f"[FAILED] result[{number}]: {reason}"
        for number, (result, text) in enumerate(zip(results, expected, strict=False))
        if text != "(ignored)" and (reason := difference(result, BufferView.parse(text)))
    ]
    if expected:
        print(
            "\n".join(failures) or "[SUCCESS] all function outputs matched their expected values."
        )
    return int(bool(failures))


def _write(result: Any, place: str) -> None:
    is_view = isinstance(result, BufferView)
    if place == "-":
        print("hal.buffer_view\n" * is_view + str(result))
    elif place.startswith("@"):
        (result if is_view else BufferView(np.asarray(result))).save(place[1:])
    elif place:
        raise Error(f"an output is '-', '@FILE' or empty, not '{place}'")
