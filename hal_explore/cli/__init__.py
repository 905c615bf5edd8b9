"""The `hal-explore` command."""

import argparse
import os
import sys
import sysconfig
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from hal_explore.errors import Error


def _lab(options: argparse.Namespace, others: list[str]) -> None:
    from jupyterlab.labapp import LabApp

    from hal_explore.cli.lab import copy_course

    first = copy_course(options.folder)
    print(f"Your copy of the course is in {first.parent}")
    arguments = [
        f"--ServerApp.root_dir={first.parent}",
        f"--LabApp.default_url=/lab/tree/{first.name}",
        *others,
    ]
    # Terminals and cells inherit this, so `hal-explore` is found with no environment activated.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if os.name != "nt":  # Jupyter may otherwise start a login shell, whose profile resets the PATH.
        shell = os.environ.get("SHELL") or "sh"
        LabApp.serverapp_config = {"terminado_settings": {"shell_command": [shell]}}
    LabApp.launch_instance(arguments)  # pyright: ignore[reportUnknownMemberType]


def _devices(options: argparse.Namespace, others: list[str]) -> None:
    from hal_explore.api.device import devices, vulkan_devices
    from hal_explore.backends.vulkan.driver import install

    _refuse(others)
    if options.install:
        print(f"Fetching lavapipe into {install.driver_folder()}", flush=True)
        install.install_driver()
    print(*map(repr, devices()), sep="\n")
    try:
        vulkan_devices()
    except Error as error:
        if options.install:
            raise
        print(error)


def _run(options: argparse.Namespace, others: list[str]) -> int:
    from hal_explore.cli.run import run_module

    _refuse(others)
    return run_module(options)


def _opt(options: argparse.Namespace, others: list[str]) -> None:
    from hal_explore.cli.opt import opt

    _refuse(others)
    opt(options)


def _report(options: argparse.Namespace, others: list[str]) -> None:
    from hal_explore.cli.report import write_report

    _refuse(others)
    target = options.output or Path(f"{options.file.resolve().name}.html")
    write_report(options.file, target)
    print(f"Wrote {target}")


def _refuse(others: list[str]) -> None:
    if others:
        raise Error(f"unknown arguments: {' '.join(others)}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("hal-explore", description="See IREE's HAL, and run its IR.")
    parser.add_argument("--version", action="version", version=version("hal-explore"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    lab = commands.add_parser(
        "lab",
        help="open your copy of the course in JupyterLab",
        description="Copy the notebooks that the folder lacks, and open the first. Other options go to JupyterLab.",
        allow_abbrev=False,
    )
    lab.add_argument(
        "--folder", type=Path, default=Path("hal-explore-course"), help="default: %(default)s"
    )
    lab.set_defaults(run=_lab)
    devices = commands.add_parser(
        "devices", help="list the devices, with their features and limits"
    )
    devices.add_argument(
        "--install", action="store_true", help="first fetch lavapipe, a Vulkan driver for the CPU"
    )
    devices.set_defaults(run=_devices)
    run = commands.add_parser(
        "run", help="call a function, as iree-run-module does", allow_abbrev=False
    )
    run.add_argument(
        "--module", type=Path, required=True, help="IR at --compile-to=executable-sources"
    )
    run.add_argument("--function", help="needed if there are several")
    run.add_argument("--device", default="cpu", help="cpu (or local-task), vulkan, vulkan://1")
    for flag, meaning in (
        (
            "--input",
            "an argument, such as 2xf32=1,2 or @a.npy; +a.npy is its next array, *a.npy the rest",
        ),
        ("--output", "where a result goes: - prints it, @FILE saves it, +FILE appends it"),
        ("--expected_output", "what a result must be, or (ignored)"),
    ):
        run.add_argument(flag, action="append", default=[], help=meaning)
    for type in ("f16", "bf16", "f32", "f64"):
        run.add_argument(
            f"--expected_{type}_threshold", type=float, metavar="X", help="absolute tolerance"
        )
    run.add_argument("--expected_rtol", type=float, metavar="X", help="relative tolerance")
    run.add_argument(
        "--equality_mode",
        choices=["approximate", "exact"],
        default="approximate",
        help="exact compares bytes",
    )
    run.add_argument(
        "--output_max_element_count",
        type=int,
        default=1024,
        metavar="N",
        help="how many elements of a result to print; -1 for all (default: %(default)s)",
    )
    run.add_argument("--flagfile", metavar="FILE", help="read more flags, one on each line")
    run.set_defaults(run=_run)

    opt = commands.add_parser("opt", help="run passes on a file, as xdsl-opt does")
    opt.add_argument("input_file", nargs="?", help="default: standard input")
    opt.add_argument(
        "-p", "--passes", default="", help="ours and xDSL's, such as hal-attach-layouts,cse"
    )
    opt.add_argument("-o", "--output-file")
    opt.add_argument("-t", "--target", choices=["mlir"])
    opt.add_argument("-f", "--frontend", choices=["mlir"])
    for flag, meaning in (
        ("--split-input-file", "treat each part between '// -----' lines on its own"),
        ("--print-between-passes", "print the IR after each pass, as a log that hx.read_log opens"),
        ("--time-passes", "print how long each pass took"),
        ("--print-op-generic", "print the ops that we define in MLIR's generic form"),
        ("--print-debuginfo", "print each op's location"),
        ("--verify-diagnostics", "print an error as the output, and go on"),
        ("--parsing-diagnostics", "the same"),
        ("--allow-unregistered-dialect", "always so"),
        ("--disable-verify", "has no effect: the IR is always verified"),
    ):
        opt.add_argument(flag, action="store_true", help=meaning)
    opt.set_defaults(run=_opt)

    report = commands.add_parser(
        "report", help="write one HTML page for a module or a log of passes"
    )
    report.add_argument("file", type=Path)
    report.add_argument("-o", "--output", type=Path, help="default: FILE.html, in this folder")
    report.set_defaults(run=_report)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    given = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if given[:1] == ["run"]:
            from hal_explore.formats.flagfile import with_flagfiles_expanded

            given = with_flagfiles_expanded(given)
        options, others = _parser().parse_known_args(given)
        return options.run(options, others) or 0
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
