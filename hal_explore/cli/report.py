"""`hal-explore report`: the explorer of a module or a log, as one HTML file that needs no other."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from hal_explore.api.call_trace import replay
from hal_explore.api.diff import diff
from hal_explore.api.display import Shown
from hal_explore.api.module import Module, load
from hal_explore.api.recording import Recording
from hal_explore.api.trace import Trace
from hal_explore.diagnosis.logs import LogSource
from hal_explore.errors import Error, listed
from hal_explore.paths import has_suffix
from hal_explore.reader.log import read_log_at


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path)
    parser.add_argument("-o", "--output", type=Path, help="default: FILE.html, in this folder")
    parser.add_argument(
        "--against", type=Path, metavar="BEFORE", help="report what changed since this file"
    )
    parser.add_argument("--function", help="the function to record with --input")
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="SHAPE",
        help="one for each argument, as in 4x32xf32; default: those that the IR declares",
    )


def run(options: Namespace) -> None:
    target = options.output or Path(f"{options.file.resolve().name}.html")
    write_report(options.file, target, options.function, options.input, options.against)
    print(f"Wrote {target}")


def write_report(
    source: Path,
    target: Path,
    function: str | None = None,
    inputs: Sequence[str] = (),
    against: Path | None = None,
) -> None:
    files = [against, source] if against else [source]
    for file in files:
        if target.resolve() == file.resolve():
            raise Error(f"the report would overwrite {file}", hint="choose another file with -o")
    subjects = [_subject(file, function, inputs) for file in files]
    sides = [subject for subject in subjects if isinstance(subject, Module | Recording)]
    if against and len(sides) < 2:
        raise Error("--against compares modules, captures or profiles, and not logs")
    (diff(*sides) if against else subjects[0]).save_report(target)


def _subject(source: Path, function: str | None, inputs: Sequence[str]) -> Shown:
    is_call = function is not None or bool(inputs)
    if has_suffix(source, ".ireereplay", ".ireeprof"):
        if is_call:
            raise Error(f"--function and --input are for a module, and {source} is of one run")
        return replay(source)
    if not has_suffix(source, ".mlirbc") and (dumps := read_log_at(source)):
        if is_call:
            raise Error(f"--function and --input are for a module, and {source} is a log")
        return Trace(LogSource(source.name, dumps), Module)
    module = load(source)
    if not is_call:
        return module
    if function is None and len(module.functions) != 1:
        raise Error("--input needs a --function", hint=f"the module has {listed(module.functions)}")
    return module.functions[function or next(iter(module.functions))].record(*inputs)
