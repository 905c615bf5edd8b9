"""`hal-explore run`: calls a function with `iree-run-module`'s flags and text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hal_explore.api.buffer_view import BufferView
from hal_explore.api.module import load
from hal_explore.errors import Error, counted
from hal_explore.runtime.buffer import Buffer

_ATOL = {"f16": 1e-3, "bf16": 1e-2, "f32": 1e-4, "f64": 1e-4, "cf64": 1e-4, "cf128": 1e-4}
"""IREE's thresholds."""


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


def results_of(returned: Any) -> list[Any]:
    return [] if returned is None else [*returned] if type(returned) is tuple else [returned]


def difference(result: Any, expected: BufferView | Buffer) -> str | None:
    """Why a result is not the expected one, by IREE's thresholds."""
    if isinstance(result, Buffer) or isinstance(expected, Buffer) or not expected.type.is_dense:
        ours, theirs = (
            each.read().tobytes() if isinstance(each, Buffer) else bytes(each)
            for each in (result, expected)
        )
        return None if ours == theirs else "its bytes differ"
    wanted, element = np.asarray(expected), expected.element_type
    if isinstance(result, BufferView) and (result.shape, result.element_type.signless) != (
        expected.shape,
        element.signless,
    ):
        return f"it is {result.type}, but {expected.type} was expected"
    actual = np.asarray(result).astype(wanted.dtype, casting="unsafe")
    with np.errstate(all="ignore"):
        agrees = (
            np.isclose(
                actual.astype(complex), wanted.astype(complex), 0, _ATOL.get(element.name, 0), True
            )
            if element.is_float or element.name in _ATOL
            else actual == wanted
        )
    if np.all(agrees):
        return None
    first = int(np.argmin(agrees))
    return f"element at index {first} ({actual.flat[first]}) does not match the expected ({wanted.flat[first]})"
