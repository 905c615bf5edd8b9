"""`hal-explore diagnose`: finds where IREE gets a model wrong."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from hal_explore.api.device import iree_device
from hal_explore.api.verdict import diagnose
from hal_explore.formats.parameters import parameters_of_flags
from hal_explore.formats.value_files import read_values


def add_arguments(parser: ArgumentParser) -> None:
    parser.allow_abbrev = False
    parser.epilog = (
        "Any other flag is iree-compile's, and is written --flag=value. "
        "The exit status is 0 if no fault is found, and 1 otherwise."
    )
    parser.add_argument("model", type=Path, help="what iree-compile takes, or an ONNX file")
    parser.add_argument("--function", help="needed if there are several")
    parser.add_argument("--device", help="one of IREE's; by default, the one that the target needs")
    for flag, meaning in (
        ("--input", "an argument, such as 2xf32=1,2 or @a.npy"),
        (
            "--expected_output",
            "a right result; by default, our run of the earliest phase gives them",
        ),
        ("--parameters", "weights, as SCOPE=FILE or FILE"),
    ):
        parser.add_argument(flag, action="append", default=[], help=meaning)
    parser.add_argument("--rtol", type=float, help="a relative tolerance, beyond rounding")
    parser.add_argument("--atol", type=float, help="an absolute one")
    parser.add_argument(
        "--timeout", type=float, metavar="SECONDS", help="for each compile and call"
    )
    parser.add_argument(
        "--save", type=Path, metavar="FOLDER", help="write a reduced reproducer there"
    )
    parser.add_argument(
        "--report", type=Path, metavar="PAGE", help="write the verdict as one HTML file"
    )
    parser.add_argument(
        "--seconds", type=float, default=60, help="to spend on reducing it (default: %(default)s)"
    )
    parser.set_defaults(passed_on=[])


def run(options: Namespace) -> int:
    verdict = diagnose(
        options.model,
        *read_values(options.input),
        flags=options.passed_on,
        function=options.function,
        expected=read_values(options.expected_output) or None,
        parameters=parameters_of_flags(options.parameters),
        device=iree_device(options.device, (), options.timeout),
        rtol=options.rtol,
        atol=options.atol,
    )
    print(repr(verdict), flush=True)
    if options.report:
        print(f"Wrote {verdict.save_report(options.report)}")
    if options.save and not verdict.ok:
        saved = verdict.save(options.save, seconds=options.seconds)
        print(f"Saved {saved}, with repro.sh and report.md beside it.")
    return 0 if verdict.ok else 1
