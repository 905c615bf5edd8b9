"""hal_explore beside IREE 3.14, in turn, on the same programs, threads and device.

Each ratio is IREE's time over ours. Both results are checked against IREE's on a generic CPU.
"""

import argparse
import itertools
import json
import os
import re
import statistics
from pathlib import Path

import numpy as np
from peer import Program
from timing import in_turn, milliseconds, print_heading, print_row

import hal_explore as hx
from hal_explore.caches import forget_all

HERE = Path(__file__).parent
WORK = {"text": "Text to result", "edit": "Edit to result", "call": "Call"}
_edits = itertools.count(1)


def edited(sources: str) -> str:
    """With one more op in the first generic of floats, which is never the same op twice."""
    match = re.search(r"linalg\.yield (%\w+) : f32\n", sources)
    scale = f"%by = arith.constant {1 + next(_edits) / 2**20!r} : f32"
    ending = f"{scale}\n%scaled = arith.mulf {match[1]}, %by : f32\nlinalg.yield %scaled : f32\n"
    return sources[: match.start()] + ending + sources[match.end() :]


def times(program: Program, work: str) -> tuple[float, float] | None:
    """Ours and IREE's, in ms."""
    device, sources = hx.device(program.device), program.sources

    def from_sources(text: str) -> None:
        np.asarray(hx.parse(text)["main"](*program.inputs, device=device))

    if work == "text":
        return in_turn(
            lambda: (forget_all(), from_sources(sources)),
            lambda: program.from_sources(sources),
            0,
        )
    if work == "edit":
        if sources.count("hal.executable private") < 2 or "linalg.yield" not in sources:
            return None
        from_sources(sources)
        return in_turn(
            lambda: from_sources(edited(sources)), lambda: program.from_sources(edited(sources)), 0
        )
    main = hx.parse(sources)["main"]
    inputs = [*map(device.upload, program.inputs)]
    if not all(program.is_right(main(*inputs, device=device)) for _ in range(3)):
        raise SystemExit(f"{program.path.stem}: our result is wrong")
    if not (calls := program.calls()):
        print(f"{program.path.stem}: IREE has no right result on this device")
        return None
    fastest = min(calls, key=lambda call: milliseconds(call, 0.06, 3))
    return in_turn(lambda: main(*inputs, device=device), fastest, 0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the programs' names; default: all")
    parser.add_argument("--device", choices=["cpu", "vulkan"], default="cpu")
    parser.add_argument("--work", nargs="+", choices=WORK, default=[*WORK])
    parser.add_argument(
        "--folders", nargs="+", type=Path, default=[HERE / "programs", HERE / "held_out"]
    )
    parser.add_argument("--json", type=Path, help="also write the times there")
    parser.add_argument("--compile-only", action="store_true", help="just fill .compiled")
    options = parser.parse_args()
    os.environ |= {"MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0"}
    found: dict[str, dict[str, dict[str, tuple[float, float]]]] = {}
    for folder in options.folders:
        print()
        print_heading(
            folder.name,
            *(x for work in options.work for x in (f"{WORK[work]}, ms", "IREE", "Ratio")),
        )
        own = found[folder.name] = {work: {} for work in options.work}
        for path in sorted(folder.glob("*.mlir")):
            if options.names and not any(wanted in path.stem for wanted in options.names):
                continue
            program, cells = Program(path, options.device), []
            if options.compile_only:
                _ = program.sources, program.expected, program.binaries()
                continue
            for work in options.work:
                if pair := times(program, work):
                    own[work][path.stem] = pair
                cells += [*pair, f"{pair[1] / pair[0]:.2f}×"] if pair else [""] * 3
            print_row(path.stem, *cells)
        ratios = ([theirs / ours for ours, theirs in pairs.values()] for pairs in own.values())
        print_row(
            "Geometric mean",
            *(
                x
                for r in ratios
                for x in ("", "", f"{statistics.geometric_mean(r):.2f}×" if r else "")
            ),
        )
    if options.json:
        options.json.write_text(json.dumps(found, indent=1))


if __name__ == "__main__":
    main()
    os._exit(0)  # IREE's bindings list their leaks on the way out.
