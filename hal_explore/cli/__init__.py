"""The `hal-explore` command.

Each of its commands is a file here, with `add_arguments(parser)` and `run(options)`. Only the one
that is asked for is imported.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from hal_explore.errors import Error

_COMMANDS = {
    "lab": "open your copy of the course in JupyterLab",
    "devices": "list the devices, with their features and limits",
    "run": "call a function, as iree-run-module does",
    "diagnose": "find the dispatch and the pass where IREE gets a model wrong",
    "opt": "run passes on a file, as xdsl-opt does",
    "report": "write one HTML page for a module or a log of passes",
}


def main(arguments: Sequence[str] | None = None) -> int:
    given = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if given[:1] == ["run"]:
            from hal_explore.formats.flagfile import with_flagfiles_expanded  # It imports xDSL.

            given = with_flagfiles_expanded(given)
        options, others = _parser(given[0] if given else "").parse_known_args(given)
        if "passed_on" in options:
            options.passed_on = others
        elif others:
            raise Error(f"unknown arguments: {' '.join(others)}")
        return options.run(options) or 0
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("hal-explore", description="See IREE's HAL, and run its IR.")
    parser.add_argument("--version", action="version", version=version("hal-explore"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        own = commands.add_parser(name, help=summary)
        if name == chosen:
            command = import_module(f"{__name__}.{name}")
            command.add_arguments(own)
            own.set_defaults(run=command.run)
    return parser
