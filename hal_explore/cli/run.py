"""`hal-explore run`: calls a function with `iree-run-module`'s flags and text."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from xdsl.dialects.builtin import Float64Type
from xdsl.ir import Attribute

from hal_explore.abi.view_text import format_view
from hal_explore.api.buffer_view import BufferView
from hal_explore.api.device import iree_device
from hal_explore.api.function import parts_of
from hal_explore.api.module import load
from hal_explore.backends.base import Backend
from hal_explore.backends.registry import IREE, backend_named
from hal_explore.diagnosis.expected import Thresholds, difference
from hal_explore.dialects.shapes import integer_bits
from hal_explore.errors import Error, counted
from hal_explore.formats.parameters import parameters_of_flags
from hal_explore.formats.value_files import read_values, save_values
from hal_explore.runtime.buffer import Buffer, View

_CPU_DRIVERS = ("local", "local-task", "local-sync")


def add_arguments(parser: ArgumentParser) -> None:
    parser.allow_abbrev = False
    parser.add_argument(
        "--module", type=Path, required=True, help="IR at --compile-to=executable-sources"
    )
    parser.add_argument("--function", help="needed if there are several")
    parser.add_argument(
        "--device",
        default="cpu",
        help="cpu (or local-task), vulkan, vulkan://1; or real IREE: iree, iree:DRIVER",
    )
    parser.add_argument(
        "--iree_flag",
        action="append",
        default=[],
        metavar="FLAG",
        help="for iree-compile, with --device=iree",
    )
    for flag, meaning in (
        (
            "--input",
            "an argument, such as 2xf32=1,2 or @a.npy; +a.npy is its next array, *a.npy the rest",
        ),
        ("--parameters", "weights, as SCOPE=FILE or FILE: .irpa, .safetensors or .gguf"),
        ("--output", "where a result goes: - prints it, @FILE saves it, +FILE appends it"),
        ("--expected_output", "what a result must be, or (ignored)"),
    ):
        parser.add_argument(flag, action="append", default=[], help=meaning)
    for type in ("f16", "bf16", "f32", "f64"):
        parser.add_argument(
            f"--expected_{type}_threshold", type=float, metavar="X", help="absolute tolerance"
        )
    parser.add_argument("--expected_rtol", type=float, metavar="X", help="relative tolerance")
    parser.add_argument(
        "--equality_mode",
        choices=["approximate", "exact"],
        default="approximate",
        help="exact compares bytes",
    )
    parser.add_argument(
        "--output_max_element_count",
        type=int,
        default=1024,
        metavar="N",
        help="how many elements of a result to print; -1 for all (default: %(default)s)",
    )
    parser.add_argument("--flagfile", metavar="FILE", help="read more flags, one on each line")


def run(options: Namespace) -> int:
    functions = load(options.module, parameters=parameters_of_flags(options.parameters)).functions
    if not options.function and len(functions) != 1:
        raise Error(
            "say which function to call with --function",
            hint=f"it has: {', '.join(functions) or 'none'}",
        )
    function = functions[options.function or next(iter(functions))]
    # Both are read before any output is written, which may be to the same file.
    inputs, expected = read_values(options.input), read_values(options.expected_output)
    print(f"EXEC @{function.name}")
    caller, _ = parts_of(function)
    results = caller.call(inputs, _backend(options.device, options.iree_flag), BufferView)
    for flag, given, values in (
        ("--output", options.output, options.output),
        ("--expected_output", options.expected_output, expected),
    ):
        if given and len(values) != len(results):
            raise Error(
                f"the function has {counted(len(results), 'result')}, but there are {len(values)} of {flag}"
            )
    views = [
        _as_view(*pair) for pair in zip(results, caller.function.function_type.outputs, strict=True)
    ]
    failures = _failures(results, views, expected, _thresholds(options))
    limit = options.output_max_element_count
    if options.output:
        _write(results, views, options.output, limit)
    elif not expected:
        for number, (result, view) in enumerate(zip(results, views, strict=True)):
            print(f"result[{number}]: {_text(result, view, limit)}")
    if expected:
        print(
            "\n".join(failures) or "[SUCCESS] all function outputs matched their expected values."
        )
    return 1 if failures else 0


def _backend(uri: str, iree_flags: Sequence[str]) -> Backend:
    """By our name for it, or by IREE's, such as `vulkan://1`."""
    kind, _, driver = uri.partition(":")
    if kind == IREE:
        return iree_device(driver or None, tuple(iree_flags), None).backend
    if iree_flags:
        raise Error(f"IREE does not run on --device={uri}", hint="--iree_flag needs --device=iree")
    driver, _, path = uri.partition("://")
    if driver in _CPU_DRIVERS:
        return backend_named("cpu")
    return backend_named(f"{driver}:{path}" if path else driver)


def _thresholds(options: Namespace) -> Thresholds:
    given = {
        "f16": options.expected_f16_threshold,
        "bf16": options.expected_bf16_threshold,
        "f32": options.expected_f32_threshold,
        "f64": options.expected_f64_threshold,
        "rtol": options.expected_rtol,
    }
    chosen = {name: value for name, value in given.items() if value is not None}
    return Thresholds(**chosen, is_exact=options.equality_mode == "exact")


def _as_view(result: object, type: Attribute) -> BufferView:
    """A number has the type that IREE's VM holds it in, and a buffer is its bytes."""
    if isinstance(result, BufferView):
        return result
    if isinstance(result, Buffer):
        return BufferView.from_buffer(result, result.byte_length, "i8")
    if isinstance(result, float):
        return BufferView(np.array(result, "f8" if isinstance(type, Float64Type) else "f4"))
    if isinstance(result, int):
        is_wide = (integer_bits(type) or 0) > 32
        return BufferView(np.array(result).astype("i8" if is_wide else "i4"))
    return BufferView.allocate(0, "i8")


def _failures(
    results: Sequence[object],
    views: Sequence[BufferView],
    expected: Sequence[str | View],
    thresholds: Thresholds,
) -> list[str]:
    failures: list[str] = []
    for number, (result, view, given) in enumerate(zip(results, views, expected, strict=False)):
        if not isinstance(given, str):
            wanted = given
        elif given == "(ignored)":
            continue
        elif isinstance(result, int | float) and "=" not in given and "@" not in given:
            wanted = BufferView.parse(f"{view.type}={given}")
        else:
            wanted = BufferView.parse(given)
        if reason := difference(result, wanted, thresholds):
            failures.append(f"[FAILED] result[{number}]: {reason}")
    return failures


def _write(
    results: Sequence[object], views: Sequence[BufferView], places: Sequence[str], limit: int
) -> None:
    to_files: list[tuple[str, BufferView]] = []
    for result, view, place in zip(results, views, places, strict=True):
        if place == "-":
            print(_text(result, view, limit))
        elif place.startswith(("@", "+")):
            to_files.append((place, view))
        elif place:
            raise Error(f"an output is '-', '@FILE', '+FILE' or empty, not '{place}'")
    save_values(to_files)


def _text(result: object, view: BufferView, limit: int) -> str:
    """A negative limit is none, as in IREE."""
    if isinstance(result, int | float):
        return str(view)
    if not isinstance(result, BufferView):
        return str(result)
    shown = format_view(view.type, view.buffer.read(), None if limit < 0 else limit)
    return f"hal.buffer_view\n{shown}"
