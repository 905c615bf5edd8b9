"""`hal-explore opt`: runs passes on a file, with `xdsl-opt`'s flags."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from hal_explore.errors import Error
from hal_explore.passes.running import parse_passes
from hal_explore.passes.tracing import traced
from hal_explore.paths import as_path, write_text
from hal_explore.reader.printer import print_ir
from hal_explore.reader.text import count_parts, decode, read_file_text, read_text


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input_file", nargs="?", help="default: standard input")
    parser.add_argument(
        "-p", "--passes", default="", help="ours and xDSL's, such as hal-attach-layouts,cse"
    )
    parser.add_argument("-o", "--output-file")
    parser.add_argument("-t", "--target", choices=["mlir"])
    parser.add_argument("-f", "--frontend", choices=["mlir"])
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
        parser.add_argument(flag, action="store_true", help=meaning)


def run(options: Namespace) -> None:
    if options.input_file in (None, "-"):
        name, text = "<stdin>", decode(sys.stdin.buffer.read(), "<stdin>")
    else:
        name, text = options.input_file, read_file_text(Path(options.input_file))
    parts = range(count_parts(text)) if options.split_input_file else [None]
    output = "// -----\n".join("".join(_part(options, text, name, part)) for part in parts)
    if options.output_file in (None, "-"):
        sys.stdout.write(output)
    else:
        write_text(as_path(options.output_file), output)


def _part(options: Namespace, text: str, name: str, part: int | None) -> Iterator[str]:
    def printed(op: ModuleOp) -> str:
        return str(
            print_ir(op, is_generic=options.print_op_generic, has_locations=options.print_debuginfo)
        )

    passes = parse_passes(options.passes)
    try:
        module = read_text(text, name, part)
        for step in traced(module, passes):
            if step.error:
                raise step.error
            assert isinstance(step.result, ModuleOp)
            module = step.result
            if options.time_passes:
                print(f"Pass {step.name} took {step.seconds} seconds")
            if options.print_between_passes:
                print(
                    f"// -----// IR Dump After {step.name} ('builtin.module' operation) //----- //\n{printed(module)}"
                )
        yield printed(module)
    except Error as error:
        if not (options.verify_diagnostics or options.parsing_diagnostics):
            raise
        yield f"error: {error}\n"
